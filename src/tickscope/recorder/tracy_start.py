"""A Tracy client in this process loses its events if it exits before the collector has called."""

import os
import time

from tickscope.model.channel import TRACY_THREAD, Channel, pid_bit

_CONNECTING_SECONDS = 3
_NEWEST_THREADS = 16
_START_FIELD = 19


def _age_of_client() -> float | None:
    for thread in os.listdir("/proc/self/task")[1:][-_NEWEST_THREADS:]:
        with open(f"/proc/self/task/{thread}/stat", "rb", buffering=0) as file:
            head, _, rest = file.read().rpartition(b")")
        if head.endswith(TRACY_THREAD):
            started = int(rest.split()[_START_FIELD]) / os.sysconf("SC_CLK_TCK")
            return time.clock_gettime(time.CLOCK_BOOTTIME) - started
    return None


def wait_for_call(arena: str) -> None:
    """Only if the client has just started."""
    try:
        if (age := _age_of_client()) is None:
            return
        deadline = time.monotonic() + _CONNECTING_SECONDS - max(age, 0)
        with Channel(arena) as channel:
            while time.monotonic() < deadline and not channel["connected_pids"] & pid_bit(
                os.getpid()
            ):
                time.sleep(0.005)
    except OSError:
        return
