"""Percentiles by nearest rank: from histogram bins, and exactly with one more pass."""

from collections.abc import Iterable

import numpy as np

from tickscope.store.columns import Array
from tickscope.store.summaries import Summary, bucket_bounds

PERCENTS = (50, 90, 99)


def _locate(summary: Summary, percent: int) -> tuple[Array, Array, Array]:
    """For each group: the bounds of the bin that holds the percentile, and its rank inside."""
    bins, counts = summary.bins, summary.groups["count"]
    before = np.concatenate([[0], np.cumsum(bins["count"])])
    firsts = np.searchsorted(bins["group"], np.arange(len(counts)))
    ranks = before[firsts] - (-counts * percent // 100)
    places = np.clip(np.searchsorted(before, ranks) - 1, 0, len(bins) - 1)
    lowest, highest = bucket_bounds(bins["bucket"][places])
    return lowest, highest, ranks - before[places]


def estimate(summary: Summary) -> dict[int, Array]:
    groups, found = summary.groups, {}
    for percent in PERCENTS:
        if not len(summary.bins):
            found[percent] = groups["max_ns"]
            continue
        lowest, highest, _ = _locate(summary, percent)
        middle = np.clip(lowest + (highest - lowest) // 2, groups["min_ns"], groups["max_ns"])
        ranks = -(-groups["count"] * percent // 100)
        middle = np.where(ranks == 1, groups["min_ns"], middle)
        found[percent] = np.where(ranks == groups["count"], groups["max_ns"], middle)
    return found


class _Candidates:
    """The distinct durations in each group's one bin of interest, with their counts."""

    def __init__(self, summary: Summary, percent: int) -> None:
        self._lowest, self._highest, self._ranks = _locate(summary, percent)
        self._pieces = [np.empty((3, 0), np.int64)]
        self._unmerged = 0

    def add(self, groups: Array, durations: Array) -> None:
        inside = (durations >= self._lowest[groups]) & (durations <= self._highest[groups])
        self._pieces.append(
            np.stack([groups[inside], durations[inside], np.ones(inside.sum(), np.int64)])
        )
        self._unmerged += int(inside.sum())
        if self._unmerged > max(1 << 19, self._pieces[0].shape[1]):
            self._merge()

    def _merge(self) -> Array:
        table = np.concatenate(self._pieces, axis=1)
        table = table[:, np.lexsort((table[1], table[0]))]
        starts = np.flatnonzero(np.diff(table[:2], prepend=-1).any(axis=0))
        merged = table[:, starts]
        if len(starts):
            merged[2] = np.add.reduceat(table[2], starts)
        self._pieces, self._unmerged = [merged], 0
        return merged

    def pick(self) -> Array:
        groups, durations, counts = self._merge()
        if not len(groups):
            return self._lowest
        before = np.concatenate([[0], np.cumsum(counts)])
        ranks = before[np.searchsorted(groups, np.arange(len(self._ranks)))] + self._ranks
        picked: Array = durations[np.clip(np.searchsorted(before, ranks) - 1, 0, len(groups) - 1)]
        return picked


def exact(summary: Summary, batches: Iterable[Array]) -> dict[int, Array]:
    """`batches` are the same zone rows that `summary` was made of."""
    if not len(summary.bins):
        return estimate(summary)
    order = np.argsort(summary.groups["site_id"])
    site_ids = summary.groups["site_id"][order]
    candidates = {percent: _Candidates(summary, percent) for percent in PERCENTS}
    for rows in batches:
        groups = order[np.minimum(np.searchsorted(site_ids, rows["site_id"]), len(order) - 1)]
        for kept in candidates.values():
            kept.add(groups, rows["dur_ns"])
    return {percent: kept.pick() for percent, kept in candidates.items()}
