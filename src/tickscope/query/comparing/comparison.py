"""Two sides' runs, judged and ranked."""

import math
from collections.abc import Sequence

import numpy as np

from tickscope.query.comparing.figures import Figures, figures_of
from tickscope.query.comparing.measures import Measure, Measurer, paces_of, witnesses_among
from tickscope.query.comparing.profiles import KINDS, Profile
from tickscope.query.statistics import Row
from tickscope.store.columns import Array

# The chance of calling anything changed when nothing is, and how that is shared out.
RISK = 0.05
_RISK_SHARES = {"together": 0.3, "frame": 0.1, "zone": 0.45, "gpu_zone": 0.05, "function": 0.1}
CHANGED = ("slower", "faster", "new", "gone")
_LARGEST_LOG = 30


def _risks(figures: Figures, whole: float) -> Array:
    """Half goes by cost, so that a thousand trifles do not blunt the test of what matters."""
    costs = figures.values["self"].sum(axis=0) + figures.values["total"].sum(axis=0) / 4 + 1
    risks: Array = whole * (costs / costs.sum() + 1 / max(len(costs), 1)) / 2
    return risks


def _ratio(log: float) -> float | None:
    return math.expm1(min(log, _LARGEST_LOG)) if math.isfinite(log) else None


def _described(measure: Measure) -> list[Row]:
    columns = (each.tolist() for each in (*measure[1:], measure.assured()))
    return [
        {
            "a": a if math.isfinite(a) else None,
            "b": b if math.isfinite(b) else None,
            "change": _ratio(shift),
            "low": _ratio(shift - reach),
            "high": _ratio(shift + reach),
            "adjusted": is_adjusted,
            "verdict": ("slower" if shift > 0 else "faster")
            if assured
            else ("same" if math.isfinite(reach) else "unknown"),
        }
        for a, b, shift, reach, is_adjusted, assured in zip(*columns, strict=True)
    ]


def _with_calls(time: Row, calls: Row) -> Row:
    """The time of all calls, where both their length and their number have changed."""
    row = {key: (1 + time[key]) * (1 + calls[key]) - 1 for key in ("change", "low", "high")}
    verdict = "slower" if row["low"] > 0 else "faster" if row["high"] < 0 else "same"
    sides = {key: time[key] * calls[key] for key in ("a", "b")}
    return sides | row | {"adjusted": time["adjusted"], "verdict": verdict}


def _assured(measure: Row) -> float:
    if measure["verdict"] not in CHANGED:
        return 0
    return math.log1p(measure["low"]) if measure["low"] > 0 else -math.log1p(measure["high"])


def _leading(measures: dict[str, Row], has_frames: bool) -> str:
    """The measure that is surest of the largest change. It may add `total` to them."""
    name = max((key for key in measures if key != "calls"), key=lambda key: _assured(measures[key]))
    if "calls" not in measures:
        return name
    if _assured(measures["mean"]) and measures["mean"]["verdict"] != measures[name]["verdict"]:
        name = "mean"  # what it costs counts for more than what some calls do
    if not _assured(measures["calls"]):
        return name
    if not _assured(measures[name]):
        return "calls"
    # With no frames to count by, a run of fixed length has fewer calls because they are slower.
    if not has_frames:
        return name
    measures["total"] = _with_calls(measures[name], measures["calls"])
    return "total"


class Comparison:
    def __init__(self, a: Sequence[Profile], b: Sequence[Profile]) -> None:
        self.profiles = [*a, *b]
        self.is_b = np.arange(len(self.profiles)) >= len(a)
        self.figures = {kind: figures_of(self.profiles, kind) for kind in KINDS}
        frames = np.array([profile.main_frames()[0] for profile in self.profiles])
        self._measurer = Measurer(self.is_b, frames)
        self._paces: dict[str, dict[str, Array]] = {kind: {} for kind in KINDS}
        self.together: Row | None = None
        self._find_paces()
        self.rows = {kind: self._rows(kind) for kind in KINDS}

    def _find_paces(self) -> None:
        """A change that everything shares is not put down to the machine once it stands out."""
        for kind in ("zone", "function"):
            figures = self.figures[kind]
            if not len(witnesses := witnesses_among(figures)):
                continue
            if self.together is None:
                found = self._measurer.together(figures, witnesses, RISK * _RISK_SHARES["together"])
                (row,) = _described(found)
                shown = {key: row[key] for key in ("change", "low", "high", "verdict")}
                self.together = {"of": f"{kind}s", "count": len(witnesses), **shown}
            if self.together["verdict"] == "same":
                common, self._paces[kind] = paces_of(figures, witnesses)
                if kind == "zone":
                    self._paces["frame"] = common

    def _rows(self, kind: str) -> list[Row]:
        figures, measurer = self.figures[kind], self._measurer
        if not figures.places:
            return []
        risks, paces = _risks(figures, RISK * _RISK_SHARES[kind]), self._paces[kind]
        measure = measurer.of_samples if kind == "function" else measurer.of_calls
        # More frames mean a longer run, not a slower one.
        found = {
            each.name: _described(each)
            for each in measure(figures, risks, paces)
            if (kind, each.name) != ("frame", "calls")
        }
        sides = ~self.is_b, self.is_b
        totals, owns = (
            np.stack([figures.values[name][side].mean(axis=0) for side in sides], axis=1).tolist()
            for name in ("total", "total" if kind == "frame" else "self")
        )
        seen = figures.values["total samples" if kind == "function" else "calls"] > 0
        shares = np.stack([seen[side].mean(axis=0) for side in sides], axis=1).tolist()
        # A side with no samples at all says nothing about any function.
        is_blind = kind == "function" and not all(seen[side].any() for side in sides)
        rows = []
        for number, place in enumerate(figures.places):
            measures = {name: column[number] for name, column in found.items()}
            name = _leading(measures, measurer.has_frames)
            row = {"name": place.name, "file": place.file, "line": place.line, "kind": place.kind}
            row |= {"measure": name, **measures[name]}
            if 0 in shares[number]:
                is_sure = row["verdict"] in CHANGED if kind == "function" else 1 in shares[number]
                verdict = "gone" if shares[number][0] else "new"
                row["verdict"] = verdict if is_sure and not is_blind else "unknown"
                row |= dict.fromkeys(("change", "low", "high"))
            row |= _costs(row, totals[number], owns[number])
            rows.append(row | {"id": number, "measures": measures})
        return sorted(rows, key=rank)


def _costs(row: Row, totals: list[float], owns: list[float]) -> Row:
    """What the change comes to in one run, and how much of that is not its children's."""
    if row["change"] is None:
        delta, own = totals[1] - totals[0], owns[1] - owns[0]
    elif row["measure"] == "self":
        delta = own = row["change"] * owns[0]
    else:
        delta = row["change"] * totals[0]
        own = delta * sum(owns) / max(sum(totals), 1)
    sums = {"a_total_ns": totals[0], "b_total_ns": totals[1], "delta_ns": delta}
    return {key: round(value) for key, value in (sums | {"self_delta_ns": own}).items()}


def rank(row: Row) -> tuple[bool, float, float, str]:
    is_changed = row["verdict"] in CHANGED
    return not is_changed, -abs(row["self_delta_ns"]), -abs(row["delta_ns"]), row["name"]
