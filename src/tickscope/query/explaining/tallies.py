"""An anatomy in the terms in which periods are compared, and the mean of typical ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tickscope.model.tables import Site
from tickscope.query.explaining import strand
from tickscope.query.explaining.anatomy import Anatomy, Path
from tickscope.query.lookups import Lookups


class Account(NamedTuple):
    """What time is booked to. `work` and `blocked` have a path; the rest are not told by zone."""

    kind: str
    path: Path = ()  # for `lock`, just the lock's site; for `gc` and `import`, just that zone's


_KINDS = {
    strand.UNKNOWN: "work",
    strand.RUNNING: "work",
    strand.BLOCKED: "blocked",
    strand.AWAITING: "blocked",
    strand.PREEMPTED: "cpu",
    strand.QUEUED: "queue",
    strand.LOCK: "lock",
    strand.GIL: "gil",
}
BY_ZONE = ("work", "blocked")


def _account(sites: Mapping[int, Site], path: Path, state: int) -> Account:
    if (kind := _KINDS[state]) not in BY_ZONE:
        return Account(kind)
    for automatic in ("gc", "import"):
        for site_id in path:
            if sites.get(site_id, Site()).kind == automatic:
                return Account(automatic, (site_id,))
    return Account(kind, path)


class Tally:
    def __init__(self) -> None:
        self.times: dict[Account, float] = defaultdict(float)
        self.calls: dict[Path, float] = defaultdict(float)
        self.samples: dict[tuple[Account, int], float] = defaultdict(float)  # with the stack id
        self.cell_accounts: list[Account] = []
        self.periods = 1

    @classmethod
    def of(cls, lookups: Lookups, anatomy: Anatomy) -> "Tally":
        tally, cells, sites = cls(), anatomy.strand, lookups.reader.definitions["sites"]
        tally.calls.update(anatomy.calls)
        for path, times in anatomy.own.items():
            for state in np.flatnonzero(times).tolist():
                if state != strand.LOCK:
                    tally.times[_account(sites, path, state)] += float(times[state])
        lock_ids = np.append(lookups.first_alike(cells.waits["site_id"]), 0)[cells.wait_rows]
        columns = (cells.states, lock_ids, cells.stack_ids, np.diff(cells.edges))
        accounts: dict[tuple[Path, int], Account] = {}
        for path, state, lock_id, stack_id, length in zip(
            anatomy.cell_paths, *(column.tolist() for column in columns), strict=True
        ):
            if state == strand.LOCK:
                account = Account("lock", (lock_id,))
                tally.times[account] += length
            elif (known := accounts.get((path, state))) is None:
                account = accounts[path, state] = _account(sites, path, state)
            else:
                account = known
            tally.cell_accounts.append(account)
            if stack_id:
                tally.samples[account, stack_id] += length
        return tally

    def _parts(self) -> tuple[dict[Any, float], ...]:
        return self.times, self.calls, self.samples

    @classmethod
    def mean(cls, tallies: list["Tally"]) -> "Tally":
        """Unlike medians, means add up. The periods are middling, so no outlier sways them."""
        mean = cls()
        mean.periods = len(tallies)
        for tally in tallies:
            for sums, amounts in zip(mean._parts(), tally._parts(), strict=True):
                for key, amount in amounts.items():
                    sums[key] += amount / len(tallies)
        return mean

    def time_of(self, accounts: Iterable[Account]) -> float:
        return sum(self.times.get(account, 0) for account in accounts)

    def samples_of(self, accounts: set[Account] | None = None) -> dict[int, float]:
        weights: dict[int, float] = defaultdict(float)
        for (account, stack_id), weight in self.samples.items():
            if accounts is None or account in accounts:
                weights[stack_id] += weight
        return weights
