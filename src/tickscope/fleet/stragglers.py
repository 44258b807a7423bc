"""Which traces hold up the others, and with what."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tickscope.model.units import format_duration
from tickscope.query.barriers import Barrier, sounds_like_one
from tickscope.query.comparing.figures import Figures, figures_of
from tickscope.query.comparing.profiles import Profile
from tickscope.query.statistics import Row
from tickscope.store.columns import Array

_FEWEST_WITHOUT_BARRIER = 3
_DEVIATIONS = 7  # median ones, from the median trace
_LEAST_LATE, _LATER = 0.05, 3  # a share of a round; times as late as a punctual trace
_LEAST_SLOWER = 0.25


def _usual(values: Array) -> Array:
    """Of two, the lower."""
    usual: Array = np.quantile(values, 0.5, axis=0, method="lower")
    return usual


def _outliers(values: Array, least: float) -> list[int]:
    excess = values - _usual(values)
    bar = max(least, _DEVIATIONS * float(_usual(np.abs(excess))))
    return [place for place in np.argsort(-excess, kind="stable").tolist() if excess[place] > bar]


class Stragglers:
    def __init__(self, profiles: Sequence[Profile], barriers: Sequence[Barrier]) -> None:
        self._profiles, self._barriers = profiles, barriers
        self._frames = np.array([profile.main_frames() for profile in profiles]).T

    @cached_property
    def _zones(self) -> Figures:
        return figures_of(self._profiles, "zone")

    @cached_property
    def _functions(self) -> Figures:
        return figures_of(self._profiles, "function")

    @cached_property
    def _is_work(self) -> Array:
        waits, values = {barrier.name for barrier in self._barriers}, self._zones.values
        waits |= {p.name for p in self._zones.places if waits and sounds_like_one(p.name)}
        is_work = np.array(
            [p.name not in waits and p.kind != "import" for p in self._zones.places], bool
        )
        # One call around the whole job only shows when each recording began.
        lengths = np.array([[profile.clock.duration_ns] for profile in self._profiles])
        is_whole = ((values["calls"] == 1) & (values["total"] > 0.8 * lengths)).all(axis=0)
        return is_work & ~is_whole if waits else is_work

    def find(self) -> list[Row]:
        """Worst first. At a barrier all take equally long, and the straggler is who waits least."""
        if len(self._profiles) < 2:
            return []
        found = [row for barrier in self._barriers for row in self._missing_at(barrier)]
        late = [row for barrier in self._barriers for row in self._late_at(barrier)]
        found += sorted(late, key=lambda row: -row["excess_ns"] * row["rounds"])
        if not any(barrier.is_regular for barrier in self._barriers):
            found += self._slow()
        firsts: dict[str, Row] = {}
        return [row for row in found if firsts.setdefault(row["trace"], row) is row]

    def _row(self, place: int, evidence: str, claim: str, **facts: object) -> Row:
        profile = self._profiles[place]
        blanks = dict.fromkeys(("barrier", "rounds", "last_in", "excess_ns", "cause"))
        named = {"trace": profile.path, "host": profile.clock.host, "evidence": evidence}
        return named | blanks | facts | {"text": f"{profile.path} {claim}"}

    def _missing_at(self, barrier: Barrier) -> list[Row]:
        """Those for which the others were still waiting when their recordings ended."""
        counts = np.zeros((2, len(self._profiles)), np.int64)
        for place, (places, summary) in enumerate(each.zones for each in self._profiles):
            groups = summary.groups[np.array([each.name == barrier.name for each in places], bool)]
            counts[:, place] = groups["count"].sum(), groups["open_count"].sum()
        calls, unended = counts[:, barrier.members]
        most = int(calls.max())
        if 2 * np.count_nonzero(unended[calls == most]) < len(calls):
            return []
        claim = f"never reached call {most:,} of {barrier.name}, where the others were waiting."
        return [
            self._row(place, "missing", claim, barrier=barrier.name, rounds=most)
            for place, count in zip(barrier.members, calls.tolist(), strict=True)
            if count < most
        ]

    def _late_at(self, barrier: Barrier) -> list[Row]:
        # The first round only shows who was slowest to start.
        waits = barrier.waits[:, 1:] if barrier.waits.shape[1] > 1 else barrier.waits
        rounds = waits.shape[1]
        usual_waits = np.quantile(waits, 0.5, axis=0, method="higher")
        late = np.maximum(usual_waits - waits, 0).mean(axis=1)
        round_ns = self._profiles[barrier.members[0]].clock.duration_ns / rounds
        if barrier.is_regular:
            round_ns = float(np.diff(barrier.ends).mean()) / barrier.stride
        lasts, rows = np.bincount(waits.argmin(axis=0), minlength=len(waits)), []
        bar = max(_LEAST_LATE * round_ns, _LATER * float(np.quantile(late, 0.25, method="lower")))
        # One that is never last holds nobody up, unless it is close behind the worst.
        for row in np.flatnonzero((late > bar) & ((lasts > 0) | (2 * late > late.max()))).tolist():
            place, last_in = barrier.members[row], int(lasts[row])
            units = np.full(len(self._profiles), barrier.ends.shape[1] * barrier.stride)
            cause, words = self._cause(place, barrier.members, units, late[row], "a round")
            claim = (
                f"was last at {barrier.name} in {last_in:,} of {rounds:,} rounds, and kept the "
                f"others waiting {format_duration(late[row])} a round.{words}"
            )
            facts = {"barrier": barrier.name, "rounds": rounds, "last_in": last_in, "cause": cause}
            rows.append(self._row(place, "barrier", claim, excess_ns=round(late[row]), **facts))
        return rows

    def _slow(self) -> list[Row]:
        counts, totals = self._frames
        has_frames = 2 * np.count_nonzero(counts) > len(counts)
        members = np.flatnonzero(counts) if has_frames else np.arange(len(counts))
        units, per = (
            (np.maximum(counts, 1), "a frame") if has_frames else (counts * 0 + 1, "in all")
        )
        zones = self._zones.values
        # A zone around a wait with no zone is as long as the wait makes it, so leaves count alone.
        is_leaf = self._is_work & (zones["self"].sum(axis=0) >= 0.9 * zones["total"].sum(axis=0))
        durations = np.array([profile.clock.duration_ns for profile in self._profiles])
        whole = totals / units if has_frames else durations
        tests = [("frames" if has_frames else "duration", "took", whole)]
        if (work := zones["self"][:, is_leaf].sum(axis=1))[members].all():
            tests.append(("zones", "was in zones for", work / units))
        tests.append(("samples", "ran for", self._functions.values["self"].sum(axis=1) / units))
        for evidence, verb, values in tests if len(members) >= _FEWEST_WITHOUT_BARRIER else ():
            usual, rows = float(_usual(values[members])), []
            least = _LEAST_SLOWER * max(usual, float(_usual(whole[members])) / 2)
            for place in members[_outliers(values[members], least)].tolist() if usual else ():
                excess = values[place] - usual
                cause, words = self._cause(place, members.tolist(), units, excess, per)
                claim = (
                    f"{verb} {format_duration(values[place])} {per}, against "
                    f"{format_duration(usual)} in the median trace.{words}"
                )
                rows.append(self._row(place, evidence, claim, excess_ns=round(excess), cause=cause))
            if rows:
                return rows
        return []

    def _cause(
        self, place: int, members: list[int], units: Array, excess_ns: float, per: str
    ) -> tuple[Row | None, str]:
        """The zone, or else the sampled function, that accounts for a third of the excess."""
        others = [member for member in members if member != place]
        for kind in ("zone", "function"):
            figures = self._zones if kind == "zone" else self._functions
            values = figures.values
            times = (
                values["self"] + values["self waiting"]
                if kind == "function"
                else values["self"] * self._is_work
            )
            if not times.size:
                continue
            times = times / units[:, None]
            usual = _usual(times[others])
            column = int((times[place] - usual).argmax())
            if (own_ns := times[place, column]) - usual[column] >= excess_ns / 3:
                found = figures.places[column]
                cause = {"kind": kind, "name": found.name, "file": found.file, "line": found.line}
                return cause | {"self_ns": round(own_ns), "usual_ns": round(usual[column])}, (
                    f" Its {found.name} took {format_duration(own_ns)} {per} "
                    f"instead of {format_duration(usual[column])}."
                )
        return None, " No one zone or function accounts for that."
