"""Zones for the time that Numba takes to compile a function, or to load it from its cache."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable
from typing import Any

from numba.core import caching, event

from tickscope.integrations.numba._marking import is_users
from tickscope.recorder import _native
from tickscope.recorder.places import place


def _begin(verb: str, function: Any, types: Any) -> _native.OpenZone | None:
    """Numba's own helpers are many, and count as part of what needed them."""
    if not is_users(function):
        return None
    code, name = function.__code__, function.__qualname__
    source = place("numba", name, code.co_filename, code.co_firstlineno)
    zone = _native.begin_zone(source, f"{verb} {name}")
    zone.set("signature", str(types))
    return zone


class _Listener(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._open: dict[tuple[int, int], _native.OpenZone | None] = {}

    def on_start(self, started: Any) -> None:
        function = getattr(started.data["dispatcher"], "py_func", None)
        zone = _native.quietly(_begin, "compile", function, started.data["args"])
        self._open[get_ident(), id(started.data)] = zone

    def on_end(self, ended: Any) -> None:
        if zone := self._open.pop((get_ident(), id(ended.data)), None):
            zone.end()


def follow() -> Callable[[], None]:
    listener, load = _Listener(), caching.Cache.load_overload

    def load_overload(cache: Any, types: Any, context: Any) -> Any:
        zone = _native.quietly(_begin, "cache lookup", cache._py_func, types)
        try:
            return load(cache, types, context)
        finally:
            if zone:
                zone.end()

    def stop() -> None:
        event.unregister("numba:compile", listener)
        if caching.Cache.load_overload is load_overload:
            caching.Cache.load_overload = load

    event.register("numba:compile", listener)
    caching.Cache.load_overload = load_overload
    return stop
