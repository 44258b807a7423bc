"""Where the time of one period went: by path of zones, and by what the track was doing."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import Process, Track
from tickscope.query.explaining.excerpt import Excerpt
from tickscope.query.explaining.periods import Period
from tickscope.query.explaining.strand import AWAITING, LOCK, QUEUED, STATES, Strand, strand_of
from tickscope.store import _kernels, framing, zone_chunks, zone_layout
from tickscope.store.columns import Array, pick

Path = tuple[int, ...]  # site ids from the outside in; () is the time in no zone
_MOST_PATHS = 50_000


class Call(NamedTuple):
    dur_ns: int
    start_ns: int
    zone_id: int


class Anatomy:
    """`read` fills it. A period of any size takes the memory of one chunk."""

    def __init__(self, excerpt: Excerpt, period: Period) -> None:
        self._excerpt, self.period, self.slice_count = excerpt, period, 0
        excerpt.move(period.start_ns, period.end_ns)
        self.strand: Strand = strand_of(excerpt, period.track_id, period.start_ns, period.end_ns)
        self.own: dict[Path, Array] = {}  # the time of each state, less that of inner zones
        self.calls = Counter[Path]()
        self.longest: dict[Path, Call] = {}
        self.cell_paths: list[Path] = []

        amounts = self.strand.amounts()
        self._reached = np.pad(np.cumsum(amounts, axis=1), ((0, 0), (1, 0)))
        self._paths, self._around = _kernels.CallPaths(_MOST_PATHS), 0
        self._totals = np.zeros((0, len(STATES) + 1))  # and the calls, by the number of the path
        self._longest: dict[int, Call] = {}
        self._cell_numbers, self._cell_lanes = np.zeros((2, len(self.strand.states)), np.int64)

    def read(self) -> Iterator[None]:
        excerpt, period = self._excerpt, self.period
        running = np.empty(0, zone_layout.SLICE)
        excerpt.move(period.start_ns, period.end_ns)
        for chunk in excerpt.frames(framing.ZONES):
            replayed = excerpt.replay(chunk, rows=False)
            ended, after = (
                pick(each, each["owner"] == period.track_id)
                for each in (
                    replayed.slices,
                    zone_chunks.running_slices(replayed.nesting, period.end_ns + 1),
                )
            )
            if len(ended) or len(after):
                self._add(np.concatenate([ended, after]), len(ended))
                running = after
            yield
        self._add(running, len(running))
        self._name_paths()

    def _through_awaits(self, slices: Array) -> Array:
        """The ends of slices, with a task's zones going on until it is resumed."""
        ends: Array = slices["end_ns"].copy()
        starts, resumes = self.strand.stretches(
            np.isin(self.strand.states, (AWAITING, QUEUED, LOCK))
        )
        parked = np.flatnonzero(slices["flags"] & zone_layout.FLAG_SUSPENDED)
        if len(starts) and len(parked):
            gaps = np.searchsorted(starts, ends[parked], "right") - 1
            ends[parked] = np.maximum(ends[parked], np.where(gaps >= 0, resumes[gaps], 0))
        return ends

    def _add(self, slices: Array, count: int) -> None:
        """Those past the first `count` are there as parents only."""
        period, edges = self.period, self.strand.edges
        numbers = np.frombuffer(self._paths.number(slices), np.uint32)[:count]
        slices, self.slice_count = slices[:count], self.slice_count + count
        ends, begins = self._through_awaits(slices), slices["start_ns"]
        kept = np.flatnonzero((ends > period.start_ns) & (begins < period.end_ns) & (numbers > 0))
        if not len(kept):
            return
        slices, numbers, ends = pick(slices, kept), numbers[kept].astype(np.intp), ends[kept]
        begins, lanes = slices["start_ns"], slices["lane"].astype(np.int64)
        is_around = (begins <= period.start_ns) & (ends >= period.end_ns)
        is_around &= ends - begins > period.dur_ns
        self._around = max(self._around, int(lanes[is_around].max(initial=-1)) + 1)

        size = max(len(self._totals), int(numbers.max()) + 1)
        self._totals = np.pad(self._totals, ((0, size - len(self._totals)), (0, 0)))
        for state in np.flatnonzero(self._reached[:, -1]).tolist():
            before, after = (np.interp(t, edges, self._reached[state]) for t in (begins, ends))
            self._totals[:, state] += np.bincount(numbers, after - before, size)
        is_call = (begins >= period.start_ns) & (slices["flags"] & zone_layout.FLAG_RESUMED == 0)
        self._totals[:, -1] += np.bincount(numbers, is_call, size)

        starts, ends = np.maximum(begins, period.start_ns), np.minimum(ends, period.end_ns)
        self._note_longest(numbers, starts, ends - starts, slices["id"])
        firsts, lasts = np.searchsorted(self.strand.middles, [starts, ends])
        covering = np.flatnonzero(lasts > firsts)
        for lane in np.unique(lanes[covering]).tolist():
            own = covering[lanes[covering] == lane]
            counts = lasts[own] - firsts[own]
            cells = np.arange(counts.sum()) + np.repeat(
                firsts[own] - counts.cumsum() + counts, counts
            )
            is_deeper = self._cell_lanes[cells] <= lane
            self._cell_numbers[cells[is_deeper]] = np.repeat(numbers[own], counts)[is_deeper]
            self._cell_lanes[cells[is_deeper]] = lane + 1

    def _note_longest(self, numbers: Array, starts: Array, lengths: Array, ids: Array) -> None:
        longest = np.zeros(len(self._totals), np.int64)
        np.maximum.at(longest, numbers, lengths)
        rows = np.flatnonzero(lengths == longest[numbers])
        rows = rows[np.unique(numbers[rows], return_index=True)[1]]
        for number, *call in zip(
            *(c[rows].tolist() for c in (numbers, lengths, starts, ids)), strict=True
        ):
            self._longest[number] = max(Call(*call), self._longest.get(number, Call(0, 0, -1)))

    def _name_paths(self) -> None:
        """Zones around the whole period say where it was, not what it did, and are left out."""
        parents, site_ids = np.frombuffer(self._paths.export(), np.uint32).reshape(-1, 2).T
        site_ids = self._excerpt.lookups.first_alike(site_ids)
        left_out = self.period.depth if self.period.depth >= 0 else self._around
        totals = np.pad(self._totals, ((0, len(parents) + 1 - len(self._totals)), (0, 0)))
        totals[0, :-1] = self._reached[:, -1]
        own = totals[:, :-1].copy()
        np.subtract.at(own, parents, totals[1:, :-1])
        depths, paths = [0], [Path()]
        for parent, site_id in zip(parents.tolist(), site_ids.tolist(), strict=True):
            depths.append(depths[parent] + 1)
            path = (*paths[parent], site_id) if depths[-1] > left_out else ()
            paths.append(path[: path.index(site_id) + 1] if path else ())  # recursion is folded
        for number in [0, *self._longest]:
            path = paths[number]
            self.own[path] = self.own.get(path, 0) + np.maximum(own[number], 0)
            if path:
                self.calls[path] += int(totals[number, -1])
                self.longest[path] = max(
                    self._longest[number], self.longest.get(path, Call(0, 0, -1))
                )
        self.cell_paths = [paths[number] for number in self._cell_numbers.tolist()]


