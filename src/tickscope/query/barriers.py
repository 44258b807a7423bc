"""Zones at which traces wait for each other: none leaves the nth call before all are in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickscope.model.errors import OptionError
from tickscope.query.clocks import Clock, claimed_starts, mostly_overlap
from tickscope.query.comparing.profiles import Timed
from tickscope.query.lookups import Lookups
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array

# PyTorch's c10d operators only launch what its gloo and NCCL zones then do.
_NAMED = re.compile(r"(?i)^(?!c10d::).*(barrier|all_?(reduce|gather|to_?all)|reduce_?scatter)")
_MOST_ROUNDS, _MOST_NAMED, _MOST_UNNAMED, _FEWEST_ROUNDS = 2048, 4, 4, 8
_WINDOW = 16  # rounds, over which clocks do not drift apart
_TIGHTER = 4  # how much better the ends must agree than the starts

Strides = dict[str, int]  # every so many calls of each zone are read
Calls = dict[str, Array]  # by zone: rows of starts and of ends


class Barrier(NamedTuple):
    """`starts` and `ends` have a row for each member, and a column for every `stride`th round."""

    name: str
    members: list[int]  # places among the traces
    stride: int
    starts: Array
    ends: Array

    @property
    def waits(self) -> Array:
        waits: Array = self.ends - self.starts
        return waits

    @property
    def is_regular(self) -> bool:
        """With a few rounds, any calls can be made to meet."""
        return bool(self.ends.shape[1] >= _FEWEST_ROUNDS)


def sounds_like_one(name: str) -> bool:
    return bool(_NAMED.search(name))


def candidates(zones: Sequence[Timed], given: str | None) -> Strides:
    """Those with a barrier's name, and those whose time differs most among the traces."""
    counts, totals = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for places, summary in zones:
        own_counts, own_totals = Counter[str](), Counter[str]()
        for place, (count, ns) in zip(
            places, summary.groups[["count", "total_ns"]].tolist(), strict=True
        ):
            if place.kind not in ("gc", "import"):
                own_counts[place.name] += count
                own_totals[place.name] += ns
        for name, count in own_counts.items():
            counts[name].append(count)
            totals[name].append(own_totals[name])
    if given is not None and len(counts.get(given, ())) < 2:
        raise OptionError(f"the barrier must be a zone in two traces or more, and {given!r} is not")
    shared = [name for name, found in counts.items() if len(found) >= max(2, len(zones) / 2)]
    shared.sort(key=lambda name: (min(totals[name]) - max(totals[name]), name))
    named = [name for name in shared if sounds_like_one(name)]
    others = [name for name in shared if name not in named and min(counts[name]) >= _FEWEST_ROUNDS]
    chosen = named[:_MOST_NAMED] + others[:_MOST_UNNAMED] if given is None else [given]
    return {name: -(-max(counts[name]) // _MOST_ROUNDS) for name in chosen}


def read_calls(lookups: Lookups, strides: Strides) -> Calls:
    """Of the process that made most of them. Its threads may take turns, as those of gloo do."""
    sites, names = lookups.sites, list(strides)
    codes = np.array([names.index(s.name) if s.name in strides else -1 for s in sites.rows])
    seen, kept = Counter[int](), defaultdict[int, list[Array]](list)
    for chunk in lookups.reader.frames(framing.ZONES):
        rows = lookups.reader.zone_rows(chunk)
        found = codes[sites.places(rows["site_id"])]
        is_whole = rows["flags"] & (zone_layout.FLAG_OPEN | zone_layout.FLAG_RECURSIVE) == 0
        used = np.flatnonzero((found >= 0) & is_whole)
        used = used[np.argsort(rows["start_ns"][used] + rows["dur_ns"][used], kind="stable")]
        keys = found[used] << 32 | lookups.of_tracks(rows["track_id"][used])["process_id"]
        for key in np.unique(keys).tolist():
            own, stride = used[keys == key], strides[names[key >> 32]]
            due = own[-seen[key] % stride :: stride]
            starts = rows["start_ns"][due]
            kept[key].append(np.stack([starts, starts + rows["dur_ns"][due]]))
            seen[key] += len(own)
    return {names[key >> 32]: np.hstack(kept[key]) for key, _ in seen.most_common()[::-1]}


def _do_meet(barrier: Barrier) -> bool:
    """Whether some offsets make each member's calls overlap those of the one that waits least."""
    least = barrier.waits.sum(axis=1).argmin()
    windows = np.arange(0, barrier.ends.shape[1], _WINDOW)
    lows = np.maximum.reduceat(barrier.starts[least] - barrier.ends, windows, axis=1)
    highs = np.minimum.reduceat(barrier.ends[least] - barrier.starts, windows, axis=1)
    return bool((lows <= highs).all(axis=0).mean() >= 0.8)


def _disagreement(times: Array) -> float:
    return float(np.median(np.ptp(times, axis=0)))


def _end_together(barrier: Barrier, offsets: Sequence[int]) -> bool:
    shifts = np.array(offsets)[barrier.members, None]
    return _TIGHTER * _disagreement(barrier.ends + shifts) < _disagreement(barrier.starts + shifts)


def _keep_step(barrier: Barrier) -> bool:
    """The same with no common clock. The rounds must vary, or two paced loops would pass."""
    if not barrier.is_regular:
        return False
    rounds = np.median(np.diff(barrier.ends), axis=0)
    variation = float(np.median(np.abs(rounds - np.median(rounds))))
    bar = min(variation, _disagreement(np.diff(barrier.starts)))
    return _TIGHTER * _disagreement(np.diff(barrier.ends)) < bar


def _encloses(outer: Barrier, inner: Barrier) -> bool:
    if not (shared := set(outer.members) & set(inner.members)):
        return False
    own, other = outer.members.index(min(shared)), inner.members.index(min(shared))
    around = np.maximum(np.searchsorted(outer.starts[own], inner.starts[other], "right") - 1, 0)
    is_inside = outer.starts[own, around] <= inner.starts[other]
    is_inside &= outer.ends[own, around] >= inner.ends[other]
    return bool(len(np.unique(around[is_inside])) > outer.starts.shape[1] / 2)


def ran_in_turn(clocks: Sequence[Clock]) -> bool:
    """Whether they surely are not one job."""
    claimed = claimed_starts(clocks)
    return (
        claimed is not None and claimed[0] == "monotonic" and not mostly_overlap(clocks, claimed[1])
    )


def find_barriers(
    calls: Sequence[Mapping[str, Array]],
    strides: Strides,
    clocks: Sequence[Clock],
    *,
    is_given: bool = False,
    is_one_job: bool = False,
) -> list[Barrier]:
    """A name is evidence only in traces that ran together, or that the user says did."""
    claimed, found = claimed_starts(clocks), list[Barrier]()
    trusts_names = is_one_job or (claimed is not None and mostly_overlap(clocks, claimed[1]))
    for name, stride in strides.items():
        members = [place for place, own in enumerate(calls) if name in own]
        if len(members) < 2:
            continue
        rounds = min(calls[member][name].shape[1] for member in members)
        starts, ends = np.stack([calls[member][name][:, :rounds] for member in members], axis=1)
        barrier = Barrier(name, members, stride, starts, ends)
        is_named = sounds_like_one(name) and (trusts_names or (not claimed and barrier.is_regular))
        is_likely = is_given or is_named or _keep_step(barrier)
        if (is_likely or (claimed and _end_together(barrier, claimed[1]))) and _do_meet(barrier):
            found.append(barrier)
    found = [barrier for barrier in found if barrier.is_regular] or found
    # Of a barrier and the zone around it, the inner one is the wait.
    inmost: list[Barrier] = []
    for barrier in sorted(found, key=lambda each: int(each.waits.sum()) * each.stride):
        if not any(_encloses(barrier, inner) for inner in inmost):
            inmost.append(barrier)
    return inmost[::-1]
