"""The locks that are written in Python, and what the C ones need to know of the standard library.

`import tickscope` loads neither `threading` nor `asyncio`, so the classes that extend theirs get
their real base when they are first used.
"""

from __future__ import annotations

import _thread
import os
import sys

from tickscope.model import lock_events as events
from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import Lock as _AsyncLockBase
    from collections.abc import Callable
    from threading import Condition as _ConditionBase
    from typing import Any, Literal, Self
else:

    class _ConditionBase:
        """The bases of a class can be changed only if they are not `object` itself."""

    _AsyncLockBase = _ConditionBase


class Condition(_ConditionBase):
    """A `threading.Condition` whose lock is recorded. Waiting to be notified is not contention."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if Condition.__base__ is _ConditionBase:
            import threading

            Condition.__bases__ = (threading.Condition,)
        return super().__new__(cls)

    def __init__(self, lock: Any = None, name: str | None = None) -> None:
        """The name may also come first. It is for the lock that is made if none is given."""
        if isinstance(lock, str) and name is None:
            lock, name = None, lock
        own: Any = _native.RLock(name) if lock is None else lock
        super().__init__(own)


class AsyncLock(_AsyncLockBase):
    """An `asyncio.Lock` whose waits and holds are recorded."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if AsyncLock.__base__ is _AsyncLockBase:
            import asyncio

            AsyncLock.__bases__ = (asyncio.Lock,)
        return super().__new__(cls)

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._marks = _native.LockMarks(name)

    async def __aenter__(self) -> None:
        await self.acquire()

    async def acquire(self) -> Literal[True]:
        marks, waiters = self._marks, getattr(self, "_waiters", None) or ()
        must_wait = self.locked() or not all(waiter.cancelled() for waiter in waiters)
        if must_wait:
            marks._mark(events.WAIT, events.CONTENDED | events.SUSPENDS)
        try:
            await super().acquire()
        except GeneratorExit:  # the task was dropped, and whoever collects it did not wait
            raise
        except BaseException:
            if must_wait:
                marks.give_up()
            raise
        caller = sys._getframe().f_back  # a loop that is written in C may have no frame
        is_scoped = caller is not None and caller.f_code is AsyncLock.__aenter__.__code__
        marks._mark(events.OBTAIN, events.SCOPED * is_scoped, must_wait)
        return True

    def release(self) -> None:
        self._marks.release()
        super().release()


def follow_standard_locks() -> Callable[[], object]:
    """Returns the function that undoes this."""
    if not _native.follow_locks(True):
        detail = "--locks cannot follow the locks of `threading`, which something has replaced"
        _native.write_fact("problem", "hook_unavailable", detail)
    return lambda: _native.follow_locks(False)


def is_patched() -> bool:
    """Whether gevent or eventlet has replaced the locks with ones that block only a greenlet."""
    return not isinstance(_thread.allocate_lock, type(len))


def _new_lock(
    kind: str,
    # A finalizer may make a lock when the globals of modules are gone.
    is_finalizing: Callable[[], bool] = sys.is_finalizing,
    plain: Callable[[], object] = _thread.allocate_lock,
    reentrant: Callable[[], object] = _thread.RLock,
) -> object:
    if is_finalizing():
        return plain() if kind == "Lock" else reentrant()
    if is_patched() and "threading" in sys.modules:
        return getattr(sys.modules["threading"], kind)()
    return _thread.allocate_lock() if kind == "Lock" else _thread.RLock()


def _name_helpers() -> None:
    library = getattr(sys, "_stdlib_dir", None) or os.path.dirname(os.__file__)
    ours = os.path.dirname(__file__)
    own = tuple(os.path.join(ours, name) for name in ("locks.py", "shared_lock.py", "control.py"))
    # These take locks for their callers, so the place of a wait or a hold is the caller's.
    helpers = (
        "threading.py", "queue.py", "contextlib.py", "logging/__init__.py", "logging/handlers.py",
        "asyncio/locks.py", "concurrent/futures/_base.py", "concurrent/futures/thread.py",
    )  # fmt: skip
    # `threading` builds events, semaphores and joins from locks. Only these use the program's.
    forwarders = ("__init__", "__enter__", "_acquire_restore", "_is_owned")
    _native.name_lock_helpers(
        own + tuple(os.path.join(library, name) for name in helpers),
        (*own, "<frozen importlib._bootstrap>"),
        (os.path.join(library, "threading.py"),),
        ("RLock", *(f"Condition.{name}" for name in forwarders)),
        "<module>",
        "Thread.run",
    )


_name_helpers()
_native.set_callbacks(new_lock=_new_lock)
