"""Stretches of time on many tracks, searched all at once."""

import numpy as np

from tickscope.store.columns import Array


def moments(track_ids: Array, times: Array) -> Array:
    """Keys that sort by track and then by time, as complex numbers do. Exact for 104 days."""
    keys: Array = np.empty(len(track_ids), np.complex128)
    keys.real, keys.imag = track_ids, times
    return keys


class Stretches:
    """Those of one track must not overlap. Both ends belong to a stretch."""

    def __init__(self, track_ids: Array, starts: Array, ends: Array) -> None:
        self._order = np.lexsort((ends, starts, track_ids))
        self._starts = moments(track_ids[self._order], starts[self._order])
        self._ends = moments(track_ids[self._order], ends[self._order])

    @classmethod
    def covering(cls, track_ids: Array, starts: Array, ends: Array) -> "Stretches":
        """For stretches that may nest. The inner ones are left out."""
        order = np.lexsort((-ends, starts, track_ids))
        reached = np.maximum.accumulate(moments(track_ids[order], ends[order]))
        kept = order[np.diff(reached, prepend=-1) != 0]
        return cls(track_ids[kept], starts[kept], ends[kept])

    def at(self, track_ids: Array, times: Array) -> Array:
        """The place of the stretch that holds each moment, or -1."""
        if not len(self._order):
            return np.full(len(track_ids), -1)
        asked = moments(track_ids, times)
        found = np.searchsorted(self._starts, asked, "right") - 1
        return np.where((found >= 0) & (asked <= self._ends[found]), self._order[found], -1)

    def overlapping(self, track_ids: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
        """Each pair that touches, as the places of the asked stretches and of these."""
        firsts = np.searchsorted(self._ends, moments(track_ids, starts))
        lasts = np.searchsorted(self._starts, moments(track_ids, ends), "right")
        counts = np.maximum(lasts - firsts, 0)
        asked = np.repeat(np.arange(len(counts)), counts)
        found = np.arange(len(asked)) + (firsts - np.cumsum(counts) + counts)[asked]
        return asked, self._order[found]
