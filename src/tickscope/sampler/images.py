"""An executable or a library, together with its separate debug file."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

from tickscope.model.tables import StackFrame
from tickscope.sampler import _unwind
from tickscope.sampler.demangling import demangle
from tickscope.sampler.dwarf import Place
from tickscope.sampler.elf import Elf, Symbol
from tickscope.sampler.plumbing import is_interpreter

DEBUG_FOLDER = "/usr/lib/debug"
NO_FRAME_TABLE = (-1, 0, 0)


def signed(address: int) -> int:
    return (address + 2**63) % 2**64 - 2**63


def name_by_offset(path: str, address: int) -> str:
    return f"{os.path.basename(path)}+{address:#x}"


class Image:
    """Addresses are the file's own. `readable` is where it is now, if not at `path`."""

    def __init__(self, path: str, readable: str = "") -> None:
        self.path, self.readable = path, readable or path
        self.elf = Elf(self.readable)
        self.is_interpreter = is_interpreter(path)

    def _debug_paths(self) -> Iterator[str]:
        if build_id := self.elf.build_id:
            yield f"{DEBUG_FOLDER}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        if link := os.path.basename(self.elf.debug_link):
            folder = os.path.dirname(self.readable)
            yield from (os.path.join(folder, link), os.path.join(folder, ".debug", link))
            yield os.path.join(DEBUG_FOLDER + os.path.dirname(self.path), link)

    @cached_property
    def _debug_file(self) -> Elf:
        for found in map(Elf, () if self.elf.has(b".debug_info") else self._debug_paths()):
            if found and found.build_id == self.elf.build_id:
                return found
        return self.elf

    @cached_property
    def dwarf_descriptor(self) -> int | None:
        return self._debug_file.descriptor if self._debug_file.has(b".debug_info") else None

    def place_in_frame_table(self, address: int) -> tuple[int, int, int]:
        table = self.elf.frame_table
        if table is None:
            return NO_FRAME_TABLE
        return self.elf.descriptor, table.offset, (address - table.address) % 2**64

    def symbol_at(self, address: int) -> Symbol:
        """A function that was stripped of its name still has its extent in the frame table."""
        if found := self._debug_file.symbol_at(address) or self.elf.symbol_at(address):
            return found._replace(name=demangle(found.name))
        within, size = _unwind.function_around(*self.place_in_frame_table(address)) or (0, 0)
        return Symbol(name_by_offset(self.path, address - within), address - within, size)

    def is_named(self, symbol: Symbol) -> bool:
        return symbol.name != name_by_offset(self.path, symbol.start)

    def frames(self, symbol: Symbol, places: Sequence[Place], loaded_at: int) -> list[StackFrame]:
        """The function and then those inlined into it, which all have one address."""
        frames: list[StackFrame] = []
        for place in places or [Place(None, None, None)]:
            has_name = not frames and self.is_named(symbol)
            name = symbol.name if has_name or not place.function else demangle(place.function)
            frames.append(StackFrame(0, name, place.file, place.line, self.path, signed(loaded_at)))
        return frames
