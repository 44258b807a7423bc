"""Puts the scheduler's stretches on their threads' tracks."""

import time
from typing import NamedTuple

import numpy as np

from tickscope.collector.scheduling.threads import ScheduledThreads
from tickscope.formats.sink import Sink
from tickscope.model.thread_states import NO_REASON
from tickscope.sampler.switch_events import Taken
from tickscope.store.columns import Array, Columns, take

_HOLD_NS = 250_000_000  # of a stranger's stretches, since its process may be about to join
_OF_ARRIVAL = ("ready_ns", "from_cpu", "woken_by", "waker_id")


class _Batch(NamedTuple):
    taken: Taken
    taken_ns: int
    written_ns: Array  # up to when, for each thread


class SwitchRows:
    def __init__(
        self, threads: ScheduledThreads, sink: Sink, origin_ns: int, *, keeps_strangers: bool
    ) -> None:
        self._threads, self._sink, self._origin_ns = threads, sink, origin_ns
        self._keeps_strangers = keeps_strangers
        self._held: list[_Batch] = []

    def write(self, taken: Taken, *, is_last: bool) -> None:
        now_ns = time.monotonic_ns() - self._origin_ns
        if taken.threads:
            written_ns = np.array([0 if thread else now_ns for thread in taken.threads], np.int64)
            self._held.append(_Batch(taken, now_ns, written_ns))
        self._held = [
            batch
            for batch in self._held
            if not self._settle(batch, is_due=is_last or now_ns > batch.taken_ns + _HOLD_NS)
        ]

    def _settle(self, batch: _Batch, *, is_due: bool) -> bool:
        """Whether it is done with. At an exec, a thread's time passes to another process."""
        places = np.array([*map(self._threads.own, batch.taken.threads)], np.int64)
        (track_ids, firsts, lasts), written_ns = places.T, batch.written_ns
        lasts = np.minimum(lasts, batch.taken_ns) * (track_ids > 0)
        if (lasts > written_ns).any():
            # On the whole machine, a CPU must not look idle while a process starts up.
            firsts = written_ns if self._keeps_strangers else np.maximum(firsts, written_ns)
            slices = self._between(batch.taken.slices, firsts, lasts)
            self._write_slices(batch, slices, track_ids[slices["thread"]], track_ids)
            absences = self._between(batch.taken.absences, firsts, lasts)
            self._sink.columns("off_cpu", **absences, track_id=track_ids[absences["thread"]])
            np.maximum(written_ns, lasts, out=written_ns)
        if is_due and self._keeps_strangers:
            slices = self._between(batch.taken.slices, written_ns, 0 * lasts + batch.taken_ns)
            owners = self._tracks_of(batch, slices["thread"], 0 * track_ids)
            self._write_slices(batch, slices, owners, track_ids)
        return is_due or bool((written_ns >= batch.taken_ns).all())

    def _between(self, rows: Columns, firsts: Array, lasts: Array) -> Columns:
        """The parts that lie between their thread's two times."""
        threads = np.ascontiguousarray(rows["thread"])
        starts, ends = rows["start_ns"] - self._origin_ns, rows["end_ns"] - self._origin_ns
        lows, highs = np.maximum(starts, firsts[threads]), np.minimum(ends, lasts[threads])
        rows = {**rows, "thread": threads, "start_ns": lows, "dur_ns": highs - lows}
        rows |= {"has_start": lows == starts, "has_end": highs == ends}
        is_kept = highs > lows
        return rows if is_kept.all() else take(rows, np.flatnonzero(is_kept))

    def _write_slices(self, batch: _Batch, slices: Columns, owners: Array, own: Array) -> None:
        slices = {**slices, "waker_id": self._tracks_of(batch, slices["waker"], own)}
        if not slices["has_start"].all():
            slices |= {name: slices[name] * slices["has_start"] for name in _OF_ARRIVAL}
        state = slices["ending"] * slices["has_end"]
        self._sink.columns("cpu_slices", **slices, track_id=owners, reason=NO_REASON, state=state)

    def _tracks_of(self, batch: _Batch, places: Array, known: Array) -> Array:
        """Threads of other programs get theirs here, if at all."""
        track_ids = known.copy()
        if self._keeps_strangers:
            for place in np.flatnonzero(np.bincount(places)).tolist():
                if not track_ids[place] and (thread := batch.taken.threads[place]):
                    track_ids[place] = self._threads.external(thread)
        found: Array = track_ids[places]
        return found
