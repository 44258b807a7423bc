"""Turns waits for the GIL, as a recorder or the sampler saw them, into rows of `waits`."""

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.processes import Processes
from tickscope.formats.sink import Sink
from tickscope.model.tables import FIRST_NATIVE_ID, Site
from tickscope.store.columns import Array, each_distinct, pick
from tickscope.store.writer import TraceWriter

# Mirrors `GilWait` in `native/collector/drain.h`. A holder is a process and the system's thread id.
_WAIT = np.dtype(
    [(name, np.int64) for name in ("start_ns", "dur_ns", "held_ns", "holder")]
    + [(name, np.uint32) for name in ("track_id", "stack_id", "holder_stack_id", "open")]
)
_SITE_ID = FIRST_NATIVE_ID // 2 - 1  # above those of recorders, and below the sampler's


class GilWaits:
    def __init__(self, drain: _drain.Drain, writer: TraceWriter, processes: Processes) -> None:
        self._drain, self._processes = drain, processes
        self._sink = Sink(writer, saves=False)
        self._unended: dict[int, Array] = {}  # the last notice of a long wait, by track
        self.unhooked: set[int] = set()  # processes whose waits only the sampler can see
        self._forgotten = 0  # of those

    def collect(self) -> int:
        """Move what the drain holds into the writer. Returns the number of records."""
        waits = np.frombuffer(self._drain.take_gil_waits(), _WAIT)
        if not len(waits):
            return 0
        is_notice, track_ids = waits["open"] != 0, waits["track_id"]
        for track_id in {*self._unended, *track_ids[is_notice].tolist()}:
            for last in np.flatnonzero(track_ids == track_id)[-1:]:
                self._unended[track_id] = waits[last : last + 1].copy()
                if not is_notice[last]:
                    del self._unended[track_id]
        self._write_recorded(pick(waits, ~is_notice))
        return len(waits)

    def end_process(self, process_id: int, time_ns: int) -> None:
        for track_id, wait in list(self._unended.items()):
            if wait["holder"][0] >> 32 == process_id:
                del self._unended[track_id]
                wait["dur_ns"] = np.maximum(time_ns - wait["start_ns"], wait["dur_ns"])
                self._write_recorded(wait)

    def forget(self, gone: set[int]) -> None:
        self._forgotten += len(self.unhooked & gone)
        self.unhooked -= gone

    def report_unhooked(self) -> None:
        self._sink.writer.report("inexact_gil", len(self.unhooked) + self._forgotten, is_total=True)

    def write(self, **columns: Array) -> None:
        if _SITE_ID not in self._sink.writer.definitions.rows["sites"]:
            self._sink.writer.define("sites", _SITE_ID, Site("gil", "GIL"))
        self._sink.columns("waits", site_id=_SITE_ID, **columns)

    def _write_recorded(self, waits: Array) -> None:
        if len(waits):
            columns = {name: waits[name] for name in _WAIT.names or ()}
            self.write(holder_id=each_distinct(columns.pop("holder"), self._track_of), **columns)

    def _track_of(self, holder: int) -> int:
        member = self._processes.members.get(holder >> 32)
        return member.tracks.get(holder & 0xFFFFFFFF, 0) if member else 0
