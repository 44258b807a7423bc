"""Names the native frames of a finished trace, from the files that this machine has."""

import os
import re
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tickscope.model.tables import Note, StackFrame
from tickscope.sampler.dwarf import Dwarf, Place
from tickscope.sampler.dwarf_helper import can_read_dwarf
from tickscope.sampler.images import Image, name_by_offset
from tickscope.sampler.symbol_rows import Loaded, loaded_images


class Resolver:
    """The first of `substitutions` that matches an image's path says where it is now."""

    def __init__(
        self, *, resolves: bool, forgets: bool, substitutions: Sequence[tuple[re.Pattern[str], str]]
    ) -> None:
        self._resolves, self._forgets, self._substitutions = resolves, forgets, substitutions
        self._loaded = defaultdict[str, list[Loaded]](list)
        self._images: dict[str, Image] = {}
        self._dwarfs: dict[int, Dwarf] = {}
        self.resolved: set[tuple[str, int]] = set()
        self.obstacles: set[str] = set()

    def learn(self, notes: Iterable[Note]) -> None:
        for loaded in loaded_images(notes):
            self._loaded[loaded.path].append(loaded)

    def frames(self, frame: StackFrame, offset: int | None) -> list[StackFrame] | None:
        """What replaces it, outermost first. `offset` is its address in its image, if known."""
        path, address = frame.image or "", frame.address or 0
        loaded = next(
            (each for each in self._loaded[path] if each.start <= address < each.end), None
        )
        if loaded:
            offset = address - loaded.bias
        if offset is None or (frame.line and not self._forgets):
            return None
        image = self._image(path, loaded.build_id if loaded else "") if self._resolves else None
        if image:
            if loaded and not loaded.was_read:
                offset = image.elf.address_of(offset) or offset
            symbol, places = image.symbol_at(offset), self._places(image, offset)
            if places or image.is_named(symbol):
                found = image.frames(symbol, places, address)
                if self._forgets or places or found[0].function != frame.function:
                    self.resolved.add((path, address))
                return found
        forgotten = StackFrame(0, name_by_offset(path, offset), None, None, path, address)
        return [forgotten] if self._forgets else None

    def _image(self, path: str, build_id: str) -> Image | None:
        if path not in self._images:
            moved = (old.sub(new, path) for old, new in self._substitutions if old.search(path))
            self._images[path] = Image(path, next(moved, path))
        image = self._images[path]
        if image.elf and build_id in ("", image.elf.build_id):
            return image
        if image.elf:
            self.obstacles.add(f"{image.readable} is another build than the one that was recorded")
        elif not path.startswith("["):  # such as the kernel
            self.obstacles.add(f"{image.readable} is missing or not ELF; -p says where it is now")
        return None

    def _places(self, image: Image, address: int) -> list[Place]:
        if (descriptor := image.dwarf_descriptor) is None:
            return []
        if not can_read_dwarf():
            self.obstacles.add("lines and inlined functions need `pip install tickscope[symbols]`")
            return []
        if descriptor not in self._dwarfs:
            file = open(os.dup(descriptor), "rb")  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._dwarfs[descriptor] = Dwarf(file)
        return self._dwarfs[descriptor].places(address)
