"""`--zone pkg.mod.func`: marks functions in code that cannot be edited."""

from __future__ import annotations

import os
import sys

from tickscope.recorder import _native
from tickscope.recorder.decorators import call_mode
from tickscope.recorder.filters import module_names
from tickscope.recorder.sites import plain_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FUNCTION = type(lambda: None)
_IMPOSED = 4  # MODE_IMPOSED in native/recorder/recorder.h


def _can_mark_in_place() -> bool:
    """On 3.11 that gives the function a subtype, which an assertion in a debug build forbids."""
    return sys.version_info >= (3, 12) or "d" not in sys.abiflags


def _member(owner: object, name: str) -> Any:
    """Like getattr, but it wakes no lazy module and binds no method."""
    for holder in owner.__mro__ if isinstance(owner, type) else (owner,):
        if name in getattr(holder, "__dict__", ()):
            return vars(holder)[name]
    return None


def _find_owner(target: str) -> object:
    main = sys.modules.get("__main__")
    main_names = module_names(getattr(main, "__dict__", {}))
    parts = target.split(".")[:-1]
    for length in range(len(parts), 0, -1):
        module = ".".join(parts[:length])
        owner = sys.modules.get(module, main if module in main_names else None)
        if owner is not None:
            for part in parts[length:]:
                owner = _member(owner, part)
            return owner
    return None


def _coming_main_modules() -> list[str]:
    """The names of a main module that the interpreter has not started yet."""
    script = (getattr(sys, "argv", None) or [""])[0]
    if script != "-m":
        return ["__main__", os.path.splitext(os.path.basename(script))[0]]
    module = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    return ["__main__", f"{module}.__main__", *([module] if _is_plain_module(module) else [])]


def _is_plain_module(module: str) -> bool:
    # A package is imported as usual before its `__main__` runs.
    path = module.replace(".", os.sep)
    return not any(os.path.isdir(os.path.join(folder, path)) for folder in ["", *sys.path])


class Targets:
    """Marks each function as soon as its module has loaded."""

    def __init__(self, names: list[str]) -> None:
        self._pending = set(names)
        self._undo: list[Callable[[], None]] = []
        self.modules = {
            name.rsplit(".", depth)[0] for name in names for depth in range(1, name.count(".") + 1)
        }

    def any_out_of_reach(self) -> bool:
        """Nested functions, and those of the main script, never appear in a loaded module."""
        mains = tuple(f"{module}." for module in _coming_main_modules()) if self._pending else ()
        return any("<locals>" in name or name.startswith(mains) for name in self._pending)

    def mark_loaded(self) -> None:
        for target in list(self._pending):
            if self._mark(_find_owner(target), target.rpartition(".")[2]):
                self._pending.discard(target)
                _native.write_fact("found", target)

    def _mark(self, owner: object, name: str) -> bool:
        function = member = _member(owner, name)
        if isinstance(member, (classmethod, staticmethod)):
            function = member.__func__
        elif isinstance(member, property):
            function = member.fget
        elif not callable(member):
            function = getattr(member, "func", None)  # cached_property and its kin
        if type(function) in (_native.MarkedFunction, _native.MarkedCallable):
            return True
        if not callable(function) or isinstance(function, type):
            return False
        marked = _native.mark(
            function, None, plain_options("function"), None, call_mode(function) | _IMPOSED
        )
        if issubclass(type(function), _FUNCTION) and _can_mark_in_place():
            _native.mark_in_place(marked, True)
            self._undo.append(lambda: _native.mark_in_place(marked, False))
            return True
        if function is not member:
            return False
        try:
            setattr(owner, name, marked)
        except (AttributeError, TypeError):  # a method of a built-in type
            return False
        self._undo.append(lambda: setattr(owner, name, member))
        return True

    def unmark(self) -> None:
        while self._undo:
            self._undo.pop()()
