"""From bounds on the differences between clocks to one offset for each, with its error.

`bounds[i, j]` is the most that offset i can exceed offset j by, or infinity.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tickscope.store.columns import Array

_FIRST_SLACK_NS = 1000.0

# From a trace, the offsets so far (NaN for those to come) and its range, to its likeliest offset.
Preference = Callable[[int, Array, float, float], float]


class Solution(NamedTuple):
    """Against the first trace. `slack` is how far the bounds had to give for all to hold."""

    offsets: Array
    lows: Array
    highs: Array
    slack: float

    def errors(self) -> Array:
        errors: Array = np.maximum(self.offsets - self.lows, self.highs - self.offsets)
        errors[1:] = np.maximum(errors[1:], self.slack)
        return errors


def _closed(bounds: Array) -> Array | None:
    """With all that follows through other traces (Floyd and Warshall). None if they conflict."""
    closed = bounds.copy()
    np.fill_diagonal(closed, 0)
    for through in range(len(closed)):
        np.minimum(closed, closed[:, through, None] + closed[through], out=closed)
        if (closed.diagonal() < 0).any():
            return None
    return closed


def solve(bounds: Array, exact: Array, prefer: Preference) -> Solution:
    """`exact` are bounds that never give, between traces with one clock."""
    slack = 0.0
    while (closed := _closed(np.minimum(bounds + slack, exact))) is None:
        slack = max(2 * slack, _FIRST_SLACK_NS)
    offsets = np.full(len(closed), np.nan)
    offsets[0] = 0
    # Closed bounds leave room for the rest, wherever in its range each is put.
    for trace in np.argsort(closed[0] + closed[:, 0], kind="stable").tolist():
        if trace:
            low, high = np.nanmax(offsets - closed[:, trace]), np.nanmin(offsets + closed[trace])
            offsets[trace] = np.round(min(max(prefer(trace, offsets, low, high), low), high))
    return Solution(offsets, -closed[0], closed[:, 0], slack)
