"""Messages with the stacks of uncaught exceptions and crashes.

`sys.excepthook` and `threading.excepthook` are left alone: programs compare and replace them.
"""

from __future__ import annotations

import sys

from tickscope.recorder import _native
from tickscope.recorder.values import describe_exception

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ERROR, FATAL = 4, 5
_REPORTER = "_invoke_excepthook"  # what a `Thread` calls with an exception that ended it


def write_exception(level: int, error: BaseException) -> None:
    if traceback := vars(BaseException)["__traceback__"].__get__(error):
        _native.write_exception(level, f"uncaught {describe_exception(error)}", traceback)


def ending_exception(with_message: bool) -> str | None:
    """At exit, describes the exception that ended the program, if one did."""
    error = getattr(sys, "last_value", None)
    traceback = getattr(sys, "last_traceback", None)
    # Test runners set these too, but from far below the outermost frame.
    if error is None or traceback is None or traceback.tb_frame.f_back or hasattr(sys, "ps1"):
        return None
    if with_message:
        write_exception(FATAL, error)
    return describe_exception(error)


def watch_crashes() -> Callable[[], None]:
    """Returns the function that undoes this."""
    # `getsignal` tells what `_signal` found as it was loaded, which embedders may do late.
    _native.watch_crashes("_signal" in sys.modules)
    return lambda: _native.watch_crashes(False)


def watch_threads(threading: Any) -> Callable[[], None]:
    """Notice any thread fetch its reporter. Returns the function that undoes this."""
    thread_class = threading.Thread

    def fetch(thread: object) -> object:
        error = sys.exception()
        is_ending = error is not None and sys._getframe(1).f_code.co_name == "_bootstrap_inner"
        if error is not None and is_ending and type(error) is not SystemExit:
            _native.quietly(write_exception, ERROR, error)
        try:
            return vars(thread)[_REPORTER]
        except KeyError:
            raise AttributeError(_REPORTER) from None

    def keep(thread: object, reporter: object) -> None:
        vars(thread)[_REPORTER] = reporter

    if not isinstance(thread_class, type) or hasattr(thread_class, _REPORTER):
        return lambda: None
    setattr(thread_class, _REPORTER, property(fetch, keep))
    return lambda: delattr(thread_class, _REPORTER)
