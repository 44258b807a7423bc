"""A lock for many readers or one writer, which the standard library lacks."""

from __future__ import annotations

import _thread

from tickscope.model import lock_events as events
from tickscope.recorder import _native
from tickscope.recorder.locks import is_patched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Request:
    __slots__ = ("is_granted", "reader", "signal")

    def __init__(self, reader: int | None) -> None:
        self.reader, self.is_granted = reader, False
        self.signal: Any = None


class SharedLock:
    """`with lock` is exclusive, and `with lock.shared()` is not.

    Waiters are served in order, so readers cannot starve a writer. A reader may read again.
    """

    def __init__(self, name: str | None = None) -> None:
        self._marks = _native.LockMarks(name)
        self._at_fork_reinit()

    def _at_fork_reinit(self) -> None:
        self._guard = _thread.allocate_lock()
        self._is_exclusive = False
        self._readers: dict[int, int] = {}  # how often each thread holds it
        self._queue: list[_Request] = []

    def __repr__(self) -> str:
        state = "locked" if self._is_exclusive else "shared" if self._readers else "unlocked"
        return f"<{state} tickscope.SharedLock object at {id(self):#x}>"

    def __reduce__(self) -> str:
        raise TypeError("cannot pickle 'tickscope.SharedLock' object")

    def __enter__(self) -> bool:
        return self._acquire(None, True, -1, events.SCOPED)

    def __exit__(self, *exception: object) -> None:
        self.release()

    def locked(self) -> bool:
        """Whether any thread holds it, in either way."""
        return self._is_exclusive or bool(self._readers)

    def shared(self) -> _Sharing:
        """For `with`."""
        return _Sharing(self)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        return self._acquire(None, blocking, timeout, 0)

    def acquire_shared(self, blocking: bool = True, timeout: float = -1) -> bool:
        return self._acquire(_thread.get_ident(), blocking, timeout, 0)

    def release(self) -> None:
        with self._guard:
            if not self._is_exclusive:
                raise RuntimeError("release unlocked lock")
            self._marks.release()
            self._leave(None)

    def release_shared(self) -> None:
        reader = _thread.get_ident()
        with self._guard:
            if reader not in self._readers:
                raise RuntimeError("cannot release un-acquired lock")
            self._marks.release(shared=True)
            self._leave(reader)

    def _is_owned(self) -> bool:
        """For `threading.Condition`."""
        return self._is_exclusive

    def _acquire(self, reader: int | None, blocking: bool, timeout: float, flags: int) -> bool:
        if timeout != -1:
            _thread.allocate_lock().acquire(blocking, timeout)  # raises as a plain lock would
        request, is_waiting = _Request(reader), False
        shift = 0 if reader is None else events.SHARED
        try:
            with self._guard:
                if reader in self._readers or (not self._queue and self._admits(reader)):
                    self._grant(request)
                elif blocking and timeout:
                    request.signal = _thread.allocate_lock()
                    request.signal.acquire()
                    self._queue.append(request)
                    is_waiting = True
                    manner = events.TIMED * (timeout > 0) | events.SUSPENDS * is_patched()
                    self._marks._mark(events.WAIT + shift, events.CONTENDED | manner)
            if is_waiting and not request.signal.acquire(True, timeout):
                self._withdraw(request)
        except BaseException:
            if is_waiting:
                self._marks.give_up()
            self._withdraw(request)
            if request.is_granted:
                with self._guard:
                    self._leave(reader)
            raise
        if request.is_granted:
            self._marks._mark(events.OBTAIN + shift, flags, is_waiting)
        elif is_waiting:
            self._marks._mark(events.GIVE_UP, 0)
        return request.is_granted

    def _withdraw(self, request: _Request) -> None:
        with self._guard:
            if request in self._queue:
                self._queue.remove(request)
                self._serve()

    # The rest run under the guard.

    def _admits(self, reader: int | None) -> bool:
        return not self._is_exclusive and (reader is not None or not self._readers)

    def _grant(self, request: _Request) -> None:
        if request.reader is None:
            self._is_exclusive = True
        else:
            self._readers[request.reader] = self._readers.get(request.reader, 0) + 1
        request.is_granted = True

    def _leave(self, reader: int | None) -> None:
        if reader is None:
            self._is_exclusive = False
        elif self._readers[reader] > 1:
            self._readers[reader] -= 1
        else:
            del self._readers[reader]
        self._serve()

    def _serve(self) -> None:
        while self._queue and self._admits(self._queue[0].reader):
            request = self._queue[0]
            self._grant(request)
            del self._queue[0]
            request.signal.release()


class _Sharing:
    __slots__ = ("_lock",)

    def __init__(self, lock: SharedLock) -> None:
        self._lock = lock

    def __enter__(self) -> bool:
        return self._lock._acquire(_thread.get_ident(), True, -1, events.SCOPED)

    def __exit__(self, *exception: object) -> None:
        self._lock.release_shared()
