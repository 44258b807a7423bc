"""A cursor that passes on what it reads, but for what is dropped or put in."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.cursor import Cursor, packing


class CopyingCursor(Cursor):
    def __init__(self, file: BinaryIO, write: Write) -> None:
        super().__init__(file)
        self._write, self._copied, self._is_dropping = write, 0, False

    def catch_up(self) -> None:
        if self._place > self._copied and not self._is_dropping:
            self._write(memoryview(self._data)[self._copied : self._place])
        self._copied = self._place

    def available(self, wanted: int, least: int) -> memoryview:
        self.catch_up()
        data = super().available(wanted, least)
        self._copied = self._place
        return data

    def insert(self, data: bytes | bytearray) -> None:
        self.catch_up()
        self._write(data)

    def put(self, fields: str, *values: Any) -> None:
        self.insert(packing(fields).pack(*values))

    @contextlib.contextmanager
    def dropping(self, is_dropped: bool = True, instead: bytes = b"") -> Iterator[None]:
        self.catch_up()
        before, self._is_dropping = self._is_dropping, self._is_dropping or is_dropped
        yield
        self.catch_up()
        self._is_dropping = before
        if is_dropped and not before:
            self._write(instead)

    def edit(self, item_bytes: int, change: Callable[[bytearray], None]) -> None:
        """Passes on a list whose items are changed, many at a time."""
        count, is_wanted = self.number(), not self._is_dropping
        with self.dropping():
            for piece in self.pieces(item_bytes, count):
                if is_wanted:
                    change(items := bytearray(piece))
                    self.insert(items)
