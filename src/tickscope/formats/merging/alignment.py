"""Where each trace lies on the common timeline, by what the traces themselves prove.

A flow arrives after it starts, and nobody leaves a barrier before everybody has come. Each such
fact bounds the difference of two clocks.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tickscope.formats.merging.crossings import Crossings
from tickscope.formats.merging.offsets import Solution, solve
from tickscope.query.barriers import Barrier, candidates, find_barriers, read_calls
from tickscope.query.clocks import Clock, claimed_starts, clock_of, mostly_overlap
from tickscope.query.comparing.profiles import by_site
from tickscope.query.explorer import Explorer
from tickscope.query.statistics import Row, Selection, zone_summary
from tickscope.store.columns import Array

_MOST_PAIRINGS = 50_000_000  # of a barrier's members and rounds
_MOST_DRIFT, _DRIFT_WINDOW = 1e-3, 0.25


class Placement(NamedTuple):
    """A trace's time t lies at `offset_ns + t * (1 + drift)`."""

    offset_ns: int
    drift: float = 0.0

    def of(self, time_ns: int) -> int:
        return self.offset_ns + time_ns + round(time_ns * self.drift)

    def own(self, time_ns: int) -> int:
        """The way back."""
        since = time_ns - self.offset_ns
        return since - round(since * self.drift / (1 + self.drift))


def _barriers(traces: Sequence[Explorer], clocks: list[Clock], given: str | None) -> list[Barrier]:
    zones = [by_site(each.lookups, zone_summary(each.lookups, Selection())) for each in traces]
    strides = candidates(zones, given)
    calls = [read_calls(each.lookups, strides) for each in traces] if strides else []
    return find_barriers(calls, strides, clocks, is_given=given is not None, is_one_job=True)


