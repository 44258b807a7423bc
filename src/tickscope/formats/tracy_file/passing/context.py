"""What the passes over all parts of the file share."""

from collections import Counter
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.passing.copying import CopyingCursor
from tickscope.formats.tracy_file.passing.renaming import Renaming
from tickscope.formats.tracy_file.strings import Strings

EMPTY = bytes(8)  # a list


class Changes(NamedTuple):
    newest: versions.Version = versions.NEWEST  # an older file keeps its version
    without: Collection[str] = ()  # names of stored tables, and "sources"
    image_dictionary: bool = False
    more_sources: bool = False
    renaming: Renaming | None = None


class Context(CopyingCursor):
    strings: Strings

    def __init__(self, file: BinaryIO, write: Write, changes: Changes) -> None:
        super().__init__(file, write)
        self.changes, self.lost = changes, Counter[str]()
        with self.dropping():
            self.old_version = self.version()
        self.new_version = min(self.old_version, changes.newest)
        self.insert(b"tracy" + bytes(self.new_version))
        self.file_indexes: set[int] = set()  # of the files that frames and symbols name

    def pass_strings(self) -> None:
        added = self.changes.renaming.pool_entries() if self.changes.renaming else []
        with self.dropping():
            count = self.number()
        self.put("Q", count + len(added))
        self.strings = Strings(self, count, lambda: self.insert(b"".join(added)))

    def had(self, since: versions.Version) -> bool:
        return self.old_version >= since

    def loses(self, since: versions.Version) -> bool:
        return self.old_version >= since > self.new_version

    def part(self, name: str, instead: bytes = EMPTY) -> AbstractContextManager[None]:
        """One that can be stripped."""
        return self.dropping(name in self.changes.without, instead)
