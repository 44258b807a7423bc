"""Functions that a JIT has told the recorder of, with what is needed to unwind through them."""

import bisect
import os
import struct
import tempfile
from functools import cached_property
from typing import IO, NamedTuple

from tickscope.sampler.elf import Symbol

_TABLE = struct.Struct("<IIIii")  # an `.eh_frame_hdr` with one row
_TABLE_START = 0x3B031B01


class Generated(NamedTuple):
    start: int
    size: int
    name: str  # none if it only carries calls
    file: str | None
    line: int | None
    unwinding: bytes  # its CIE and then its FDE, or nothing

    @property
    def symbol(self) -> Symbol:
        return Symbol(self.name, self.start, self.size)


class GeneratedCode:
    """Of one process."""

    def __init__(self) -> None:
        self._functions: list[Generated] = []
        self._tables: dict[Generated, int] = {}  # where each starts in the file

    @cached_property
    def _file(self) -> IO[bytes]:
        """The unwinder reads its tables from files."""
        return tempfile.TemporaryFile(buffering=0)

    def add(self, function: Generated) -> None:
        bisect.insort(self._functions, function, key=lambda each: each.start)

    def function_at(self, address: int) -> Generated | None:
        index = bisect.bisect_right(self._functions, address, key=lambda each: each.start)
        found = self._functions[index - 1] if index else None
        return found if found and address < found.start + found.size else None

    def place_in_frame_table(self, address: int) -> tuple[int, int, int] | None:
        if not ((function := self.function_at(address)) and (entries := function.unwinding)):
            return None
        if function not in self._tables:
            own = min(4 + int.from_bytes(entries[:4], "little"), len(entries))
            table = _TABLE.pack(_TABLE_START, 0, 1, 0, _TABLE.size + own)
            back = struct.pack("<I", own + 4)
            try:
                start = self._file.seek(0, os.SEEK_END)
                self._file.write(table + entries[: own + 4] + back + entries[own + 8 :])
            except OSError:
                return None
            self._tables[function] = start
        return self._file.fileno(), self._tables[function], address - function.start
