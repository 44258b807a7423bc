"""A Tracy client in this process loses its events if it exits before the collector has called."""

import os
import time

from tickscope.model.channel import TRACY_THREAD

_CONNECTING_SECONDS = 0.5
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


def outlast() -> None:
    """Waits only if the client has just started."""
    try:
        age = _age_of_client()
    except OSError:
        return
    if age is not None and 0 <= age < _CONNECTING_SECONDS:
        time.sleep(_CONNECTING_SECONDS - age)
