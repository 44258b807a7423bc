"""Makes a whole trace of a stretch of the ring: from time zero, closed, and with its summaries."""

import contextlib
import json
from datetime import datetime, timedelta
from typing import Any

from tickscope.collector.flight.ring import Ring
from tickscope.collector.flight.triggers import Batch
from tickscope.formats.merging.merge import Crop, merge
from tickscope.model.tables import Problem
from tickscope.query.explorer import Explorer
from tickscope.store.writer import TraceWriter

# These tell of something that happened, so an excerpt counts only those of about its own time.
_PASSING = (
    "process_killed", "uncaught_exception", "open_zones", "dropped_zones", "dropped_events",
    "dropped_images", "torn_samples", "lost_switches", "lost_gpu_times", "late_frames",
    "unmatched_ends", "unmatched_flows", "connection_lost", "collector_died", "short_history",
    "unnamed_triggers",
)  # fmt: skip


class _Recent(Explorer):
    def __init__(self, ring: Ring, start_ns: int, end_ns: int) -> None:
        reader = ring.reader()
        super().__init__(reader.path, reader)
        self._earlier = ring.cut_before(start_ns).problems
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

    def _problems(self) -> list[dict[str, Any]]:
        """Not those of the file, which is unfinished on purpose."""
        rows = [
            (row, row.total - self._earlier.get(key, Problem()).total * (row.kind in _PASSING))
            for key, row in self.reader.definitions["problems"].items()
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


def write_excerpt(ring: Ring, start_ns: int, end_ns: int, batch: Batch | None, path: str) -> None:
    """It takes seconds, so it is for a job."""
    trace = _Recent(ring, start_ns, end_ns)
    with TraceWriter.create(path) as writer:
        _move_origin(trace, start_ns, writer)
        for trigger in batch.named if batch else ():
            writer.note("trigger", json.dumps({"kind": trigger.kind, "text": trigger.text}))
        merge([trace], Crop(start_ns, end_ns), writer)
