"""What a track mostly did in a stretch of time."""

from typing import Any

import numpy as np

from tickscope.model.tables import TAKING_TURNS, Track
from tickscope.query.lookups import Lookups
from tickscope.query.tasks.task_pictures import suspended_zones
from tickscope.query.tasks.turns import on_threads
from tickscope.query.timeline import Timeline
from tickscope.store import zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.outlines import shift_for
from tickscope.store.pyramid import Window, every_lane_of

_MOST_TURNS = 8


class Activity:
    def __init__(self, lookups: Lookups, timeline: Timeline) -> None:
        self._lookups, self._timeline = lookups, timeline

    def _spans(self, table: str, track_id: int, start_ns: int, end_ns: int) -> tuple[Array, Array]:
        """With how much of each lies in the stretch."""
        window = Window(start_ns, end_ns, shift_for(end_ns - start_ns), every_lane_of([track_id]))
        spans = self._timeline.pyramids[table].window(window)
        return spans, np.minimum(spans["end_ns"], end_ns) - np.maximum(spans["start_ns"], start_ns)

    def zone(
        self, track_id: int, start_ns: int, end_ns: int, moment_ns: int
    ) -> dict[str, Any] | None:
        """The innermost that lasted for most of the time, or else the one at the moment."""
        spans, lengths = self._spans("zones", track_id, start_ns, end_ns)
        found = pick(spans, (spans["count"] == 1) & (2 * lengths > end_ns - start_ns))
        if self._lookups.reader.definitions["tracks"].get(track_id, Track()).kind in TAKING_TURNS:
            found = np.concatenate([found, self._awaiting(track_id, start_ns, end_ns)])
        if not len(found):
            found = self._timeline.stacks_at(moment_ns, [track_id])
        if not len(found):
            return None
        span = found[found["lane"].argmax()]
        zone_id, depth, start_ns, end_ns = span[["id", "lane", "start_ns", "end_ns"]].item()
        (site,) = self._lookups.describe_sites(np.array([span["site_id"]])).values()
        place = {"track_id": track_id, "depth": depth, "start_ns": start_ns}
        return {"zone_id": zone_id, **place, "dur_ns": end_ns - start_ns, "site": site}

    def _awaiting(self, track_id: int, start_ns: int, end_ns: int) -> Array:
        """A task's zones, whole, that it was in for most of that time."""
        middle = (start_ns + end_ns) // 2
        spans = suspended_zones(self._lookups, Window(middle, middle, 0), [track_id])
        # Of one that goes on into later chunks, the end is not known here.
        ends = np.where(spans["flags"] & zone_layout.FLAG_OPEN, end_ns, spans["end_ns"])
        lengths = np.minimum(ends, end_ns) - np.maximum(spans["start_ns"], start_ns)
        return pick(spans, 2 * lengths > end_ns - start_ns)

    def sampled_stack(self, track_id: int, start_ns: int, end_ns: int) -> int:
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
