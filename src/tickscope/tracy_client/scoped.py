"""Tracy's context managers and decorators."""

import functools
from collections.abc import Callable, Generator
from typing import Any, Optional, Self, TypeVar, Union, cast

from tickscope.recorder import _native
from tickscope.recorder._native import ScopedZone
from tickscope.recorder.decorators import SWITCHED_OFF
from tickscope.tracy_client import names
from tickscope.tracy_client.enums import ColorType
from tickscope.tracy_client.marks import frame_mark_end, frame_mark_start, is_enabled

__all__ = [
    "Callable", "Color", "ColorType", "Optional", "ScopedFrame", "ScopedFrameDecorator",
    "ScopedZone", "ScopedZoneDecorator", "Union", "frame_mark_end", "frame_mark_start",
    "is_enabled",
]  # fmt: skip

Color = int | ColorType
_F = TypeVar("_F", bound=Callable[..., Any])

_GENERATOR, _COROUTINE = 0x20, 0x80  # flags of a code object


def ScopedZoneDecorator(  # noqa: N802
    name: str | None = None,
    color: Color = 0,
    depth: int | None = None,
    active: bool = True,
    class_name: str | None = None,
) -> Callable[[_F], _F]:
    """Time every call of a function, as `tickscope.zone` does."""
    given, frames = names.as_text(name) if name else None, names.as_depth(depth)

    def decorate(function: _F) -> _F:
        shown = given
        if shown is None and class_name and hasattr(function, "__name__"):
            shown = f"{class_name}:{function.__name__}"
        return _native.zone(shown, color=names.as_color(color), active=active, stack=frames)(
            function
        )

    return decorate


class ScopedFrame:
    """Make a `with` block one frame of a set that has gaps."""

    def __init__(self, name: str) -> None:
        self.__frame = _native.frame_span(names.as_text(name))

    def __enter__(self) -> Self:
        self.__frame.__enter__()
        return self

    def __exit__(self, *args: object) -> None:
        self.__frame.__exit__(None, None, None)


def ScopedFrameDecorator(name: str) -> Callable[[_F], _F]:  # noqa: N802
    """Make each call one frame. That of a coroutine or generator lasts until it is finished."""
    frame_set = names.as_text(name)

    def decorate(function: _F) -> _F:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with _native.frame_span(frame_set):
                return function(*arguments, **keywords)

        async def wait(*arguments: Any, **keywords: Any) -> Any:
            with _native.frame_span(frame_set):
                return await function(*arguments, **keywords)

        def iterate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            with _native.frame_span(frame_set):
                return (yield from function(*arguments, **keywords))

        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
        wrapper = wait if flags & _COROUTINE else iterate if flags & _GENERATOR else call
        return function if SWITCHED_OFF else cast(_F, functools.wraps(function)(wrapper))

    return decorate
