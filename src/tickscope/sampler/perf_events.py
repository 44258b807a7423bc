"""The kernel's sampling: a timer on each thread's CPU time, and one ring of records for each CPU.

The timer is the kernel's own, so the program gets no signal, and only its user time is sampled.
"""

import contextlib
import errno
import os
import struct
from typing import NamedTuple

from tickscope.sampler.perf_rings import (
    INHERIT,
    SOFTWARE,
    USER_ONLY,
    Event,
    Ring,
    affordable_bytes,
    make_room,
    open_event,
)

STACK_BYTES = 16 << 10

_CPU_CLOCK = 0
_TID_TIME_REGISTERS_STACK = 1 << 1 | 1 << 2 | 1 << 12 | 1 << 13
_REGISTERS = 0xFF01FF  # the 16 general ones, and the instruction pointer
_BY_THREADS_ONLY = 1 << 35
_TIMED_MAPPINGS = 1 << 8 | 1 << 18 | 1 << 23

_LOST, _SAMPLE, _MAPPING, _ABI_64 = 2, 9, 10, 2
_SAMPLE_START = struct.Struct("=8xIIqQ136sQ")
_MAPPING_START = struct.Struct("=8xI4xQQQ8xQ16x")
_RING_BYTES = 1 << 20


class RawSample(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    registers: bytes
    stack: bytes


class NewMapping(NamedTuple):
    time_ns: int
    pid: int
    start: int
    end: int
    offset: int
    inode: int
    path: str


class PerfEvents:
    def __init__(self, period_ns: int) -> None:
        self._period_ns = period_ns
        self._rings: dict[int, Ring] = {}
        self._timers: dict[int, list[int]] = {}
        self._flags = USER_ONLY | _TIMED_MAPPINGS | INHERIT | _BY_THREADS_ONLY
        self.lost = 0

    def start(self, pid: int) -> None:
        """Threads inherit their creator's timers. A second look finds those born meanwhile."""
        if (os.uname().sysname, os.uname().machine) != ("Linux", "x86_64"):
            raise OSError(errno.ENOTSUP, "those need Linux on x86-64")
        timers, seen = self._timers.setdefault(pid, []), set[int]()
        cpus = os.sched_getaffinity(0) | os.sched_getaffinity(pid)
        for cpu in cpus - self._rings.keys():
            self._rings[cpu] = Ring(cpu, affordable_bytes(_RING_BYTES, 2 / 3))
        for _ in range(2):
            for tid in sorted(set(map(int, os.listdir(f"/proc/{pid}/task"))) - seen):
                seen.add(tid)
                make_room(sum(map(len, self._timers.values())) + len(cpus))
                with contextlib.suppress(ProcessLookupError):
                    for cpu in cpus:
                        timers.append(self._open_timer(tid, cpu))
                        self._rings[cpu].take_from(timers[-1])

    def _open_timer(self, tid: int, cpu: int) -> int:
        what = (self._period_ns, _TID_TIME_REGISTERS_STACK, self._flags, _REGISTERS, STACK_BYTES)
        try:
            return open_event(Event(SOFTWARE, _CPU_CLOCK, *what), tid, cpu)
        except OSError as error:
            if error.errno != errno.EINVAL or not self._flags & _BY_THREADS_ONLY:
                raise
        self._flags &= ~_BY_THREADS_ONLY  # before Linux 5.13, child processes inherit too
        return self._open_timer(tid, cpu)

    def stop(self, pid: int) -> None:
        for timer in self._timers.pop(pid, ()):
            os.close(timer)

    def room_ns(self) -> int:
        """How long a busy CPU takes to fill its ring."""
        least = min((ring.size for ring in self._rings.values()), default=0)
        return least // STACK_BYTES * self._period_ns

    def read(self) -> list[RawSample | NewMapping]:
        """All that the rings hold, in order of time."""
        found: list[RawSample | NewMapping] = []
        for ring in self._rings.values():
            for kind, record in ring.records():
                if kind == _SAMPLE and len(record) > _SAMPLE_START.size:
                    pid, tid, time_ns, abi, registers, _ = _SAMPLE_START.unpack_from(record)
                    end = _SAMPLE_START.size + int.from_bytes(record[-8:], "little")
                    if abi == _ABI_64:
                        stack = record[_SAMPLE_START.size : end]
                        found.append(RawSample(time_ns, pid, tid, registers, stack))
                elif kind == _MAPPING:
                    pid, start, size, offset, inode = _MAPPING_START.unpack_from(record)
                    path = os.fsdecode(record[_MAPPING_START.size :].partition(b"\0")[0])
                    time_ns = int.from_bytes(record[-8:], "little")
                    found.append(NewMapping(time_ns, pid, start, start + size, offset, inode, path))
                elif kind == _LOST:
                    self.lost += int.from_bytes(record[16:24], "little")
        found.sort(key=lambda each: each.time_ns)
        return found

    def close(self) -> None:
        for pid in list(self._timers):
            self.stop(pid)
        while self._rings:
            self._rings.popitem()[1].close()
