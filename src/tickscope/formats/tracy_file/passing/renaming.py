"""New names for a file's native frames.

Their strings belong in the pool, which comes before the frames. So a first pass finds the names,
and a second writes them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tickscope.formats.tracy_file.cursor import packing
from tickscope.formats.tracy_file.unresolved import PAGE_BYTES, UNRESOLVED
from tickscope.model.tables import StackFrame

if TYPE_CHECKING:
    from tickscope.formats.merging.renaming import Resolver
    from tickscope.formats.tracy_file.strings import Strings

_MOST_INLINED, _LARGEST_OFFSET, _MOST_STRINGS = 255, 1 << 32, 2**24 - 1
_FIRST_HANDLE = 0xFE << 56  # stock's are pointers
_NO_FILE = "[unknown]"

Entry = tuple[Any, ...]  # a function, a file, a line and the address of a symbol


class Renaming:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self._indexes: dict[str, int] = {}
        self.files: set[str | None] = set()
        self._entries: dict[int, list[Entry]] = {}  # by frame id
        self._by_symbol: dict[tuple[bytes, int], Entry] = {}

    def pool_entries(self) -> list[bytes]:
        texts = (text.encode(errors="backslashreplace") for text in self._indexes)
        return [
            packing("QQ").pack(handle, len(text)) + text
            for handle, text in enumerate(texts, _FIRST_HANDLE)
        ]

    def _index(self, strings: Strings, text: str) -> bytes:
        index = self._indexes.setdefault(text, strings.count + len(self._indexes) + 1)
        return (index if index <= _MOST_STRINGS else 0).to_bytes(3, "little")

    def entries(
        self, strings: Strings, address: int, image: bytes, old: list[Entry]
    ) -> list[Entry]:
        """Inlined functions come first."""
        if old and address not in self._entries:
            self._entries[address] = self._find(strings, address, image, old[-1]) or old
        return self._entries.get(address, old)

    def _find(self, strings: Strings, address: int, image: bytes, old: Entry) -> list[Entry]:
        function, file, path = (
            strings.indexed(int.from_bytes(each, "little")) for each in (*old[:2], image)
        )
        line, offset = old[2:]
        # A frame that was resolved late still has an offset where others have their symbol.
        was_late = offset < min(address, _LARGEST_OFFSET) and (address - offset) % PAGE_BYTES == 0
        if not offset or not (function == UNRESOLVED or was_late):
            return []
        frame = StackFrame(0, function or "", file, line, path, address)
        frames = (self.resolver.frames(frame, offset) or [])[:_MOST_INLINED]
        self.files.update(each.file for each in frames)
        found = [
            (
                # Stock knows a forgotten frame by this name.
                self._index(strings, UNRESOLVED if _is_forgotten(each, offset) else each.function),
                self._index(strings, each.file or _NO_FILE),
                (each.line or 0) % 2**32,
                offset,
            )
            for each in frames
        ]
        if found:
            self._by_symbol[image, offset] = found[0]
        return found[::-1]

    def symbol(self, image: bytes, address: int) -> Entry | None:
        return self._by_symbol.get((image, address))


def _is_forgotten(frame: StackFrame, offset: int) -> bool:
    return frame.function.endswith(f"+{offset:#x}")