class Alignment:
    """`rows` are the report, as docs/fleets.md describes it."""

    def __init__(self, traces: Sequence[Explorer], barrier: str | None = None) -> None:
        self._clocks = clocks = [clock_of(trace.reader) for trace in traces]
        self.crossings = Crossings([trace.reader for trace in traces] if len(traces) > 1 else [])
        self.problems: list[str] = []
        self.rows: list[Row] = []
        self._claimed = claimed_starts(clocks)
        if len(traces) == 1 or (self._claimed and self._claimed[0] == "monotonic"):
            starts = self._claimed[1] if self._claimed else [0]
            self.placements = [Placement(start - min(starts)) for start in starts]
            return
        is_plausible = self._claimed is not None and mostly_overlap(clocks, self._claimed[1])
        self._basis, priors = self._claimed if self._claimed and is_plausible else ("none", [0])
        self._priors = np.resize(np.array(priors, float), len(traces))
        self._exact = np.array([[_difference(one, other) for other in clocks] for one in clocks])
        self._barriers = _barriers(traces, clocks, barrier)
        if barrier is not None and not self._barriers:
            self.problems.append("not_a_barrier")
        self._drifts = np.zeros(len(traces))
        found = self._solve()
        if found.slack:
            found = self._allow_for_drift(found)
        earliest = int(found.offsets.min())
        self.placements = [
            Placement(int(offset) - earliest, drift)
            for offset, drift in zip(found.offsets.tolist(), self._drifts.tolist(), strict=True)
        ]
        self._describe([trace.path for trace in traces], found)

    def _scaled(self, places: Array, times: Array) -> Array:
        scaled: Array = times * (1 + self._drifts[places])
        return scaled

    def _solve(self, window: tuple[Array, float, float] | None = None) -> Solution:
        """`window` keeps to the evidence between two times, under some rough offsets."""

        def is_due(places: Array, times: Array) -> Array:
            if window is None:
                return np.ones(len(times), bool)
            rough, start, end = window
            is_inside: Array = (times + rough[places] >= start) & (times + rough[places] <= end)
            return is_inside

        bounds = np.full(self._exact.shape, np.inf)
        starts, arrivals = self.crossings.starts, self.crossings.arrivals
        due = is_due(starts["trace"], starts["time_ns"])
        sent, got = (self._scaled(e["trace"][due], e["time_ns"][due]) for e in (starts, arrivals))
        np.minimum.at(bounds, (starts["trace"][due], arrivals["trace"][due]), np.floor(got - sent))
        all_ends = []
        for barrier in self._barriers:
            members = np.array(barrier.members)
            rounds = np.flatnonzero(is_due(members[:1], barrier.ends[0]))
            rounds = rounds[:: len(rounds) * len(members) ** 2 // _MOST_PAIRINGS + 1]
            came, left = (self._scaled(members[:, None], t[:, rounds]) for t in barrier[3:])
            for member, own in zip(members, came, strict=True) if len(rounds) else ():
                least = np.floor((left - own).min(axis=1))
                bounds[member, members] = np.minimum(bounds[member, members], least)
            all_ends += [dict(zip(barrier.members, left, strict=True))] * bool(len(rounds))
        bounds[np.isfinite(self._exact)] = np.inf

        def prefer(trace: int, offsets: Array, low: float, high: float) -> float:
            prior = float(self._priors[trace])
            # Chrome traces that overlap are often of one machine, and then exact.
            if self._basis == "file" and low <= prior <= high:
                return prior
            for ends in all_ends:
                if trace in ends and (placed := [m for m in ends if not math.isnan(offsets[m])]):
                    return float(offsets[placed[0]] + np.median(ends[placed[0]] - ends[trace]))
            limits = [limit for limit in (low, high) if math.isfinite(limit)]
            if len(limits) == 2 or (limits and self._basis == "none"):
                return sum(limits) / len(limits)
            return prior

        return solve(bounds, self._exact, prefer)

    def _allow_for_drift(self, rough: Solution) -> Solution:
        """No one offset fits. Those that fit the two ends of the evidence may give a rate."""
        starts = self.crossings.starts
        times = [starts["time_ns"] + rough.offsets[starts["trace"]]]
        times += [each.ends[0] + rough.offsets[each.members[0]] for each in self._barriers]
        first, last = np.quantile(np.concatenate(times), [0, 1]).tolist()
        width = (last - first) * _DRIFT_WINDOW
        early = self._solve((rough.offsets, first, first + width))
        late = self._solve((rough.offsets, last - width, last))
        drifts = (late.offsets - early.offsets) / max(last - first - width, 1)
        is_known = np.isfinite(early.errors() + late.errors()) & (np.abs(drifts) <= _MOST_DRIFT)
        self._drifts = np.where(is_known, drifts, 0)
        if (found := self._solve()).slack < rough.slack:
            return found
        self._drifts[:] = 0
        return rough

    def _evidence(self, place: int) -> list[str]:
        starts, arrivals = self.crossings.starts["trace"], self.crossings.arrivals["trace"]
        sent, got = int((starts == place).sum()), int((arrivals == place).sum())
        evidence = [f"flows ({sent:,} out, {got:,} in)"] * bool(sent or got)
        return evidence + [
            f"barrier {each.name} ({each.ends.shape[1]:,} round{'s' * (each.ends.shape[1] > 1)})"
            for each in self._barriers
            if place in each.members
        ]

    def _describe(self, paths: list[str], found: Solution) -> None:
        self.problems += ["clock_drift"] * bool(found.slack)
        errors, zero_ns = found.errors().tolist(), self.placements[0].offset_ns
        for place, (path, placement) in enumerate(zip(paths, self.placements, strict=True)):
            evidence, error = self._evidence(place), errors[place]
            is_bounded = np.isfinite([found.lows[place], found.highs[place]])
            if not place or np.isfinite(self._exact[place, 0]):
                basis = "same clock" if place else "reference"
            elif is_bounded.any():
                basis = "evidence" if is_bounded.all() else "one way"
            else:
                basis = self._basis
            doubt = self._basis if basis == "one way" else basis
            self.problems += {
                "wall": ["wall_clock"],
                "none": ["unaligned"] * (basis == "none"),
            }.get(doubt, [])
            claim = self._claimed[1][place] if self._claimed else None
            self.rows.append(
                {
                    "trace": path,
                    "host": self._clocks[place].host,
                    "start_ns": placement.offset_ns,
                    "error_ns": math.ceil(error) if math.isfinite(error) else None,
                    "correction_ns": None
                    if claim is None or basis == "none"
                    else placement.offset_ns - zero_ns - claim,
                    "drift_ppm": round(placement.drift * 1e6, 3),
                    "basis": basis,
                    "evidence": evidence,
                }
            )


def _difference(one: Clock, other: Clock) -> float:
    difference = (one.monotonic_ns or 0) - (other.monotonic_ns or 0)
    # A float would round a larger one, and then exact bounds could conflict.
    return difference if one.is_shared_with(other) and abs(difference) < 2**51 else math.inf
