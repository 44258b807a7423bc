"""What the holder was doing during a wait."""

from typing import Any

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups
from tickscope.query.stacks import walk
from tickscope.query.statistics import Row, Selection
from tickscope.query.timeline import Timeline
from tickscope.query.waits.activity import Activity
from tickscope.query.waits.details import describe_waits, lock_keys
from tickscope.query.waits.time_split import TimeSplit

_MOST_WAITS = 20


def _release(lookups: Lookups, wait: Row) -> int | None:
    """When the holder let go, if its hold was recorded."""
    moment, key = wait["held_ns"], wait["process_id"] << 32 | wait["site_id"]
    around = Selection(start_ns=max(moment, wait["start_ns"]), end_ns=moment)
    for frame in filter(around.overlaps, lookups.reader.frames(STORED["holds"].tag)):
        holds = lookups.reader.rows("holds", frame)
        ends = holds["start_ns"] + holds["dur_ns"]
        is_it = (holds["track_id"] == wait["holder_id"]) & (holds["lock_id"] == wait["lock_id"])
        is_it &= (holds["start_ns"] <= moment) & (ends >= around.start_ns)
        is_it &= lock_keys(lookups, holds["track_id"], holds["site_id"]) == key
        if is_it.any():
            return int(ends[is_it].max())
    return None


class Holder:
    """A stepwise query. It looks at the part of the wait in which the holder had the lock."""

    def __init__(self, lookups: Lookups, timeline: Timeline, wait: Row) -> None:
        self._lookups, self._activity, self._wait = lookups, Activity(lookups, timeline), wait
        self._size, self._done = lookups.reader.size, 0.0
        start_ns, end_ns = wait["start_ns"], wait["start_ns"] + max(wait["dur_ns"], 0)
        self._moment = min(max(wait["held_ns"], start_ns), end_ns)
        self._released_ns = None if wait["kind"] == "gil" else _release(lookups, wait)
        if wait["kind"] != "gil":
            start_ns = self._moment
        if self._released_ns is not None:
            end_ns = min(end_ns, self._released_ns)
        self._extent = start_ns, end_ns
        stretch = np.array([[wait["holder_id"]], [start_ns], [end_ns]])
        self._split = TimeSplit(lookups, *stretch, most_waits=_MOST_WAITS)

    def is_stale(self) -> bool:
        return self._done == 1 and self._lookups.reader.size != self._size

    def size_bytes(self) -> int:
        return 0

    def advance(self, seconds: float) -> float:
        self._done = self._split.advance(seconds)
        return self._done

    def _blocked_stack(self) -> int:
        """A wait may have only its innermost frame, which a sample can complete."""
        wait, frames = self._wait, self._lookups.reader.definitions["stack_frames"]
        own = frames.get(wait["stack_id"])
        if own is not None and own.parent_id:
            return int(wait["stack_id"])
        end_ns = wait["start_ns"] + max(wait["dur_ns"], 0)
        sampled = self._activity.sampled_stack(wait["track_id"], wait["start_ns"], end_ns)
        places = {(frame.file, frame.line) for _, frame in walk(frames, sampled)}
        return sampled if own is None or (own.file, own.line) in places else int(wait["stack_id"])

    def result(self) -> dict[str, Any]:
        wait, (start_ns, end_ns) = self._wait, self._extent
        found = {"wait": wait, "blocked_stack_id": self._blocked_stack(), "holder": None}
        if not wait["holder_id"]:
            return found
        holder = {
            "start_ns": start_ns,
            "end_ns": end_ns,
            "released_ns": self._released_ns,
            "zone": self._activity.zone(wait["holder_id"], start_ns, end_ns, self._moment),
            "sampled_stack_id": self._activity.sampled_stack(wait["holder_id"], start_ns, end_ns),
            "split": {name: int(each[0]) for name, each in self._split.result()._asdict().items()},
            "waits": describe_waits(self._lookups, self._split.longest_waits),
        }
        return found | {"holder": holder}
