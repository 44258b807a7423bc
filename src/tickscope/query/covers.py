"""Sets of time on tracks, and the parts of stretches that lie inside or outside them."""

from typing import NamedTuple

import numpy as np

from tickscope.query.stretches import Stretches, moments
from tickscope.store.columns import Array


class Parts(NamedTuple):
    places: Array  # of the stretch that each is a part of
    track_ids: Array
    starts: Array
    ends: Array

    def where(self, rows: Array) -> "Parts":
        return Parts(*(column[rows] for column in self))

    def sums(self, count: int, amounts: Array | None = None) -> Array:
        """For each of `count` stretches, of the parts' lengths unless there are `amounts`."""
        sums = np.zeros(count, np.int64)
        np.add.at(sums, self.places, self.ends - self.starts if amounts is None else amounts)
        return sums


class Cover:
    """The union of stretches, which may overlap."""

    def __init__(self, track_ids: Array, starts: Array, ends: Array) -> None:
        kept = np.flatnonzero(ends > starts)
        track_ids, starts, ends = track_ids[kept], starts[kept], ends[kept]
        by_start, by_end = np.lexsort((starts, track_ids)), np.lexsort((ends, track_ids))
        track_ids, starts, ends = track_ids[by_start], starts[by_start], ends[by_end]
        # There is a gap wherever as many have ended as have begun.
        is_first = np.ones(len(kept), bool)
        is_first[1:] = (track_ids[1:] != track_ids[:-1]) | (starts[1:] > ends[:-1])
        self.track_ids, self.starts = track_ids[is_first], starts[is_first]
        self.ends = ends[np.roll(is_first, -1)]

    def meets(self, track_ids: Array, starts: Array, ends: Array) -> Array:
        firsts = np.searchsorted(
            moments(self.track_ids, self.ends), moments(track_ids, starts), "right"
        )
        lasts = np.searchsorted(moments(self.track_ids, self.starts), moments(track_ids, ends))
        is_met: Array = firsts < lasts
        return is_met

    def inside(self, parts: Parts, track_ids: Array | None = None) -> Parts:
        """In the order of `parts`, and then of time. `track_ids` stand in for their own."""
        return self._inside(parts, track_ids)[1]

    def outside(self, parts: Parts, track_ids: Array | None = None) -> Parts:
        rows, inside = self._inside(parts, track_ids)
        # A part with n stretches inside has n + 1 outside, of which some may be empty.
        own = np.arange(len(parts.places))
        by_start = np.argsort(np.append(own, rows), kind="stable")
        by_end = np.argsort(np.append(rows, own), kind="stable")
        outside = parts.where(np.append(own, rows)[by_start])._replace(
            starts=np.append(parts.starts, inside.ends)[by_start],
            ends=np.append(inside.starts, parts.ends)[by_end],
        )
        return outside.where(outside.ends > outside.starts)

    def _inside(self, parts: Parts, track_ids: Array | None) -> tuple[Array, Parts]:
        rows, own = Stretches(self.track_ids, self.starts, self.ends).overlapping(
            parts.track_ids if track_ids is None else track_ids, parts.starts, parts.ends
        )
        inside = parts.where(rows)._replace(
            starts=np.maximum(parts.starts[rows], self.starts[own]),
            ends=np.minimum(parts.ends[rows], self.ends[own]),
        )
        is_kept = inside.ends > inside.starts
        return rows[is_kept], inside.where(is_kept)
