"""The figures of `tracy-csvexport`: by site, without unfinished zones or those of no length."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from tickscope.formats.tracy_csv.layout import truncated_mean
from tickscope.query import statistics
from tickscope.query.table import Progress
from tickscope.store import _kernels, framing, zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.framing import Frame
from tickscope.store.reader import TraceReader
from tickscope.store.summaries import Summary, bucket_bounds

_EXACT_BUCKETS = 128


def counted_rows(
    reader: TraceReader, chunks: list[Frame], is_self: bool, progress: Progress
) -> Iterator[Array]:
    """With `is_self`, their `dur_ns` is their self time."""
    for chunk in progress(chunks):
        rows = reader.zone_rows(chunk)
        rows = pick(rows, (rows["dur_ns"] > 0) & (rows["flags"] & zone_layout.FLAG_OPEN == 0))
        if is_self:
            rows["dur_ns"] = rows["self_ns"]
        yield rows


def _without_empty(summary: Summary) -> Summary | None:
    """None if what the others come to cannot be told from it."""
    groups, bins = summary.groups.copy(), summary.bins
    is_empty, is_next = bins["bucket"] == 0, np.zeros(len(bins), bool)
    is_next[1:] = is_empty[:-1] & (bins["group"][1:] == bins["group"][:-1])
    is_sound = ((bins["group"] >= 0) & (bins["group"] < len(groups))).all()
    if (
        not is_sound
        or groups["open_count"].any()
        or (bins["bucket"][is_next] >= _EXACT_BUCKETS).any()
    ):
        return None
    before = groups["count"].copy()
    groups["count"][bins["group"][is_empty]] -= bins["count"][is_empty]
    groups["min_ns"][bins["group"][is_next]] = bins["bucket"][is_next]
    groups["mean_ns"] = groups["total_ns"] / np.maximum(groups["count"], 1)
    groups["squares"] -= (
        (before - groups["count"])
        * (groups["count"] / np.maximum(before, 1))
        * groups["mean_ns"] ** 2
    )
    return summary._replace(groups=groups, bins=pick(bins, ~is_empty))


def totals(reader: TraceReader, is_self: bool, progress: Progress) -> Summary:
    tally, chunks = _kernels.Tally(), list(reader.frames(framing.ZONES)) * is_self
    for step in () if is_self else statistics.plan(reader, statistics.Selection(), _without_empty):
        if isinstance(step, Summary):
            step.groups["track_id"] = 0
            tally.merge(*step)
        else:
            chunks.append(step)
    for rows in counted_rows(reader, chunks, is_self, progress):
        rows["track_id"] = 0
        tally.add(rows)
    return Summary.of(tally)


def truncated_means(
    summary: Summary, batches: Iterator[Array], percent: int
) -> list[tuple[int, int]]:
    """For each group: the percentile, interpolated, and the mean of all that are not above it.

    The histogram says which few durations matter, so only those are kept while all are read.
    """
    groups, bins = summary.groups, summary.bins
    ranks = (groups["count"] - 1) * percent / 100
    before = np.concatenate([[0], np.cumsum(bins["count"])])
    firsts = before[np.searchsorted(bins["group"], np.arange(len(groups)))]
    low, high = (
        bucket_bounds(
            bins["bucket"][np.searchsorted(before, firsts + rounded(ranks), "right") - 1]
        )[side]
        for side, rounded in enumerate((np.floor, np.ceil))
    )
    below, near = np.zeros((2, len(groups)), np.int64), defaultdict[int, Counter[int]](Counter)
    order = np.argsort(groups["site_id"])
    for rows in batches:
        places = order[
            np.searchsorted(groups["site_id"], rows["site_id"], sorter=order) % len(order)
        ]
        lengths = rows["dur_ns"]
        is_below = lengths < low[places]
        np.add.at(below[0], places[is_below], 1)
        np.add.at(below[1], places[is_below], lengths[is_below])
        is_near = ~is_below & (lengths <= high[places])
        pairs, counts = np.unique(
            np.stack([places[is_near], lengths[is_near]]), axis=1, return_counts=True
        )
        for place, length, count in zip(*pairs.tolist(), counts.tolist(), strict=True):
            near[place][length] += count

    return [
        truncated_mean(sorted(near[place].items()) or [(0, 1)], *numbers)
        for place, numbers in enumerate(zip(ranks.tolist(), *below.tolist(), strict=True))
    ]
