"""Each way in which a zone, a frame set or a function can have changed, with its interval."""

from typing import NamedTuple

import numpy as np

from tickscope.query.comparing import noise
from tickscope.query.comparing.figures import Figures
from tickscope.query.comparing.noise import Estimate
from tickscope.store.columns import Array

LEAST_CHANGE = 0.03  # the layout of memory alone shifts a program by about this
_RESOLUTION = 0.005  # of the stored histograms
_MOST_WITNESSES, _FEWEST_CALLS, _FEWEST_SAMPLES = 15, 5, 20
_INCIDENTAL = ("gc", "import")
_RISK_SHARES = {"fastest": 0.3, "calm": 0.4, "typical": 0.1, "mean": 0.15, "calls": 0.05}


class Measure(NamedTuple):
    """`a` and `b` are in its own unit. `shift` and `reach` are logarithms."""

    name: str
    a: Array
    b: Array
    shift: Array
    reach: Array
    is_adjusted: Array  # for the pace of each run

    def assured(self) -> Array:
        """How far its interval keeps from zero, if the change is large enough to count."""
        gap = np.nan_to_num(np.abs(self.shift) - self.reach)
        return np.where(np.abs(self.shift) >= np.log1p(LEAST_CHANGE), np.maximum(gap, 0), 0)

    def unless(self, is_other: Array, other: "Measure") -> "Measure":
        pairs = zip(self[1:], other[1:], strict=True)
        return Measure(self.name, *(np.where(is_other, theirs, own) for own, theirs in pairs))


def _logs(values: Array) -> Array:
    return np.log(np.where(values > 0, values, np.nan))


def witnesses_among(figures: Figures) -> Array:
    """The columns that show how fast the machine was: the costliest that every run has often."""
    values, is_sampled = figures.values, "calls" not in figures.values
    fewest = _FEWEST_SAMPLES if is_sampled else _FEWEST_CALLS
    is_fit = (values["self samples" if is_sampled else "calls"] >= fewest).all(axis=0)
    is_fit &= np.array([place.kind not in _INCIDENTAL for place in figures.places], bool)
    # A zone that is mostly its children would give those a second say.
    is_fit &= is_sampled | (2 * values["self"].sum(axis=0) > values["total"].sum(axis=0))
    order = np.argsort(-values["self"].sum(axis=0), kind="stable")
    chosen: Array = order[is_fit[order]][:_MOST_WITNESSES]
    return chosen if len(chosen) >= noise.FEWEST_WITNESSES else chosen[:0]


