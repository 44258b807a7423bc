"""A Tracy client in this process loses its events if it exits before the collector has called."""

import _thread
import os
import time
from time import sleep  # as it is before gevent replaces it

from tickscope.model.channel import TRACY_THREAD, Channel, pid_bit

_CONNECTING_SECONDS, _NAMING_SECONDS = 3, 0.5
_NEWEST_THREADS = 16
_STATE, _USER_TIME, _SYSTEM_TIME, _START = 0, 11, 12, 19  # fields after the name


def _young_threads() -> list[tuple[bytes, float, bool]]:
    """The name and age of each, and whether it may still be on its way to naming itself."""
    found = []
    for thread in os.listdir("/proc/self/task")[1:][-_NEWEST_THREADS:]:
        try:
            with open(f"/proc/self/task/{thread}/stat", "rb", buffering=0) as file:
                head, _, rest = file.read().rpartition(b")")
        except OSError:  # it has ended
            continue
        fields = rest.split()
        started = int(fields[_START]) / os.sysconf("SC_CLK_TCK")
        age = max(time.clock_gettime(time.CLOCK_BOOTTIME) - started, 0)
        is_starting = fields[_STATE] in b"RD" and fields[_USER_TIME] == fields[_SYSTEM_TIME] == b"0"
        if age < _CONNECTING_SECONDS and int(thread) != _thread.get_native_id():
            found.append((head, age, is_starting))
    return found


def _age_of_client() -> float | None:
    deadline = time.monotonic() + _NAMING_SECONDS
    while True:
        threads = _young_threads()
        for name, age, _ in threads:
            if name.endswith(TRACY_THREAD):
                return age
        if time.monotonic() > deadline or not any(is_starting for *_, is_starting in threads):
            return None
        sleep(0.001)


def wait_for_call(arena: str) -> None:
    """Only if the client has just started."""
    try:
        if (age := _age_of_client()) is None:
            return
        deadline = time.monotonic() + _CONNECTING_SECONDS - age
        with Channel(arena) as channel:
            while time.monotonic() < deadline and not channel["connected_pids"] & pid_bit(
                os.getpid()
            ):
                sleep(0.005)
    except OSError:
        return
