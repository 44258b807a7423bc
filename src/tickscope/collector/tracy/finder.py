"""Finds the Tracy clients among a program's processes, and touches no other socket of theirs."""

import contextlib
import socket
import struct
import time
from collections.abc import Iterable, Iterator

from tickscope.collector import system
from tickscope.model.channel import TRACY_THREAD

_BACKLOG = 4  # what every release passes to listen()
_USUAL_PORTS = range(8086, 8106)
_NAMING_SECONDS = 0.05  # that a new thread may take to name itself
_LISTEN_INTERVAL = 0.01
_TIME_SHARE = 0.02  # of CPU time: a search that was preempted must not put off the next

# Linux's sock_diag, which alone tells a listener's backlog.
_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10
_HEADER = struct.Struct("=IHH8x")
_REQUEST = struct.Struct("=BBxxI48x")
_SOCKET = struct.Struct("=4x2s2x16s36xI4xI")  # port, address, backlog, inode


def _listeners(family: int) -> Iterator[tuple[int, str, int]]:
    """The inode, host and port of each that could be a client's."""
    with (
        contextlib.suppress(OSError, AttributeError),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel,
    ):
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, _LISTENING)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP) + request)
        while data := memoryview(kernel.recv(1 << 15, socket.MSG_DONTWAIT)):
            while data:
                length, kind, _ = _HEADER.unpack_from(data)
                if kind != _BY_FAMILY:
                    return
                port, address, backlog, inode = _SOCKET.unpack_from(data, _HEADER.size)
                if backlog == _BACKLOG:
                    bound = address[: 4 if family == socket.AF_INET else 16]
                    host = socket.inet_ntop(family, bound) if any(bound) else "127.0.0.1"
                    yield inode, host, int.from_bytes(port)
                data = data[(length + 3) & ~3 :]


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
            count, (before, changed_at) = system.count_threads(pid), known.get(pid, (1, 0))
            self._thread_counts[pid] = (count, changed_at := now if count > before else changed_at)
            if now < changed_at + _NAMING_SECONDS and system.has_thread(
                pid, TRACY_THREAD, newest=8
            ):
                yield pid
        self._threads_due = now + (time.thread_time() - began) / _TIME_SHARE

    def listening(self, roots: Iterable[int]) -> Iterator[tuple[int, str, int]]:
        """The pid, host and port of each new client among these and their descendants."""
        if (now := time.monotonic()) < self._listeners_due:
            return
        began, families = time.thread_time(), (socket.AF_INET, socket.AF_INET6)
        found = {inode: (host, port) for each in families for inode, host, port in _listeners(each)}
        new, self._inodes = found.keys() - self._inodes, set(found)
        self._listeners_due = now + max(
            _LISTEN_INTERVAL, (time.thread_time() - began) / _TIME_SHARE
        )
        for pid in system.family_of(roots) if new else ():
            if system.has_thread(pid, TRACY_THREAD):
                for inode in new & system.sockets_of(pid):
                    host, port = found[inode]
                    if port in _USUAL_PORTS or system.variable_of(pid, "TRACY_PORT") == str(port):
                        yield pid, host, port
