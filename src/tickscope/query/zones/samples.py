"""The samples that were taken while one zone was running."""

from functools import lru_cache

import numpy as np

from tickscope.query.lookups import Lookups
from tickscope.query.samples.totals import SampleTotals
from tickscope.query.statistics import Selection
from tickscope.query.tasks.turns import on_threads
from tickscope.query.timeline import Timeline
from tickscope.store import framing
from tickscope.store.columns import Array, pick, take
from tickscope.store.framing import Frame


class ZoneSamples(SampleTotals):
    """Each chunk of zones is followed by the chunks of samples that its calls overlap."""

    tag = framing.ZONES

    def __init__(self, lookups: Lookups, timeline: Timeline, selection: Selection, site_id: int):
        super().__init__(lookups, selection)
        self._timeline, self._site_ids = timeline, lookups.all_alike(site_id)
        self._size, self._has_read_last = self.reader.size, False
        self._chunks = list(filter(selection.overlaps, self.reader.frames(SampleTotals.tag)))
        self._bounds = np.array([(each.low, each.high) for each in self._chunks]).reshape(-1, 2).T
        self._load = lru_cache(8)(lambda frame: self.reader.rows("samples", frame))
        self._calls: dict[int, tuple[Array, Array]] = {}  # starts and ends, by thread
        self._covered_ns: dict[int, int] = {}  # so that nested calls count once

    def is_stale(self) -> bool:
        """Samples may be written after the zones that they belong to."""
        return self._has_read_last and not self._waiting and self.reader.size != self._size

    def plan(self, frames: list[Frame], *, is_first: bool) -> list[Frame]:
        return super().plan(frames, is_first=True) if is_first and self._chunks else []

    def advance(self, seconds: float) -> float:
        done = super().advance(seconds)
        if done < 1 or self._has_read_last:
            return done
        self._has_read_last = True
        self._expect(self._timeline.stacks_at(min(self.selection.end_ns, self.reader.end_ns)))
        return super().advance(0)

    def read(self, frame: Frame) -> None:
        if frame.tag == framing.ZONES:
            self._expect(self._slices_so_far(frame))
            return
        samples = self._load(frame)
        is_inside = np.zeros(len(samples["time_ns"]), bool)
        for track_id in self._calls.keys() & set(np.unique(samples["track_id"]).tolist()):
            rows = np.flatnonzero(samples["track_id"] == track_id)
            starts, ends = self._calls[track_id]
            times = np.maximum(samples["time_ns"][rows], self.selection.start_ns)
            calls = np.searchsorted(starts, times, "right") - 1
            is_inside[rows] = (calls >= 0) & (times < ends[calls])
        self.add(take(samples, is_inside))

    def _slices_so_far(self, frame: Frame) -> Array:
        """A running zone is known to have lasted only as far as its own track has come."""
        replayed = self.reader.replay(frame, rows=False)
        slices = replayed.slices_and_enclosing(Selection.start_ns).copy()
        running = slices[len(replayed.slices) :]
        for track_id in np.unique(running["owner"][np.isin(running["site_id"], self._site_ids)]):
            reached_ns = slices["end_ns"][slices["owner"] == track_id].max()
            running["end_ns"][running["owner"] == track_id] = reached_ns
        return slices

    def _expect(self, slices: Array) -> None:
        is_call = np.isin(slices["site_id"], self._site_ids)
        calls = pick(slices, is_call & self.selection.has_tracks(slices["owner"]))
        ran = on_threads(self.lookups, calls["owner"], calls["start_ns"], calls["end_ns"])
        self._calls = {}
        if not len(ran.starts):
            return
        order = np.lexsort((ran.starts, ran.track_ids))
        for own in np.split(order, np.flatnonzero(np.diff(ran.track_ids[order])) + 1):
            track_id, ends = int(ran.track_ids[own[0]]), np.maximum.accumulate(ran.ends[own])
            covered_ns = self._covered_ns.get(track_id, Selection.start_ns)
            self._calls[track_id] = np.maximum(ran.starts[own], covered_ns), ends
            self._covered_ns[track_id] = max(covered_ns, int(ends[-1]))
        first_ns = min(starts[0] for starts, _ in self._calls.values())
        overlaps = (self._bounds[1] >= first_ns) & (self._bounds[0] <= ran.ends.max())
        self._waiting.extendleft(self._chunks[place] for place in np.flatnonzero(overlaps)[::-1])
