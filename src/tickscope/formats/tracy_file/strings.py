"""The strings and source locations of a `.tracy` file, which all else refers to."""

import struct
from collections.abc import Callable

from tickscope.formats import _tracy_pool
from tickscope.formats.spill import Spill
from tickscope.formats.tracy_file.cursor import Cursor
from tickscope.model.tables import Site

FIRST_DYNAMIC_SITE = 1 << 15  # a location keeps its number as its site's id
UNKNOWN = "???"
SHORT_BYTES, _MOST_REPEATED_BYTES = 4096, 256 << 20
_PIECE_BYTES = 1 << 16
_LOCATION = "QB" * 3 + "II"


def site_of(location: int) -> int:
    return FIRST_DYNAMIC_SITE - location if location < 0 else location


def rgb(bgr: int) -> int | None:
    return int.from_bytes((bgr & 0xFFFFFF).to_bytes(3), "little") or None


def _indexes_of(wanted: set[int], handles: Spill) -> dict[int, int]:
    found: dict[int, int] = {}
    for offset in range(0, handles.size, _PIECE_BYTES):
        if not wanted.isdisjoint(some := memoryview(handles.read(offset, _PIECE_BYTES)).cast("Q")):
            numbered = enumerate(some, offset // 8 + 1)
            found |= {handle: index for index, handle in numbered if handle in wanted}
    return found


class Strings:
    """An index is a string's place in the pool plus one, or 0 for none."""

    def __init__(
        self,
        cursor: Cursor,
        count: int | None = None,
        after_pool: Callable[[], None] = lambda: None,
    ) -> None:
        """The last two are for a pass that adds strings, and so has read the count itself."""
        handles = self._read_pool(cursor, cursor.number() if count is None else count)
        self._room, self.cut_count = len(self._pool) + _MOST_REPEATED_BYTES, 0
        after_pool()
        keyed, threads = dict(cursor.items("QQ")), dict(cursor.items("QQ"))
        external = {tid: pair for tid, *pair in cursor.items("QQQ")}
        wanted = {*keyed.values(), *threads.values()}.union(*external.values())
        indexes = _indexes_of(wanted, handles)
        self._by_key = {key: indexes.get(handle, 0) for key, handle in keyed.items()}
        self.thread_names = {tid: self.indexed(indexes.get(h, 0)) for tid, h in threads.items()}
        self.external_names = {
            tid: [self.indexed(indexes.get(handle, 0)) for handle in pair]
            for tid, pair in external.items()
        }
        self.local_tids, self.external_tids = ([tid for (tid,) in cursor.items("Q")] for _ in "le")
        self._read_locations(cursor)

    def _read_pool(self, cursor: Cursor, count: int) -> Spill:
        """Returns the handles."""
        pool, handles, ends, self.count = Spill(), Spill(), Spill(), count
        ends.write(bytes(8))
        while left := count - handles.size // 8:
            used, *pieces = _tracy_pool.split(cursor.available(_PIECE_BYTES, 1), left, pool.size)
            cursor.skip(used)
            if not used:  # one that is longer than a piece
                handle, length = cursor.fields("8sQ")
                text = cursor.take(length)
                pieces = [handle, struct.pack("Q", pool.size + length), text]
            for spill, piece in zip((handles, ends, pool), pieces, strict=True):
                spill.write(piece)
        self._pool, self._ends = pool.view(), ends.view().cast("q")
        return handles

    def _read_locations(self, cursor: Cursor) -> None:
        static = {key: fields for key, *fields in cursor.items("Q" + _LOCATION)}
        keys = [key for (key,) in cursor.items("Q")]
        dynamic = list(cursor.items(_LOCATION))
        self.sites = {
            place: self._site(*static[key])
            for place, key in enumerate(keys[:FIRST_DYNAMIC_SITE])
            if key in static
        }
        for site_id, fields in enumerate(dynamic[:FIRST_DYNAMIC_SITE], FIRST_DYNAMIC_SITE + 1):
            self.sites[site_id] = self._site(*fields)
        self.location_count = len(keys) + len(dynamic)
        for _ in "cg":  # counts of CPU and GPU zones, which are only hints
            cursor.pass_over(10)

    def _site(self, *fields: int) -> Site:
        *references, line, color = fields
        name, function, file = map(self.referred, references[::2], references[1::2])
        return Site("zone", name or function or UNKNOWN, function, file, line, None, rgb(color))

    def indexed(self, index: int) -> str | None:
        if not 0 < index < len(self._ends):
            return None
        start, end = self._ends[index - 1], self._ends[index]
        if end - start > SHORT_BYTES:
            end = self._end_of(start, end)
        return str(self._pool[start:end], errors="backslashreplace")

    def _end_of(self, start: int, end: int) -> int:
        """Of a long string. A few bytes can name it again, so a small file could fill any disk."""
        length = end - start if end - start <= self._room else SHORT_BYTES
        self._room, self.cut_count = self._room - length, self.cut_count + (length < end - start)
        return start + length

    def index_of(self, value: int, flags: int) -> int:
        if not flags & 2:
            return 0
        return min(value + 1, len(self._ends)) if flags & 1 else self._by_key.get(value, 0)

    def referred(self, value: int, flags: int) -> str | None:
        return self.indexed(self.index_of(value, flags))

    def keyed(self, key: int) -> str:
        name = self.referred(key, 2)
        return UNKNOWN if name is None else name
