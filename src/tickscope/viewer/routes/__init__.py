"""The API. Each module here adds its routes with `@route`, and is found by itself."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from tickscope.viewer.parameters import Parameters
from tickscope.viewer.shown import Shown

# Returns what JSON can hold, or bytes; it may be a coroutine function.
Handler = Callable[[Shown, Parameters], Any]
_Handler = TypeVar("_Handler", bound=Handler)

_MOST_GROUPS = 300
_HANDLERS: dict[str, dict[str, Handler]] = {}


def route(name: str, method: str = "GET") -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _HANDLERS.setdefault(name, {})[method] = handler
        return handler

    return register


def so_far(asked: Parameters, done: float, result: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A stepwise query's answer. With `brief`, an unfinished one is not put together."""
    is_brief = asked.flag("brief") and done < 1
    return {"done": done, "brief": True} if is_brief else {"done": done, **result()}


def first_groups(groups: list[Any], size: Callable[[Any], float]) -> dict[str, Any]:
    """The largest, and how many there are."""
    ranked = sorted(groups, key=size, reverse=True)
    return {"groups": ranked[:_MOST_GROUPS], "group_count": len(groups)}


def load() -> dict[str, dict[str, Handler]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _HANDLERS
