"""Turns the drain's marks into rows of frames, sections, plots, messages and attributes."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.events.backlog import MARK, Backlog, runs
from tickscope.model.tables import FIRST_NATIVE_ID, STORED, VALUE_TYPES, Section, Site
from tickscope.store.columns import Array, Texts, pick
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

_FRAME, _PLOT, _MESSAGE, _OPEN, _CLOSE = range(5)
_ATTRIBUTES, _MESSAGES, _PLOTS, _OTHERS = range(4)
_FRAME_COLUMNS = STORED["frames"].columns.split()
_STACK_VALUE = len(VALUE_TYPES)
_LONGEST_LAG = 256
_CRASH = b"crashed with SIG"  # how `native/recorder/failures.c` begins its message

# The last mark of each frame set, and the open intervals behind their processes and tokens.
_UnderWay = tuple[dict[tuple[int, int], int], list[tuple[int, ...]]]


class _Interval(NamedTuple):
    site_id: int
    start_ns: int
    section_id: int  # 0 for a frame
    track_id: int = 0


class Marks:
    def __init__(self, drain: _drain.Drain, writer: TraceWriter) -> None:
        self._drain, self._writer = drain, writer
        self._definitions = writer.definitions.rows
        self.backlog = Backlog(self._definitions["tracks"])
        self._main_marks: dict[int, Array] = {}  # the latest of each process
        self._last_marks: dict[tuple[int, int], int] = {}  # by process and frame set
        self._next_index: dict[tuple[int, int], int] = defaultdict(int)
        self._open: dict[int, dict[int, _Interval]] = defaultdict(dict)
        sections = (key for key in self._definitions["sections"] if key < FIRST_NATIVE_ID)
        self._next_section = max(sections, default=0) + 1
        self._frames: list[tuple[int, ...]] = []
        self.crash_sites: dict[int, Site] = {}  # by process

    def under_way(self) -> _UnderWay:
        return self._last_marks, [
            (process_id, token, *interval)
            for process_id, intervals in self._open.items()
            for token, interval in intervals.items()
        ]

    def continue_from(self, reader: TraceReader, under_way: _UnderWay) -> None:
        for frame in reader.frames(STORED["frames"].tag):
            columns = reader.rows("frames", frame)
            keys = zip(columns["process_id"].tolist(), columns["site_id"].tolist(), strict=True)
            self._next_index.update(zip(keys, (columns["index"] + 1).tolist(), strict=True))
        self._last_marks, intervals = under_way
        for process_id, token, *fields in intervals:
            self._open[process_id][token] = _Interval(*fields)

    def collect(self, settled_ns: int) -> int:
        """Move what the drain holds into the writer. Returns the number of marks."""
        attributes, texts = self._take(_ATTRIBUTES)
        if len(attributes):
            self._add_attributes(attributes, texts)
        messages, texts = self._take(_MESSAGES)
        if len(messages):
            columns = {name: messages[name] for name in ("site_id", "track_id", "time_ns")}
            stack_ids = messages["zone_id"]
            self._writer.add_rows("messages", {**columns, "stack_id": stack_ids, "text": texts})
            if _CRASH in texts.data:
                self._note_crashes(messages, texts)
        points, _ = self._take(_PLOTS)
        if len(points):
            self._add_plots(points)
        others, _ = self._take(_OTHERS)
        self.backlog.add(others)
        self._pair(settled_ns)
        return len(attributes) + len(messages) + len(points) + len(others)

    def end_process(self, process_id: int, time_ns: int) -> None:
        self._pair(time_ns, process_id)
        for interval in self._open.pop(process_id, {}).values():
            self._close(process_id, interval, time_ns, is_open=True)
        self._write_frames()
        for key in [key for key in self._last_marks if key[0] == process_id]:
            del self._last_marks[key]

    def forget(self, gone: set[int]) -> None:
        for process_id in gone:
            self._main_marks.pop(process_id, None)
            self.crash_sites.pop(process_id, None)
        for key in [key for key in self._next_index if key[0] in gone]:
            del self._next_index[key]

    def frame_start(self, process_id: int, time_ns: int, lag: int) -> int:
        """Of the main frame `lag` before the one at `time_ns`, or else of the earliest known."""
        marks = self._main_marks.get(process_id, np.array([time_ns]))
        index = int(np.searchsorted(marks, time_ns, "right")) - 1 - lag
        return min(int(marks[max(index, 0)]), time_ns)

    def _take(self, group: int) -> tuple[Array, Texts]:
        rows, text = self._drain.take_marks(group)
        marks = np.frombuffer(rows, MARK)
        return marks, Texts(marks["text_length"], text)

    def _note_crashes(self, messages: Array, texts: Texts) -> None:
        start = 0
        for site_id, track_id, length in messages[["site_id", "track_id", "text_length"]].tolist():
            site = self._definitions["sites"].get(site_id, Site())
            if texts.data.startswith(_CRASH, start) and site.level == "fatal" and site.file:
                self.crash_sites[self._definitions["tracks"][track_id].process_id] = site
            start += length

    def _add_attributes(self, attributes: Array, texts: Texts) -> None:
        columns = {name: attributes[name] for name in ("zone_id", "site_id", "track_id", "bits")}
        types = attributes["value_type"]
        if (is_stack := types == _STACK_VALUE).any():
            # The writer cannot tell that these numbers refer to definitions.
            stack_ids = np.unique(attributes["bits"][is_stack]).tolist()
            self._writer.definitions.require("stack_frames", stack_ids)
            types = np.where(is_stack, VALUE_TYPES.index("int"), types)
        self._writer.add_rows("attributes", {**columns, "type": types, "text": texts})

    def _add_plots(self, points: Array) -> None:
        bits = np.ascontiguousarray(points["bits"])
        is_float = points["value_type"] == VALUE_TYPES.index("float")
        columns = {name: points[name] for name in ("site_id", "track_id", "time_ns")}
        self._writer.add_rows(
            "plots", {**columns, "value": np.where(is_float, bits.view(np.float64), bits)}
        )

    def _pair(self, settled_ns: int, only_process: int | None = None) -> None:
        due, processes = self.backlog.take(settled_ns, only_process)
        if not len(due):
            return
        is_frame = due["type"] == _FRAME
        sets = processes << 32 | due["site_id"]
        for key in set(runs(sets[is_frame])[0].tolist()):
            own = is_frame & (sets == key)
            self._add_frames(key >> 32, key & 0xFFFFFFFF, due["time_ns"][own], due["track_id"][own])
        intervals = pick(due, ~is_frame)[
            ["type", "site_id", "bits", "time_ns", "track_id"]
        ].tolist()
        for process_id, mark in zip(processes[~is_frame].tolist(), intervals, strict=True):
            self._add_interval_mark(process_id, *mark)
        self._write_frames()

    def _add_frames(self, process_id: int, site_id: int, times: Array, track_ids: Array) -> None:
        key = (process_id, site_id)
        if self._definitions["sites"].get(site_id, Site()).name == "main":
            earlier = self._main_marks.get(process_id, times[:0])[-_LONGEST_LAG:]
            self._main_marks[process_id] = np.concatenate([earlier, times])
        if key in self._last_marks:
            if late := int((times < self._last_marks[key]).sum()):
                self._writer.report("late_frames", late)
            times = np.concatenate([[self._last_marks[key]], times[late:]])
        self._last_marks[key] = int(times[-1])
        count, first = len(times) - 1, self._next_index[key]
        self._next_index[key] += count
        values = [
            np.full(count, site_id),
            np.full(count, process_id),
            np.arange(first, first + count),
        ]
        values += [times[:-1], np.diff(times), np.zeros(count, np.int64)]
        values.append(track_ids[len(track_ids) - count :].astype(np.int64))
        self._writer.add_rows("frames", dict(zip(_FRAME_COLUMNS, values, strict=True)))

    def _add_interval_mark(
        self, process_id: int, kind: int, site_id: int, token: int, time_ns: int, track_id: int
    ) -> None:
        site = self._definitions["sites"].get(site_id, Site())
        open_intervals = self._open[process_id]
        if kind == _OPEN:
            section_id = 0
            if site.kind == "section":
                section_id, self._next_section = self._next_section, self._next_section + 1
                self._writer.define("sections", section_id, Section(process_id, site.name, time_ns))
            open_intervals[token] = _Interval(site_id, time_ns, section_id, track_id)
        elif token in open_intervals:
            self._close(process_id, open_intervals.pop(token), time_ns, is_open=False)
        else:
            self._writer.report("unmatched_ends")

    def _close(self, process_id: int, interval: _Interval, end_ns: int, *, is_open: bool) -> None:
        site_id, start_ns, section_id, track_id = interval
        if section_id:
            section = self._definitions["sections"][section_id]
            self._writer.define(
                "sections", section_id, section._replace(end_ns=end_ns, open=is_open)
            )
            return
        index = self._next_index[process_id, site_id]
        self._next_index[process_id, site_id] += 1
        dur_ns = end_ns - start_ns
        self._frames.append((site_id, process_id, index, start_ns, dur_ns, is_open, track_id))

    def _write_frames(self) -> None:
        if self._frames:
            columns = np.array(self._frames, np.int64).T
            self._writer.add_rows("frames", dict(zip(_FRAME_COLUMNS, columns, strict=True)))
            self._frames = []
