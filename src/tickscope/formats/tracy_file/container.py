"""The container of a `.tracy` file: blocks of 64 KiB, dealt out to streams of compression."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple, Self

import lz4.block

from tickscope.store.compression import zstd

_STREAMED, _LZ4, _ZSTANDARD = b"tr\xfdP", b"tlZ\x04", b"tZst"

_BLOCK_BYTES = 1 << 16
_LARGEST_BLOCK = 2 * _BLOCK_BYTES  # compressed
_BLOCKS_AT_ONCE = 8  # for each stream
_LAST_PLAIN_LEVEL = 19
_ANY_UNPACKED_BYTES, _MOST_GROWTH = 256 << 20, 1000

Write = Callable[[bytes | bytearray | memoryview], None]


class UnreadableError(Exception):
    """The file cannot be read beyond this point."""


class Compression(NamedTuple):
    """Stock's default. With LZ4, a level above 0 picks LZ4HC."""

    is_zstandard: bool = True
    level: int = 3
    streams: int = 4


def is_tracy(path: str) -> bool:
    """A pipe is not looked into, since that would take from it."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return file.read(4) in (_STREAMED, _LZ4, _ZSTANDARD)
    except OSError:
        return False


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


def _check_growth(file: BinaryIO) -> None:
    """By counting the blocks, so that none need be unpacked."""
    start = file.tell()
    left = max(_ANY_UNPACKED_BYTES, _MOST_GROWTH * file.seek(0, os.SEEK_END))
    file.seek(start)
    while length := int.from_bytes(file.read(4), "little"):
        file.seek(length, os.SEEK_CUR)
        if (left := left - _BLOCK_BYTES) < 0:
            raise UnreadableError(
                f"it unpacks to over {_MOST_GROWTH:,} times its size; "
                "if that is right, run `tracy-update -4` on it"
            )
    file.seek(start)


def blocks(file: BinaryIO) -> Iterator[bytes]:
    magic = file.read(4)
    kind, count = file.read(2).ljust(2, b"\0") if magic == _STREAMED else (magic == _ZSTANDARD, 1)
    if kind > 1 or not count:
        raise UnreadableError("its compression is of an unknown kind")
    if kind:  # LZ4 cannot grow that much
        _check_growth(file)
    streams = [(_zstandard_stream if kind else _lz4_stream)() for _ in range(count)]
    while True:
        for decompress in streams:
            length = int.from_bytes(file.read(4), "little")
            if len(block := file.read(min(length, _LARGEST_BLOCK))) != length or not length:
                return
            try:
                data = decompress(block)
            except (lz4.block.LZ4BlockError, zstd.ZstdError):
                raise UnreadableError("a block cannot be decompressed") from None
            yield data[:_BLOCK_BYTES]
            if len(data) != _BLOCK_BYTES:
                return


def _lz4_compressor(level: int) -> Callable[[bytes], bytes]:
    mode, previous = "high_compression" if level else "default", b""

    def compress(block: bytes) -> bytes:
        nonlocal previous
        packed = lz4.block.compress(block, mode, compression=level, store_size=False, dict=previous)
        previous = block
        return bytes(packed)

    return compress


def _zstandard_compressor(level: int) -> Callable[[bytes], bytes]:
    setting = zstd.CompressionParameter
    options: dict[int, int] = {setting.compression_level: level}
    if level > _LAST_PLAIN_LEVEL:  # whose own tables would take 800 MB a stream
        options |= {setting.window_log: 23, setting.chain_log: 24, setting.hash_log: 22}
    compressor = zstd.ZstdCompressor(options=options)
    return partial(compressor.compress, mode=zstd.ZstdCompressor.FLUSH_BLOCK)


class Packer:
    """Takes a payload in pieces of any size. Each stream is compressed on a thread of its own."""

    def __init__(self, file: BinaryIO, compression: Compression) -> None:
        from concurrent.futures import ThreadPoolExecutor

        make = _zstandard_compressor if compression.is_zstandard else _lz4_compressor
        self._streams = [make(compression.level) for _ in range(compression.streams)]
        self._file, self._threads = file, ThreadPoolExecutor(compression.streams)
        self._waiting = bytearray()
        self.payload_bytes = 0
        file.write(_STREAMED + bytes([compression.is_zstandard, compression.streams]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._threads:
            if error is None:
                self._pack(len(self._waiting))

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._waiting += data
        self.payload_bytes += len(data)
        round_bytes = _BLOCK_BYTES * len(self._streams)
        if len(self._waiting) >= _BLOCKS_AT_ONCE * round_bytes:
            self._pack(len(self._waiting) // round_bytes * round_bytes)

    def _pack(self, size: int) -> None:
        with memoryview(self._waiting) as view:
            plain = [bytes(view[at : at + _BLOCK_BYTES]) for at in range(0, size, _BLOCK_BYTES)]
        del self._waiting[:size]
        count = len(self._streams)

        def compress(stream: int) -> list[bytes]:
            return list(map(self._streams[stream], plain[stream::count]))

        packed = list(self._threads.map(compress, range(count)))
        for number in range(len(plain)):
            block = packed[number % count][number // count]
            self._file.write(len(block).to_bytes(4, "little") + block)
