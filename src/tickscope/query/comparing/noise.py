"""Intervals for the difference between two sides.

Figures are logarithms, with a row for each run and a column for each thing. NaN is for a thing that
a run lacks. `is_b` says which rows are of the second side.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tickscope.store.columns import Array

_MOST_DEGREES = 200
_CALM, _CALM_NOISE, _BORROWED_DEGREES = 0.1, 0.025, 6
FEWEST_WITNESSES, _FEWEST_RUNS_TO_ADJUST = 3, 6


class Estimate(NamedTuple):
    """B less A, its standard error, and the degrees of freedom of that. NaN is for unknown."""

    shift: Array
    error: Array
    degrees: Array

    def reach(self, risks: Array) -> Array:
        """Half the width of intervals that miss the truth with these probabilities."""
        factors = np.full(len(self.shift), np.nan)
        degrees = np.minimum(self.degrees, _MOST_DEGREES)
        for count in np.unique(degrees[degrees > 0]).tolist():
            factors[degrees == count] = student(risks[degrees == count], int(count))
        reach: Array = factors * self.error
        return reach


@cache
def _student_tails(degrees: int) -> tuple[Array, Array]:
    """With t = sqrt(degrees) / tan(angle), the density is a power of the angle's sine."""
    edges = np.geomspace(1e-12, np.pi / 2, 20_000)
    areas = np.cumsum(np.sin((edges[1:] + edges[:-1]) / 2) ** (degrees - 1) * np.diff(edges))
    return areas / areas[-1], edges[1:]


def student(risks: Array, degrees: int) -> Array:
    """What Student's t exceeds, in either direction, with these probabilities."""
    bounds: Array = np.sqrt(degrees) / np.tan(np.interp(risks, *_student_tails(degrees)))
    return bounds


def mean_of(figures: Array) -> Array:
    counts = np.isfinite(figures).sum(axis=0)
    return np.where(counts, np.nansum(figures, axis=0) / np.maximum(counts, 1), np.nan)


def _split(figures: Array, is_b: Array) -> tuple[Array, Array]:
    """The shift of the means, and how far each run lies from its own side's."""
    a, b = mean_of(figures[~is_b]), mean_of(figures[is_b])
    return b - a, np.nan_to_num(figures - np.where(is_b[:, None], b, a))


def _sizes(figures: Array, is_b: Array) -> tuple[Array, Array]:
    """The variance of the shift for a variance of one in each run, and the degrees of freedom."""
    a, b = (np.isfinite(figures[side]).sum(axis=0) for side in (~is_b, is_b))
    return 1 / np.maximum(a, 1) + 1 / np.maximum(b, 1), np.where(a * b, a + b - 2, 0)


def between_runs(figures: Array, is_b: Array, least: Array | float) -> Estimate:
    """`least` is the noise that one run has, even if a few happen to agree."""
    (shift, rest), (scale, degrees) = _split(figures, is_b), _sizes(figures, is_b)
    variance = np.maximum((rest**2).sum(axis=0) / np.maximum(degrees, 1), least**2)
    return Estimate(shift, np.sqrt(variance * scale), degrees)


def within_runs(figures: Array, errors: Array) -> Estimate:
    """For one run a side. `errors` are what the spread of its own calls implies."""
    degrees = np.full(figures.shape[1], _MOST_DEGREES)
    return Estimate(figures[1] - figures[0], np.hypot(*errors), degrees)


def paces(figures: Array, witnesses: Array) -> tuple[Array, Array]:
    """How slow each run was as a whole: the median of the columns `witnesses`.

    Also gives that for each column without its own say, which would hide its noise and its change.
    """
    centred = figures[:, witnesses] - figures[:, witnesses].mean(axis=0)
    common = np.median(centred, axis=1)
    others = np.repeat(common[:, None], figures.shape[1], axis=1)
    for place, column in enumerate(witnesses.tolist()):
        others[:, column] = np.median(np.delete(centred, place, axis=1), axis=1)
    return common, others


def at_equal_pace(figures: Array, is_b: Array, pace: Array, least: Array | float) -> Estimate:
    """An analysis of covariance. Each column has its own slope, since a sleep follows no pace."""
    (shift, rest), (scale, degrees) = _split(figures, is_b), _sizes(figures, is_b)
    pace_shift, pace_rest = _split(np.where(np.isfinite(figures), pace, np.nan), is_b)
    spread = np.maximum((pace_rest**2).sum(axis=0), 1e-12)
    slope = (rest * pace_rest).sum(axis=0) / spread
    degrees = np.where(degrees + 2 >= _FEWEST_RUNS_TO_ADJUST, degrees - 1, 0)
    variance = ((rest - slope * pace_rest) ** 2).sum(axis=0) / np.maximum(degrees, 1)
    error = np.sqrt(np.maximum(variance, least**2) * (scale + pace_shift**2 / spread))
    return Estimate(shift - slope * pace_shift, error, degrees)


def calm_runs(pace: Array, is_b: Array) -> Array | None:
    """Those near the best pace of their side, if each side has two.

    A machine that halves its speed for whole runs drowns any change in the spread of all runs.
    """
    is_calm: Array = pace <= np.where(is_b, pace[is_b].min(), pace[~is_b].min()) + _CALM
    return is_calm if min((is_calm & is_b).sum(), (is_calm & ~is_b).sum()) >= 2 else None


def pace_in_calm_runs(pace: Array, is_b: Array, is_calm: Array) -> Estimate:
    """So few runs say little about their noise, so the usual noise of calm runs has a say."""
    figures = np.where(is_calm, pace, np.nan)[:, None]
    (shift, rest), (scale, degrees) = _split(figures, is_b), _sizes(figures, is_b)
    squares = (rest**2).sum(axis=0) + _BORROWED_DEGREES * _CALM_NOISE**2
    degrees = degrees + _BORROWED_DEGREES
    # A shift near the machine's own swing may be a side that was never calm.
    is_plain = np.abs(shift) < max(np.ptp(pace[is_b]), np.ptp(pace[~is_b])) / 2
    is_plain &= np.abs(shift) > 0.8 * _CALM  # calm runs themselves differ by nearly that
    # So may a pace that the faster side has too, in a disturbed run.
    is_slower = is_b if shift[0] > 0 else ~is_b
    level = pace[is_slower & is_calm].mean()
    is_plain &= not (np.abs(pace[~is_slower & ~is_calm] - level) < _CALM / 2).any()
    return Estimate(shift, np.sqrt(squares / degrees * scale), degrees * is_plain)


def in_calm_runs(
    figures: Array, is_b: Array, pace: Array, is_calm: Array, witnesses: Array
) -> Estimate:
    """Against the pace, for the witnesses only, which are alike enough to pool their noise."""
    relative = np.where(is_calm[:, None], figures - pace, np.nan)
    (shift, rest), (scale, degrees) = _split(relative, is_b), _sizes(relative, is_b)
    variance = (rest**2).sum(axis=0) / np.maximum(degrees, 1)
    variance = np.maximum(variance, np.median(variance[witnesses]))
    # What the pace itself differs by is no evidence, since not everything follows it.
    drift = np.abs(_split(np.where(is_calm[:, None], pace, np.nan), is_b)[0])
    is_fit = np.isin(np.arange(len(shift)), witnesses) & (2 * drift < np.abs(shift))
    return Estimate(shift, np.sqrt(variance * scale), (degrees + _BORROWED_DEGREES) * is_fit)
