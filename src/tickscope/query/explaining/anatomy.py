"""Where the time of one period went: by path of zones, and by what the track was doing."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickscope.model.tables import Process, Track
from tickscope.query.explaining.excerpt import Excerpt
from tickscope.query.explaining.paths import Paths
from tickscope.query.explaining.periods import Period
from tickscope.query.explaining.strand import AWAITING, LOCK, QUEUED, STATES, Strand, strand_of
from tickscope.query.rows import annotations
from tickscope.store import framing, zone_chunks, zone_layout
from tickscope.store.columns import Array, pick, widened

_UNWINDING_NS = 200_000  # an `await` suspends a zone a little before its task's turn ends
_LONG_SHARE = 0.05  # of a period; shorter slices do not count towards its label


class Anatomy:
    """`read` fills it. A period of any size takes the memory of one chunk."""

    def __init__(self, excerpt: Excerpt, paths: Paths, period: Period) -> None:
        self._excerpt, self.period, self.slice_count = excerpt, period, 0
        excerpt.move(period.start_ns, period.end_ns)
        self.strand: Strand = strand_of(excerpt, period.track_id, period.start_ns, period.end_ns)
        self._reached = np.pad(np.cumsum(self.strand.amounts(), axis=1), ((0, 0), (1, 0)))
        self._paths, self._around = paths, 0
        self._totals = np.zeros((len(STATES) + 1, 1))  # and the calls, by stack
        self._longest = np.empty((3, 0), np.int64)  # the stack, start and length of some slices
        self._cell_numbers, self._cell_lanes = np.zeros((2, len(self.strand.states)), np.int64)
        self._covers = Counter[tuple[int, int]]()  # by lane and zone
        # By path: the time in each state less that of inner zones, and the calls.
        self.own: Array = np.zeros((len(STATES), 1))
        self.calls: Array = np.zeros(1)
        self.cell_paths = self._cell_numbers

    def longest(self, is_wanted: Array) -> tuple[int, int, int] | None:
        """The path, start and end of the longest slice of these paths."""
        paths, starts, lengths = self._longest[:, is_wanted[self._longest[0]]]
        if not len(paths):
            return None
        place = lengths.argmax()
        return int(paths[place]), int(starts[place]), int(starts[place] + lengths[place])

    def label(self) -> str | None:
        """The outermost among the zones that fill most of the period: its request's, say."""
        period = self.period
        zone_ids = [period.zone_id] * (period.depth >= 0) or [
            zone_id
            for (lane, zone_id), ns in sorted(self._covers.items())
            if lane >= self._around and 2 * ns > period.dur_ns
        ]
        distinct = np.unique(np.array(zone_ids, np.int64))
        said = annotations(self._excerpt.lookups, distinct, ("label",))["label"]
        labels = dict(zip(distinct.tolist(), said.tolist(), strict=True))
        return next(filter(None, map(labels.get, zone_ids)), None)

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
        is_parked = slices["flags"] & zone_layout.FLAG_SUSPENDED != 0
        parked = np.flatnonzero(is_parked & (ends >= self.period.start_ns))
        if len(starts) and len(parked):
            gaps = np.searchsorted(resumes, ends[parked], "right").clip(max=len(starts) - 1)
            is_next = starts[gaps] <= ends[parked] + _UNWINDING_NS
            ends[parked] = np.maximum(ends[parked], np.where(is_next, resumes[gaps], 0))
        return ends

    def _add(self, slices: Array, count: int) -> None:
        """Those past the first `count` are there as parents only."""
        period, edges = self.period, self.strand.edges
        self.slice_count += count
        ends, is_begun = self._through_awaits(slices[:count]), slices["start_ns"] < period.end_ns
        kept = np.flatnonzero((ends > period.start_ns) & is_begun[:count])
        if not len(kept):
            return
        # Each stack that gets a number slows every later period. Parents come after children.
        needed = kept[0] + np.flatnonzero(is_begun[kept[0] :])
        numbers = np.frombuffer(self._paths.stacks.number(pick(slices, needed)), np.uint32)
        numbers = numbers[np.searchsorted(needed, kept)].astype(np.intp)
        kept, numbers = kept[numbers > 0], numbers[numbers > 0]
        if not len(kept):
            return
        slices, ends = pick(slices, kept), ends[kept]
        begins, lanes = slices["start_ns"], slices["lane"].astype(np.int64)
        is_around = (begins <= period.start_ns) & (ends >= period.end_ns)
        is_around &= ends - begins > period.dur_ns
        self._around = max(self._around, int(lanes[is_around].max(initial=-1)) + 1)

        size = max(self._totals.shape[1], int(numbers.max()) + 1)
        self._totals = widened(self._totals, size)
        for state in np.flatnonzero(self._reached[:, -1]).tolist():
            before, after = (np.interp(t, edges, self._reached[state]) for t in (begins, ends))
            self._totals[state] += np.bincount(numbers, after - before, size)
        is_call = (begins >= period.start_ns) & (slices["flags"] & zone_layout.FLAG_RESUMED == 0)
        self._totals[-1] += np.bincount(numbers, is_call, size)

        starts, ends = np.maximum(begins, period.start_ns), np.minimum(ends, period.end_ns)
        self._keep_longest(np.stack([numbers, starts, ends - starts]))
        for row in np.flatnonzero(ends - starts > _LONG_SHARE * period.dur_ns).tolist():
            self._covers[int(lanes[row]), int(slices["id"][row])] += int(ends[row] - starts[row])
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

    def _keep_longest(self, more: Array) -> None:
        numbers, _, lengths = both = np.hstack([self._longest, more])
        most, rows = np.zeros((2, self._totals.shape[1]), np.int64)
        np.maximum.at(most, numbers, lengths)
        ties = np.flatnonzero(lengths == most[numbers])[::-1]
        rows[numbers[ties]] = ties + 1
        self._longest = both[:, rows[rows > 0] - 1]

    def _name_paths(self) -> None:
        """Zones around the whole period say where it was, not what it did, and are left out."""
        depth = self.period.depth
        paths, parents = self._paths.of_stacks(depth if depth >= 0 else self._around)
        totals, count = self._totals, len(self._paths)
        totals[:-1, 0], size = self._reached[:, -1], totals.shape[1]
        self.own = np.zeros((len(STATES), count))
        for state in np.flatnonzero(totals[:-1, 0]).tolist():
            inner = np.bincount(parents[: size - 1], totals[state, 1:], size)
            self.own[state] = np.bincount(paths[:size], np.maximum(totals[state] - inner, 0), count)
        self.calls = np.bincount(paths[:size], totals[-1] * (paths[:size] > 0), count)
        self._longest[0], self.cell_paths = paths[self._longest[0]], paths[self._cell_numbers]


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
