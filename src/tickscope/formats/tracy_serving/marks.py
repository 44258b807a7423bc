"""Plots, messages, samples, sections and application info."""

from collections.abc import Iterator
from itertools import accumulate, islice

import numpy as np

from tickscope.formats.tracy_serving.names import Names
from tickscope.formats.tracy_serving.packing import LATEST_NS, Packer, wire_color
from tickscope.formats.tracy_serving.stacks import Stacks
from tickscope.formats.tracy_terms import PLOT_FORMAT_NUMBERS
from tickscope.model.options import LEVELS
from tickscope.model.tables import Site
from tickscope.store.columns import Columns
from tickscope.store.definitions import Tables

_POINTS_IN_PIECE = 4096
_SEVERITIES = {level: number for number, level in enumerate(LEVELS[:-1])}
_LEVEL_COLORS = {"warning": 0xFFCC33, "error": 0xFF5555, "fatal": 0xFF5555}


class Marks:
    def __init__(self, names: Names, packer: Packer, stacks: Stacks) -> None:
        self._names, self._packer, self._stacks = names, packer, stacks
        self._plot_keys: dict[tuple[int, int], int] = {}  # by process and site
        self._plot_styles: dict[int, Site] = {}  # by key
        self._last_samples: dict[int, int] = {}  # by thread
        self._notes_seen = self._sections_seen = 0
        self._open_sections: set[int] = set()

    def plots(self, rows: Columns) -> Iterator[bytes]:
        # A server drops other values without moving its clock, so later times would be wrong.
        kept = np.flatnonzero(np.isfinite(rows["value"]))
        pairs = rows["track_id"][kept] << 32 | rows["site_id"][kept]
        distinct, members = np.unique(pairs, return_inverse=True)
        keys = []
        for pair in distinct.tolist():
            key, style = self._plot(pair >> 32, pair & 0xFFFFFFFF)
            keys.append(key)
            yield style
        point_keys, values = np.array(keys, np.uint64)[members], rows["value"][kept]
        times = np.clip(rows["time_ns"][kept], 0, LATEST_NS)
        for start in range(0, len(kept), _POINTS_IN_PIECE):
            some = slice(start, start + _POINTS_IN_PIECE)
            deltas = np.diff(times[some], prepend=0)
            yield self._packer.thread(self._names.any_thread()) + self._packer.many(
                "PlotDataDouble", len(deltas), key=point_keys[some], time=deltas, real=values[some]
            )

    def _plot(self, track_id: int, site_id: int) -> tuple[int, bytes]:
        """Its key, and its style if that is news."""
        names = self._names
        process_id, site = names.row("tracks", track_id).process_id, names.row("sites", site_id)
        if (process_id, site_id) not in self._plot_keys:
            self._plot_keys[process_id, site_id] = names.new_key("plots", process_id, site.name)
        key = self._plot_keys[process_id, site_id]
        if self._plot_styles.get(key) == site:
            return key, b""
        self._plot_styles[key] = site
        kind, color = PLOT_FORMAT_NUMBERS.get(site.format, 0), wire_color(site.color)
        return key, self._packer.event(
            "PlotConfig", key=key, type=kind, step=site.step, fill=site.fill, rgb=color
        )

    def messages(self, rows: Columns) -> Iterator[bytes]:
        packer, texts, current_track = self._packer, rows["text"], None
        columns = [rows[name].tolist() for name in ("site_id", "track_id", "time_ns", "stack_id")]
        looks = {site_id: self._message_look(site_id) for site_id in set(columns[0])}
        starts = list(accumulate(texts.lengths.tolist(), initial=0))
        for place, (site_id, track_id, time_ns, stack_id) in enumerate(zip(*columns, strict=True)):
            if track_id != current_track:
                yield packer.thread(self._names.thread(current_track := track_id))
            (meta, color), stack = looks[site_id], self._stacks.staged(stack_id, "Callstack")
            name = "Message" + "Color" * bool(color) + "Callstack" * bool(stack)
            text = packer.staged(texts.data[starts[place] : starts[place + 1]])
            yield stack + text + packer.timed(name, time_ns, rgb=color, meta=meta)

    def _message_look(self, site_id: int) -> tuple[int, int]:
        """Where messages have no levels, colours stand in for the high ones."""
        site = self._names.row("sites", site_id)
        has_levels = self._packer.has("Message", "meta")
        color = _LEVEL_COLORS.get(site.level) if site.color is None and not has_levels else None
        severity = _SEVERITIES.get(site.level, _SEVERITIES["info"])
        return severity << 4, wire_color(color or site.color)

    def samples(self, rows: Columns) -> Iterator[bytes]:
        order = np.argsort(rows["time_ns"], kind="stable")
        names = ("track_id", "time_ns", "waiting", "stack_id")
        for track_id, time_ns, is_waiting, stack_id in zip(
            *(rows[name][order].tolist() for name in names), strict=True
        ):
            thread, time_ns = self._names.thread(track_id), max(time_ns, 1)  # 0 means unknown
            if time_ns > self._last_samples.get(thread, 0) and (
                stack := self._stacks.staged(stack_id)
            ):
                self._last_samples[thread] = time_ns
                name = "CallstackSampleContextSwitch" if is_waiting else "CallstackSample"
                yield stack + self._packer.timed(name, time_ns, thread=thread)

    def app_info(self, text: str) -> bytes:
        return self._packer.staged(text) + self._packer.timed("MessageAppInfo", 0)

    def news(self, definitions: Tables) -> Iterator[bytes]:
        """The notes and sections that were defined, or have ended, since the last call."""
        notes = list(definitions["notes"].values())[self._notes_seen :]
        self._notes_seen += len(notes)
        yield from (self.app_info(str(note.value)) for note in notes if note.key == "app_info")
        if not self._packer.has("SectionEnter"):
            return
        sections = definitions["sections"]
        new_ids = list(islice(reversed(sections), len(sections) - self._sections_seen))[::-1]
        self._sections_seen = len(sections)
        for section_id in [
            each for each in self._open_sections if sections[each].end_ns is not None
        ]:
            yield self._leave(section_id, sections[section_id].end_ns)
        for section_id in new_ids:
            section = sections[section_id]
            self._open_sections.add(section_id)
            yield (
                self._packer.thread(self._names.any_thread())
                + self._packer.staged(self._names.in_process(section.process_id, section.name))
                + self._packer.timed("SectionEnter", section.start_ns, id=section_id)
            )
            if section.end_ns is not None:
                yield self._leave(section_id, section.end_ns)

    def end_sections(self, time_ns: int) -> Iterator[bytes]:
        return (self._leave(section_id, time_ns) for section_id in sorted(self._open_sections))

    def _leave(self, section_id: int, time_ns: int) -> bytes:
        self._open_sections.remove(section_id)
        time_ns = max(time_ns, self._names.row("sections", section_id).start_ns)
        thread = self._packer.thread(self._names.any_thread())
        return thread + self._packer.timed("SectionLeave", time_ns, id=section_id)
