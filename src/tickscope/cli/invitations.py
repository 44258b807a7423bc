"""The side of `attach` that finds and invites the processes that listen."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from tickscope.model.channel import BUSY_LISTENER, FREE_LISTENER, invitation_path, is_private
from tickscope.model.errors import TickscopeError

_LEAVING_SECONDS = 0.5  # for a listener that is still leaving the recording before


def _thread_names(pid: int) -> set[str]:
    """Of a process of this user."""
    names = set()
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        if int(status.partition(b"\nUid:")[2].split()[1]) == os.geteuid():
            for task in Path(f"/proc/{pid}/task").iterdir():
                with contextlib.suppress(OSError):
                    names.add((task / "comm").read_text(errors="replace").strip())
    return names


def find_listeners(pids: list[int]) -> list[int]:
    deadline = time.monotonic() + _LEAVING_SECONDS
    for pid in pids:
        while BUSY_LISTENER in _thread_names(pid) and time.monotonic() < deadline:
            time.sleep(0.02)
    listeners = [pid for pid in pids if FREE_LISTENER in _thread_names(pid)]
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
