"""How much memory and CPU time another process uses."""

import os
import time

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_SCHEDULER_CLOCK = 2


def resident_bytes(pid: int) -> int:
    """Raises OSError if it is gone. One that has ended but is not yet collected has 0."""
    with open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
        return int(file.read().split()[1]) * _PAGE_BYTES


def cpu_time_ns(pid: int) -> int:
    """Linux names a process's CPU clock after its pid, as clock_getcpuclockid does."""
    return time.clock_gettime_ns(~pid << 3 | _SCHEDULER_CLOCK)
