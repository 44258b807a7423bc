"""Finds where another process keeps its interpreter, from the symbols that CPython exports."""

import os
from collections.abc import Iterator

from tickscope.sampler.elf import Elf

WANTED = ("_PyRuntime", "Py_Version", "PyCode_Type")

_known: dict[tuple[str, str], dict[str, int]] = {}  # by device and inode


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
        if identity not in _known and (elf := Elf(path)):
            _known[identity] = elf.exported(WANTED)
        found = {name: start + offset for name, offset in _known.get(identity, {}).items()} | found
    return found
