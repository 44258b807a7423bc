"""The tables of threads: the program's own, and all that were on a CPU."""

from itertools import count

from tickscope.formats.tracy_file.writing.draft import listed, pack
from tickscope.formats.tracy_file.writing.numbering import Numbering
from tickscope.formats.tracy_file.writing.origin import Origin
from tickscope.model.tables import Track

SHARED_PLACE = 65_534  # the last, for all threads that get none of their own
_FIRST_MADE_UP = 1 << 32  # where stock's fibers begin
_NO_THREADS = ("gpu", "external", "process")
_OTHERS = -1


class Threads:
    def __init__(self, origin: Origin) -> None:
        self._origin, self._taken = origin, {0}
        self._made_up = count(_FIRST_MADE_UP)
        self.tids = Numbering(self._assign_tid)
        self.places, self.cpu_places = Numbering(self._assign_place), Numbering(self._assign_cpu)
        self.track_ids, self._on_cpus = [0], [0]  # by place; the first is a placeholder
        tracks = origin.definitions["tracks"]
        for track_id in sorted(tracks, key=lambda key: (tracks[key].kind != "thread", key)):
            if tracks[track_id].kind not in _NO_THREADS:
                self.places.one(track_id)

    def track(self, track_id: int) -> Track:
        if track_id == _OTHERS:
            return Track(name="other threads")
        track: Track = self._origin.defined("tracks", track_id)
        return track

    def tid_at(self, place: int) -> int:
        return self.tids.one(self.track_ids[place])

    def _assign_tid(self, track_id: int) -> int:
        """Systems use ids again, and hosts share them."""
        tid = max(self.track(track_id).tid or 0, 0)
        while tid in self._taken:
            tid = next(self._made_up)
        self._taken.add(tid)
        return tid

    def _assign_place(self, track_id: int) -> int:
        if len(self.track_ids) < SHARED_PLACE:
            self.tids.one(track_id)
            self.track_ids.append(track_id)
        else:
            self._origin.lose(f"threads beyond {SHARED_PLACE - 1:,}, which share one", 1)
            self.track_ids[SHARED_PLACE:] = [_OTHERS]
        return len(self.track_ids) - 1

    def _assign_cpu(self, track_id: int) -> int:
        if len(self._on_cpus) > SHARED_PLACE:
            return 0
        self._on_cpus.append(track_id)
        return len(self._on_cpus) - 1

    def _title(self, track_id: int) -> int:
        track = self.track(track_id)
        return self._origin.pool.name(self._origin.titled(track.process_id, track.name))

    def _external_names(self, track_id: int) -> list[int]:
        track = self.track(track_id)
        if track.kind == "external":
            program, _, name = track.name.rpartition(": ")
        else:
            program, name = self._origin.defined("processes", track.process_id).name, track.name
        return [self._origin.pool.name(each or "???") for each in (program, name)]

    def tables(self) -> bytes:
        """Their names, and the threads at each place."""
        own, others, tid = self.track_ids[1:], self._on_cpus[1:], self.tids.one
        return b"".join(
            [
                listed(pack("QQ", tid(each), self._title(each)) for each in own),
                listed(pack("QQQ", tid(each), *self._external_names(each)) for each in others),
                *(listed(pack("Q", n) for n in (0, *map(tid, ids))) for ids in (own, others)),
            ]
        )

    def pids(self) -> bytes:
        processes, pairs = self._origin.processes, []
        for track_id in sorted({*self.track_ids[1:], *self._on_cpus[1:]}):
            if process := processes.get(self.track(track_id).process_id):
                pairs.append(pack("Qq", self.tids.one(track_id), process.pid))
        return listed(pairs)
