"""The kernel's sampling: a timer on each thread's CPU time, and one ring of records for each CPU.

The timer is the kernel's own, so the program gets no signal, and only its user time is sampled.
"""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import resource
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

STACK_BYTES = 16 << 10

_PERF_EVENT_OPEN, _CLOSE_ON_EXEC, _SET_OUTPUT, _ENABLE = 298, 8, 0x2405, 0x2400
_ATTRIBUTES = struct.Struct("=IIQQQ8xQ32xQIi")
_SOFTWARE, _CPU_CLOCK, _DUMMY = 1, 0, 9
_TID_TIME_REGISTERS_STACK = 1 << 1 | 1 << 2 | 1 << 12 | 1 << 13
_REGISTERS = 0xFF01FF  # the 16 general ones, and the instruction pointer
_DISABLED, _USER_ONLY, _USE_CLOCK = 1, 1 << 5 | 1 << 6, 1 << 25
_INHERIT, _BY_THREADS_ONLY = 1 << 1, 1 << 35
_TIMED_MAPPINGS = 1 << 8 | 1 << 18 | 1 << 23

_HEAD, _TAIL = 1024 // 8, 1032 // 8
_LOST, _SAMPLE, _MAPPING, _ABI_64 = 2, 9, 10, 2
_HEADER = struct.Struct("=I2xH")
_SAMPLE_START = struct.Struct("=8xIIqQ136sQ")
_MAPPING_START = struct.Struct("=8xI4xQQQ8xQ16x")
_RING_BYTES = (1 << 20, 1 << 19, 1 << 17)  # locked memory is scarce for a plain user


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


def _open(pid: int, cpu: int, event: int, period_ns: int, flags: int) -> int:
    attributes = _ATTRIBUTES.pack(
        *(_SOFTWARE, _ATTRIBUTES.size, event, period_ns, _TID_TIME_REGISTERS_STACK),
        *(flags | _USER_ONLY | _USE_CLOCK, _REGISTERS, STACK_BYTES, time.CLOCK_MONOTONIC),
    )
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(
        ctypes.c_long(_PERF_EVENT_OPEN),
        ctypes.create_string_buffer(attributes),
        *map(ctypes.c_long, (pid, cpu, -1, _CLOSE_ON_EXEC)),
    )
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def remedy_for(error: OSError) -> str:
    if error.errno == errno.EMFILE:
        return "there are too many threads for the limit on open files; raise `ulimit -n`"
    if error.errno == errno.ENOMEM:
        return "too little memory may be locked; raise `ulimit -l` or kernel.perf_event_mlock_kb"
    if error.errno not in (errno.EPERM, errno.EACCES, errno.ENOSYS):
        return str(error.strerror)
    with contextlib.suppress(OSError, ValueError):
        if (level := int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())) > 2:
            return f"kernel.perf_event_paranoid is {level}; `sysctl kernel.perf_event_paranoid=2`"
    return (
        "perf_event_open was refused; in a container or for another user's process, "
        "it needs CAP_PERFMON (docker run --cap-add PERFMON)"
    )


class _Ring:
    """It hangs on an idle event of our own, so that it outlives the processes that write to it."""

    def __init__(self, cpu: int) -> None:
        self.descriptor = _open(0, cpu, _DUMMY, 0, _DISABLED)
        for self._size in _RING_BYTES:
            with contextlib.suppress(OSError):
                self._memory = mmap.mmap(self.descriptor, mmap.PAGESIZE + self._size)
                self._words = memoryview(self._memory).cast("Q")
                return
        os.close(self.descriptor)
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    def records(self) -> Iterator[tuple[int, bytes]]:
        head, tail = self._words[_HEAD], self._words[_TAIL]
        while tail < head:
            start = mmap.PAGESIZE + tail % self._size
            kind, size = _HEADER.unpack_from(self._memory, start)
            record = self._memory[start : start + size]
            yield kind, record + self._memory[mmap.PAGESIZE : mmap.PAGESIZE + size - len(record)]
            self._words[_TAIL] = tail = tail + size if size else head

    def close(self) -> None:
        self._words.release()
        self._memory.close()
        os.close(self.descriptor)


class PerfEvents:
    def __init__(self, period_ns: int) -> None:
        self._period_ns = period_ns
        self._rings: dict[int, _Ring] = {}
        self._timers: dict[int, list[int]] = {}
        self._flags = _DISABLED | _TIMED_MAPPINGS | _INHERIT | _BY_THREADS_ONLY
        self.lost = 0

    def start(self, pid: int) -> None:
        """Threads inherit their creator's timers. A second look finds those born meanwhile."""
        if (os.uname().sysname, os.uname().machine) != ("Linux", "x86_64"):
            raise OSError(errno.ENOTSUP, "those need Linux on x86-64")
        timers, seen = self._timers.setdefault(pid, []), set[int]()
        cpus = os.sched_getaffinity(0) | os.sched_getaffinity(pid)
        for cpu in cpus - self._rings.keys():
            self._rings[cpu] = _Ring(cpu)
        for _ in range(2):
            for tid in sorted(set(map(int, os.listdir(f"/proc/{pid}/task"))) - seen):
                seen.add(tid)
                self._make_room(len(cpus))
                with contextlib.suppress(ProcessLookupError):
                    for cpu in cpus:
                        timers.append(self._open_timer(tid, cpu))
                        fcntl.ioctl(timers[-1], _SET_OUTPUT, self._rings[cpu].descriptor)
                        fcntl.ioctl(timers[-1], _ENABLE, 0)

    def _make_room(self, more: int) -> None:
        """Half of the descriptors stay free for the rest of the collector."""
        needed = 2 * (sum(map(len, self._timers.values())) + more)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if needed > hard:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        if needed > soft:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def _open_timer(self, tid: int, cpu: int) -> int:
        try:
            return _open(tid, cpu, _CPU_CLOCK, self._period_ns, self._flags)
        except OSError as error:
            if error.errno != errno.EINVAL or not self._flags & _BY_THREADS_ONLY:
                raise
        self._flags &= ~_BY_THREADS_ONLY  # before Linux 5.13, child processes inherit too
        return self._open_timer(tid, cpu)

    def stop(self, pid: int) -> None:
        for timer in self._timers.pop(pid, ()):
            os.close(timer)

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
