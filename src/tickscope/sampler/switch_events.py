"""The kernel's records of context switches and wake-ups, as stretches of each thread's time.

Threads and child processes inherit their creator's events, so they are seen from their birth.
"""

import contextlib
import mmap
import os
import time
from typing import NamedTuple, Self

import numpy as np

from tickscope.model.system.processes import pid_namespace
from tickscope.model.thread_states import BLOCKED, RUNNING, UNKNOWN
from tickscope.sampler import _switches, cpus
from tickscope.sampler.perf_rings import (
    DUMMY,
    INHERIT,
    SOFTWARE,
    USER_ONLY,
    Event,
    Ring,
    affordable_bytes,
    make_room,
    open_event,
)
from tickscope.sampler.tracepoints import find_tracepoint
from tickscope.store.columns import Columns, columns_of_words

_SLICE = (
    "thread", "start_ns", "end_ns", "cpu", "ending", "ready_ns", "from_cpu", "woken_by", "waker"
)  # fmt: skip
_ABSENCE = ("thread", "start_ns", "end_ns", "state")

_TRACEPOINT, _TID_TIME, _RAW = 2, 1 << 1 | 1 << 2, 1 << 10
_NAMES, _BIRTHS, _TIMED, _SWITCHES = 1 << 9, 1 << 13, 1 << 18, 1 << 26
_SWITCHING = Event(SOFTWARE, DUMMY, 0, _TID_TIME, USER_ONLY | _NAMES | _BIRTHS | _TIMED | _SWITCHES)
_EVERY_THREAD = -1
_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_MOST_RING_BYTES, _MOST_BYTES = 4 << 20, 32 << 20
_SETTLING_NS = 5_000_000  # from a record's time until it is surely in its ring
_LONGEST_PIECE_NS = 100_000_000  # of a stretch that goes on, so that it is saved and seen live
_PIECE_NS_PER_THREAD = 1_000_000
_ASLEEP = (b"S", b"D", b"T", b"t")


class Taken(NamedTuple):
    """A row's `thread` and `waker` are places in `threads`."""

    threads: list[int]  # each `pid << 32 | tid`, or 0 for no thread
    slices: Columns
    absences: Columns
    names: list[tuple[int, bytes]]  # that threads have been given
    lost: int  # records, since the start

    @classmethod
    def of(cls, pairer: _switches.Pairer, running_ns: int, off_ns: int) -> Self:
        threads, slices, absences, names, lost = pairer.take(running_ns, off_ns)
        rows = columns_of_words(slices, _SLICE), columns_of_words(absences, _ABSENCE)
        return cls(np.frombuffer(threads, np.int64).tolist(), *rows, names, lost)


def check_whole_machine() -> None:
    """Raises OSError without the right."""
    os.close(open_event(_SWITCHING, _EVERY_THREAD, cpus.online_cpus()[0]))


def _waking() -> tuple[list[Event], int]:
    """The event, if it may be had, and where it names the thread that is woken."""
    with contextlib.suppress(OSError):
        # A tracepoint's ids are not translated for a container.
        is_outside = pid_namespace() == _FIRST_PID_NAMESPACE
        if is_outside and (found := find_tracepoint("sched/sched_waking", "pid")):
            return [Event(_TRACEPOINT, found[0], 1, _TID_TIME | _RAW, _TIMED)], found[1]
    return [], 0


