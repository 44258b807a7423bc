"""What the scheduler did with threads in given stretches of time.

A stretch is a place in three arrays: the track of a thread, a start and an end. Stretches may
overlap, and come in any order. One chunk is in memory at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import STORED
from tickscope.model.thread_states import BLOCKED, PREEMPTED, READY, RUNNING, STATES, UNKNOWN
from tickscope.query.lookups import Lookups
from tickscope.query.stretches import moments
from tickscope.store.columns import Array, Columns, take
from tickscope.store.reader import TraceReader

_EXACT = ("cpu_slices", "off_cpu")


class Intervals(NamedTuple):
    places: Array  # of the stretch that each lies in
    starts: Array
    ends: Array
    states: Array  # places in `STATES`


class Totals(NamedTuple):
    """The first four add up to each stretch's length."""

    running_ns: Array
    preempted_ns: Array  # able to run but without a CPU, after a wake-up too
    blocked_ns: Array
    unknown_ns: Array
    is_estimate: Array  # from `cpu_times`, whose intervals are shared out evenly


def has_scheduling(reader: TraceReader) -> bool:
    return any(reader.frames(STORED[table].tag) for table in (*_EXACT, "cpu_times"))


class _Chunk:
    """Its rows by track and time, and the run of them that each stretch meets."""

    def __init__(self, rows: Columns, track_ids: Array, starts: Array, ends: Array) -> None:
        is_kept = (rows["dur_ns"] > 0) & (rows.get("cpu", 0) >= 0)
        kept = np.flatnonzero(is_kept & np.isin(rows["track_id"], track_ids))
        order = np.lexsort((rows["start_ns"][kept], rows["track_id"][kept]))
        self.rows = rows = take(rows, kept[order])
        tracks, self.starts = rows["track_id"], rows["start_ns"]
        self.ends = self.starts + rows["dur_ns"]
        # A foreign file may have a thread in two places at once.
        overlaps = np.flatnonzero((tracks[1:] == tracks[:-1]) & (self.ends[:-1] > self.starts[1:]))
        self.ends[overlaps] = self.starts[overlaps + 1]
        self.states = np.full(len(tracks), RUNNING)
        if "cpu" not in rows and "state" in rows:
            self.states = np.clip(rows["state"], UNKNOWN, BLOCKED)
        self.firsts = np.searchsorted(
            moments(tracks, self.ends), moments(track_ids, starts), "right"
        )
        lasts = np.searchsorted(moments(tracks, self.starts), moments(track_ids, ends))
        self.met = np.flatnonzero((lasts > self.firsts) & (ends > starts))
        self.firsts, self.lasts = self.firsts[self.met], lasts[self.met]
        self.lows, self.highs = starts[self.met], ends[self.met]

    def sums(self, amounts: Array) -> Array:
        """For each stretch that is met. A row that lies partly outside counts in proportion."""
        running = np.concatenate([[0], np.cumsum(amounts)])
        sums: Array = running[self.lasts] - running[self.firsts]
        for rows, outside in (
            (self.firsts, self.lows - self.starts[self.firsts]),
            (self.lasts - 1, self.ends[self.lasts - 1] - self.highs),
        ):
            shares = amounts[rows] / np.maximum(self.ends[rows] - self.starts[rows], 1)
            sums -= np.rint(shares * np.maximum(outside, 0)).astype(np.int64)
        return sums


def _chunks(
    reader: TraceReader, table: str, track_ids: Array, starts: Array, ends: Array
) -> Iterator[tuple[Array, _Chunk]]:
    """With the places of the stretches that each meets."""
    frames = reader.frames(STORED[table].tag)
    if not frames or not len(starts):
        return
    track_ids, starts, ends = (np.asarray(each, np.int64) for each in (track_ids, starts, ends))
    order = np.argsort(starts, kind="stable")
    bounds = np.array([(frame.low, frame.high) for frame in frames])
    lows, highs = bounds[:, 0], bounds[:, 1]
    firsts = np.searchsorted(np.maximum.accumulate(ends[order]), lows, "right")
    lasts = np.searchsorted(starts[order], highs)
    for index in np.flatnonzero(firsts < lasts).tolist():
        places = order[firsts[index] : lasts[index]]
        places = places[ends[places] > lows[index]]
        rows = reader.rows(table, frames[index])
        chunk = _Chunk(rows, track_ids[places], starts[places], ends[places])
        yield places[chunk.met], chunk


def state_intervals(
    lookups: Lookups, track_ids: Array, starts: Array, ends: Array
) -> Iterator[Intervals]:
    """The exact states, cut to the stretches, in batches and in no order. The rest is unknown.

    One state may come as several intervals that touch.
    """
    for table in _EXACT:
        for places, chunk in _chunks(lookups.reader, table, track_ids, starts, ends):
            counts = chunk.lasts - chunk.firsts
            owners = np.repeat(np.arange(len(places)), counts)
            rows = np.arange(len(owners)) + (chunk.firsts - (np.cumsum(counts) - counts))[owners]
            yield Intervals(
                places[owners],
                np.maximum(chunk.starts[rows], chunk.lows[owners]),
                np.minimum(chunk.ends[rows], chunk.highs[owners]),
                chunk.states[rows],
            )


def state_totals(lookups: Lookups, track_ids: Array, starts: Array, ends: Array) -> Totals:
    """Its cost does not grow with how much the stretches overlap."""
    reader, stretches = lookups.reader, (track_ids, starts, ends)
    exact, coarse = np.zeros((2, len(STATES), len(starts)), np.int64)
    for table in _EXACT:
        for places, chunk in _chunks(reader, table, *stretches):
            for state in np.flatnonzero(np.bincount(chunk.states)).tolist():
                lengths = (chunk.ends - chunk.starts) * (chunk.states == state)
                exact[state, places] += chunk.sums(lengths)
    for places, chunk in _chunks(reader, "cpu_times", *stretches):
        lengths = chunk.ends - chunk.starts
        ran = np.clip(chunk.rows["run_ns"], 0, lengths)
        queued = np.clip(chunk.rows["ready_ns"], 0, lengths - ran)
        for state, amounts in (RUNNING, ran), (READY, queued), (BLOCKED, lengths - ran - queued):
            coarse[state, places] += chunk.sums(amounts)
    is_estimate = coarse.sum(axis=0) > exact.sum(axis=0)
    sums, parts = np.where(is_estimate, coarse, exact), []
    left = np.maximum(np.asarray(ends, np.int64) - starts, 0)
    for amounts in sums[RUNNING], sums[PREEMPTED] + sums[READY], sums[BLOCKED]:
        parts.append(np.clip(amounts, 0, left))
        left = left - parts[-1]
    return Totals(parts[0], parts[1], parts[2], left, is_estimate)
