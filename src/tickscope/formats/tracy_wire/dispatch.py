"""Hands the decoder's rows to methods, each of which names the columns that it wants.

`kind` is the event's, and `text` the bytes that came with it. `real` is a float. For the other
columns, see `_DERIVED` in `rules.py`, and the fields in `events.txt`.
"""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from tickscope.formats.tracy_wire.rules import Group
from tickscope.store.columns import Texts

_Method = TypeVar("_Method", bound=Callable[..., None])


def handles(*kinds: str, in_bulk: bool = False) -> Callable[[_Method], _Method]:
    """By default, the kind of the method's name. In bulk it gets arrays, and `kind` counts."""

    def mark(method: _Method) -> _Method:
        vars(method).update(kinds=kinds or (method.__name__,), in_bulk=in_bulk)
        return method

    return mark


def _parameters(method: Any) -> tuple[str, ...]:
    names: tuple[str, ...] = method.__code__.co_varnames[1 : method.__code__.co_argcount]
    return names


class Route:
    """One group of rows, and the methods that take them."""

    def __init__(self, methods: list[Any]) -> None:
        self._methods = {kind: method for method in methods for kind in method.kinds}
        wanted = {kind: _parameters(method) for kind, method in self._methods.items()}
        names = {name for each in wanted.values() for name in each} - {"text"}
        self.group = Group(sorted(names | {"kind", "length"}), wanted)
        self._bulk = methods[0] if methods[0].in_bulk else None

    def deliver(self, cells: bytes, text: bytes) -> int:
        """Returns the number of rows."""
        table = np.frombuffer(cells, np.int64).reshape(-1, len(self.group.columns))
        columns: dict[str, Any] = dict(zip(self.group.columns, table.T, strict=True))
        if "real" in columns:
            columns["real"] = columns["real"].view(np.float64)
        if self._bulk is not None:
            columns["text"] = Texts(columns["length"], text)
            self._bulk(*(columns[name] for name in _parameters(self._bulk)))
            return len(table)

        ends, kinds = np.cumsum(columns["length"]).tolist(), list(self._methods)
        lists = {name: column.tolist() for name, column in columns.items()}
        lists["text"] = map(text.__getitem__, map(slice, [0, *ends], ends))
        numbers, lists["kind"] = lists["kind"], map(kinds.__getitem__, lists["kind"])
        places = {name: place for place, name in enumerate(lists)}
        calls = [
            (method, _picker([places[name] for name in _parameters(method)]))
            for method in self._methods.values()
        ]
        for number, row in zip(numbers, zip(*lists.values(), strict=True), strict=True):
            method, pick = calls[number]
            method(*pick(row))
        return len(table)


def _picker(places: list[int]) -> Callable[[tuple[Any, ...]], Any]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def routes_of(handler: object) -> Iterator[Route]:
    """The methods that take single events share a route, so that those keep their order."""
    marked = [name for name, value in vars(type(handler)).items() if hasattr(value, "kinds")]
    methods = [getattr(handler, name) for name in marked]
    yield from (Route([method]) for method in methods if method.in_bulk)
    if single := [method for method in methods if not method.in_bulk]:
        yield Route(single)
