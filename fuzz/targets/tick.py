"""Our own format. An input is its frames with their parts as they are before compression."""

import contextlib
import json
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fuzz.mutating import Mutator
from fuzz.targets import blocks, chrome, tracy_wire
from tickscope.formats import opening
from tickscope.store import columns, framing
from tickscope.store.compression import zstd
from tickscope.store.framing import DamageError
from tickscope.store.log import INDEX_ENTRY
from tickscope.store.reader import TraceReader

_HEADER = struct.Struct("<4sIIqqI")  # the fields of `_Frame`, with the length of its payload
_WORDS = """
id name kind parent_id process_id zone frame plot lock pool lane fiber gpu thread topology clock
merged_clock parameter trigger keep_ns origin_ns builtin_key key stack_id color [] [[1]] {} 1
"""


@dataclass
class _Frame:
    tag: bytes
    segment: int
    rows: int
    low: int
    high: int
    payload: bytes

    def parts(self) -> dict[str, bytes]:
        packed = zstd.compress(self.payload, -5)
        return framing.unpack(self.stored(packed, 0), packed)

    def stored(self, packed: bytes, offset: int) -> framing.Frame:
        sizes = (len(packed), self.rows, zlib.crc32(packed))
        return framing.Frame(self.tag, self.segment, *sizes, self.low, self.high, offset)


def _payload(parts: framing.Parts) -> bytes:
    names = (struct.pack("<IB", len(parts[name]), len(name)) + name.encode() for name in parts)
    return b"".join([len(parts).to_bytes(2, "little"), *names, *parts.values()])


def _join(frames: list[_Frame]) -> bytes:
    return b"".join(
        _HEADER.pack(each.tag, each.segment, each.rows, each.low, each.high, len(each.payload))
        + each.payload
        for each in frames
    )


def _split(data: bytes) -> list[_Frame]:
    frames, place = [], 0
    while place + _HEADER.size <= len(data):
        tag, segment, rows, low, high, length = _HEADER.unpack_from(data, place)
        place += _HEADER.size + length
        frames.append(_Frame(tag, segment, rows, low, high, data[place - length : place]))
    return frames


def from_file(path: Path) -> bytes:
    reader = opening.converted(str(path)) or TraceReader(str(path))
    frames = [
        _Frame(each.tag, each.segment, each.rows, each.low, each.high, _payload(parts))
        for each in reader.all_frames
        for parts in [{} if each.tag == framing.INDEX else reader._directory.read(each)]
    ]
    return _join(frames)


def seeds(folder: Path) -> list[bytes]:
    found = []
    for target in (blocks, chrome, tracy_wire):
        (own := folder / target.__name__).mkdir()
        found.append(from_file(target.make_file(target.seeds(own)[0], own)))
    # Without its last frames, a file is one whose writer was killed.
    return found + [_join(_split(each)[:-3]) for each in found]


def _mutate_part(part: bytes, rows: int, mutator: Mutator) -> bytes:
    if part.startswith(b'{"'):
        with contextlib.suppress(ValueError, RecursionError):
            return json.dumps(mutator.json(json.loads(part), _WORDS.split())).encode()
    with contextlib.suppress(DamageError, IndexError):
        has_deltas, width = divmod(part[0], 128)
        if width:  # else the column is constant, and only its frame knows how long it is
            rows = has_deltas + (len(part) - 1 - 8 * has_deltas) // width
        values = columns.unpack_columns({"a": part}, {"a": "int"}, rows)["a"].copy()
        if rows and mutator.random() < 0.9:
            place = mutator.randrange(rows)
            values[place : mutator.choice([place + 1, rows])] = mutator.number(int(values[place]))
            return columns.pack_columns({"a": values})["a"]
    return mutator.bytes(part, may_resize=mutator.random() < 0.2)


def _mutate_frame(frame: _Frame, mutator: Mutator) -> None:
    if (roll := mutator.random()) < 0.1:
        name = mutator.choice(["segment", "rows", "low", "high"])
        value = mutator.number(getattr(frame, name))
        setattr(frame, name, value if name in ("low", "high") else value % 2**32)
    elif roll < 0.13:
        frame.payload = mutator.bytes(frame.payload)
    elif parts := frame.parts():
        name = mutator.choice(list(parts))
        part = _mutate_part(parts[name], frame.rows % 4096, mutator)
        frame.payload = _payload(parts | {name: part})


def mutate(data: bytes, mutator: Mutator) -> bytes:
    if not (frames := _split(data)):
        return mutator.bytes(data)
    for _ in range(mutator.choice([1, 3, 9, 20])):
        with contextlib.suppress(DamageError):
            _mutate_frame(mutator.choice(frames), mutator)
    if mutator.random() < 0.2:
        mutator.shuffle_a_little(frames)
    return _join(frames)


def _index(frames: list[framing.Frame], offset: int, previous: int) -> bytes:
    entries = [(int.from_bytes(each.tag), *each[1:-1], offset - each.offset) for each in frames]
    parts = columns.pack_records("frames", np.array(entries, INDEX_ENTRY))
    return _payload(parts | {"previous": (previous and offset - previous).to_bytes(8, "little")})


def make_file(data: bytes, folder: Path) -> Path:
    """An index without parts becomes a true one."""
    file = bytearray(framing.FILE_HEADER.pack(framing.FILE_MAGIC, framing.FORMAT_VERSION, 0, 0))
    segment, last_index = list[framing.Frame](), 0
    for frame in _split(data):
        if frame.tag == framing.INDEX and frame.payload == bytes(2):
            frame.payload = _index(segment, len(file), last_index)
        packed = zstd.compress(frame.payload, -5)
        segment.append(frame.stored(packed, len(file)))
        if (stored := segment[-1]).tag == framing.INDEX:
            segment, last_index = [], len(file)
        file += framing.pack_header(stored, 0) + packed
    (path := folder / "input.tick").write_bytes(file)
    return path