def likeliest_track(excerpt: Excerpt, process_id: int, periods: list[Period]) -> int:
    """For frames that were marked by nobody knows whom: the track whose zones keep to them."""
    tracks: dict[int, Track] = excerpt.definitions["tracks"]
    own = [key for key, track in tracks.items() if track.process_id == process_id]
    inside, across = Counter[int](), Counter[int]()
    for period in periods:
        excerpt.move(period.start_ns, period.end_ns)
        for chunk in excerpt.frames(framing.ZONES)[:4]:
            slices = excerpt.replay(chunk, rows=False).slices
            starts, ends = slices["start_ns"], slices["end_ns"]
            lengths = np.minimum(ends, period.end_ns) - np.maximum(starts, period.start_ns)
            is_near = (lengths > 0) & (lengths <= period.dur_ns) & np.isin(slices["owner"], own)
            is_near &= (starts >= period.start_ns) | (ends <= period.end_ns)
            # The zone in which a frame is marked reaches just past it.
            fits = ends - starts - lengths <= period.dur_ns // 50
            for counter, rows in (inside, is_near & fits), (across, is_near & ~fits):
                cover = np.bincount(slices["owner"][rows], lengths[rows])
                counter.update({key: int(cover[key]) for key in np.flatnonzero(cover).tolist()})
    pid = excerpt.definitions["processes"].get(process_id, Process()).pid
    threads = [key for key in own if tracks[key].kind == "thread"]
    main = next((key for key in threads if tracks[key].tid == pid), threads[0] if threads else 0)
    scores = {key: inside[key] - 2 * across[key] for key in inside}
    best = max(scores, key=scores.__getitem__, default=main)
    return main if 10 * scores.get(main, 0) >= scores.get(best, 0) else best
