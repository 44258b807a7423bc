"""The definitions of sites as they were read, from which a later collector gets the same ids."""

import contextlib
import marshal
import os
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from tickscope.model.channel import SITE_KINDS

Entry = tuple[int, int, list[Any]]  # the recorder's site, the process that defined it, its fields

_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW


def is_stack(fields: list[Any]) -> bool:
    return SITE_KINDS[fields[0] & 0xFF] == "stack"


class SiteJournal:
    def __init__(self, path: str) -> None:
        self._path = path
        self._unsaved: list[Entry] = []
        self._counts = Counter[int]()  # by process

    def add(self, entry: Entry) -> None:
        self._unsaved.append(entry)
        self._counts[entry[1]] += 1

    def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, []
        if unsaved:
            with (
                contextlib.suppress(OSError),
                open(os.open(self._path, _FLAGS, 0o600), "ab") as file,
            ):
                marshal.dump(unsaved, file)

    def entries(self) -> Iterator[Entry]:
        with contextlib.suppress(OSError), open(self._path, "r+b") as file:
            while os.fstat(file.fileno()).st_uid == os.geteuid():
                whole = file.tell()
                try:
                    entries = marshal.load(file)
                except (EOFError, ValueError):
                    file.truncate(whole)
                    break
                yield from entries

    def compact(self, needed: Container[int]) -> list[int]:
        """Drops the entries of other processes once they are half. Returns their sites.

        Ids go by the order of first mention, so the first entry of each kind stays. So do those
        of an earlier collector, which alone knew who had inherited them.
        """
        gone = {key for key in self._counts if key and key not in needed}
        if 2 * sum(map(self._counts.__getitem__, gone)) <= self._counts.total():
            return []
        self.save()
        kept, dropped, seen = list[Entry](), [], set[tuple[Any, ...]]()
        for site, process_id, fields in self.entries():
            is_first = not is_stack(fields) and tuple(fields) not in seen
            if is_first:
                seen.add(tuple(fields))
            if process_id not in gone or is_first:
                kept.append((site, process_id * (process_id not in gone), fields))
            else:
                dropped.append(site)
        draft = self._path + ".new"
        try:
            with open(os.open(draft, _FLAGS | os.O_TRUNC, 0o600), "ab") as file:
                marshal.dump(kept, file)
            os.replace(draft, self._path)
        except OSError:
            return []
        for key in gone:
            del self._counts[key]
        self._counts[0] = sum(not entry[1] for entry in kept)
        return dropped
