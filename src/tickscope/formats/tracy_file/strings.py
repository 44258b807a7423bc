"""The strings and source locations of a `.tracy` file, which all else refers to."""

from array import array

from tickscope.formats.spill import Spill
from tickscope.formats.tracy_file.cursor import Cursor
from tickscope.model.tables import Site

FIRST_DYNAMIC_SITE = 1 << 15  # a location keeps its number as its site's id
UNKNOWN = "???"
_LOCATION = "QB" * 3 + "II"


def site_of(location: int) -> int:
    return FIRST_DYNAMIC_SITE - location if location < 0 else location


def rgb(bgr: int) -> int | None:
    return int.from_bytes((bgr & 0xFFFFFF).to_bytes(3), "little") or None


class Strings:
    """An index is a string's place in the pool plus one, or 0 for none."""

    def __init__(self, cursor: Cursor) -> None:
        handles = self._read_pool(cursor)
        keyed, threads = dict(cursor.items("QQ")), dict(cursor.items("QQ"))
        external = {tid: pair for tid, *pair in cursor.items("QQQ")}
        wanted = {*keyed.values(), *threads.values()}.union(*external.values())
        indexes = {handle: index for index, handle in enumerate(handles, 1) if handle in wanted}
        self._by_key = {key: indexes.get(handle, 0) for key, handle in keyed.items()}
        self.thread_names = {tid: self.indexed(indexes.get(h, 0)) for tid, h in threads.items()}
        self.external_names = {
            tid: [self.indexed(indexes.get(handle, 0)) for handle in pair]
            for tid, pair in external.items()
        }
        self.local_tids, self.external_tids = ([tid for (tid,) in cursor.items("Q")] for _ in "le")
        self._read_locations(cursor)

    def _read_pool(self, cursor: Cursor) -> "array[int]":
        spill, handles, self._ends = Spill(), array("Q"), array("q", [0])
        for _ in cursor.each():
            handle, length = cursor.fields("QQ")
            spill.write(cursor.take(length))
            handles.append(handle)
            self._ends.append(spill.size)
        self._pool = spill.view()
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
        data = self._pool[self._ends[index - 1] : self._ends[index]]
        return str(data, errors="backslashreplace")

    def index_of(self, value: int, flags: int) -> int:
        if not flags & 2:
            return 0
        return min(value + 1, len(self._ends)) if flags & 1 else self._by_key.get(value, 0)

    def referred(self, value: int, flags: int) -> str | None:
        return self.indexed(self.index_of(value, flags))

    def keyed(self, key: int) -> str:
        name = self.referred(key, 2)
        return UNKNOWN if name is None else name
