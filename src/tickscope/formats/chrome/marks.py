"""Instants, counters, frames, sections and flows."""

from collections import Counter
from itertools import groupby
from operator import itemgetter

from tickscope.formats.chrome.sorter import Sorter, with_next
from tickscope.formats.sink import Sink
from tickscope.model.tables import Section, Site


class Marks:
    """They wait here until the trace's first moment is known, and come out in order of time."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.messages = Sorter("time, track, site, stack, text", "time")
        self.points = Sorter("time, track, site, value", "time")
        self.frames = Sorter("start, process, site, length", "start")  # no length: until the next
        self.sections = Sorter("start, process, name, length", "start")
        self.flow_steps = Sorter("family, time, step, track, name", "family, time, step")

    def close(self) -> None:
        for sorter in (self.messages, self.points, self.frames, self.sections, self.flow_steps):
            sorter.close()

    def write(self, first_ns: int) -> None:
        sink = self._sink
        for time_ns, track_id, site_id, stack_id, text in self.messages.drain():
            sink.row("messages", site_id, track_id, time_ns - first_ns, stack_id, text)
        for time_ns, track_id, site_id, value in self.points.drain():
            sink.row(
                "plots",
                site_id,
                track_id,
                time_ns - first_ns,
                float("nan") if value is None else value,
            )
        for number, (start_ns, process_id, name, dur_ns) in enumerate(self.sections.drain(), 1):
            start_ns -= first_ns
            sink.writer.define(
                "sections", number, Section(process_id, name, start_ns, start_ns + dur_ns, False)
            )
        self._write_frames(first_ns)
        self._write_flows(first_ns)

    def _write_frames(self, first_ns: int) -> None:
        counts, last_marks = Counter[tuple[int, int]](), dict[tuple[int, int], int]()
        for start_ns, process_id, site_id, dur_ns in self.frames.drain():
            key = (site_id, process_id)
            if dur_ns is None:
                before, last_marks[key] = last_marks.get(key), start_ns
                if before is None:
                    continue
                start_ns, dur_ns = before, start_ns - before
            self._sink.row("frames", *key, counts[key], start_ns - first_ns, dur_ns, 0)
            counts[key] += 1

    def _write_flows(self, first_ns: int) -> None:
        """Steps are 0 for a start, 1 between and 2 for an end. An id may be used again."""
        for _, steps in groupby(self.flow_steps.drain(), itemgetter(0)):
            is_linked = False
            for (_, time_ns, step, track_id, name), after in with_next(steps):
                goes_on = step < 2 and after is not None and after[2] > 0
                if goes_on and after is not None:
                    site_id = self._sink.site(Site("flow", name))
                    self._sink.row(
                        "flows",
                        site_id,
                        track_id,
                        time_ns - first_ns,
                        after[3],
                        after[1] - first_ns,
                    )
                elif not is_linked:
                    self._sink.writer.report("unmatched_flows")
                is_linked = goes_on
