"""Gives a trace the sites and tracks of a `.tracy` file."""

from functools import cached_property

import numpy as np

from tickscope.formats.sink import Sink, check_track_count
from tickscope.formats.tracy_file.cursor import Cursor
from tickscope.formats.tracy_file.strings import SHORT_BYTES, UNKNOWN, Strings
from tickscope.model.tables import Track
from tickscope.store.columns import Array, Texts

PROCESS_ID = 1
FIRST_OTHER_SITE = (1 << 16) + 1
_FIRST_OTHER_TRACK = 1 << 16  # a thread keeps its place in the file's table as its id


class Names(Strings):
    def __init__(self, cursor: Cursor, sink: Sink) -> None:
        super().__init__(cursor)
        self._sink = sink
        self._tracks: dict[int, int] = {}
        self._places = {
            tid: place for place, tid in enumerate(self.local_tids[:_FIRST_OTHER_TRACK]) if place
        }
        self._next_local, self._next_other = max(len(self.local_tids), 1), _FIRST_OTHER_TRACK
        for site_id, site in self.sites.items():
            sink.writer.define("sites", site_id, site)
        sink.writer.note("tracy_locations", self.location_count)

    def texts(self, indexes: Array) -> Texts:
        """Those that are missing are empty."""
        bounds = np.frombuffer(self._ends, np.int64)
        indexes = np.where((indexes > 0) & (indexes < len(bounds)), indexes, 0)
        starts, ends = bounds[np.maximum(indexes - 1, 0)], bounds[indexes]
        for place in np.flatnonzero(ends - starts > SHORT_BYTES).tolist():
            ends[place] = self._end_of(int(starts[place]), int(ends[place]))
        pieces = map(self._pool.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        return Texts(ends - starts, b"".join(pieces))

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
        name = self.thread_names.get(tid)
        if name in (None, str(tid)):
            external = self.external_names.get(tid, (None, None))[1]
            name = f"thread {tid}" if external in (None, UNKNOWN) else external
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
        check_track_count(self._sink.writer)
        return self._next_other

    def external_track(self, tid: int, pid: int) -> Track:
        """A thread of another program, which shared the machine."""
        process, name = (
            None if each == UNKNOWN else each for each in self.external_names.get(tid, (None, None))
        )
        return Track(
            0, f"{process or f'pid {pid}'}: {name or f'thread {tid}'}", "external", tid % 2**63
        )
