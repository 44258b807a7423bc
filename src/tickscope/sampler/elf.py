"""The parts of a 64-bit ELF file that name code. Whatever is damaged reads as absent.

NumPy indexes a symbol table at once, where pyelftools, which is optional, would build objects.
"""

import contextlib
import os
import stat
import struct
import weakref
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tickscope.store.columns import Array, pick

_HEADER = struct.Struct("<6s26xQQ8xH2xHH")
_SEGMENT, _SECTION = struct.Struct("<I4xQQ8xQ16x"), struct.Struct("<II16xQQI20x")
_SYMBOL = np.dtype(
    {
        "names": ["name", "info", "section", "start", "size"],
        "formats": ["<u4", "u1", "<u2", "<u8", "<u8"],
        "offsets": [0, 4, 6, 8, 16],
    }
)
_LOAD, _FRAME_TABLE = 1, 0x6474E550
_NO_BITS, _FUNCTION_TYPES = 8, (2, 10)
_LONGEST_NAME, _MOST_NAME_BYTES = 4096, 1 << 20


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    start: int
    size: int


class Elf:
    """Addresses are the file's own. One that cannot be opened is empty."""

    def __init__(self, path: str) -> None:
        self.descriptor, self._size = -1, 0
        with contextlib.suppress(OSError, ValueError):
            if stat.S_ISREG(os.stat(path).st_mode):
                self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                weakref.finalize(self, os.close, self.descriptor)
                self._size = os.fstat(self.descriptor).st_size
        self._segments: list[Segment] = []
        self._numbered: list[Section] = []
        self._sections: dict[bytes, Section] = {}
        with contextlib.suppress(struct.error, IndexError):
            self._read_headers()

    def _read_headers(self) -> None:
        magic, segments_at, sections_at, segments, sections, names_index = _HEADER.unpack(
            self._read(0, _HEADER.size)
        )
        if magic != b"\x7fELF\2\1":
            return
        table = self._read(segments_at, segments * _SEGMENT.size)
        self._segments = [Segment(*each) for each in _SEGMENT.iter_unpack(table)]
        table = self._read(sections_at, sections * _SECTION.size)
        self._numbered = [Section(*each) for each in _SECTION.iter_unpack(table)]
        names = self._numbered[names_index]
        text = self._read(names.offset, min(names.size, _MOST_NAME_BYTES))
        for section in self._numbered:
            if section.kind != _NO_BITS:
                self._sections[text[section.name : section.name + 64].partition(b"\0")[0]] = section

    def _read(self, offset: int, size: int) -> bytes:
        with contextlib.suppress(OSError):
            if offset + size <= self._size:
                return os.pread(self.descriptor, size, offset)
        return b""

    def __bool__(self) -> bool:
        return bool(self._segments)

    def has(self, section: bytes) -> bool:
        return section in self._sections

    def _content(self, name: bytes) -> bytes:
        section = self._sections.get(name)
        return self._read(section.offset, section.size) if section else b""

    @cached_property
    def build_id(self) -> str:
        return self._content(b".note.gnu.build-id")[16:80].hex()

    @cached_property
    def debug_link(self) -> str:
        return os.fsdecode(self._content(b".gnu_debuglink").partition(b"\0")[0])

    @cached_property
    def frame_table(self) -> Segment | None:
        tables = (each for each in self._segments if each.kind == _FRAME_TABLE)
        return next((each for each in tables if each.offset < self._size), None)

    def address_of(self, offset: int) -> int | None:
        for each in self._segments:
            if each.kind == _LOAD and 0 <= offset - each.offset < each.size:
                return offset - each.offset + each.address
        return None

    def code(self, start: int, size: int) -> bytes:
        for each in self._segments:
            if each.kind == _LOAD and 0 <= start - each.address <= each.size - size:
                return self._read(start - each.address + each.offset, size)
        return b""

    @cached_property
    def _functions(self) -> tuple[Array, Array, int]:
        """Their starts in order, their rows, and where in the file their names are."""
        for name in filter(self.has, (b".symtab", b".dynsym")):
            table, link = self._content(name), self._sections[name].link
            rows = np.frombuffer(table, _SYMBOL, len(table) // _SYMBOL.itemsize)
            is_function = np.isin(rows["info"] & 15, _FUNCTION_TYPES)
            rows = pick(rows, is_function & (rows["section"] > 0) & (rows["size"] > 0))
            if len(rows) and link < len(self._numbered):
                # Of several names for one function, the last is used: a global one, if any.
                rows = pick(rows, np.lexsort((rows["info"] >> 4 == 1, rows["start"])))
                return rows["start"].copy(), rows, self._numbered[link].offset
        return np.empty(0, np.uint64), np.empty(0, _SYMBOL), 0

    def exported(self, names: tuple[str, ...]) -> dict[str, int]:
        """The addresses of those that it has, counted from where the file is loaded."""
        if (base := self.address_of(0)) is None:
            return {}
        table, texts = self._content(b".dynsym"), self._content(b".dynstr")
        rows = np.frombuffer(table, _SYMBOL, len(table) // _SYMBOL.itemsize)
        found = {}
        for name in names:
            place = -1
            while (place := texts.find(name.encode() + b"\0", place + 1)) >= 0:  # also as a tail
                for start in rows["start"][(rows["name"] == place) & (rows["section"] > 0)]:
                    found[name] = int(start) - base
        return found

    def symbol_at(self, address: int) -> Symbol | None:
        starts, rows, names_at = self._functions
        if not (place := int(starts.searchsorted(np.uint64(address % 2**64), "right"))):
            return None
        name_at, _, _, start, size = rows[place - 1].item()
        if address >= start + size:
            return None
        offset = names_at + name_at
        name = self._read(offset, min(_LONGEST_NAME, max(self._size - offset, 0)))
        text = name.partition(b"\0")[0].decode(errors="backslashreplace")
        return Symbol(text, start, size) if text else None
