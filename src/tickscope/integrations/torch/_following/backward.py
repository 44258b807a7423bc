"""Zones for the part of a backward pass that undoes each call of a module.

Autograd numbers its nodes as it makes them, and runs them from the highest down. So those of a
call run in one stretch, from one that made an output to its lowest. Hooks there add no node.
"""

from __future__ import annotations

import weakref
from _thread import get_ident
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import torch

from tickscope.recorder import _native
from tickscope.recorder.places import Place

_DEEPEST_OUTPUT, _MOST_ITEMS = 4, 256

next_number = torch._C._autograd._get_sequence_nr


class Call:
    """Nodes keep it, so it must keep no node, tensor or module."""

    __slots__ = ("name", "outer", "place")

    def __init__(self, name: str, place: Place, outer: Call | None) -> None:
        self.name, self.place, self.outer = name, place, outer


class _Pass:
    """The open zones of one pass on one thread. Only autograd keeps it, so a failure ends them."""

    def __init__(self) -> None:
        self._open: dict[Call, _native.OpenZone] = {}  # outermost first

    def enter(self, call: Call) -> None:
        missing: list[Call] = []
        outer: Call | None = call
        while outer and outer not in self._open:
            missing.append(outer)
            outer = outer.outer
        if missing:
            self.close_inside(outer)
        for each in reversed(missing):
            self._open[each] = _native.begin_zone(each.place, f"{each.name} backward")

    def leave(self, call: Call) -> None:
        while call in self._open:
            self._open.popitem()[1].end()

    def close_inside(self, call: Call | None = None) -> None:
        while self._open and next(reversed(self._open)) is not call:
            self._open.popitem()[1].end()


_passes: weakref.WeakValueDictionary[tuple[int, int], _Pass] = weakref.WeakValueDictionary()


def _enter(call: Call, _gradients: object) -> None:
    task = torch._C._current_graph_task_id()
    if task < 0 or not _native.is_live():  # a node can be called by hand
        return
    if (running := _passes.get((task, get_ident()))) is None:
        running = _passes[task, get_ident()] = _Pass()
        torch.autograd.Variable._execution_engine.queue_callback(running.close_inside)
    running.enter(call)


def _leave(call: Call, _inputs: object, _outputs: object) -> None:
    if running := _passes.get((torch._C._current_graph_task_id(), get_ident())):
        running.leave(call)


def _makers(output: Any, depth: int = 0) -> Iterator[Any]:
    kind = type(output)
    if issubclass(kind, torch.Tensor):
        yield torch._C.TensorBase.grad_fn.__get__(output)
        return
    items: Any = ()
    if issubclass(kind, dict):
        items = dict.values(output)
    elif issubclass(kind, (tuple, list)):
        items = (tuple if issubclass(kind, tuple) else list).__iter__(output)
    elif hasattr(kind, "__dataclass_fields__"):
        items = getattr(output, "__dict__", {}).values()
    for item in list(islice(items, _MOST_ITEMS)) if depth < _DEEPEST_OUTPUT else ():
        yield from _makers(item, depth + 1)


def follow(call: Call, first_number: int, output: object) -> None:
    numbers = range(first_number, next_number())
    if not numbers:
        return
    try:
        with torch._C.DisableTorchFunction():
            makers = [each for each in _makers(output) if each is not None]
    except RuntimeError:  # a view that may not be used any more, which the program may never do
        return
    found = {number: each for each in makers if (number := each._sequence_nr()) in numbers}
    waiting = list(found.values())
    for node in waiting:
        node.register_prehook(partial(_native.quietly, _enter, call))
    while waiting and first_number not in found:
        for node, _ in waiting.pop().next_functions:
            if (
                node is not None
                and (number := node._sequence_nr()) in numbers
                and number not in found
            ):
                found[number] = node
                waiting.append(node)
    if found:
        found[min(found)].register_hook(partial(_native.quietly, _leave, call))
