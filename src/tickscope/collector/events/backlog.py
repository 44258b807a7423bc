"""Marks from different threads, put in order once none can still arrive before them."""

import bisect

import numpy as np

from tickscope.model.tables import Track
from tickscope.store.columns import Array, pick

# Mirrors Mark in native/collector/drain.h.
MARK = np.dtype(
    [(name, np.int64) for name in ("time_ns", "zone_id", "bits")]
    + [(name, np.uint32) for name in ("track_id", "site_id", "text_length")]
    + [("type", np.uint16), ("value_type", np.uint16)]
)
_OPAQUE = np.dtype((np.void, MARK.itemsize))  # NumPy copies structured arrays field by field
_NOTHING = np.empty(0, MARK), np.empty(0, np.int64)


def runs(column: Array) -> tuple[Array, Array]:
    """The value and length of each run of equal values."""
    is_first = np.ones(len(column), bool)
    is_first[1:] = column[1:] != column[:-1]
    starts = np.flatnonzero(is_first)
    return column[starts], np.diff(starts, append=len(column))


def _in_order(marks: Array) -> Array:
    """Most batches come from one thread, and so need no copy."""
    times = marks["time_ns"]
    is_sorted = (times[1:] >= times[:-1]).all()
    return marks if is_sorted else pick(marks, np.argsort(times, kind="stable"))


def _merged(batches: list[Array]) -> Array:
    """Each is in order, so only where they meet need be looked at."""
    if len(batches) == 1:
        return batches[0]
    marks: Array = np.concatenate([each.view(_OPAQUE) for each in batches]).view(MARK)
    seams, times = np.cumsum([len(each) for each in batches[:-1]]), marks["time_ns"]
    return marks if (times[seams - 1] <= times[seams]).all() else _in_order(marks)


class Backlog:
    def __init__(self, tracks: dict[int, Track]) -> None:
        self._tracks = tracks
        self._batches: list[Array] = []  # as they were read, each in time order

    def __bytes__(self) -> bytes:
        return b"".join(marks.view(_OPAQUE).data for marks in self._batches)

    def add(self, marks: Array) -> None:
        if len(marks):
            self._batches.append(_in_order(marks))

    def take(self, settled_ns: int, only_process: int | None = None) -> tuple[Array, Array]:
        """The marks up to that time and their processes. Ties stay in the order of reading."""
        batches, self._batches, taken = self._batches, [], []
        for marks in batches:
            if marks["time_ns"][0] <= settled_ns:
                due, marks = self._split(marks, settled_ns, only_process)
                taken.append(due)
            if len(marks):
                self._batches.append(marks)
        if not (taken := [marks for marks in taken if len(marks)]):
            return _NOTHING
        due = _merged(taken)
        return due, self._processes_of(due)

    def _split(self, marks: Array, settled_ns: int, process: int | None) -> tuple[Array, Array]:
        if process is None:
            count = bisect.bisect_right(marks["time_ns"], settled_ns)
            return marks[:count], marks[count:]
        is_due = (marks["time_ns"] <= settled_ns) & (self._processes_of(marks) == process)
        return pick(marks, is_due), pick(marks, ~is_due)

    def _processes_of(self, marks: Array) -> Array:
        track_ids, lengths = runs(marks["track_id"])
        tracks = [self._tracks.get(track_id, Track()) for track_id in track_ids.tolist()]
        return np.repeat([track.process_id for track in tracks], lengths)
