"""The pool of strings, and the map by which some parts of the file name theirs."""

from collections import Counter

from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.writing.draft import Draft, listed, pack

MOST_STRINGS = 2**24 - 1
KEPT_FOR_NAMES = 1 << 21
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 1 << 17, 256
_LONGEST = 1 << 24  # stock's allocator takes no more than one of its blocks
_PRESENT_IN_POOL = 3


def encoded(text: str) -> bytes:
    """Stock would stop at a NUL."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")


class Pool:
    """An index is a string's place plus one, and also its handle and key. 0 is the lack of one."""

    def __init__(self, lost: Counter[str]) -> None:
        self._lost, self._draft, self._count = lost, Draft(), 0
        self._recent: dict[str, int] = {}
        self._keys = {0: self.name("Frame")}
        self._blank = self.name("")

    def _add(self, text: str, most: int) -> int:
        if index := self._recent.get(text):
            return index
        if self._count >= most:
            self._lost["texts beyond the most that it takes"] += 1
            return self._blank
        if len(data := encoded(text)) > _LONGEST:
            self._lost["the ends of texts over 16 MiB"] += 1
            data = data[:_LONGEST]
        self._count += 1
        self._draft.write(pack("QQ", self._count, len(data)) + data)
        if len(self._recent) >= _MOST_REMEMBERED:
            self._recent.clear()
        if len(data) <= _LONGEST_REMEMBERED:
            self._recent[text] = self._count
        return self._count

    def name(self, text: str) -> int:
        return self._add(text, MOST_STRINGS)

    def text(self, text: str) -> int:
        """For what single events say, which must not crowd out the names."""
        return self._add(text, MOST_STRINGS - KEPT_FOR_NAMES)

    def reference(self, text: str | None) -> bytes:
        return bytes(9) if text is None else pack("QB", self.name(text) - 1, _PRESENT_IN_POOL)

    def key(self, text: str) -> int:
        """A new one each time, since stock tells plots and pools apart by their keys."""
        self._keys[len(self._keys)] = self.name(text)
        return len(self._keys) - 1

    def write(self, write: Write) -> None:
        write(pack("Q", self._count))
        self._draft.copy_to(write)
        write(listed(pack("QQ", *pair) for pair in self._keys.items()))
