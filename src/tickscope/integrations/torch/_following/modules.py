"""A zone for each call of a module, named by its path in the model."""

from __future__ import annotations

import _thread
import weakref
from collections.abc import Callable
from typing import Any

import torch

from tickscope.integrations.torch._following import backward
from tickscope.integrations.torch._following.intercepts import Intercepts, place_of
from tickscope.recorder import _native
from tickscope.recorder.places import Place, place

_AUTOGRAD = place("torch.autograd", "backward")
_COMPILED = "_orig_mod"  # where the result of `torch.compile` has the module that it stands for


def _children(module: Any) -> dict[str, Any]:
    children = vars(module).get("_modules")
    return children if isinstance(children, dict) else {}  # TorchScript has a kind of its own


def _path_to(wanted: Any, holder: Any) -> str | None:
    """Breadth first, and with none of the modules' own code."""
    waiting, seen = [("", holder)], set()
    for path, module in waiting:
        for name, child in list(_children(module).items()):
            if child is wanted:
                return f"{path}.{name}".replace(f".{_COMPILED}", "")
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                waiting.append((f"{path}.{name}", child))
    return None


class _Known:
    """A module as called from one other. It keeps none alive."""

    def __init__(self, name: str, place: Place) -> None:
        self.name, self.place = name, place
        self.callees: dict[int, tuple[_Known, object]] = {}


class _Running:
    __slots__ = ("call", "first_number", "known", "module", "outer", "zone")

    def __init__(self, module: Any, known: _Known, outer: _Running | None) -> None:
        self.module, self.known, self.outer = module, known, outer
        self.call: backward.Call = backward.Call(
            known.name, known.place, outer.call if outer else None
        )
        self.first_number = backward.next_number()
        self.zone = _native.begin_zone(known.place, known.name)


class Modules:
    def __init__(self, intercepts: Intercepts, on_outermost: Callable[[], None]) -> None:
        self._on_outermost = on_outermost
        self._root, self._thread = _Known("", _AUTOGRAD), _thread._local()
        # By id, for a part of a model that is called by itself, as a checkpoint does.
        self._paths: dict[int, str] = {}
        self._watched: dict[int, object] = {}
        # It is always called with `*args`, so on 3.11 too it can stay an exact function.
        intercepts.add(
            torch.nn.Module, "_call_impl", self._begin, self._end, is_called_inline=False
        )
        intercepts.add(torch.autograd.graph, "_engine_run_backward", self._begin_backward)

    def _learn(self, module: Any, outer: _Running | None) -> _Known:
        callees, key = (outer.known if outer else self._root).callees, id(module)
        if key in callees:
            return callees[key][0]
        kind = type(_children(module).get(_COMPILED, module))
        while outer and (path := _path_to(module, outer.module)) is None:
            outer = outer.outer
        if outer:
            self._paths[key] = f"{outer.known.name}{path}"
        known = _Known(self._paths.get(key, kind.__name__), place_of(kind, "forward"))
        callees[key] = known, weakref.ref(module, lambda _: callees.pop(key, None))
        if key not in self._watched:
            self._watched[key] = weakref.ref(module, lambda _: self._forget(key))
        return known

    def _forget(self, key: int) -> None:
        self._paths.pop(key, None)
        self._watched.pop(key, None)

    def _begin(self, module: Any) -> _Running | None:
        if torch.compiler.is_compiling():  # which calls modules on tensors that have no data
            return None
        outer = getattr(self._thread, "running", None)
        if outer is None:
            self._on_outermost()
        elif _children(outer.module).get(_COMPILED) is module:
            return None
        self._thread.running = running = _Running(module, self._learn(module, outer), outer)
        return running

    def _end(self, running: _Running, result: object) -> None:
        running.zone.end()
        self._thread.running = running.outer
        backward.follow(running.call, running.first_number, result)

    def _begin_backward(self, _outputs: object) -> _native.OpenZone | None:
        return None if torch.compiler.is_compiling() else _native.begin_zone(_AUTOGRAD, "backward")
