"""The side of `attach` that finds and invites the processes that listen."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from tickscope.model.channel import BUSY_LISTENER, FREE_LISTENER, invitation_path, is_private
from tickscope.model.errors import TickscopeError
from tickscope.model.system.processes import user_of
from tickscope.model.system.threads import has_thread

_LEAVING_SECONDS = 0.5  # for a listener that is still leaving the recording before


def _has_thread(pid: int, name: str) -> bool:
    return user_of(pid) == os.geteuid() and has_thread(pid, name.encode())


def find_listeners(pids: list[int]) -> list[int]:
    deadline = time.monotonic() + _LEAVING_SECONDS
    for pid in pids:
        while _has_thread(pid, BUSY_LISTENER) and time.monotonic() < deadline:
            time.sleep(0.02)
    listeners = [pid for pid in pids if _has_thread(pid, FREE_LISTENER)]
    if listeners:
        os.makedirs(folder := os.path.dirname(invitation_path(0)), 0o700, exist_ok=True)
        if not is_private(folder):
            raise TickscopeError(f"cannot attach, since {folder} is not private to this user")
    return listeners


@contextlib.contextmanager
def invite(pids: list[int], arena: str) -> Iterator[None]:
    paths = [Path(invitation_path(pid)) for pid in pids]
    for path in paths:
        path.unlink(missing_ok=True)
        path.symlink_to(arena)
    try:
        yield
    finally:
        for path in paths:
            path.unlink(missing_ok=True)