class SwitchEvents:
    def __init__(self, *, is_whole_machine: bool) -> None:
        """Raises OSError if perf events are denied."""
        self._is_whole_machine = is_whole_machine
        self._rings: dict[int, Ring] = {}
        self._descriptors: dict[int, list[int]] = {}  # by process
        self._unsure: dict[tuple[int, int], tuple[int, tuple[int, int] | None]] = {}
        self._thread_count = 0
        online = cpus.online_cpus()
        most = min(_MOST_RING_BYTES, 1 << (_MOST_BYTES // len(online)).bit_length() - 1)
        try:
            for cpu in online:
                self._rings[cpu] = Ring(cpu, affordable_bytes(most, 1 / 4))
            self._optional, wakee_offset = _waking()
            if is_whole_machine:
                self._open(_EVERY_THREAD, _EVERY_THREAD, 0)
        except OSError:
            self.close()
            raise
        rings = tuple((cpu, ring.memory, mmap.PAGESIZE) for cpu, ring in self._rings.items())
        self._pairer = _switches.Pairer(rings, wakee_offset, time.monotonic_ns() * is_whole_machine)

    def _open(self, pid: int, tid: int, flags: int) -> None:
        opened = self._descriptors.setdefault(pid, [])
        for event in (_SWITCHING, *self._optional):
            try:
                make_room(sum(map(len, self._descriptors.values())) + len(self._rings))
                for cpu, ring in self._rings.items():
                    opened.append(open_event(event._replace(flags=event.flags | flags), tid, cpu))
                    ring.take_from(opened[-1])
            except OSError as error:
                if event is _SWITCHING or isinstance(error, ProcessLookupError):
                    raise
                self._optional = []

    def watch(self, pid: int) -> None:
        """Raises OSError. A second look finds the threads that were born during the first."""
        self.read(time.monotonic_ns())  # for word of its birth
        if self._pairer.knows(pid) and not self._is_whole_machine:
            return
        seen = set[int]()
        try:
            for _ in range(2):
                for tid in set(cpus.threads_of(pid)) - seen:
                    seen.add(tid)
                    with contextlib.suppress(ProcessLookupError):
                        if not self._is_whole_machine and not self._pairer.knows(tid):
                            self._open(pid, tid, INHERIT)
                        self._look_at(pid, tid)
                self.read(time.monotonic_ns())
        except OSError:
            self._release(pid)
            self.read(time.monotonic_ns())
            self._pairer.forget(pid)
            for tid in seen:
                self._unsure.pop((pid, tid), None)
            raise

    def _look_at(self, pid: int, tid: int) -> None:
        """A thread may sleep, or run, from before the first record until after the last."""
        now_ns, (letter, cpu) = time.monotonic_ns(), cpus.state_of(pid, tid)
        if letter in _ASLEEP:
            self._pairer.assume(pid, tid, now_ns, BLOCKED, cpu)
        elif letter == b"R":  # which also stands for one that waits for a CPU
            self._pairer.assume(pid, tid, now_ns, UNKNOWN, -1)
            self._unsure[pid, tid] = (now_ns, cpus.times_of(pid, tid))

    def _settle_unsure(self) -> None:
        """One whose time has grown, though no record says that it came in, never left."""
        for (pid, tid), (since_ns, before) in list(self._unsure.items()):
            times, cpu = cpus.times_of(pid, tid), cpus.state_of(pid, tid)[1]
            if times and before and times[0] > before[0] and cpu >= 0:
                self.read(time.monotonic_ns())
                self._pairer.assume(pid, tid, since_ns, RUNNING, cpu)
            elif times and times == before and time.monotonic_ns() < since_ns + 10**9:
                continue
            del self._unsure[pid, tid]

    def read(self, until_ns: int | None = None) -> int:
        """How many stretches are waiting to be taken."""
        now_ns = time.monotonic_ns()
        return self._pairer.read(now_ns - _SETTLING_NS if until_ns is None else until_ns, now_ns)

    def take(self, *, cuts_all: bool) -> Taken:
        self._settle_unsure()
        off_ns = max(_LONGEST_PIECE_NS, self._thread_count * _PIECE_NS_PER_THREAD)
        taken = Taken.of(self._pairer, *((0, 0) if cuts_all else (_LONGEST_PIECE_NS, off_ns)))
        roots, self._thread_count = self._pairer.census()
        for pid in self._descriptors.keys() - roots - {_EVERY_THREAD}:
            # The kernel takes long to let go of a tracepoint's last event.
            if pid != next(iter(self._descriptors)):
                self._release(pid)
        return taken

    def _release(self, pid: int) -> None:
        for descriptor in self._descriptors.pop(pid, ()):
            os.close(descriptor)

    def close(self) -> None:
        vars(self).pop("_pairer", None)  # it holds on to the rings' memory
        for pid in list(self._descriptors):
            self._release(pid)
        while self._rings:
            self._rings.popitem()[1].close()
