"""Lists the functions in an ELF object file of x86-64, as LLVM gives it to a JIT."""

from __future__ import annotations

import struct
from typing import NamedTuple

_START = b"\x7fELF\x02\x01"
_X86_64, _SYMBOLS, _RELOCATIONS, _FUNCTION, _GLOBAL = 62, 2, 4, 2, 1
_START_IN_ENTRY = 8  # where an FDE names its function


class Function(NamedTuple):
    symbol: str
    is_unique: bool
    section: int
    offset: int
    size: int
    unwinding: bytes  # its CIE and then its FDE, or nothing


class _Section(NamedTuple):
    name: int
    kind: int
    content: bytes
    link: int
    subject: int


def _text(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode(errors="backslashreplace")


def _entry(frames: bytes, start: int) -> bytes:
    return frames[start : start + 4 + int.from_bytes(frames[start : start + 4], "little")]


def functions_in(image: bytes) -> list[Function]:
    """Nothing for another format or machine, where native stacks are not sampled."""
    if not image.startswith(_START) or image[18] != _X86_64:
        return []
    first, count, names = struct.unpack_from("<40xQ12xHH", image)
    sections = [
        _Section(name, kind, image[offset : offset + size], link, subject)
        for name, kind, offset, size, link, subject in struct.iter_unpack(
            "<II16xQQII16x", image[first : first + 64 * count]
        )
    ]
    table = next((each for each in sections if each.kind == _SYMBOLS), None)
    if table is None:
        return []
    symbols = list(struct.iter_unpack("<IBxHQQ", table.content))
    unwinding = {}
    for section in sections:
        if section.kind != _RELOCATIONS:
            continue
        name, _, frames, _, _ = sections[section.subject]
        if _text(sections[names].content, name) != ".eh_frame":
            continue
        for place, symbol, addend in struct.iter_unpack("<Q4xIq", section.content):
            start = place - _START_IN_ENTRY
            back = int.from_bytes(frames[start + 4 : place], "little")
            _, _, home, offset, _ = symbols[symbol]
            unwinding[home, offset + addend] = _entry(frames, start + 4 - back) + _entry(
                frames, start
            )
    texts = sections[table.link].content
    return [
        Function(
            _text(texts, name),
            kind >> 4 == _GLOBAL,
            home,
            offset,
            size,
            unwinding.get((home, offset), b""),
        )
        for name, kind, home, offset, size in symbols
        if kind & 15 == _FUNCTION and home and size
    ]
