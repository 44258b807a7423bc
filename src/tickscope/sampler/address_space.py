"""What code lies where in one process: its executable mappings, and what its JIT has named."""

import bisect
import contextlib
import ctypes
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tickscope.sampler.elf import Symbol
from tickscope.sampler.generated_code import GeneratedCode
from tickscope.sampler.images import NO_FRAME_TABLE, Image

_VDSO = "[vdso]"
_PERF_MAP_PIECE = 1 << 16


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    inode: int
    path: str


def _mappings_of(pid: int) -> Iterator[Mapping]:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines():
            extent, rights, offset, _, inode, *path = line.split(maxsplit=5)
            if b"x" in rights:
                start, end = (int(each, 16) for each in extent.split(b"-"))
                yield Mapping(start, end, int(offset, 16), int(inode), os.fsdecode(b"".join(path)))


def _own_vdso() -> Image:
    """The kernel gives every process the same one."""
    with contextlib.suppress(OSError), tempfile.TemporaryFile(buffering=0) as file:
        for each in _mappings_of(os.getpid()):
            if each.path == _VDSO:
                file.write(ctypes.string_at(each.start, each.end - each.start))
        return Image(_VDSO, f"/proc/self/fd/{file.fileno()}")
    return Image(_VDSO, os.devnull)


class PerfMap:
    """The file in which a JIT lists its functions, as lines of `START SIZE name`."""

    def __init__(self, pid: int) -> None:
        self.path, self._read_bytes = f"/tmp/perf-{pid}.map", 0
        self._starts: list[int] = []
        self._symbols: dict[int, Symbol] = {}

    def read_on(self) -> bool:
        """Reads a piece, and says whether there may be more."""
        text = b""
        with contextlib.suppress(OSError):
            status = os.lstat(self.path)
            if stat.S_ISREG(status.st_mode) and status.st_size > self._read_bytes:
                with open(self.path, "rb") as file:
                    text = os.pread(file.fileno(), _PERF_MAP_PIECE, self._read_bytes)
        whole = text[: text.rfind(b"\n") + 1]
        self._read_bytes += len(whole)
        for line in whole.decode(errors="backslashreplace").split("\n"):
            with contextlib.suppress(ValueError):
                start, size, name = line.split(maxsplit=2)
                self._symbols[int(start, 16)] = Symbol(name, int(start, 16), int(size, 16) % 2**32)
        if whole:
            self._starts = sorted(self._symbols)
        return bool(whole) and len(text) == _PERF_MAP_PIECE

    def symbol_at(self, address: int) -> Symbol | None:
        if not (index := bisect.bisect_right(self._starts, address)):
            return None
        symbol = self._symbols[self._starts[index - 1]]
        return symbol if 0 <= symbol.start <= address < symbol.start + symbol.size else None


class AddressSpace:
    """`images` is shared by all processes, so that each file is read once."""

    def __init__(self, pid: int, images: dict[tuple[str, int], Image]) -> None:
        self.pid, self._images = pid, images
        self._mappings: list[Mapping] = []
        self.generated = GeneratedCode()
        self.perf_map, self.is_stale = PerfMap(pid), True

    def read_mappings(self) -> bool:
        """This and the next say whether other code was replaced."""
        self.is_stale = False
        return sum(map(self.add, _mappings_of(self.pid))) > 0

    def add(self, new: Mapping) -> bool:
        first = bisect.bisect_right(self._mappings, new.start, key=lambda each: each.end)
        last = bisect.bisect_left(self._mappings, new.end, key=lambda each: each.start)
        covered, pieces = self._mappings[first:last], [new]
        if covered and (low := covered[0]).start < new.start:
            pieces.insert(0, low._replace(end=new.start))
        if covered and (high := covered[-1]).end > new.end:
            pieces.append(high._replace(start=new.end, offset=high.offset + new.end - high.start))
        self._mappings[first:last] = pieces
        return any(
            old.inode != new.inode
            or (new.inode and old.start - old.offset != new.start - new.offset)
            for old in covered
        )

    def mapping_at(self, address: int) -> Mapping | None:
        index = bisect.bisect_right(self._mappings, address, key=lambda each: each.start)
        return (
            self._mappings[index - 1] if index and address < self._mappings[index - 1].end else None
        )

    def image_at(self, mapping: Mapping, address: int) -> tuple[Image, int] | None:
        """With the address as that file has it. None for code that was made at run time."""
        path = mapping.path
        if path != _VDSO and (not mapping.inode or path.startswith(("/memfd:", "/dev/zero"))):
            return None
        if (key := (path, mapping.inode)) not in self._images:
            in_its_root = f"/proc/{self.pid}/root{path}"
            readable = in_its_root if os.path.exists(in_its_root) else path
            self._images[key] = _own_vdso() if path == _VDSO else Image(path, readable)
        image, offset = self._images[key], address - mapping.start + mapping.offset
        return image, image.elf.address_of(offset) or offset

    def locate(self, address: int) -> tuple[int, int, int] | None:
        if (mapping := self.mapping_at(address)) is None:
            return None
        if found := self.image_at(mapping, address):
            return found[0].place_in_frame_table(found[1])
        return self.generated.place_in_frame_table(address) or NO_FRAME_TABLE

    def read_memory(self, start: int, size: int) -> bytes:
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/mem", "rb", 0) as memory:
            return os.pread(memory.fileno(), size, start)
        return b""
