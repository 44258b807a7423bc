"""Puts the scheduler's stretches on their threads' tracks."""

import time
from typing import NamedTuple

import numpy as np

from tickscope.collector.scheduled_threads import Place, ScheduledThreads
from tickscope.formats.sink import Sink
from tickscope.model.thread_states import NO_REASON
from tickscope.sampler.switch_events import Taken
from tickscope.store.columns import Array, Columns, take

_HOLD_NS = 250_000_000  # of a stranger's stretches, since its process may be about to join
_NEVER = -(2**63)


class _Batch(NamedTuple):
    taken: Taken
    taken_ns: int
    written_ns: list[int]  # for each thread, the latest start that has been dealt with


class SwitchRows:
    def __init__(
        self, threads: ScheduledThreads, sink: Sink, origin_ns: int, *, keeps_strangers: bool
    ) -> None:
        self._threads, self._sink, self._origin_ns = threads, sink, origin_ns
        self._keeps_strangers = keeps_strangers
        self._held: list[_Batch] = []

    def write(self, taken: Taken, *, is_last: bool) -> None:
        now_ns = time.monotonic_ns() - self._origin_ns
        batches, self._held = (
            [*self._held, _Batch(taken, now_ns, [_NEVER] * len(taken.threads))],
            [],
        )
        for batch in batches:
            self._write_own(batch)
            if all(
                not thread or written_ns >= batch.taken_ns
                for thread, written_ns in zip(batch.taken.threads, batch.written_ns, strict=True)
            ):
                continue
            if now_ns < batch.taken_ns + _HOLD_NS and not is_last:
                self._held.append(batch)
            elif self._keeps_strangers:
                self._write_strangers(batch)

    def _write_own(self, batch: _Batch) -> None:
        """After an exec, a thread's later stretches are those of another process."""
        places = [*map(self._threads.own, batch.taken.threads)]
        limits = [
            max(place.last_ns, written_ns) if place.track_id else written_ns
            for place, written_ns in zip(places, batch.written_ns, strict=True)
        ]
        if limits == batch.written_ns:
            return
        slices = self._rows(batch, batch.taken.slices, places, limits)
        self._write_slices(batch, slices, places)
        self._sink.columns("off_cpu", **self._rows(batch, batch.taken.absences, places, limits))
        batch.written_ns[:] = limits

    def _write_strangers(self, batch: _Batch) -> None:
        count = len(batch.written_ns)
        slices = self._rows(batch, batch.taken.slices, [Place()] * count, [batch.taken_ns] * count)
        track_ids = self._with_externals(batch, np.zeros(count, np.int64), slices["thread"])
        places = [*map(self._threads.own, batch.taken.threads)]
        self._write_slices(batch, {**slices, "track_id": track_ids}, places)

    def _rows(
        self, batch: _Batch, rows: Columns, places: list[Place], limits: list[int]
    ) -> Columns:
        """Those that start up to their thread's limit and are not written, cut to its process."""
        threads = np.ascontiguousarray(rows["thread"])
        track_ids, firsts, _ = np.array(places, np.int64).T
        starts = rows["start_ns"] - self._origin_ns
        is_kept = (starts > np.take(batch.written_ns, threads)) & (
            starts <= np.take(limits, threads)
        )
        # On the whole machine, a CPU must not look idle while a process starts up.
        starts = np.maximum(starts, 0 if self._keeps_strangers else np.maximum(firsts, 0)[threads])
        lengths = rows["end_ns"] - self._origin_ns - starts
        is_kept &= lengths > 0
        rows = {**rows, "track_id": track_ids[threads], "start_ns": starts, "dur_ns": lengths}
        return rows if is_kept.all() else take(rows, np.flatnonzero(is_kept))

    def _write_slices(self, batch: _Batch, slices: Columns, places: list[Place]) -> None:
        track_ids = np.array([place.track_id for place in places], np.int64)
        waker_ids = self._with_externals(batch, track_ids, slices["waker"])
        self._sink.columns(
            "cpu_slices", **slices, reason=NO_REASON, state=slices["ending"], waker_id=waker_ids
        )

    def _with_externals(self, batch: _Batch, track_ids: Array, wanted: Array) -> Array:
        """The track of each wanted thread. Those of other programs get theirs here, if at all."""
        if self._keeps_strangers:
            for place in np.flatnonzero(np.bincount(wanted)).tolist():
                if not track_ids[place] and (thread := batch.taken.threads[place]):
                    track_ids[place] = self._threads.external(thread)
        found: Array = track_ids[wanted]
        return found
