"""A part of the payload that waits on disk, since what it refers to must go before it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tickscope.formats.spill import Spill
from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.cursor import packing
from tickscope.store.columns import Array, Columns

_MOST_HELD = 1 << 18


def pack(fields: str, *values: Any) -> bytes:
    return packing(fields).pack(*values)


def listed(items: Iterable[bytes]) -> bytes:
    whole = list(items)
    return pack("Q", len(whole)) + b"".join(whole)


def u24(number: int) -> bytes:
    return number.to_bytes(3, "little")


def sized(data: bytes, length_field: str = "Q") -> bytes:
    return pack(length_field, len(data)) + data


def records(layout: np.dtype[np.void], columns: Columns) -> Array:
    """Fields without a column are zero."""
    packed = np.zeros(len(next(iter(columns.values()))), layout)
    for name in filter(columns.__contains__, layout.names or ()):
        if layout[name].shape:
            packed[name] = columns[name].astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]
        else:
            packed[name] = columns[name]
    return packed


def stepped(batches: Iterable[Columns], *times: str, start_ns: int = 0) -> Iterator[Columns]:
    """Turns the columns `times` into differences along one clock."""
    for batch in batches:
        clock = np.stack([batch[name] for name in times], axis=1).ravel()
        if len(clock):
            steps, start_ns = np.diff(clock, prepend=start_ns), int(clock[-1])
            yield {**batch, **dict(zip(times, steps.reshape(-1, len(times)).T, strict=True))}


class Draft:
    def __init__(self) -> None:
        self._spill, self._held = Spill(), bytearray()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._held += data
        if len(self._held) > _MOST_HELD:
            self._spill.write(self._held)
            self._held = bytearray()

    def put(self, fields: str, *values: Any) -> None:
        self.write(pack(fields, *values))

    def reserve(self, fields: str) -> Callable[..., None]:
        """Leaves room for values that are known later, and returns what fills it."""
        offset = self._spill.size + len(self._held)
        self.write(bytes(packing(fields).size))

        def fill(*values: Any) -> None:
            if offset < self._spill.size:
                self._spill.overwrite(offset, pack(fields, *values))
            else:
                packing(fields).pack_into(self._held, offset - self._spill.size, *values)

        return fill

    @contextlib.contextmanager
    def counting(self) -> Iterator[Callable[[int], None]]:
        """Writes the length of a list. What it gives is to be told of the items."""
        fill, total = self.reserve("Q"), 0

        def count(items: int) -> None:
            nonlocal total
            total += items

        yield count
        fill(total)

    def write_list(self, layout: np.dtype[np.void], batches: Iterable[Columns]) -> None:
        with self.counting() as count:
            for batch in batches:
                self.write((packed := records(layout, batch)).tobytes())
                count(len(packed))

    def copy_to(self, write: Write) -> None:
        for offset in range(0, self._spill.size, _MOST_HELD):
            write(self._spill.read(offset, _MOST_HELD))
        write(self._held)
