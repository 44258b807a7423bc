"""Makes a whole trace of a stretch of the ring: from time zero, closed, and with its summaries."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from tickscope.collector.flight.ring import Ring
from tickscope.collector.flight.triggers import Trigger
from tickscope.formats.merging.merge import Crop, merge
from tickscope.model.tables import REFERENCES, STORED, Problem
from tickscope.query.explorer import Explorer
from tickscope.store.columns import Columns
from tickscope.store.definitions import read_definitions
from tickscope.store.framing import Frame
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

# These tell of something that happened, so an excerpt counts only those of about its own time.
_PASSING = (
    "process_killed", "uncaught_exception", "open_zones", "dropped_zones", "dropped_events",
    "dropped_images", "torn_samples", "lost_switches", "lost_gpu_times", "late_frames",
    "unmatched_ends", "unmatched_flows", "connection_lost", "collector_died", "short_history",
    "unnamed_triggers",
)  # fmt: skip


class _Reader(TraceReader):
    """It can be given rows that are in no frame."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._given: dict[Frame, Columns] = {}

    def give(self, table: str, columns: Columns) -> None:
        frame = Frame(STORED[table].tag, 0, 0, 0, 0, 0, self.end_ns, self.size)
        self._given[frame] = columns
        self.frames(frame.tag).append(frame)

    def rows(self, table: str, frame: Frame) -> Columns:
        return self._given[frame] if frame in self._given else super().rows(table, frame)


class Recent(Explorer):
    """Saving takes seconds, and changes the recording's writer. So it is for a job."""

    def __init__(self, ring: Ring, start_ns: int, end_ns: int) -> None:
        self._own = reader = _Reader(ring.own_path)
        super().__init__(reader.path, reader)
        self._crop = Crop(start_ns, end_ns)
        self._earlier, self._latest = ring.cut_before(start_ns).problems, ring.problems()
        reader.extend_to(end_ns)
        processes, tracks = (reader.definitions[table] for table in ("processes", "tracks"))
        gone = set()
        for key, row in list(processes.items()):
            if row.start_ns > end_ns or (row.end_ns is not None and row.end_ns < start_ns):
                gone.add(key)
                del processes[key]
            elif row.end_ns is None or row.end_ns > end_ns:
                cause = "running when the snapshot was saved"
                processes[key] = row._replace(exit_code=None, signal=None, cause=cause)
        for key in [key for key, row in tracks.items() if row.process_id in gone]:
            del tracks[key]

    def add_unwritten(self, writer: TraceWriter) -> None:
        """Its pending waits and holds, with the definitions that they name."""
        known, pending = self.reader.definitions, writer.take_rows()
        for table in pending.keys() & {"waits", "holds"}:
            self._own.give(table, pending[table])
            for name in pending[table].keys() & REFERENCES.keys():
                writer.definitions.require(
                    REFERENCES[name], np.unique(pending[table][name]).tolist()
                )
        for parts in writer.definitions.take_due(("sites", "tracks", "stack_frames")):
            read_definitions(parts, known, Counter())

    def save(self, path: str, triggers: Iterable[Trigger]) -> None:
        with TraceWriter.create(path) as writer:
            _move_origin(self, self._crop.start_ns, writer)
            for trigger in triggers:
                writer.note("trigger", json.dumps({"kind": trigger.kind, "text": trigger.text}))
            merge([self], self._crop, writer)

    def _problems(self) -> list[dict[str, Any]]:
        """Not those of the file, which is unfinished on purpose."""
        rows = [
            (row, row.total - self._earlier.get(key, Problem()).total * (row.kind in _PASSING))
            for key, row in self._latest.items()
        ]
        return [{"kind": row.kind, "count": n, "detail": row.detail} for row, n in rows if n > 0]


def _move_origin(trace: Explorer, start_ns: int, writer: TraceWriter) -> None:
    """So that the excerpt says when it was, and merges with other traces of that time."""
    notes = trace.reader.definitions["notes"]
    for key, note in list(notes.items()):
        if note.key == "started":
            with contextlib.suppress(ValueError, OverflowError):
                moved = datetime.fromisoformat(note.value) + timedelta(seconds=start_ns / 1e9)
                notes[key] = note._replace(value=moved.isoformat(timespec="milliseconds"))
        elif note.key in ("monotonic_origin_ns", "unix_origin_ns") and start_ns:
            writer.note(note.key, note.value + start_ns)
        elif note.key == "memory_interval":
            writer.note(*note)