class Measurer:
    """`frames` has the number of frames in each run, or 0."""

    def __init__(self, is_b: Array, frames: Array) -> None:
        self._is_b, self._frames, self.has_frames = is_b, frames, bool(frames.all())

    def _plain(
        self, name: str, logs: Array, errors: Array, least: Array | float, risks: Array
    ) -> Measure:
        is_b = self._is_b
        if len(is_b) == 2:
            found = noise.within_runs(logs, np.maximum(errors, least))
        else:
            found = noise.between_runs(logs, is_b, least)
        return self._measure(name, logs, found, risks, is_adjusted=False)

    def _measure(
        self, name: str, logs: Array, found: Estimate, risks: Array, *, is_adjusted: bool
    ) -> Measure:
        a, b = (np.exp(noise.mean_of(logs[side])) for side in (~self._is_b, self._is_b))
        return Measure(name, a, b, found.shift, found.reach(risks), np.full(len(a), is_adjusted))

    def _paced(
        self, plain: Measure, logs: Array, pace: Array, least: Array | float, risks: Array
    ) -> Measure:
        """Allowing for the pace is a second try, for what the plain interval cannot show."""
        found = noise.at_equal_pace(logs, self._is_b, pace, least)
        adjusted = self._measure(plain.name, logs, found, risks, is_adjusted=True)
        return plain.unless(adjusted.assured() > plain.assured(), adjusted)

    def _amount(
        self, name: str, logs: Array, errors: Array, least: Array | float, risks: Array
    ) -> Measure:
        """A longer run has more of most things, and less of its start-up in each frame.

        So an amount has changed only as far as it has both in all and for each frame.
        """
        whole = self._plain(name, logs, errors, least, risks)
        if not self.has_frames:
            return whole
        each = self._plain(name, logs - np.log(self._frames)[:, None], errors, least, risks)
        each = each._replace(a=whole.a, b=whole.b)
        least_changed = whole.unless(np.abs(each.shift) < np.abs(whole.shift), each)
        shift = np.where(each.shift * whole.shift < 0, 0, least_changed.shift)
        return least_changed._replace(shift=shift)

    def together(self, figures: Figures, witnesses: Array, risk: float) -> Measure:
        """The change that the witnesses have in common. It has one column."""
        name = "fastest" if "fastest" in figures.values else "self"
        logs = noise.paces(_logs(figures.values[name]), witnesses)[0][:, None]
        unknown = np.full_like(logs, np.nan)
        measure = self._plain if name == "fastest" else self._amount
        risks = np.array([risk / 2])
        plain = measure(name, logs, unknown, _RESOLUTION, risks)
        is_calm = noise.calm_runs(logs[:, 0], self._is_b) if name == "fastest" else None
        if is_calm is None:
            return plain
        found = noise.pace_in_calm_runs(logs[:, 0], self._is_b, is_calm)
        return self._or_calm(plain, logs, is_calm, found, risks)

    def _or_calm(
        self, known: Measure, logs: Array, is_calm: Array, found: Estimate, risks: Array
    ) -> Measure:
        logs = np.where(is_calm[:, None], logs, np.nan)
        calm = self._measure(known.name, logs, found, risks, is_adjusted=True)
        return known.unless(calm.assured() > known.assured(), calm)

    def _in_calm_runs(self, known: Measure, figures: Figures, risks: Array) -> Measure:
        """It needs no verdict on the pace, since it asks that the calm runs agree on that."""
        witnesses, logs = witnesses_among(figures), _logs(figures.values[known.name])
        if not len(witnesses):
            return known
        common, others = noise.paces(logs, witnesses)
        if (is_calm := noise.calm_runs(common, self._is_b)) is None:
            return known
        found = noise.in_calm_runs(logs, self._is_b, others, is_calm, witnesses)
        found = found._replace(error=np.maximum(found.error, _RESOLUTION))
        return self._or_calm(known, logs, is_calm, found, risks)

    def of_calls(self, figures: Figures, risks: Array, paces: dict[str, Array]) -> list[Measure]:
        measures, values = [], figures.values
        for name in ("typical", "fastest", "mean"):
            logs, own = _logs(values[name]), risks * _RISK_SHARES[name] / (1 + bool(paces))
            plain = self._plain(name, logs, values[f"{name} error"], _RESOLUTION, own)
            measures.append(
                self._paced(plain, logs, paces[name], _RESOLUTION, own) if paces else plain
            )
        measures[1] = self._in_calm_runs(measures[1], figures, risks * _RISK_SHARES["calm"])
        logs, own = _logs(values["calls"]), risks * _RISK_SHARES["calls"]
        least = 0.3 / np.exp(noise.mean_of(logs))  # what rounding to whole calls hides
        errors = np.where(np.isfinite(values["mean error"]), np.exp(-logs / 2), np.nan)
        return [*measures, self._amount("calls", logs, errors, least, own)]

    def of_samples(self, figures: Figures, risks: Array, paces: dict[str, Array]) -> list[Measure]:
        measures, values = [], figures.values
        sample_ns = max(values["self"].sum() / max(values["self samples"].sum(), 1), 1)
        for name in ("self", "total"):
            # One sample more, so that none at all is a figure too.
            logs, own = np.log(values[name] + sample_ns), risks / 2 / (1 + bool(paces))
            errors = (values[f"{name} samples"] + 1) ** -0.5
            least = errors.mean(axis=0)
            found = self._amount(name, logs, errors, least, own)
            found = self._paced(found, logs, paces["self"], least, own) if paces else found
            a, b = (np.maximum(np.round(each - sample_ns), 0) for each in (found.a, found.b))
            measures.append(found._replace(a=a, b=b))
        return measures


def paces_of(figures: Figures, witnesses: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """By measure: the pace of each run in one column, and in a column for each thing."""
    names = ("typical", "fastest", "mean") if "calls" in figures.values else ("self",)
    found = {name: noise.paces(_logs(figures.values[name]), witnesses) for name in names}
    return (
        {name: common[:, None] for name, (common, _) in found.items()},
        {name: others for name, (_, others) in found.items()},
    )
