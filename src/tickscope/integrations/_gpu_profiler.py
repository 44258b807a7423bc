"""What the profilers of all GPU libraries share: reading results without waiting, and ending."""

from __future__ import annotations

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import index
from typing import Self

from tickscope.integrations import gpu
from tickscope.model.errors import OptionError
from tickscope.recorder import _native, session
from tickscope.recorder.values import describe_exception

_LAST_WAIT_SECONDS = 1.0
_profilers: weakref.WeakSet[BaseProfiler] = weakref.WeakSet()
_in_use: set[BaseProfiler] = set()  # their last results must outlive the function that made them


def limited(name: str, number: int, most: int) -> int:
    if not 0 < index(number) <= most:
        raise OptionError(f"{name} must be from 1 to {most:,}, not {number}")
    return index(number)


def _finish_all() -> None:
    deadline = time.monotonic() + _LAST_WAIT_SECONDS
    for profiler in list(_profilers):
        profiler.finish(deadline - time.monotonic())
    if all(profiler._pid == os.getpid() for profiler in list(_in_use)):  # a fork frees nothing
        _in_use.clear()


session.last_calls.append(_finish_all)


class BaseProfiler(ABC):
    def __init__(self, *, keeps_device: bool = True) -> None:
        """Unless it `keeps_device` alive, that may be gone by the end of the recording."""
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._is_closed = self._has_failed = False
        if keeps_device:
            _profilers.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def collect(self) -> None:
        """Take the results that are ready. It never waits."""
        self._try(is_last=False)

    def finish(self, timeout: float = 5.0) -> bool:
        """Wait for the results that are still out. False if some did not come in time."""
        deadline = time.monotonic() + timeout
        while _native.is_live() and not self._try(is_last=True):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.001)
        return True

    def close(self) -> None:
        """Finish, and record no more."""
        self.finish()
        self._is_closed = True
        _in_use.discard(self)

    @property
    def _is_usable(self) -> bool:
        return not (self._is_closed or self._has_failed) and os.getpid() == self._pid

    @property
    def _is_active(self) -> bool:
        return _native.is_live() and self._is_usable

    def _accepts_zone(self) -> bool:
        if is_active := self._is_active:
            _in_use.add(self)
        return is_active

    def _try(self, *, is_last: bool) -> bool:
        if not self._is_usable:
            return True
        if not self._lock.acquire(blocking=False):
            return False
        try:
            return self._read(is_last=is_last)
        except Exception as error:
            self._fail(error)
            return True
        finally:
            self._lock.release()

    def _fail(self, error: Exception) -> None:
        """A lost device is for the program to meet in a call of its own."""
        self._has_failed = True
        detail = f"a GPU is no longer profiled: {describe_exception(error)}"
        _native.write_fact("problem", "gpu_failed", detail)

    @abstractmethod
    def _read(self, *, is_last: bool) -> bool:
        """Returns whether nothing is left to wait for. The lock is held."""


class Block:
    """A `with` block as a zone. `begin` takes the program's stack level, and gives the end."""

    __slots__ = ("_begin", "_color", "_ends", "_name")

    def __init__(
        self,
        name: str,
        color: int | None,
        begin: Callable[[str, int | None, int], Callable[[], None] | None],
    ) -> None:
        gpu.check(name, color)
        self._name, self._color, self._begin = name, color, begin
        self._ends: list[Callable[[], None] | None] = []

    def __enter__(self) -> None:
        self._ends.append(self._begin(self._name, self._color, 3))

    def __exit__(self, *exception: object) -> None:
        if end := self._ends.pop():
            end()
