"""`fiber`: tracks by hand, for schedulers that tickscope does not know."""

from __future__ import annotations

import sys

from tickscope.recorder import _native
from tickscope.recorder.decorators import SWITCHED_OFF, decorate_as_fiber

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
    from typing import Any, Self, TypeVar, overload

    _T = TypeVar("_T")
    _Kept = TypeVar(  # what passes for the thing that it wraps
        "_Kept",
        bound=Callable[..., Any]
        | Generator[Any, Any, Any]
        | Coroutine[Any, Any, Any]
        | AsyncGenerator[Any, Any],
    )

_MOST_OWN_TRACKS = 64
_NOTHING: Any = object()
_by_name: dict[str, _native.Fiber] = {}


async def _result_of(awaitable: Awaitable[object]) -> object:
    return await awaitable


class FiberMark:
    __slots__ = ("_entries", "_fiber", "_name")

    def __init__(self, name: str) -> None:
        self._name = name
        self._fiber = _by_name.get(name)
        self._entries: dict[_native.Fiber, int] = {}  # with the frame of each `with`

    def __reduce__(self) -> tuple[object, ...]:
        return FiberMark, (self._name,)

    def __enter__(self) -> Self:
        if self._fiber is None:
            has_own_track = len(_by_name) < _MOST_OWN_TRACKS
            self._fiber = _by_name.get(self._name) or _native.make_fiber(self._name, has_own_track)
            if has_own_track:
                _by_name.setdefault(self._name, self._fiber)
        entered = self._fiber
        if not entered.enter():  # it cannot be in two places at once
            (entered := _native.make_fiber(self._name, False)).enter()
        self._entries[entered] = id(sys._getframe().f_back)
        return self

    def __exit__(self, *details: object) -> None:
        entries, frame = self._entries.copy(), id(sys._getframe().f_back)
        own = [entered for entered, place in entries.items() if place == frame]
        for entered in (own or list(entries))[-1:]:
            self._entries.pop(entered, None)
            entered.leave(entered is not self._fiber)

    if TYPE_CHECKING:

        @overload
        def __call__(self, target: _Kept) -> _Kept: ...  # type: ignore[overload-overlap]
        @overload
        def __call__(self, target: Awaitable[_T]) -> Awaitable[_T]: ...

    def __call__(self, target: Any) -> Any:
        if not isinstance(target, type) and hasattr(type(target), "__await__"):
            if SWITCHED_OFF:
                return target
            stepped = _native.step_in_fiber(self._name, target, target)
            return stepped or _native.step_in_fiber(self._name, _result_of(target), None)
        if callable(target) or hasattr(target, "__get__"):
            return decorate_as_fiber(target, self._name)
        if stepped := _native.step_in_fiber(self._name, target, target):
            return target if SWITCHED_OFF else stepped
        raise TypeError(f"fiber() wraps a function, a generator or an awaitable, not {target!r}")


if TYPE_CHECKING:

    @overload
    def fiber(name: str) -> FiberMark: ...
    @overload
    def fiber(name: str, target: _Kept) -> _Kept: ...  # type: ignore[overload-overlap]
    @overload
    def fiber(name: str, target: Awaitable[_T]) -> Awaitable[_T]: ...


def fiber(name: str, target: Any = _NOTHING) -> Any:
    """Put what runs on a track of that name: in a `with`, a function, generator or awaitable."""
    if not isinstance(name, str):
        raise TypeError(f"the name must be a str, not {type(name).__name__}")
    mark = FiberMark(str.__str__(name))
    return mark if target is _NOTHING else mark(target)
