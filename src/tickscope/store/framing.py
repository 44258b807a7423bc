"""The container: a file header, then checksummed frames of named, compressed parts."""

import contextlib
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tickscope.store.compression import zstd

FILE_MAGIC = b"\x89TICK\r\n\x1a"
FORMAT_VERSION = 1
FILE_HEADER = struct.Struct("<8sHBxI")  # magic, version, stop reason, salt
STOP_REASON_OFFSET = 10

FRAME_MAGIC = b"\xf7TKF"
_FIELDS = struct.Struct("<4s4sIIIIqq")
FRAME_HEADER_BYTES = _FIELDS.size + 4

ZONES, OPEN_ZONES, DEFINITIONS = b"ZONE", b"OPEN", b"DEFS"
SUMMARY, SOURCE, INDEX, END = b"SUMM", b"SRCE", b"INDX", b"END "

LARGEST_PAYLOAD = 256 << 20
_LARGEST_DEFINITIONS = 32 << 20  # since JSON can take twenty times as much in memory
_OWN_BLOCK_BYTES = 512
_TIMING_PARTS = ("g0", "g1", "g2", "t0", "t1", "t2")
_ALWAYS_CODE_LITERALS = 1002  # ZSTD_c_literalCompressionMode, which Zstandard calls experimental
_PART = struct.Struct("<IB")

Parts = Mapping[str, bytes]


class DamageError(Exception):
    """A frame is not what its writer wrote."""


class Frame(NamedTuple):
    tag: bytes
    segment: int
    length: int
    rows: int
    checksum: int
    low: int
    high: int
    offset: int  # of the header; not stored in it

    @property
    def end(self) -> int:
        return self.offset + FRAME_HEADER_BYTES + self.length


def pack_header(frame: Frame, salt: int) -> bytes:
    # The salt keeps a frame that is quoted in some text from being taken for a real one.
    fields = _FIELDS.pack(FRAME_MAGIC, *frame[:-1])
    return fields + zlib.crc32(fields, salt).to_bytes(4, "little")


def unpack_header(data: bytes, offset: int, salt: int) -> Frame | None:
    fields, checksum = data[: _FIELDS.size], data[_FIELDS.size :]
    if not fields.startswith(FRAME_MAGIC) or checksum != zlib.crc32(fields, salt).to_bytes(
        4, "little"
    ):
        return None
    return Frame._make((*_FIELDS.unpack(fields)[1:], offset))


def _compress(compressor: zstd.ZstdCompressor, pieces: list[bytes]) -> Iterator[bytes]:
    for data in pieces:
        # A block of its own gives a part its own entropy code.
        if len(data) >= _OWN_BLOCK_BYTES:
            yield compressor.flush(zstd.ZstdCompressor.FLUSH_BLOCK)
            yield compressor.compress(data, zstd.ZstdCompressor.FLUSH_BLOCK)
        else:
            yield compressor.compress(data)
    yield compressor.flush()


class Packer:
    def __init__(self) -> None:
        parameter = zstd.CompressionParameter
        options: dict[int, int] = {parameter.compression_level: 1, parameter.min_match: 7}
        self._plain = self._for_noise = zstd.ZstdCompressor(options=options)
        # Timings are noise with a skewed spread. Matches in them cost more than they save.
        with contextlib.suppress(zstd.ZstdError, ValueError):
            self._for_noise = zstd.ZstdCompressor(
                options=options | {parameter.target_length: 256, _ALWAYS_CODE_LITERALS: 1}
            )

    def pack(self, parts: Parts) -> bytes:
        noise = [name for name in _TIMING_PARTS if len(parts.get(name, b"")) >= _OWN_BLOCK_BYTES]
        names = [name for name in parts if name not in noise]
        directory = len(parts).to_bytes(2, "little") + b"".join(
            _PART.pack(len(parts[name]), len(name)) + name.encode() for name in names + noise
        )
        pieces = [*_compress(self._plain, [directory, *(parts[name] for name in names)])]
        if noise:
            pieces += _compress(self._for_noise, [parts[name] for name in noise])
        return b"".join(pieces)


def unpack(frame: Frame, payload: bytes) -> dict[str, bytes]:
    if len(payload) != frame.length or zlib.crc32(payload) != frame.checksum:
        raise DamageError("wrong checksum")
    most = _LARGEST_DEFINITIONS if frame.tag == DEFINITIONS else LARGEST_PAYLOAD
    try:
        decompressor = zstd.ZstdDecompressor()
        data = decompressor.decompress(payload, most)
        if rest := decompressor.unused_data:
            decompressor = zstd.ZstdDecompressor()
            data += decompressor.decompress(rest, most - len(data))
        lengths, position = {}, 2
        for _ in range(int.from_bytes(data[:2], "little")):
            length, name_length = _PART.unpack_from(data, position)
            position += _PART.size + name_length
            lengths[data[position - name_length : position].decode()] = length
    except (zstd.ZstdError, struct.error, UnicodeDecodeError) as error:
        raise DamageError(str(error)) from None
    if not decompressor.eof or position + sum(lengths.values()) != len(data):
        raise DamageError("wrong length")
    parts = {}
    for name, length in lengths.items():
        parts[name] = data[position : position + length]
        position += length
    return parts
