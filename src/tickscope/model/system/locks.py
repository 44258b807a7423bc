"""Locks on files. They go when their process does, so they also tell who is alive."""

import fcntl
import os

from tickscope.model.system import is_linux


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """False if another holds it. Raises OSError where the file system has no locks."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(descriptor: int) -> bool:
    """Whether another has the file to itself, or may have."""
    try:
        if not try_lock(descriptor, shared=True):
            return True
    except OSError:
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False


def mark_in_use(path: str) -> int:
    """Until the descriptor that it returns is closed."""
    descriptor = os.open(path, os.O_RDONLY)
    try:  # noqa: SIM105 - importing contextlib would slow every start
        try_lock(descriptor, shared=True)
    except OSError:
        pass
    return descriptor


def is_in_use(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return not try_lock(file.fileno())
    except OSError:
        return False


class Turn:
    """Within this context, no other process has its turn at a file that a third has locked."""

    def __init__(self, descriptor: int, path: str) -> None:
        self._descriptor, self._path = descriptor, path

    def __enter__(self) -> None:
        if is_linux():
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        else:  # there the two kinds of lock meet, so that would wait for the third
            self._folder = os.open(os.path.dirname(self._path), os.O_RDONLY)
            fcntl.flock(self._folder, fcntl.LOCK_EX)

    def __exit__(self, *exception: object) -> None:
        if is_linux():
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        else:
            os.close(self._folder)
