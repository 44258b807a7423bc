"""Finds the Tracy clients among a program's processes, and touches no other socket of theirs."""

import socket
import time
from collections.abc import Iterable, Iterator

from tickscope.model.channel import TRACY_THREAD
from tickscope.model.system.listeners import listeners
from tickscope.model.system.processes import family_of, sockets_of, variable_of
from tickscope.model.system.threads import count_threads, has_thread

_BACKLOG = 4  # what every release passes to listen()
_USUAL_PORTS = range(8086, 8106)
_NAMING_SECONDS = 0.05  # that a new thread may take to name itself
_THREAD_INTERVAL, _LISTEN_INTERVAL = 0.004, 0.01
_TIME_SHARE = 0.02  # of CPU time: a search that was preempted must not put off the next


def _rest_after(began: float) -> float:
    return (time.thread_time() - began) / _TIME_SHARE


class Finder:
    def __init__(self) -> None:
        self._thread_counts: dict[int, tuple[int, float]] = {}  # by pid, with when it changed
        self._threads_due = self._listeners_due = 0.0
        self._inodes: set[int] = set()

    def starting(self, pids: Iterable[int]) -> Iterator[int]:
        """Those that have a client's thread, which is there a moment before it listens."""
        if (now := time.monotonic()) < self._threads_due:
            return
        began = time.thread_time()
        known, self._thread_counts = self._thread_counts, {}
        for pid in pids:
            count, (before, changed_at) = count_threads(pid), known.get(pid, (1, 0))
            self._thread_counts[pid] = (count, changed_at := now if count > before else changed_at)
            if now < changed_at + _NAMING_SECONDS and has_thread(pid, TRACY_THREAD, newest=8):
                yield pid
        self._threads_due = now + max(_THREAD_INTERVAL, _rest_after(began))

    def listening(self, roots: Iterable[int]) -> Iterator[tuple[int, str, int]]:
        """The pid, host and port of each new client among these and their descendants."""
        if (now := time.monotonic()) < self._listeners_due:
            return
        began, families = time.thread_time(), (socket.AF_INET, socket.AF_INET6)
        found = {
            inode: (host, port)
            for each in families
            for inode, host, port in listeners(each, _BACKLOG)
        }
        new, self._inodes = found.keys() - self._inodes, set(found)
        self._listeners_due = now + max(_LISTEN_INTERVAL, _rest_after(began))
        for pid in family_of(roots) if new else ():
            if has_thread(pid, TRACY_THREAD):
                for inode in new & sockets_of(pid):
                    host, port = found[inode]
                    if port in _USUAL_PORTS or variable_of(pid, "TRACY_PORT") == str(port):
                        yield pid, host, port
