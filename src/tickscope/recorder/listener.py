"""Waits for `tickscope attach`, on a thread that looks for its invitation a few times a second.

A pipe or a socket would take a descriptor, which the program may want for itself, close or reuse.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import _thread
import atexit
import os
import sys
import time

from tickscope.model.channel import BUSY_LISTENER, FREE_LISTENER, invitation_path, is_private
from tickscope.model.system.threads import is_own_thread
from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LOOK_SECONDS = 0.1
_LEAVING_SECONDS = 1


def _unpatched(module: Any, name: str) -> Any:
    """gevent's stand-ins would block the whole program."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original(module.__name__, name) if monkey else getattr(module, name)


def _invitation() -> str | None:
    """The path of the arena to join."""
    path = invitation_path(os.getpid())
    try:
        arena = os.readlink(path)
        if not is_private(os.path.dirname(path)):
            return None
        os.unlink(path)
    except OSError:
        return None
    return arena


class Listener:
    def __init__(self, join: Callable[[str], object], leave: Callable[[], object]) -> None:
        self._join, self._leave, self._is_attached = join, leave, False
        self._begin()
        atexit.register(self._halt)
        # Python warns of a fork while any other thread runs.
        os.register_at_fork(
            before=self._halt, after_in_parent=self._resume, after_in_child=self._begin
        )

    def _begin(self) -> None:
        self._halts: list[None] = []  # one for each fork under way
        self._alarms: list[Any] = []  # the lock that the thread sleeps on, if it is meant to run
        self._thread_id = 0
        self._start()

    def _start(self) -> None:
        alarm = _unpatched(_thread, "allocate_lock")()
        alarm.acquire()
        self._alarms.append(alarm)
        self._thread_id = -1
        try:
            _unpatched(_thread, "start_new_thread")(_native.quietly, (self._serve, alarm))
        except RuntimeError:  # there is no room for a thread, or the interpreter is ending
            self._thread_id = 0

    def _resume(self) -> None:
        del self._halts[-1:]
        if not self._halts and not self._alarms:
            self._start()

    def _halt(self) -> None:
        self._halts.append(None)
        deadline = time.monotonic() + _LEAVING_SECONDS
        while time.monotonic() < deadline:
            try:
                self._alarms.pop().release()
            except IndexError:
                if self._thread_id >= 0 and not is_own_thread(self._thread_id):
                    return
                _unpatched(time, "sleep")(0.0001)

    def _serve(self, alarm: Any) -> None:
        self._thread_id = _thread.get_native_id()
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        while True:
            if self._is_attached and not _native.is_live():
                self._is_attached = False
                self._leave()
            if not _native.is_live() and (arena := _invitation()):
                self._is_attached = bool(self._join(arena))
            _native.name_system_thread(BUSY_LISTENER if _native.is_live() else FREE_LISTENER)
            if alarm.acquire(timeout=_LOOK_SECONDS):
                return
