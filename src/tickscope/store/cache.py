"""Keeps what was decoded last, within a number of bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any, TypeVar

_T = TypeVar("_T")
_ENTRY_BYTES = 512


class Cache:
    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(
        self,
        key: Hashable,
        make: Callable[[], _T],
        size_of: Callable[[_T], int] = attrgetter("nbytes"),
    ) -> _T:
        if key in self._entries:
            self._entries.move_to_end(key)
            value: _T = self._entries[key][0]
            return value
        value = make()
        self._entries[key] = (value, size := size_of(value) + _ENTRY_BYTES)
        self._room -= size
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][1]
        return value
