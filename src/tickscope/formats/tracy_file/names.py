"""The strings, threads and source locations of a `.tracy` file, which all else refers to."""

from array import array
from functools import cached_property

import numpy as np

from tickscope.formats.sink import Sink
from tickscope.formats.spill import Spill
from tickscope.formats.tracy_file.payload import Payload, layout
from tickscope.model.tables import Site, Track
from tickscope.store.columns import Array, Texts

PROCESS_ID = 1
# A location keeps its number as its site's id, and a thread its place in the file's table.
FIRST_DYNAMIC_SITE, FIRST_OTHER_SITE = 1 << 15, (1 << 16) + 1
_FIRST_OTHER_TRACK = 1 << 16
_UNKNOWN = "???"
_LOCATION = "QB" * 3 + "II"
_PAIR, _KEY = layout("key:u8 handle:u8"), layout("key:u8")


def site_of(location: int) -> int:
    return FIRST_DYNAMIC_SITE - location if location < 0 else location


def rgb(bgr: int) -> int | None:
    return int.from_bytes((bgr & 0xFFFFFF).to_bytes(3), "little") or None


class Names:
    def __init__(self, payload: Payload, sink: Sink) -> None:
        self._sink = sink
        self._read_pool(payload)
        self._by_key = self._read_map(payload)
        self._thread_names = self._read_map(payload)
        external = (payload.fields("QQQ") for _ in payload.each())
        self._external_names = {
            tid: (self._of_handle(a), self._of_handle(b)) for tid, a, b in external
        }
        self.local_tids, self.external_tids = (
            [key for batch in payload.records(_KEY) for key in batch["key"].tolist()] for _ in "le"
        )
        self._tracks: dict[int, int] = {}
        self._places = {
            tid: place for place, tid in enumerate(self.local_tids[:_FIRST_OTHER_TRACK]) if place
        }
        self._next_local, self._next_other = max(len(self.local_tids), 1), _FIRST_OTHER_TRACK
        self._read_locations(payload)

    def _read_pool(self, payload: Payload) -> None:
        spill, handles, ends = Spill(), array("Q"), array("q", [0])
        for _ in payload.each():
            handle, length = payload.fields("QQ")
            spill.write(payload.take(length))
            handles.append(handle)
            ends.append(spill.size)
        self._pool, self._ends = spill.mapped(), np.frombuffer(ends, np.int64)
        self._handles = np.frombuffer(handles, np.uint64)
        self._handle_order = np.argsort(self._handles)

    def _place_of_handle(self, handle: int) -> int:
        order, wanted = self._handle_order, np.uint64(handle)
        place = np.searchsorted(self._handles, wanted, sorter=order)
        return (
            int(order[place])
            if place < len(order) and self._handles[order[place]] == wanted
            else -1
        )

    def _of_handle(self, handle: int) -> str | None:
        return self.indexed(self._place_of_handle(handle) + 1)

    def _read_map(self, payload: Payload) -> dict[int, int]:
        return {key: handle for batch in payload.records(_PAIR) for key, handle in batch.tolist()}

    def _read_locations(self, payload: Payload) -> None:
        static = {payload.number(): self._location(payload) for _ in payload.each()}
        keys = [key for batch in payload.records(_KEY) for key in batch["key"].tolist()]
        dynamic = [self._location(payload) for _ in payload.each()]
        self.sites = {
            place: static[key]
            for place, key in enumerate(keys[:FIRST_DYNAMIC_SITE])
            if key in static
        }
        self.sites |= dict(enumerate(dynamic[:FIRST_DYNAMIC_SITE], FIRST_DYNAMIC_SITE + 1))
        for site_id, site in self.sites.items():
            self._sink.writer.define("sites", site_id, site)
        self._sink.writer.note("tracy_locations", len(keys) + len(dynamic))
        for _ in "cg":  # counts of CPU and GPU zones, which are only hints
            for _ in payload.records(layout("location:i2 count:u8")):
                pass

    def _location(self, payload: Payload) -> Site:
        *references, line, color = payload.fields(_LOCATION)
        name, function, file = map(self.referred, references[::2], references[1::2])
        return Site("zone", name or function or _UNKNOWN, function, file, line, None, rgb(color))

    def indexed(self, index: int) -> str | None:
        """By its place in the pool plus one."""
        if not 0 < index < len(self._ends):
            return None
        return (
            self._pool[self._ends[index - 1] : self._ends[index]]
            .tobytes()
            .decode(errors="backslashreplace")
        )

    def texts(self, indexes: Array) -> Texts:
        """The same for many. Those that are missing are empty."""
        indexes = np.where((indexes > 0) & (indexes < len(self._ends)), indexes, 0)
        starts, ends = self._ends[np.maximum(indexes - 1, 0)], self._ends[indexes]
        pool = self._pool.data
        return Texts(
            ends - starts,
            b"".join(map(pool.__getitem__, map(slice, starts.tolist(), ends.tolist()))),
        )

    def index_of(self, value: int, flags: int) -> int:
        if not flags & 2:
            return 0
        if flags & 1:
            return min(value + 1, len(self._ends))
        return self._place_of_handle(self._by_key[value]) + 1 if value in self._by_key else 0

    def referred(self, value: int, flags: int) -> str | None:
        return self.indexed(self.index_of(value, flags))

    def keyed(self, key: int) -> str:
        name = self.referred(key, 2)
        return _UNKNOWN if name is None else name

    def track(self, tid: int, kind: str = "thread") -> int:
        """Of a thread of the program."""
        if tid not in self._tracks:
            if tid not in self._places:
                self._places[tid], self._next_local = self._next_local, self._next_local + 1
            place = self._places[tid]
            self._tracks[tid] = place if place < _FIRST_OTHER_TRACK else self.other_track(Track())
            self._define_thread(tid, kind)
        elif kind != "thread":
            self._define_thread(tid, kind)
        return self._tracks[tid]

    def _define_thread(self, tid: int, kind: str) -> None:
        name = self._of_handle(self._thread_names[tid]) if tid in self._thread_names else None
        if name in (None, str(tid)):
            external = self._external_names.get(tid, (None, None))[1]
            name = f"thread {tid}" if external in (None, _UNKNOWN) else external
        self._sink.writer.define(
            "tracks", self._tracks[tid], Track(PROCESS_ID, name or "", kind, tid % 2**63)
        )

    def is_own(self, tid: int) -> bool:
        return tid in self._tracks

    def tracks_at(self, places: Array) -> Array:
        """By their places in the file's table of threads."""
        distinct, members = np.unique(places, return_inverse=True)
        tids = self.local_tids
        found = [
            self.track(tids[place]) if 0 < place < len(tids) else 0 for place in distinct.tolist()
        ]
        return np.array(found, np.int64)[members]

    @cached_property
    def process_track(self) -> int:
        """For what belongs to no thread."""
        return self.other_track(Track(PROCESS_ID, "process", "process"))

    def other_track(self, track: Track) -> int:
        self._next_other += 1
        self._sink.writer.define("tracks", self._next_other, track)
        return self._next_other

    def external_track(self, tid: int, pid: int) -> Track:
        """A thread of another program, which shared the machine."""
        process, name = (
            None if each == _UNKNOWN else each
            for each in self._external_names.get(tid, (None, None))
        )
        return Track(
            0, f"{process or f'pid {pid}'}: {name or f'thread {tid}'}", "external", tid % 2**63
        )
