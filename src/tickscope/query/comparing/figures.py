"""The figures of many traces side by side: a row for each trace, and a column for each thing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tickscope.query.comparing.matching import Matcher, names_without_files
from tickscope.query.comparing.profiles import Place, Profile, Sampled, Timed, regrouped
from tickscope.store.columns import Array
from tickscope.store.summaries import Summary, bucket_bounds

# Shares of the calls, by rising length. Whatever disturbs a machine only ever adds time, so the
# fastest calls are the steadiest.
BANDS = {"fastest": (0.0, 0.05), "typical": (0.25, 0.75)}
_FEWEST_FOR_AN_ERROR = 10


class Figures(NamedTuple):
    places: list[Place]
    numbers: list[Array]  # for each trace, the column of each of its own places
    values: dict[str, Array]  # 0 where a trace lacks the thing


class _Ranked:
    """The logarithms of all durations, by group and then by length."""

    def __init__(self, summary: Summary) -> None:
        groups, bins = summary.groups, summary.bins
        lowest, highest = bucket_bounds(bins["bucket"])
        limits = (groups[name][bins["group"]] for name in ("min_ns", "max_ns"))
        logs = np.log(np.maximum(np.clip((lowest + highest) / 2, *limits), 1))
        self._ranks = np.append(0, np.cumsum(bins["count"]))
        self._sums = np.append(0, np.cumsum(bins["count"] * logs))
        self._firsts = self._ranks[np.searchsorted(bins["group"], np.arange(len(groups)))]
        self._counts = groups["count"]

    def mean(self, low: Array | float, high: Array | float) -> Array:
        """Of each group's calls between these shares."""
        ranks = [self._firsts + share * self._counts for share in (low, high)]
        below, above = (np.interp(rank, self._ranks, self._sums) for rank in ranks)
        means: Array = (above - below) / (ranks[1] - ranks[0])
        return means

    def error(self, low: float, high: float) -> Array:
        """How far that mean moves when its ranks move as far as chance moves them."""
        middle = (low + high) / 2
        step = np.sqrt(middle * (1 - middle) / self._counts)
        up = self.mean(low + np.minimum(step, 1 - high), high + np.minimum(step, 1 - high))
        errors: Array = np.maximum(up - self.mean(low, high), 0)
        if low:
            down = self.mean(low - np.minimum(step, low), high - np.minimum(step, low))
            errors = np.maximum(errors, self.mean(low, high) - down)
        return errors


def _of_calls(timed: Timed, numbers: Array) -> tuple[Array, dict[str, Array]]:
    summary = regrouped(timed.summary, numbers)
    groups, ranked = summary.groups, _Ranked(summary)
    counts, means = groups["count"], np.maximum(groups["total_ns"] / groups["count"], 1)
    values = {
        "calls": counts,
        "mean": means,
        "total": groups["total_ns"],
        "self": groups["self_ns"],
    }
    errors = {"mean": np.sqrt(np.nan_to_num(np.maximum(groups["squares"], 0))) / counts / means}
    for name, band in BANDS.items():
        values[name], errors[name] = np.exp(ranked.mean(*band)), ranked.error(*band)
    for name, error in errors.items():
        values[f"{name} error"] = np.where(counts >= _FEWEST_FOR_AN_ERROR, error, np.nan)
    return groups["site_id"], values


def _of_samples(sampled: Sampled, numbers: Array) -> tuple[Array, dict[str, Array]]:
    return numbers, {
        "self": sampled.own[:, 0],
        "self samples": sampled.own[:, 1],
        "self waiting": sampled.own[:, 2],
        "total": sampled.total[:, 0],
        "total samples": sampled.total[:, 1],
    }


def part_of(profile: Profile, kind: str) -> Timed | Sampled:
    return profile.functions if kind == "function" else getattr(profile, f"{kind}s")


def figures_of(profiles: Sequence[Profile], kind: str) -> Figures:
    parts = [part_of(profile, kind) for profile in profiles]
    matcher = Matcher(names_without_files(part.places for part in parts))
    numbers = [matcher.number(part.places) for part in parts]
    values: dict[str, Array] = {}
    for row, (part, own) in enumerate(zip(parts, numbers, strict=True)):
        columns, found = _of_calls(part, own) if isinstance(part, Timed) else _of_samples(part, own)
        for name, column in found.items():
            if name not in values:
                values[name] = np.zeros((len(parts), len(matcher.places)))
            np.add.at(values[name][row], columns, column)
    return Figures(matcher.places, numbers, values)
