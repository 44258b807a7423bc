"""Finds where another process keeps its interpreter, from the symbols that CPython exports."""

import contextlib
import mmap
import os
import struct
from collections.abc import Iterator

import numpy as np

WANTED = ("_PyRuntime", "Py_Version", "PyCode_Type")

_HEADER = struct.Struct("<4sB27xQQ6xHHHH")  # magic, class, then where the two tables are
_SEGMENT = struct.Struct("<I4xQQ")  # type, offset, address
_SECTION = struct.Struct("<4xI16xQQI")  # type, offset, size, link
_SYMBOL = np.dtype("<u4,<u2,<u2,<u8,<u8")  # name, kind, section, address, size
_LOADED, _DYNAMIC_SYMBOLS = 1, 11

_known: dict[tuple[str, str], dict[str, int]] = {}  # by device and inode


def _exports(image: mmap.mmap) -> dict[str, int]:
    """From where the file is loaded."""
    magic, width, segments, sections, *sizes = _HEADER.unpack_from(image)
    if (magic, width) != (b"\x7fELF", 2):
        return {}
    loads = (_SEGMENT.unpack_from(image, segments + n * sizes[0]) for n in range(sizes[1]))
    base = min(address - offset for kind, offset, address in loads if kind == _LOADED)
    tables = [_SECTION.unpack_from(image, sections + n * sizes[2]) for n in range(sizes[3])]
    found = {}
    for _, offset, size, link in (each for each in tables if each[0] == _DYNAMIC_SYMBOLS):
        symbols = np.frombuffer(image[offset : offset + size], _SYMBOL)
        names = image[tables[link][1] : tables[link][1] + tables[link][2]]
        for name in WANTED:
            # A name may be the tail of a longer one.
            place, text = -1, name.encode() + b"\0"
            while (place := names.find(text, place + 1)) >= 0:
                for address in symbols["f3"][(symbols["f0"] == place) & (symbols["f2"] != 0)]:
                    found[name] = int(address) - base
    return found


def _images(pid: int) -> Iterator[tuple[int, tuple[str, str], str]]:
    """The program first, since its copy of a symbol is the one that is used."""
    program = os.readlink(f"/proc/{pid}/exe")
    with open(f"/proc/{pid}/maps", errors="surrogateescape") as file:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in file]
    firsts = [row for row in rows if len(row) == 6 and not int(row[2], 16)]
    for extent, _, _, device, inode, path in sorted(firsts, key=lambda row: row[5] != program):
        if path == program or "python" in os.path.basename(path).partition(".")[0].lower():
            readable = f"/proc/{pid}/exe" if path == program else f"/proc/{pid}/root{path}"
            yield int(extent.partition("-")[0], 16), (device, inode), readable


def find_symbols(pid: int) -> dict[str, int]:
    """The addresses of those in WANTED that the process has. Raises OSError."""
    found: dict[str, int] = {}
    for start, identity, path in _images(pid):
        if identity not in _known:
            with (
                contextlib.suppress(FileNotFoundError, struct.error, ValueError, IndexError),
                open(path, "rb") as file,
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image,
            ):
                _known[identity] = _exports(image)
        found = {name: start + offset for name, offset in _known.get(identity, {}).items()} | found
    return found
