"""What became of one zone's time, and the waits that took some of it."""

import time
from collections import Counter, deque
from typing import Any

import numpy as np

from tickscope.model.tables import TAKING_TURNS
from tickscope.query.lookups import Lookups
from tickscope.query.statistics import Selection
from tickscope.query.waits.details import NO_WAITS, describe_waits, is_for_gil, longest_of
from tickscope.query.waits.time_split import PARTS, Split, TimeSplit
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array, pick, take
from tickscope.store.framing import Frame

MOST_WAITS = 50


class ZoneSplit:
    """A zone that was suspended is split a chunk of its slices at a time."""

    def __init__(self, lookups: Lookups, row: Array) -> None:
        self._lookups, self._size = lookups, lookups.reader.size
        fields = ["zone_id", "track_id", "start_ns", "dur_ns", "run_ns"]
        self._zone_id, track_id, start_ns, self._dur_ns, run_ns = row[fields][0].item()
        self._end_ns, self._reached = start_ns + self._dur_ns, (track_id, start_ns)
        self._sums, self._waits = Counter[str](), NO_WAITS
        self._splits: deque[tuple[TimeSplit, bool]] = deque()  # and whether the zone was running
        self._chunks: deque[Frame | None] = deque()  # None is for the slices that have not ended
        if run_ns == self._dur_ns:
            self._expect(
                np.array([(start_ns, self._end_ns, 0, track_id, 0, 0, 0)], zone_layout.SLICE)
            )
        else:
            extent = Selection(start_ns=start_ns, end_ns=self._end_ns)
            self._chunks += [*filter(extent.overlaps, lookups.reader.frames(framing.ZONES)), None]
        self._chunk_count = len(self._chunks)

    def is_stale(self) -> bool:
        """Waits and switches may be written after the zone."""
        return not (self._splits or self._chunks) and self._lookups.reader.size != self._size

    def size_bytes(self) -> int:
        return 0

    def advance(self, seconds: float) -> float:
        deadline, share = time.monotonic() + seconds, 0.0
        while self._splits or self._chunks:
            if not self._splits:
                self._read(self._chunks.popleft())
            elif (share := self._splits[0][0].advance(deadline - time.monotonic())) == 1:
                self._add(*self._splits.popleft())
            if time.monotonic() > deadline and (self._splits or self._chunks):
                done = 1 - len(self._chunks) / self._chunk_count if self._chunk_count else share
                return min(done, 0.99)
        return 1.0

    def _read(self, chunk: Frame | None) -> None:
        reader = self._lookups.reader
        slices = reader.replay(chunk, rows=False).slices if chunk else reader.unended_slices()
        slices = pick(slices, slices["id"] == self._zone_id)
        if chunk is None:  # an empty one, so that a last suspension counts too
            last = np.array([(self._end_ns, self._end_ns, 0, 0, 0, 0, 0)], zone_layout.SLICE)
            slices = np.concatenate([slices, last])
        if len(slices):
            self._expect(slices)

    def _expect(self, slices: Array) -> None:
        track_id, reached_ns = self._reached
        ends = np.maximum.accumulate(np.clip(slices["end_ns"], reached_ns, self._end_ns))
        lows = np.append(reached_ns, ends[:-1])
        starts, owners = np.clip(slices["start_ns"], lows, ends), slices["owner"].astype(np.int64)
        self._reached = int(owners[-1]), int(ends[-1])
        self._sums["suspended_ns"] += int((starts - lows).sum())
        # While a generator's zone is suspended, its thread's waits are those of other code.
        left = np.append(track_id, owners[:-1])
        kinds = self._lookups.table("tracks").get(left, kind="kind")["kind"]
        awaits = np.isin(kinds, TAKING_TURNS)
        for stretches, is_running in (
            ((owners, starts, ends), True),
            ((left[awaits], lows[awaits], starts[awaits]), False),
        ):
            split = TimeSplit(self._lookups, *stretches, most_waits=MOST_WAITS)
            self._splits.append((split, is_running))

    def _add(self, query: TimeSplit, is_running: bool) -> None:
        sums = {name: int(column.sum()) for name, column in query.result()._asdict().items()}
        waits = query.longest_waits
        if not is_running:
            sums = {"lock_ns": sums["lock_ns"], "suspended_ns": -sums["lock_ns"]}
            waits = take(waits, ~is_for_gil(self._lookups, waits["site_id"]))
        self._sums.update(sums)
        self._waits = longest_of(MOST_WAITS, self._waits, waits)

    def result(self) -> dict[str, Any]:
        """What has not been read yet is unknown."""
        split = {name: self._sums[name] for name in Split._fields}
        split["unknown_ns"] += self._dur_ns - sum(split[name] for name in PARTS)
        return {"split": split, "waits": describe_waits(self._lookups, self._waits)}
