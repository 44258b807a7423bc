"""Thread names, taken from `threading` without importing it or registering dummy threads.

A thread, or the program, can also be given a name that only traces show.
"""

from __future__ import annotations

import _thread
import os
import sys

from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_given = _thread._local()
_program_name: str | None = None


def give_program_name(name: str) -> None:
    """It holds for later recordings too."""
    global _program_name
    _program_name = name
    name_program()


def name_program() -> None:
    if _program_name is not None:
        _native.write_fact("program", _program_name)


def give_thread_name(name: str) -> None:
    """It holds for later recordings too."""
    _given.name = name
    name_current_thread()


def name_current_thread() -> bool:
    """False if the thread is still starting, and should be asked again."""
    threading = sys.modules.get("threading")
    thread = getattr(threading, "_active", {}).get(_thread.get_ident())
    native_id = _thread.get_native_id()
    if hasattr(_given, "name"):
        return _native.write_fact("thread", native_id, _given.name)
    if thread is None and native_id != os.getpid():
        return not getattr(threading, "_limbo", None)
    return _native.write_fact("thread", native_id, getattr(thread, "_name", "MainThread"))


def name_all(threading: Any) -> Callable[[], None]:
    """Name every thread, also those that record nothing. Returns the function that undoes this."""
    thread_class = threading.Thread
    for thread in list(getattr(threading, "_active", {}).values()):
        if getattr(thread, "native_id", None) not in (None, _thread.get_native_id()):
            _native.write_fact("thread", thread.native_id, thread._name)
    if (original := vars(thread_class).get("_set_native_id")) is None:
        return lambda: None

    def set_native_id(thread: Any) -> None:
        original(thread)
        if thread._native_id == _thread.get_native_id() != os.getpid():  # and not a greenlet's
            _native.write_fact("thread", thread._native_id, thread._name)

    thread_class._set_native_id = set_native_id
    return lambda: setattr(thread_class, "_set_native_id", original)


def follow_renames(threading: Any) -> Callable[[], None]:
    """Report assignments to `Thread.name`. Returns the function that undoes this."""
    thread_class = threading.Thread
    original = vars(thread_class).get("name")
    if not isinstance(original, property):
        return lambda: None

    def rename(thread: Any, name: object) -> None:
        original.__set__(thread, name)
        if thread.native_id is not None:
            _native.write_fact("thread", thread.native_id, thread._name)

    thread_class.name = original.setter(rename)
    return lambda: setattr(thread_class, "name", original)
