"""An anatomy in the terms in which periods are compared, and the mean of typical ones."""

from typing import NamedTuple

import numpy as np

from tickscope.query.explaining import strand
from tickscope.query.explaining.anatomy import Anatomy
from tickscope.query.explaining.paths import GC, IMPORT, Paths
from tickscope.query.lookups import Lookups
from tickscope.store.columns import Array, widened

# Time is booked to a kind and a path. Only the first two kinds are told apart by zone.
KINDS = ("work", "blocked", "gc", "import", "cpu", "queue", "lock", "gil")
BY_ZONE = WORK, BLOCKED = range(2)
_OF_STATES = {
    strand.UNKNOWN: "work",
    strand.RUNNING: "work",
    strand.BLOCKED: "blocked",
    strand.AWAITING: "blocked",
    strand.PREEMPTED: "cpu",
    strand.QUEUED: "queue",
    strand.LOCK: "lock",
    strand.GIL: "gil",
}
_KIND_OF_STATE = np.array([KINDS.index(_OF_STATES[state]) for state in strand.STATES])


class Claim(NamedTuple):
    kind: int
    path: int  # for a lock, a path of just its site
    members: Array  # which paths count as this one


def _booked(paths: Paths, states: Array, numbers: Array) -> tuple[Array, Array]:
    kinds = _KIND_OF_STATE[states]
    is_code = kinds <= BLOCKED
    booked = numbers * is_code
    for kind, field in ("import", IMPORT), ("gc", GC):
        alone = paths.column(field)[numbers] * is_code
        kinds, booked = np.where(alone, KINDS.index(kind), kinds), np.where(alone, alone, booked)
    return kinds, booked


class Tally:
    def __init__(self) -> None:
        self.times, self.calls, self.periods = np.zeros((len(KINDS), 1)), np.zeros(1), 0
        self._cells = np.empty((4, 0), np.int64)  # their kinds, paths, stacks and lengths

    @classmethod
    def of(cls, lookups: Lookups, paths: Paths, anatomy: Anatomy) -> "Tally":
        tally, cells = cls(), anatomy.strand
        kinds, numbers = _booked(paths, cells.states, anatomy.cell_paths)
        locked = np.flatnonzero(cells.states == strand.LOCK)
        site_ids = lookups.first_alike(cells.waits["site_id"][cells.wait_rows[locked]])
        numbers[locked] = [paths.child(0, site_id) for site_id in site_ids.tolist()]
        tally._cells = np.stack([kinds, numbers, cells.stack_ids, np.diff(cells.edges)])
        tally.periods, tally.calls = 1, anatomy.calls
        tally.widen(len(paths))
        np.add.at(tally.times, (kinds[locked], numbers[locked]), np.diff(cells.edges)[locked])
        states, used = np.nonzero(anatomy.own)
        states, used = states[states != strand.LOCK], used[states != strand.LOCK]
        np.add.at(tally.times, _booked(paths, states, used), anatomy.own[states, used])
        return tally

    def widen(self, count: int) -> None:
        """For paths that were first seen later."""
        self.times, self.calls = widened(self.times, count), widened(self.calls, count)

    def average_in(self, other: "Tally") -> None:
        """Unlike medians, means add up. The periods are middling, so no outlier sways them."""
        self.widen(len(other.calls))
        self.periods += 1
        self.times += (other.times - self.times) / self.periods
        self.calls += (other.calls - self.calls) / self.periods
        self._cells = np.hstack([self._cells, other._cells[:, other._cells[2] != 0]])

    def time_of(self, claim: Claim) -> float:
        return float(self.times[claim.kind][claim.members].sum())

    def cells_of(self, claim: Claim) -> Array:
        is_member: Array = (self._cells[0] == claim.kind) & claim.members[self._cells[1]]
        return is_member

    def samples_of(self, claim: Claim | None = None) -> dict[int, float]:
        stack_ids, lengths = self._cells[2:, slice(None) if claim is None else self.cells_of(claim)]
        distinct, members = np.unique(stack_ids, return_inverse=True)
        weights = np.bincount(members, lengths) / self.periods
        return {
            key: each for key, each in zip(distinct.tolist(), weights.tolist(), strict=True) if key
        }
