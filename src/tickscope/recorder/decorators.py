"""What `@zone` and `@fiber` do with each kind of thing that they can decorate."""

from __future__ import annotations

import os
import sys

from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

SWITCHED_OFF = os.environ.get("TICKSCOPE", "").lower() in ("off", "0", "false")

_CALL, _RESUMABLE, _MAYBE_RESUMABLE = range(3)
_AS_FIBER = 8  # MODE_FIBER in native/recorder/recorder.h
_RESUMABLE_FLAGS = 0x20 | 0x80 | 0x200  # generator, coroutine, async generator
_LONGEST_CHAIN = 32


def innermost(function: Any) -> Any:
    """The function beneath any decorators, bound methods and partials."""
    for _ in range(_LONGEST_CHAIN):
        if type(function).__name__ == "partial":
            function = getattr(function, "func", function)
        inner = getattr(function, "__wrapped__", None)
        if inner is None:
            break
        function = inner
    return function


def _is_resumable(function: object) -> bool:
    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    return isinstance(flags, int) and bool(flags & _RESUMABLE_FLAGS)


def call_mode(function: object) -> int:
    if _is_resumable(function):
        return _RESUMABLE
    behind = _is_resumable(innermost(function)) or _is_resumable(type(function).__call__)
    return _MAYBE_RESUMABLE if behind else _CALL


def _reach(target: Any, mark: Callable[[Any], object], decorator: str, active: bool) -> object:
    """Marks the function that `target` is or holds."""

    def inside(function: object) -> Any:
        return _reach(function, mark, decorator, active)

    if isinstance(target, type) or not (callable(target) or hasattr(target, "__get__")):
        raise TypeError(
            f"{decorator}() takes a name or a function, not {target!r}; "
            "to time a class, decorate its methods"
        )
    if SWITCHED_OFF or not active:
        return target
    if isinstance(target, (classmethod, staticmethod)):
        return type(target)(inside(target.__func__))
    if isinstance(target, property):
        return (
            target.getter(inside(target.fget))
            if target.fget
            else target.setter(inside(target.fset))
        )
    if not callable(target):
        if not hasattr(target, "func"):
            raise TypeError(f"put @{decorator} below the decorator that made {target!r}")
        target.func = inside(target.func)  # cached_property and its kin
        return target
    return mark(target)


def decorate(
    target: Any, name: str | None, options: int, active: bool, skip: Iterable[str] | None
) -> object:
    """`skip` is None unless arguments are to be recorded."""

    def mark(function: Any) -> object:
        binder = None
        if skip is not None:
            from tickscope.recorder.values import ArgumentBinder

            binder = ArgumentBinder(function, skip)
        return _native.mark(function, name, options, binder, call_mode(function))

    return _reach(target, mark, "zone", active)


def decorate_as_fiber(target: Any, name: str) -> object:
    def mark(function: Any) -> object:
        return _native.mark(function, name, 0, None, call_mode(function) | _AS_FIBER)

    return _reach(target, mark, "fiber", active=True)


def reduce(marked: Any, parts: tuple[object, ...]) -> object:
    """Pickle by name, like the bare function, wherever the pickler would do that for it."""
    name = getattr(marked, "__qualname__", "")
    # cloudpickle, in any of its vendored copies, sends functions of `__main__` by value.
    by_reference = sys._getframe(1).f_globals.get("_should_pickle_by_reference")
    found = sys.modules.get(getattr(marked, "__module__", ""))
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is marked and (by_reference is None or by_reference(marked)):
        return name
    return _native.mark, parts


_native.set_callbacks(decorate=decorate, reduce=reduce)
