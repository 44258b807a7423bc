"""Which task had a lane when.

Tasks have no track definition each, or a server's trace would outgrow memory within the hour.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain

import numpy as np

from tickscope.model.tables import STORED, Occupant
from tickscope.query.stretches import Stretches
from tickscope.store.columns import Array, Columns, Texts, column_kinds
from tickscope.store.framing import Frame
from tickscope.store.reader import TraceReader

LANE_MASK = 2**32 - 1
NUMBERED = re.compile(r"(Task|Greenlet|Dummy)-\d+|greenlet( \d+)?")  # names that say nothing
NO_FUNCTION = "(compiled code)"
_Chunk = tuple[Columns, Stretches]


def task_ids(lane_ids: Array, numbers: Array) -> Array:
    """What users get as a task's `track_id`."""
    combined: Array = numbers.astype(np.int64) << 32 | lane_ids
    return combined


def unended_tasks(reader: TraceReader) -> Columns:
    """As stored rows. Only a trace that is not finished has any."""
    rows = {key: row for key, row in reader.definitions["occupants"].items() if row.number}
    columns = {
        name: np.zeros(len(rows), np.int64) for name in column_kinds(STORED["tasks"].columns)
    }
    for name in Occupant._fields[1:]:
        columns[name][:] = [getattr(row, name) for row in rows.values()]
    columns["track_id"][:], columns["open"][:] = list(rows), 1
    columns["dur_ns"] = np.maximum(reader.end_ns - columns["start_ns"], 0)
    return {**columns, "name": Texts.of(row.name for row in rows.values())}


def _indexed(tasks: Columns) -> _Chunk:
    starts = tasks["start_ns"]
    return tasks, Stretches(tasks["track_id"], starts, starts + tasks["dur_ns"])


class Lanes:
    def __init__(self, reader: TraceReader) -> None:
        self._reader, self._frames = reader, reader.frames(STORED["tasks"].tag)
        self._bounds = np.empty((0, 2), np.int64)
        self._load = lru_cache(16)(lambda frame: _indexed(reader.rows("tasks", frame)))
        self._unended = lru_cache(1)(lambda _size: _indexed(unended_tasks(reader)))

    def tasks_at(self, lane_ids: Array, times: Array) -> Iterator[tuple[Array, Columns, Array]]:
        """Yields places among those asked, a chunk of tasks, and their rows in that."""
        missing = np.argsort(times, kind="stable")
        for chunk in self._chunks_with(times[missing]):
            if not len(missing):
                return
            if chunk is not None:
                low, high = np.searchsorted(times[missing], [chunk.low, chunk.high + 1])
                if low == high:
                    continue
            tasks, stretches = self._load(chunk) if chunk else self._unended(self._reader.size)
            rows = stretches.at(lane_ids[missing], times[missing])
            yield missing[rows >= 0], tasks, rows[rows >= 0]
            missing = missing[rows < 0]

    def lives_named(self, is_named: Callable[[str], bool]) -> Array:
        """Three rows: the lanes, starts and ends of the tasks with such a name."""
        stored = (self._reader.rows("tasks", frame) for frame in self._frames)
        parts = []
        for tasks in chain(stored, [unended_tasks(self._reader)]):
            starts = tasks["start_ns"]
            lives = np.stack([tasks["track_id"], starts, starts + tasks["dur_ns"]])
            parts.append(lives[:, np.fromiter(map(is_named, tasks["name"].strings()), bool)])
        return np.hstack(parts)

    def _chunks_with(self, sorted_times: Array) -> list[Frame | None]:
        """None stands for the tasks that have not ended."""
        if new := self._frames[len(self._bounds) :]:
            self._bounds = np.vstack([self._bounds, [(frame.low, frame.high) for frame in new]])
        lows, highs = self._bounds.T
        places = np.flatnonzero(
            np.searchsorted(sorted_times, lows) < np.searchsorted(sorted_times, highs, "right")
        )
        return [*(self._frames[place] for place in places), None]
