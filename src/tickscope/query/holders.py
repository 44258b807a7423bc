"""What the holder was doing during a wait."""

from typing import Any

import numpy as np

from tickscope.model.tables import STORED, TAKING_TURNS, Track
from tickscope.query.lookups import Lookups
from tickscope.query.stacks import walk
from tickscope.query.statistics import Row, Selection
from tickscope.query.task_pictures import suspended_zones
from tickscope.query.time_split import TimeSplit
from tickscope.query.timeline import Timeline
from tickscope.query.turns import on_threads
from tickscope.query.waits import describe_waits, lock_keys
from tickscope.store import zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.outlines import shift_for
from tickscope.store.pyramid import Window, every_lane_of

_MOST_WAITS, _MOST_TURNS = 20, 8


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
        self._lookups, self._timeline, self._wait = lookups, timeline, wait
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

    def _spans(self, table: str, track_id: int, start_ns: int, end_ns: int) -> tuple[Array, Array]:
        """With how much of each lies in the stretch."""
        window = Window(start_ns, end_ns, shift_for(end_ns - start_ns), every_lane_of([track_id]))
        spans = self._timeline.pyramids[table].window(window)
        return spans, np.minimum(spans["end_ns"], end_ns) - np.maximum(spans["start_ns"], start_ns)

    def _zone(self) -> dict[str, Any] | None:
        """The innermost that lasted for most of that time, so that no passing call is blamed."""
        (start_ns, end_ns), track_id = self._extent, self._wait["holder_id"]
        spans, lengths = self._spans("zones", track_id, start_ns, end_ns)
        found = pick(spans, (spans["count"] == 1) & (2 * lengths > end_ns - start_ns))
        if self._lookups.reader.definitions["tracks"].get(track_id, Track()).kind in TAKING_TURNS:
            found = np.concatenate([found, self._awaiting()])
        if not len(found):
            found = self._timeline.stacks_at(self._moment, [track_id])
        if not len(found):
            return None
        span = found[found["lane"].argmax()]
        zone_id, depth, start_ns, end_ns = span[["id", "lane", "start_ns", "end_ns"]].item()
        (site,) = self._lookups.describe_sites(np.array([span["site_id"]])).values()
        place = {"track_id": track_id, "depth": depth, "start_ns": start_ns}
        return {"zone_id": zone_id, **place, "dur_ns": end_ns - start_ns, "site": site}

    def _awaiting(self) -> Array:
        """A task's zones, whole, that it was in for most of that time."""
        (start_ns, end_ns), track_id = self._extent, self._wait["holder_id"]
        middle = (start_ns + end_ns) // 2
        spans = suspended_zones(self._lookups, Window(middle, middle, 0), [track_id])
        # Of one that goes on into later chunks, the end is not known here.
        ends = np.where(spans["flags"] & zone_layout.FLAG_OPEN, end_ns, spans["end_ns"])
        lengths = np.minimum(ends, end_ns) - np.maximum(spans["start_ns"], start_ns)
        return pick(spans, 2 * lengths > end_ns - start_ns)

    def _sampled_stack(self, track_id: int, start_ns: int, end_ns: int) -> int:
        """The heaviest, or 0. A task's are those of the threads that ran it."""
        ran = on_threads(self._lookups, *np.array([[track_id], [start_ns], [end_ns]]))
        weights: dict[int, int] = {}
        for turn in np.argsort(ran.starts - ran.ends)[:_MOST_TURNS]:
            spans, lengths = self._spans("samples", *(int(column[turn]) for column in ran[1:]))
            # A sample is of the moment at which it begins.
            is_inside = (spans["start_ns"] >= ran.starts[turn]) | (lengths == end_ns - start_ns)
            lengths = np.maximum(lengths, spans["count"])[is_inside].tolist()
            for stack_id, length in zip(spans["site_id"][is_inside].tolist(), lengths, strict=True):
                weights[stack_id] = weights.get(stack_id, 0) + length
        return max(weights, key=weights.__getitem__, default=0)

    def _blocked_stack(self) -> int:
        """A wait may have only its innermost frame, which a sample can complete."""
        wait, frames = self._wait, self._lookups.reader.definitions["stack_frames"]
        own = frames.get(wait["stack_id"])
        if own is not None and own.parent_id:
            return int(wait["stack_id"])
        end_ns = wait["start_ns"] + max(wait["dur_ns"], 0)
        sampled = self._sampled_stack(wait["track_id"], wait["start_ns"], end_ns)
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
            "zone": self._zone(),
            "sampled_stack_id": self._sampled_stack(wait["holder_id"], start_ns, end_ns),
            "split": {name: int(each[0]) for name, each in self._split.result()._asdict().items()},
            "waits": describe_waits(self._lookups, self._split.longest_waits),
        }
        return found | {"holder": holder}
