"""Log records as messages."""

from __future__ import annotations

import logging
import os
from _thread import get_ident

from tickscope.recorder import _native
from tickscope.recorder.places import place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["Handler"]

_LEVELS = ("trace", "debug", "info", "warning", "error", "fatal")
_busy_threads: set[int] = set()  # formatting an argument may log
os.register_at_fork(after_in_child=_busy_threads.clear)  # where new threads get those ids


def _plain_text(record: logging.LogRecord) -> str:
    """Unlike a formatter, this leaves the record as it is, for the program's own handlers."""
    text = record.getMessage() if record.name == "root" else f"{record.name}: {record.getMessage()}"
    if record.exc_info and record.exc_info[1] is not None:
        text += "\n" + logging.Formatter().formatException(record.exc_info)
    return text


def _write(record: logging.LogRecord, describe: Callable[[logging.LogRecord], str]) -> None:
    thread = get_ident()
    if thread in _busy_threads or not _native.is_live():
        return
    _busy_threads.add(thread)
    try:
        try:
            text = describe(record)
        except Exception:  # the program's own handlers report that
            text = f"{record.msg} (could not be formatted)"
        source = place(
            str(record.name), str(record.funcName), str(record.pathname), int(record.lineno)
        )
        _native.message_at(source, text, _LEVELS[min(max(record.levelno // 10, 0), 5)])
    except Exception:  # a record made by hand can hold anything
        _native.write_fact("problem", "bad_values", "a log record could not be read")
    finally:
        _busy_threads.discard(thread)


class Handler(logging.Handler):
    """Makes a message of each record. It is idle unless the source `logging` is disabled."""

    def emit(self, record: logging.LogRecord) -> None:
        if not _are_all_followed():
            _write(record, self.format if self.formatter else _plain_text)


def _filter(logger: logging.Logger, record: logging.LogRecord) -> Any:
    verdict = super(logging.Logger, logger).filter(record)
    if verdict and logger.name != "torch.__trace":  # whose records are data, with no text
        passed = verdict if isinstance(verdict, logging.LogRecord) else record
        _native.quietly(_write, passed, _plain_text)
    return verdict


def _are_all_followed() -> bool:
    return vars(logging.Logger).get("filter") is _filter


def _follow() -> Callable[[], None]:
    """Every logger passes its records through `filter`, whether or not it propagates them.

    A handler on the root logger would disable `basicConfig` and the handler of last resort.
    """
    if "filter" in vars(logging.Logger):
        _native.write_fact("problem", "hook_unavailable", "logging.Logger.filter is replaced")
    else:
        logging.Logger.filter = _filter  # type: ignore[method-assign, assignment]

    def stop() -> None:
        if _are_all_followed():
            del logging.Logger.filter

    return stop
