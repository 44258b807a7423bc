"""Reads the fields of a payload in order. It needs no NumPy, so what uses only this stays small."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

from tickscope.formats.tracy_file.container import UnreadableError, blocks
from tickscope.formats.tracy_file.versions import NEWEST, OLDEST, Version, dotted

_LONGEST_STRING = 128 << 20
_MOST_ENTRIES = 1 << 25  # of a table, as opposed to a list of events
_BATCH_BYTES = 1 << 19

packing = cache(lambda fields: struct.Struct("<" + fields))


class Cursor:
    """Counts are never trusted: what they promise is read piece by piece, until the data ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._blocks = blocks(file)
        self._data, self._place = b"", 0
        self._ending: UnreadableError | None = None

    def available(self, wanted: int, least: int) -> memoryview:
        """The next bytes, without taking them: `wanted` or more, unless the data ends."""
        if (held := len(self._data) - self._place) < wanted and self._ending is None:
            pieces = [self._data[self._place :]]
            try:
                while held < wanted:
                    pieces.append(next(self._blocks))
                    held += len(pieces[-1])
            except StopIteration:
                self._ending = UnreadableError("it ends too soon")
            except UnreadableError as error:
                self._ending = error
            self._data, self._place = b"".join(pieces), 0
        if held < least and self._ending is not None:
            raise self._ending
        return memoryview(self._data)[self._place :]

    def skip(self, length: int) -> None:
        """Only what `available` has given."""
        self._place += length

    def fields(self, fields: str) -> tuple[Any, ...]:
        """As `struct` names them."""
        layout = packing(fields)
        if self._place + layout.size > len(self._data):
            self.available(layout.size, layout.size)
        self._place += layout.size
        return layout.unpack_from(self._data, self._place - layout.size)

    def number(self, field: str = "Q") -> int:
        value: int = self.fields(field)[0]
        return value

    def each(self, count_field: str = "Q", most: int = _MOST_ENTRIES) -> range:
        if (count := self.number(count_field)) > most:
            raise UnreadableError(f"a table claims to have {count:,} entries")
        return range(count)

    def take(self, length: int) -> bytes:
        if length > _LONGEST_STRING:
            raise UnreadableError(f"a string claims to have {length:,} bytes")
        if self._place + length > len(self._data):
            self.available(length, length)
        self._place += length
        return self._data[self._place - length : self._place]

    def text(self, length_field: str = "Q") -> str:
        return self.take(self.number(length_field)).decode(errors="backslashreplace")

    def pieces(self, item_bytes: int, count: int | None = None) -> Iterator[memoryview]:
        """A list, many whole items at a time. Its count comes first, unless it is given."""
        left = (self.number() if count is None else count) * item_bytes
        while left:
            data = self.available(min(left, _BATCH_BYTES), item_bytes)
            data = data[: min(left, len(data) // item_bytes * item_bytes)]
            self._place += len(data)
            left -= len(data)
            yield data

    def pass_over(self, item_bytes: int, count: int | None = None) -> int:
        """The same, but only counts the items."""
        return sum(map(len, self.pieces(item_bytes, count))) // item_bytes

    def items(self, fields: str) -> Iterator[tuple[Any, ...]]:
        for data in self.pieces(packing(fields).size, len(self.each())):
            yield from packing(fields).iter_unpack(data)

    def version(self) -> Version:
        magic, *numbers = self.fields("5sBBB")
        if magic != b"tracy":
            raise UnreadableError("it begins like a Tracy capture, but is not one")
        if not OLDEST <= (version := tuple(numbers)) <= NEWEST:
            remedy = "upgrade tickscope" if version > NEWEST else "run tracy-update 0.9 on it"
            raise UnreadableError(
                f"it is of Tracy {dotted(version)}, and {dotted(OLDEST)} to {dotted(NEWEST)} "
                f"can be read; {remedy}"
            )
        return version
