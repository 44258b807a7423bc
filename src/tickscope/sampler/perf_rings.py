"""Opens the kernel's perf events, and the rings that they write to."""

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

SOFTWARE, DUMMY = 1, 9
USER_ONLY, INHERIT = 1 << 5 | 1 << 6, 1 << 1

_LIBC = ctypes.CDLL(None, use_errno=True)
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_CLOSE_ON_EXEC, _SET_OUTPUT, _ENABLE = 8, 0x2405, 0x2400
_ATTRIBUTES = struct.Struct("=IIQQQ8xQ32xQIi")
_DISABLED, _USE_CLOCK = 1, 1 << 25
_HEAD, _TAIL = 1024 // 8, 1032 // 8
_HEADER = struct.Struct("=I2xH")
_SMALLEST_RING = 1 << 16


class Event(NamedTuple):
    source: int
    number: int
    period: int = 0
    fields: int = 0  # of each sample
    flags: int = USER_ONLY
    registers: int = 0
    stack_bytes: int = 0


def open_event(event: Event, tid: int, cpu: int) -> int:
    """It is disabled, and its times are those of CLOCK_MONOTONIC."""
    system = os.uname()
    if system.sysname != "Linux" or system.machine not in _PERF_EVENT_OPEN:
        raise OSError(errno.ENOTSUP, "perf events need Linux on x86-64 or ARM64")
    event = event._replace(flags=event.flags | _DISABLED | _USE_CLOCK)
    attributes = _ATTRIBUTES.pack(event.source, _ATTRIBUTES.size, *event[1:], time.CLOCK_MONOTONIC)
    descriptor: int = _LIBC.syscall(
        ctypes.c_long(_PERF_EVENT_OPEN[system.machine]),
        ctypes.create_string_buffer(attributes),
        *map(ctypes.c_long, (tid, cpu, -1, _CLOSE_ON_EXEC)),
    )
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _setting(name: str, default: int) -> int:
    with contextlib.suppress(OSError, ValueError):
        return int(Path("/proc/sys/kernel", name).read_text())
    return default


def remedy_for(error: OSError) -> str:
    if error.errno == errno.EMFILE:
        return "there are too many threads for the limit on open files; raise `ulimit -n`"
    if error.errno == errno.ENOMEM:
        return "too little memory may be locked; raise `ulimit -l` or kernel.perf_event_mlock_kb"
    if error.errno not in (errno.EPERM, errno.EACCES, errno.ENOSYS):
        return str(error.strerror)
    if (level := _setting("perf_event_paranoid", 2)) > 2:
        return f"kernel.perf_event_paranoid is {level}; `sysctl kernel.perf_event_paranoid=2`"
    return (
        "perf_event_open was refused; in a container or for another user's process, "
        "it needs CAP_PERFMON (docker run --cap-add PERFMON)"
    )


def make_room(descriptors: int) -> None:
    """Samples and switches may each have a third, and the rest of the collector has the last."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 3 * descriptors > hard:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    if 3 * descriptors > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def affordable_bytes(most: int, share: float) -> int:
    """For each CPU's ring. A plain user may lock little memory, and all rings come out of that."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if os.geteuid() == 0 or limit == resource.RLIM_INFINITY:
        return most
    allowed = (_setting("perf_event_mlock_kb", 516) << 10) + limit // (os.cpu_count() or 1)
    return min(most, 1 << int(max(allowed * share, _SMALLEST_RING)).bit_length() - 1)


def _check_clock() -> None:
    """The kernel stamps records with the host's clock, whatever the reader's is."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        if any(map(int, Path("/proc/self/timens_offsets").read_text().split()[1:3])):
            raise OSError(errno.ENOTSUP, "perf events do not follow a time namespace's clock")


class Ring:
    """It hangs on an idle event of our own, so that it outlives the processes that write to it."""

    def __init__(self, cpu: int, most_bytes: int) -> None:
        _check_clock()
        self._descriptor, self.size = open_event(Event(SOFTWARE, DUMMY), 0, cpu), most_bytes
        while self.size >= _SMALLEST_RING:
            with contextlib.suppress(OSError):
                self.memory = mmap.mmap(self._descriptor, mmap.PAGESIZE + self.size)
                self._words = memoryview(self.memory).cast("Q")
                return
            self.size //= 2
        os.close(self._descriptor)
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    def take_from(self, event: int) -> None:
        """Starts the event."""
        fcntl.ioctl(event, _SET_OUTPUT, self._descriptor)
        fcntl.ioctl(event, _ENABLE, 0)

    def records(self) -> Iterator[tuple[int, bytes]]:
        head, tail = self._words[_HEAD], self._words[_TAIL]
        while tail < head:
            start = mmap.PAGESIZE + tail % self.size
            kind, size = _HEADER.unpack_from(self.memory, start)
            record = self.memory[start : start + size]
            yield kind, record + self.memory[mmap.PAGESIZE : mmap.PAGESIZE + size - len(record)]
            self._words[_TAIL] = tail = tail + size if size else head

    def close(self) -> None:
        self._words.release()
        self.memory.close()
        os.close(self._descriptor)
