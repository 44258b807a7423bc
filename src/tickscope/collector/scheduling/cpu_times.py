"""Where context switches cannot be had: each thread's time on a CPU, and waiting for one."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from tickscope.sampler import cpus

_SHORTEST_INTERVAL_NS = 10_000_000
_INTERVAL_NS_PER_THREAD = 500_000  # which keeps the reading to a few percent of a core
_QUIET_INTERVALS = 10


@dataclass
class _Account:
    """What has been written of a thread."""

    time_ns: int
    run_ns: int
    ready_ns: int
    looked_ns: int = 0


class CpuTimes:
    def __init__(self) -> None:
        self._accounts: dict[int, dict[int, _Account]] = {}  # by pid and tid
        self._due_ns = 0

    def watch(self, pid: int) -> None:
        self._accounts.setdefault(pid, {})
        self._due_ns = 0

    def forget(self, pid: int) -> None:
        self._accounts.pop(pid, None)

    def measure(self, *, is_last: bool) -> Iterator[tuple[int, int, int, int, int]]:
        """The thread as `pid << 32 | tid`, a start, an end, and the two times."""
        if time.monotonic_ns() < self._due_ns and not is_last:
            return
        threads = sum(map(len, self._accounts.values()))
        interval_ns = max(_SHORTEST_INTERVAL_NS, threads * _INTERVAL_NS_PER_THREAD)
        self._due_ns = time.monotonic_ns() + interval_ns
        for pid, before in self._accounts.items():
            accounts = self._accounts[pid] = {}
            for tid in cpus.threads_of(pid):
                if times := cpus.times_of(pid, tid):
                    now_ns = time.monotonic_ns()
                    account = accounts[tid] = before.get(tid) or _Account(now_ns, *times)
                    is_due = is_last or now_ns > account.time_ns + _QUIET_INTERVALS * interval_ns
                    if not is_due or is_last or not _is_queued(pid, tid, account, times):
                        for row in _settle(account, now_ns, *times, is_due=is_due):
                            yield pid << 32 | tid, *row
                    account.looked_ns = now_ns


def _is_queued(pid: int, tid: int, account: _Account, times: tuple[int, int]) -> bool:
    """Its wait would pass for sleep, since the kernel adds it only at its end."""
    return times == (account.run_ns, account.ready_ns) and cpus.state_of(pid, tid)[0] == b"R"


def _settle(
    account: _Account, now_ns: int, run_ns: int, ready_ns: int, *, is_due: bool
) -> Iterator[tuple[int, int, int, int]]:
    """The kernel counts late, so a gain may reach back, or be left in part for the next row."""
    ran, queued = max(run_ns - account.run_ns, 0), max(ready_ns - account.ready_ns, 0)
    if now_ns <= account.time_ns or not (ran or queued or is_due):
        return
    start_ns = max(account.time_ns, min(account.looked_ns, now_ns - ran - queued))
    if not (ran or queued):
        start_ns = account.time_ns
    elif start_ns > account.time_ns:
        yield account.time_ns, start_ns, 0, 0
    ran = min(ran, now_ns - start_ns)
    queued = min(queued, now_ns - start_ns - ran)
    yield start_ns, now_ns, ran, queued
    account.time_ns = now_ns
    account.run_ns += ran
    account.ready_ns += queued
