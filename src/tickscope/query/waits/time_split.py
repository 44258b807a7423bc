"""What became of the time in stretches of tracks: running, or waiting and for what.

Each moment goes to the first of these that applies:

1. `gil_ns`: the thread that ran the track waited for the GIL.
2. `lock_ns`: the track waited for a lock, or a task blocked its thread on one.
3. `suspended_ns`: it is a task or fiber, and no thread ran it.
4. `running_ns`, `preempted_ns`, `blocked_ns`: what the scheduler says, or else the samples.
5. `unknown_ns`.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import STORED, TAKING_TURNS
from tickscope.query.covers import Cover, Parts
from tickscope.query.lookups import Lookups
from tickscope.query.scheduler.states import state_totals
from tickscope.query.stretches import moments
from tickscope.query.tasks.turns import on_threads
from tickscope.query.waits.details import NO_WAITS, is_for_gil, longest_of
from tickscope.store.columns import Array, Columns, concatenate, take
from tickscope.store.reader import TraceReader

_SOURCES = ("waits", "turns", "cpu_slices", "off_cpu", "cpu_times", "samples")
_ROWS_IN_STEP = 1 << 17


class Split(NamedTuple):
    """For each stretch. The `PARTS` add up to its length, and the rest say how sure they are."""

    running_ns: Array
    gil_ns: Array
    lock_ns: Array
    blocked_ns: Array
    preempted_ns: Array
    suspended_ns: Array
    unknown_ns: Array
    coarse_ns: Array  # shared out from the scheduler's sums over longer intervals
    sampled_ns: Array  # from samples, which count a preempted thread as running


PARTS = Split._fields[:7]


def _cuts(reader: TraceReader, start_ns: int, end_ns: int, rows_in_step: int) -> list[int]:
    """Moments between which about so many rows end."""
    frames = (frame for table in _SOURCES for frame in reader.frames(STORED[table].tag))
    cuts, count = [start_ns], 0
    for high, rows in sorted((f.high, f.rows) for f in frames if start_ns < f.high < end_ns):
        count += rows
        if count >= rows_in_step and high > cuts[-1]:
            cuts.append(high)
            count = 0
    return [*cuts, end_ns]


def _rows_in(
    reader: TraceReader, table: str, parts: Parts, is_wanted: Callable[[Columns], Array]
) -> list[Columns]:
    if not len(parts.places):
        return []
    start_ns, end_ns, found = parts.starts.min(), parts.ends.max(), []
    for frame in reader.frames(STORED[table].tag):
        if frame.high > start_ns and frame.low < end_ns:
            rows = reader.rows(table, frame)
            starts = rows[STORED[table].key]
            ends = starts + rows["weight_ns" if table == "samples" else "dur_ns"]
            is_near = (starts < end_ns) & (ends > np.maximum(starts, start_ns))
            found.append(take(rows, is_near & is_wanted(rows)))
    return found


def _extents(waits: Columns) -> tuple[Array, Array, Array]:
    return waits["track_id"], waits["start_ns"], waits["start_ns"] + waits["dur_ns"]


class _Step:
    """Splits stretches that do not overlap, and whose waits fit in memory."""

    def __init__(self, lookups: Lookups, stretches: Parts) -> None:
        self._lookups, self._stretches, self._count = lookups, stretches, len(stretches.places)
        has_turns = bool(lookups.reader.frames(STORED["turns"].tag))
        self._ran = on_threads(lookups, *stretches[1:]) if has_turns else stretches
        track_ids = np.union1d(stretches.track_ids, self._ran.track_ids)
        tracks = lookups.table("tracks")
        self._guest_ids = tracks.ids[np.isin(tracks.column("kind")[:-1], TAKING_TURNS)]
        if has_turns and not np.isin(stretches.track_ids, self._guest_ids).all():
            track_ids = np.union1d(track_ids, self._guest_ids)
        found = _rows_in(
            lookups.reader, "waits", stretches, lambda rows: np.isin(rows["track_id"], track_ids)
        )
        waits = concatenate([NO_WAITS, *found])
        is_gil = is_for_gil(lookups, waits["site_id"])
        self._gil_waits = take(waits, is_gil)
        self._lock_waits, self._locked = self._with_hosts(take(waits, ~is_gil))

    def _with_hosts(self, waits: Columns) -> tuple[Columns, tuple[Array, Array, Array]]:
        """A task's wait that lies within one turn held up its thread too, so it comes twice."""
        track_ids, starts, ends = _extents(waits)
        guests = np.flatnonzero(np.isin(track_ids, self._guest_ids))
        ran = on_threads(self._lookups, track_ids[guests], starts[guests], ends[guests])
        ran = ran.where(ran.ends - ran.starts == waits["dur_ns"][guests[ran.places]])
        waits = concatenate([waits, take(waits, guests[ran.places])])
        return waits, (np.append(track_ids, ran.track_ids), *_extents(waits)[1:])

    def waits(self) -> Columns:
        """Those that took some of the time."""
        is_gil = Cover(*self._ran[1:]).meets(*_extents(self._gil_waits))
        is_lock = Cover(*self._stretches[1:]).meets(*self._locked)
        return concatenate([take(self._gil_waits, is_gil), take(self._lock_waits, is_lock)])

    def split(self) -> Split:
        stretches, ran, count = self._stretches, self._ran, self._count
        gil, locks = Cover(*_extents(self._gil_waits)), Cover(*self._locked)
        own = stretches.track_ids
        with_gil = gil.outside(ran)
        free = locks.outside(with_gil, own[with_gil.places])
        lengths, ran_ns, with_gil_ns, free_ns = (
            each.sums(count) for each in (stretches, ran, with_gil, free)
        )
        awaited_ns = locks.inside(stretches).sums(count)
        awaited_ns -= locks.inside(ran, own[ran.places]).sums(count)
        running_ns, blocked_ns, preempted_ns, coarse_ns, sampled_ns = self._states(free)
        return Split(
            running_ns,
            ran_ns - with_gil_ns,
            with_gil_ns - free_ns + awaited_ns,
            blocked_ns,
            preempted_ns,
            lengths - ran_ns - awaited_ns,
            free_ns - running_ns - blocked_ns - preempted_ns,
            coarse_ns,
            sampled_ns,
        )

    def _states(self, free: Parts) -> tuple[Array, ...]:
        count, totals = self._count, state_totals(self._lookups, *free[1:])
        ran, blocked = self._sampled(free, totals.unknown_ns)
        sampled_ns = free.sums(count, ran + blocked)
        states = [totals.running_ns, totals.blocked_ns, totals.preempted_ns]
        running_ns, blocked_ns, preempted_ns = (free.sums(count, each) for each in states)
        known_ns = running_ns + blocked_ns + preempted_ns
        is_coarse = free.sums(count, totals.is_estimate.astype(np.int64)) > 0
        if is_coarse.any():
            # A thread that waits does not run, so what it ran around its waits is all in between.
            around = self._ran.where(is_coarse[self._ran.places])
            totals = state_totals(self._lookups, *around[1:])
            all_ran_ns = np.minimum(around.sums(count, totals.running_ns), known_ns)
            queued_ns = np.minimum(around.sums(count, totals.preempted_ns), known_ns - all_ran_ns)
            running_ns = np.where(is_coarse, all_ran_ns, running_ns)
            preempted_ns = np.where(is_coarse, queued_ns, preempted_ns)
        return (
            running_ns + free.sums(count, ran),
            known_ns - running_ns - preempted_ns + free.sums(count, blocked),
            preempted_ns,
            known_ns * is_coarse,
            sampled_ns,
        )

    def _sampled(self, free: Parts, unknown_ns: Array) -> tuple[Array, Array]:
        """How much of each part's unknown time it ran, and how much it was blocked."""
        count = len(unknown_ns)
        asked = free._replace(places=np.arange(count)).where(unknown_ns > 0)
        track_ids = np.unique(asked.track_ids)
        found = _rows_in(
            self._lookups.reader,
            "samples",
            asked,
            lambda rows: np.isin(rows["track_id"], track_ids),
        )
        if not found:
            return np.zeros(count, np.int64), np.zeros(count, np.int64)
        samples = concatenate(found)
        extents = samples["track_id"], samples["time_ns"], samples["time_ns"] + samples["weight_ns"]
        running = Cover(*(column[samples["waiting"] == 0] for column in extents))
        shares = unknown_ns / np.maximum(free.ends - free.starts, 1)
        ran, seen = (
            np.rint(cover.inside(asked).sums(count) * shares).astype(np.int64)
            for cover in (running, Cover(*extents))
        )
        return ran, seen - ran


