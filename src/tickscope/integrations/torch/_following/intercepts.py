"""Calls back around functions of PyTorch, until the recording ends."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tickscope.recorder import _native
from tickscope.recorder.places import Place, place


def place_of(kind: type, method: str) -> Place:
    """Looks without running any of the class's code."""
    function = inspect.getattr_static(kind, method, None)
    if isinstance(function, FunctionType):
        code = getattr(inspect.unwrap(function), "__code__", function.__code__)
        return place(str(kind.__module__), code.co_qualname, code.co_filename, code.co_firstlineno)
    return place(str(kind.__module__), f"{kind.__qualname__}.{method}")


def end_zone(zone: _native.OpenZone, _result: object) -> None:
    zone.end()


class Intercepts:
    def __init__(self) -> None:
        self._functions: set[Any] = set()
        self._reported: set[str] = set()

    def add(
        self,
        owner: object,
        name: str,
        before: Callable[[Any], object],
        after: Callable[[Any, Any], None] = end_zone,
        *,
        is_called_inline: bool = True,
    ) -> None:
        function = getattr(owner, name, None)
        if _native.marking_of(function):
            function = getattr(function, "__wrapped__", None)
        if function in self._functions:
            return
        callbacks = self._guarded(name, before), self._guarded(name, after)
        if type(function) is FunctionType and _native.intercept(
            function, *callbacks, is_called_inline
        ):
            self._functions.add(function)
        else:
            self._report(name)

    def _guarded(self, name: str, callback: Callable[..., Any]) -> Callable[..., Any]:
        """The callbacks read private attributes, which another version of PyTorch may lack."""

        def call(*arguments: object) -> Any:
            try:
                return callback(*arguments)
            except (AttributeError, TypeError):
                self._report(name)
                return None

        return call

    def _report(self, name: str) -> None:
        if name not in self._reported:
            self._reported.add(name)
            detail = f"PyTorch's {name} cannot be followed, so some zones of --torch are missing"
            _native.write_fact("problem", "hook_unavailable", detail)

    def stop(self) -> None:
        while self._functions:
            _native.stop_intercepting(self._functions.pop())
