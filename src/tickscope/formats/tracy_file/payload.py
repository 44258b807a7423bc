"""The container of a `.tracy` file, and the fields of the payload inside it."""

import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, BinaryIO

import lz4.block
import numpy as np

from tickscope.formats.sink import ForeignDamageError
from tickscope.store.columns import Array
from tickscope.store.compression import zstd

_STREAMED, _LZ4, _ZSTANDARD = b"tr\xfdP", b"tlZ\x04", b"tZst"
MAGICS = (_STREAMED, _LZ4, _ZSTANDARD)

_BLOCK_BYTES = 1 << 16
_LARGEST_BLOCK = 2 * _BLOCK_BYTES  # compressed
_LONGEST_STRING = 256 << 20
_BATCH_BYTES = 1 << 19

_struct = cache(lambda fields: struct.Struct("<" + fields))


def _lz4_stream() -> Callable[[bytes], bytes]:
    previous = b""

    def decompress(block: bytes) -> bytes:
        nonlocal previous
        previous = lz4.block.decompress(block, _BLOCK_BYTES, dict=previous)
        return bytes(previous)

    return decompress


def _zstandard_stream() -> Callable[[bytes], bytes]:
    decompressor = zstd.ZstdDecompressor()

    def decompress(block: bytes) -> bytes:
        nonlocal decompressor
        if decompressor.eof:  # stock never ends a frame, but other writers may
            decompressor = zstd.ZstdDecompressor()
        return decompressor.decompress(block, _BLOCK_BYTES + 1)

    return decompress


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    magic = file.read(4)
    kind, count = file.read(2).ljust(2, b"\0") if magic == _STREAMED else (magic == _ZSTANDARD, 1)
    if kind > 1 or not count:
        raise ForeignDamageError("its compression is of an unknown kind")
    streams = [(_zstandard_stream if kind else _lz4_stream)() for _ in range(count)]
    while True:
        for decompress in streams:
            length = int.from_bytes(file.read(4), "little")
            if len(block := file.read(min(length, _LARGEST_BLOCK))) != length or not length:
                return
            try:
                data = decompress(block)
            except (lz4.block.LZ4BlockError, zstd.ZstdError):
                raise ForeignDamageError("a block cannot be decompressed") from None
            yield data[:_BLOCK_BYTES]
            if len(data) != _BLOCK_BYTES:
                return


class Payload:
    """Counts are never trusted: what they promise is read piece by piece, until the data ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._blocks = _blocks(file)
        self._data, self._place = b"", 0
        self._ending: ForeignDamageError | None = None

    def available(self, wanted: int, least: int) -> memoryview:
        """The next bytes, without taking them: `wanted` or more, unless the data ends."""
        if (held := len(self._data) - self._place) < wanted and self._ending is None:
            pieces = [self._data[self._place :]]
            try:
                while held < wanted:
                    pieces.append(next(self._blocks))
                    held += len(pieces[-1])
            except StopIteration:
                self._ending = ForeignDamageError("it ends too soon")
            except ForeignDamageError as error:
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
        layout = _struct(fields)
        if self._place + layout.size > len(self._data):
            self.available(layout.size, layout.size)
        self._place += layout.size
        return layout.unpack_from(self._data, self._place - layout.size)

    def number(self, field: str = "Q") -> int:
        value: int = self.fields(field)[0]
        return value

    def each(self, count_field: str = "Q") -> range:
        return range(self.number(count_field))

    def take(self, length: int) -> bytes:
        if length > _LONGEST_STRING:
            raise ForeignDamageError(f"a string claims to have {length:,} bytes")
        data = bytes(self.available(length, length)[:length])
        self._place += length
        return data

    def text(self, length_field: str = "Q") -> str:
        return self.take(self.number(length_field)).decode(errors="backslashreplace")

    def records(self, layout: np.dtype[Any], count: int | None = None) -> Iterator[Array]:
        """A list in batches. Its count comes first, unless it is given."""
        left = self.number() if count is None else count
        while left:
            data = self.available(min(left * layout.itemsize, _BATCH_BYTES), layout.itemsize)
            batch = np.frombuffer(data, layout, min(left, len(data) // layout.itemsize))
            self._place += batch.nbytes
            left -= len(batch)
            yield batch

    def timed(
        self, layout: np.dtype[Any], *times: str, start_ns: int = 0, count: int | None = None
    ) -> Iterator[Array]:
        """The same, with the differences in the fields `times` added up along one clock."""
        for batch in self.records(layout, count):
            clock = np.cumsum(np.stack([batch[name] for name in times], axis=1)) + np.int64(
                start_ns
            )
            summed, start_ns = batch.copy(), int(clock[-1])
            for place, name in enumerate(times):
                summed[name] = clock[place :: len(times)]
            yield summed


def layout(description: str) -> np.dtype[np.void]:
    """From `name:code` pairs. `u3` is a 24-bit number, to be read with `u24`."""
    pairs = (field.split(":") for field in description.split())
    return np.dtype(
        [(name, "u1", 3) if code == "u3" else (name, "<" + code) for name, code in pairs]
    )


def u24(column: Array) -> Array:
    numbers: Array = column.astype(np.int64) @ np.array([1, 1 << 8, 1 << 16])
    return numbers
