"""A Tracy client in this process loses its events if it exits before the collector has called."""

import _thread
import os
import time
from time import sleep  # as it is before gevent replaces it

from tickscope.model.channel import TRACY_THREAD, Channel, pid_bit
from tickscope.model.system.threads import newest_own_threads

_CONNECTING_SECONDS, _NAMING_SECONDS = 3, 0.5
_NEWEST_THREADS = 16


def _young_threads() -> list[tuple[bytes, float, bool]]:
    return [
        (name, age, is_starting)
        for tid, name, age, is_starting in newest_own_threads(_NEWEST_THREADS)
        if age < _CONNECTING_SECONDS and tid != _thread.get_native_id()
    ]


def _age_of_client() -> float | None:
    deadline = time.monotonic() + _NAMING_SECONDS
    while True:
        threads = _young_threads()
        for name, age, _ in threads:
            if name == TRACY_THREAD:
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
