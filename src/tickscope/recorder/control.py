"""Starting and stopping recordings from inside a program, and joining the one of a parent.

The rest of the recorder is imported only when there is something to record.
"""

from __future__ import annotations

import _thread
import os
import sys

from tickscope.model.errors import RecordingError
from tickscope.recorder import _native, compilers
from tickscope.recorder.decorators import SWITCHED_OFF

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self, Unpack

    from tickscope.model.options import Keywords
    from tickscope.recorder.launcher import Collector

    Path = str | os.PathLike[str]

_lock = _thread.RLock()
_hooks_installed = False
_listener: object = None
_owned: Collector | None = None  # of the recording that this process started
_outer: str | None = None  # the recording that this process left for its own
_hidden: dict[str, str] = {}  # variables that are out of the environment during a recording


def is_recording() -> bool:
    """Whether markup is being recorded at this moment."""
    return _native.is_live()


def app_info(text: object) -> None:
    """Add a line about the program, such as its version or settings, to the trace."""
    if _native.is_live():
        from tickscope.recorder.values import AS_TEXT, describe

        _native.write_fact("app_info", _native.quietly(describe, text, AS_TEXT))


def snapshot(reason: object = "") -> None:
    """Have the flight recorder save the recent past. It does not wait for that.

    It does nothing unless the recording has `keep`.
    """
    if _native.is_live() and not sys.is_finalizing():
        _native.quietly(_snapshot, reason)


def _snapshot(reason: object) -> None:
    from tickscope.recorder import session
    from tickscope.recorder.values import AS_TEXT, describe

    if (current := session.current) is not None and current.options["flight"]:
        _native.write_fact("snapshot", str(describe(reason, AS_TEXT))[:1000])


def start(output: Path | None = None, **options: Unpack[Keywords]) -> str | None:
    """Start recording this process and its children, and return the trace's path.

    The keywords are the options of `tickscope run`. With `TICKSCOPE=off` it does nothing.
    """
    if SWITCHED_OFF or sys.is_finalizing():
        return None
    with _lock:
        return _native.quietly(_start, output, options)


def stop() -> None:
    """End the recording that `start` began, and wait until its trace is complete."""
    if not sys.is_finalizing():
        with _lock:
            _native.quietly(_stop, False)


def listen() -> None:
    """Let `tickscope attach PID` record this process and those that it forks, at any later time."""
    global _listener
    if not SWITCHED_OFF and _listener is None:
        from tickscope.model import system
        from tickscope.recorder.listener import Listener

        if system.is_linux():
            _listener = Listener(_join_on_demand, _leave_on_demand)
        else:
            _say(f"not listening, since attach needs Linux, and this is {system.name()}")


def _join_on_demand(path: str) -> bool:
    from tickscope.model.tables import LISTENER_THREAD
    from tickscope.recorder import threads

    with _lock:
        if _owned is not None or _native.is_live():
            return False
        threads.give_thread_name(LISTENER_THREAD)
        _join(path)
        return True


def _leave_on_demand() -> None:
    from tickscope.recorder import session

    with _lock:
        if _owned is None and session.current is not None:
            session.current.leave(keeps_variable=True)


class record:  # noqa: N801 - used like a function
    """Record a `with` block. It takes what `start` takes; `path` is the trace's."""

    def __init__(self, output: Path | None = None, **options: Unpack[Keywords]) -> None:
        self._output, self._options = output, options
        self.path: str | None = None

    def __enter__(self) -> Self:
        self.path = start(self._output, **self._options)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and _owned is not None:
            from tickscope.recorder import failures, session
            from tickscope.recorder.values import describe_exception

            if (
                isinstance(error, Exception)
                and session.current
                and session.current.wants("crashes")
            ):
                _native.quietly(failures.write_exception, failures.FATAL, error)
            _native.write_fact("stopped_by", _native.quietly(describe_exception, error))
        stop()


def _say(text: str) -> None:
    try:
        if sys.stderr is not None:
            print(f"tickscope: {text}", file=sys.stderr, flush=True)
    except (OSError, ValueError):
        pass


def _start(output: Path | None, keywords: Keywords) -> str:
    global _owned, _outer
    from tickscope.model.options import TRACY_PORT_VARIABLE, make_options
    from tickscope.recorder import session
    from tickscope.recorder.launcher import Collector

    if _owned is not None:
        raise RecordingError(f"already recording to {_owned.output}; call stop() first")
    options = make_options(output, **keywords)
    _owned = Collector.start(options)
    for line in _owned.greetings(options):
        _say(line)
    if options["tracy"] and options["tracy"]["takes_variable"]:
        _hidden[TRACY_PORT_VARIABLE] = os.environ.pop(TRACY_PORT_VARIABLE)
    if session.current is not None:
        _outer = session.current.path
        _native.write_fact("left", _owned.output)
    _join(_owned.arena)
    return _owned.output


def _stop(exiting: bool) -> None:
    global _owned, _outer
    if _owned is None:
        return
    from tickscope.model.channel import STOP_AFTER_EXIT, STOP_NOW, Channel
    from tickscope.recorder import session

    collector, outer, _owned, _outer = _owned, _outer, None, None
    while _hidden:
        os.environ.setdefault(*_hidden.popitem())
    if exiting:
        _native.pause()
    elif session.current is not None:
        session.current.leave()
    try:
        with Channel(collector.arena) as channel:
            notice = collector.stop(channel, STOP_AFTER_EXIT if exiting else STOP_NOW)
    except OSError as error:
        notice = f"lost touch with the collector ({error.strerror})"
    if notice:
        _say(f"{collector.output}: {notice}")
    if outer is not None and not exiting:
        _join(outer)
    try:
        if collector.tracy is not None:
            collector.tracy.wait_if_asked(_say)
    except KeyboardInterrupt:
        if not exiting:
            raise


def _join(path: str) -> None:
    global _hooks_installed
    import atexit

    from tickscope.recorder import session

    if session.current is not None and session.current.path == path:
        session.current.targets.mark_loaded()
        return
    try:
        joining = session.Session(path)
        if session.current is not None:
            session.current.leave()
        joining.join()
    except (OSError, EOFError, ValueError):  # it has ended, or belongs to another user or version
        return
    if not _hooks_installed:
        _hooks_installed = True
        # Handlers run in reverse order, so the program's own come first and are recorded.
        atexit.register(_native.quietly, _at_exit)
        os.register_at_fork(
            before=_native.start_fork_flow, after_in_child=lambda: _native.quietly(_after_fork)
        )


def follow(path: str) -> None:
    """Join a parent's recording, if it is still running."""
    if not SWITCHED_OFF and _owned is None:
        _native.quietly(_join, path)


def _at_exit() -> None:
    from tickscope.recorder import session

    with _lock:  # a daemon thread may be in the middle of a start or a stop
        if session.current is not None:
            session.current.finish()
        _stop(exiting=True)


def _after_fork() -> None:
    global _lock, _owned, _outer
    from tickscope.recorder import flows, session

    _lock, _owned, _outer = _thread.RLock(), None, None
    _hidden.clear()
    if session.current is None:
        return
    if session.current.wants("children"):
        session.current.announce(is_fork=True)
        flows.arrive_from_fork()
        for callback in session.on_fork:
            callback()
    else:
        session.current.leave()


compilers.watch()
if "TICKSCOPE_SESSION" in os.environ:
    follow(os.environ["TICKSCOPE_SESSION"])
if os.environ.get("TICKSCOPE", "").lower() == "listen":
    listen()
