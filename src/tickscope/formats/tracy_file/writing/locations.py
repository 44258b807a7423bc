"""The two tables of source locations, whose numbers have only 16 bits."""

import numpy as np

from tickscope.formats.tracy_file.writing.draft import listed, pack
from tickscope.formats.tracy_file.writing.numbering import Numbering
from tickscope.formats.tracy_file.writing.origin import Origin
from tickscope.model.tables import Site
from tickscope.store.columns import Array

PER_TABLE = 32_766
_NEARLY_BLACK = 0x010101


def bgr(color: int | None) -> int:
    """To stock, 0 is no colour."""
    if color is None:
        return 0
    return int.from_bytes((color & 0xFFFFFF).to_bytes(3), "little") or _NEARLY_BLACK


def line_of(line: int | None) -> int:
    return line if line and 0 < line < 2**32 else 0


class Locations:
    """Dynamic ones are negative and go first. The last static one is for all that get none."""

    def __init__(self, origin: Origin) -> None:
        self._origin, self._entries = origin, list[bytes]()
        self._of_locks: dict[bytes, int] = {}
        self.shared, self.most = PER_TABLE, 2 * PER_TABLE - 1
        self.numbers = Numbering(self._assign)
        self._counts = {kind: np.zeros(1 << 16, np.int64) for kind in ("cpu", "gpu")}

    def _packed(self, site: Site) -> bytes:
        function = site.function or site.name
        texts = (None if site.name == function else site.name, function, site.file or "")
        references = b"".join(map(self._origin.pool.reference, texts))
        return references + pack("II", line_of(site.line), bgr(site.color))

    def _add(self, entry: bytes) -> int:
        self._entries.append(entry)
        count = len(self._entries)
        return -count if count <= PER_TABLE else count - PER_TABLE

    def _assign(self, site_id: int) -> int:
        return self._number(self._origin.defined("sites", site_id))

    def of_place(self, stack_id: int) -> int:
        """Of a stack's innermost frame, to mark a lock with."""
        frame = self._origin.defined("stack_frames", stack_id)
        return self._number(Site("lock", frame.function, frame.function, frame.file, frame.line))

    def _number(self, site: Site) -> int:
        if len(self._entries) >= self.most:
            self._origin.lose(f"source locations beyond {self.most:,}, whose zones keep names", 1)
            if len(self._entries) == self.most:
                self._add(self._packed(Site(name="<other locations>")))
            return self.shared
        if site.kind != "lock":
            return self._add(self._packed(site))
        # Each lock is a site, and one line may declare a million.
        entry = self._packed(site._replace(name=site.function or site.name))
        if entry not in self._of_locks:
            self._of_locks[entry] = self._add(entry)
        return self._of_locks[entry]

    def count(self, kind: str, numbers: Array) -> None:
        """Stock crashes on a zone whose location has no count."""
        self._counts[kind] += np.bincount(numbers & 0xFFFF, minlength=1 << 16)

    def tables(self) -> bytes:
        dynamic, static = self._entries[:PER_TABLE], self._entries[PER_TABLE:]
        parts = [
            listed(pack("Q", key) + entry for key, entry in enumerate(static, 1)),
            listed(pack("Q", key) for key in range(len(static) + 1)),
            listed(dynamic),
        ]
        for counts in self._counts.values():
            parts.append(listed(pack("HQ", key, counts[key]) for key in np.flatnonzero(counts)))
        return b"".join(parts)
