"""Waits for `tickscope attach`, on a thread that sleeps in the kernel until then."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import enum
import _thread
import atexit
import os
import sys
import time

from tickscope.model.channel import doorbell_path
from tickscope.model.errors import RecordingError
from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_LOOK_SECONDS = 0.1
_LEAVING_SECONDS = 1


def _start_thread(function: Callable[[], None]) -> None:
    """gevent's stand-in would block the whole program."""
    monkey = sys.modules.get("gevent.monkey")
    start = (
        monkey.get_original("_thread", "start_new_thread") if monkey else _thread.start_new_thread
    )
    start(_native.quietly, (function,))


def _make_doorbell() -> str:
    """A named pipe, in a folder that only this user can enter."""
    path = doorbell_path(os.getpid())
    os.makedirs(folder := os.path.dirname(path), 0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(0, f"{folder} is not private to this user")
    if os.path.lexists(path):  # of an earlier process with this pid
        os.unlink(path)
    os.mkfifo(path, 0o600)
    return path


class Listener:
    def __init__(self, join: Callable[[str], object], leave: Callable[[], object]) -> None:
        self._join, self._leave = join, leave
        self._path, self._thread_id, self._is_attached = "", 0, False
        self._turn: object = None  # of the thread that is meant to run
        try:
            self._open()
        except OSError as error:
            raise RecordingError(
                f"cannot listen for `tickscope attach`: {error.strerror}"
            ) from None
        atexit.register(self._close)
        # Python warns of a fork while any other thread runs.
        os.register_at_fork(
            before=self._halt, after_in_parent=self._start, after_in_child=self._reopen
        )

    def _open(self) -> None:
        self._path = _make_doorbell()
        self._start()

    def _reopen(self) -> None:
        self._path = ""
        try:
            self._open()
        except OSError:
            return

    def _start(self) -> None:
        self._turn, self._thread_id = (turn := object()), -1
        try:
            if self._path:
                _start_thread(lambda: self._serve(turn))
        except RuntimeError:  # there is no room for a thread, or the interpreter is ending
            self._thread_id = 0

    def _halt(self) -> None:
        self._turn, deadline = None, time.monotonic() + _LEAVING_SECONDS
        while self._path and self._is_running() and time.monotonic() < deadline:
            try:  # noqa: SIM105 - importing contextlib would slow every start
                os.close(os.open(self._path, os.O_WRONLY | os.O_NONBLOCK))
            except OSError:
                pass
            _sleep(0.0002)

    def _is_running(self) -> bool:
        return self._thread_id < 0 or os.path.exists(f"/proc/self/task/{self._thread_id}")

    def _close(self) -> None:
        self._halt()
        path, self._path = self._path, ""
        if os.path.lexists(path):
            os.unlink(path)

    def _serve(self, turn: object) -> None:
        self._thread_id = _thread.get_native_id()
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            while self._turn is turn:
                if self._is_attached:
                    self._watch(turn)
                elif arena := self._wait():
                    self._is_attached = bool(self._join(arena))
        except OSError:  # the pipe was removed, or the program has become another user
            return

    def _wait(self) -> str:
        """No descriptor stays open meanwhile, since the program may close and reuse any."""
        descriptor = os.open(self._path, os.O_RDONLY)
        try:
            return os.fsdecode(os.read(descriptor, 4096))
        finally:
            os.close(descriptor)

    def _watch(self, turn: object) -> None:
        deadline = time.monotonic() + _LOOK_SECONDS
        while self._turn is turn and time.monotonic() < deadline:
            _sleep(_LOOK_SECONDS / 20)
        if not _native.is_live():
            self._is_attached = False
            self._leave()


def _sleep(seconds: float) -> None:
    """`time.sleep` may be gevent's."""
    monkey = sys.modules.get("gevent.monkey")
    (monkey.get_original("time", "sleep") if monkey else time.sleep)(seconds)