class TimeSplit:
    """A stepwise query. Stretches may overlap, which costs nothing, and come in any order."""

    def __init__(
        self,
        lookups: Lookups,
        track_ids: Array,
        starts: Array,
        ends: Array,
        *,
        most_waits: int = 0,
        rows_in_step: int = _ROWS_IN_STEP,
    ) -> None:
        self._lookups, self._most_waits, self.longest_waits = lookups, most_waits, NO_WAITS
        track_ids, starts = np.asarray(track_ids, np.int64), np.asarray(starts, np.int64)
        ends = np.maximum(np.asarray(ends, np.int64), starts)
        # What lies between two neighbouring edges is split once, for all the stretches around it.
        _, firsts, places = np.unique(
            moments(np.tile(track_ids, 2), np.append(starts, ends)), True, True
        )
        self._firsts, self._lasts = np.split(places, 2)
        owners, times = np.tile(track_ids, 2)[firsts], np.append(starts, ends)[firsts]
        depths = np.cumsum(
            np.bincount(self._firsts, None, len(times)) - np.bincount(self._lasts, None, len(times))
        )
        used = np.flatnonzero(depths > 0)
        self._pieces = Parts(used, owners[used], times[used], times[used + 1])
        self._sums = np.zeros((len(Split._fields), len(times)), np.int64)
        extent = (int(times.min()), int(times.max())) if len(used) else None
        self._cuts = _cuts(lookups.reader, *extent, rows_in_step) if extent else [0]
        self._done = 0

    def advance(self, seconds: float) -> float:
        deadline, steps = time.monotonic() + seconds, len(self._cuts) - 1
        while self._done < steps:
            self._split_between(*self._cuts[self._done : self._done + 2])
            self._done += 1
            if time.monotonic() > deadline:
                break
        return self._done / steps if steps else 1.0

    def _split_between(self, start_ns: int, end_ns: int) -> None:
        pieces = self._pieces.where((self._pieces.starts < end_ns) & (self._pieces.ends > start_ns))
        if not len(pieces.places):
            return
        starts, ends = np.maximum(pieces.starts, start_ns), np.minimum(pieces.ends, end_ns)
        step = _Step(self._lookups, Parts(np.arange(len(starts)), pieces.track_ids, starts, ends))
        self._sums[:, pieces.places] += np.stack(step.split())
        if self._most_waits:
            self.longest_waits = longest_of(self._most_waits, self.longest_waits, step.waits())

    def result(self) -> Split:
        before = np.cumsum(self._sums, axis=1) - self._sums
        return Split(*(before[:, self._lasts] - before[:, self._firsts]))
