"""Instants, counters, frames and sections."""

from collections import Counter
from itertools import count

from tickscope.formats.chrome.sorter import Sorter
from tickscope.formats.sink import Sink
from tickscope.model.tables import Section


class Marks:
    """They wait here until the trace's first moment is known, and come out in order of time."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._turns = count()  # so that equal times keep the file's order
        self._messages, self._points, self._frames, self._sections = (Sorter(2) for _ in range(4))

    def close(self) -> None:
        for each in (self._messages, self._points, self._frames, self._sections):
            each.close()

    def message(self, time_ns: int, track_id: int, site_id: int, stack_id: int, text: str) -> None:
        row = (time_ns, next(self._turns), track_id, site_id, stack_id, text)
        self._messages.add(row, len(text))

    def point(self, time_ns: int, track_id: int, site_id: int, value: float) -> None:
        self._points.add((time_ns, next(self._turns), track_id, site_id, value))

    def frame(self, start_ns: int, process_id: int, site_id: int, dur_ns: int | None) -> None:
        """One without a length lasts until the next."""
        self._frames.add((start_ns, next(self._turns), process_id, site_id, dur_ns))

    def section(self, start_ns: int, process_id: int, name: str, dur_ns: int) -> None:
        self._sections.add((start_ns, next(self._turns), process_id, name, dur_ns), len(name))

    def write(self, first_ns: int) -> None:
        sink = self._sink
        for time_ns, _, track_id, site_id, stack_id, text in self._messages.drain():
            sink.row("messages", site_id, track_id, time_ns - first_ns, stack_id, text)
        for time_ns, _, track_id, site_id, value in self._points.drain():
            sink.row("plots", site_id, track_id, time_ns - first_ns, value)
        for number, (start_ns, _, process_id, name, dur_ns) in enumerate(self._sections.drain(), 1):
            start_ns -= first_ns
            sink.writer.define(
                "sections", number, Section(process_id, name, start_ns, start_ns + dur_ns, False)
            )
        self._write_frames(first_ns)

    def _write_frames(self, first_ns: int) -> None:
        counts, last_marks = Counter[tuple[int, int]](), dict[tuple[int, int], int]()
        for start_ns, _, process_id, site_id, dur_ns in self._frames.drain():
            key = (site_id, process_id)
            if dur_ns is None:
                before, last_marks[key] = last_marks.get(key), start_ns
                if before is None:
                    continue
                start_ns, dur_ns = before, start_ns - before
            self._sink.row("frames", *key, counts[key], start_ns - first_ns, dur_ns, 0)
            counts[key] += 1
