"""One track over one period, cut into cells in each of which its state and stack stay the same."""

from typing import NamedTuple

import numpy as np

from tickscope.model import thread_states
from tickscope.model.tables import TAKING_TURNS, Track
from tickscope.query.covers import Cover
from tickscope.query.explaining.excerpt import Excerpt
from tickscope.query.scheduler.states import state_intervals
from tickscope.query.stretches import Stretches
from tickscope.query.tasks.turns import on_threads
from tickscope.query.waits.details import is_for_gil
from tickscope.store.columns import Array, Columns, take

# A task is `AWAITING` between its turns, and `QUEUED` while those of others put off its next.
UNKNOWN, RUNNING, BLOCKED, AWAITING, PREEMPTED, QUEUED, LOCK, GIL = STATES = range(8)
_FROM_SCHEDULER = np.zeros(len(thread_states.STATES), np.int64)
_FROM_SCHEDULER[[thread_states.RUNNING, thread_states.BLOCKED]] = RUNNING, BLOCKED
_FROM_SCHEDULER[[thread_states.PREEMPTED, thread_states.READY]] = PREEMPTED
_BACK_TO_BACK_NS, _SPILL_NS = 200_000, 3_000_000

_Layer = tuple[Array, Array, Array]  # tracks, starts and ends


class Strand(NamedTuple):
    edges: Array
    states: Array
    stack_ids: Array  # sampled, or 0
    wait_rows: Array  # in `waits`, or -1
    queued_behind: Array  # the lane of the task that ran meanwhile, or 0
    starved: Array  # where the scheduler gives only sums: the share of the cell without a CPU
    waits: Columns
    host_id: int  # the thread

    @property
    def middles(self) -> Array:
        middles: Array = (self.edges[:-1] + self.edges[1:]) / 2
        return middles

    def amounts(self) -> Array:
        """The time of each state in each cell."""
        lengths, amounts = np.diff(self.edges), np.zeros((len(STATES), len(self.states)))
        amounts[self.states, np.arange(len(lengths))] = lengths * (1 - self.starved)
        amounts[PREEMPTED] += lengths * self.starved
        return amounts

    def stretches(self, is_wanted: Array) -> tuple[Array, Array]:
        """The starts and ends of the runs of these cells."""
        changes = np.flatnonzero(np.diff(is_wanted, prepend=False, append=False))
        return self.edges[changes[::2]], self.edges[changes[1::2]]


def _layer(rows: Columns, start: str = "start_ns", length: str = "dur_ns") -> _Layer:
    return rows["track_id"], rows[start], rows[start] + rows[length]


def _of_tracks(rows: Columns, track_ids: Array, column: str = "track_id") -> Columns:
    return take(rows, np.isin(rows[column], track_ids))


def _scheduled(excerpt: Excerpt, hosts: Array, start_ns: int, end_ns: int) -> tuple[_Layer, Array]:
    bounds = np.full(len(hosts), start_ns), np.full(len(hosts), end_ns)
    found = [np.stack(each) for each in state_intervals(excerpt.lookups, hosts, *bounds)]
    places, starts, ends, states = np.hstack([np.empty((4, 0), np.int64), *found])
    return (hosts[places], starts, ends), _FROM_SCHEDULER[states]


def _queue(turns: Columns, resumed: Array, track_id: int) -> _Layer:
    """The unbroken runs of other tasks' turns that end where one of this task's begins."""
    own = np.full(len(turns["dur_ns"]), track_id)
    _, starts, ends = _layer(turns)
    busy = Cover(own, starts, ends + _BACK_TO_BACK_NS)
    places = Stretches(busy.track_ids, busy.starts, busy.ends).at(
        np.full(len(resumed), track_id), resumed
    )
    resumed, places = resumed[places >= 0], places[places >= 0]
    queue = Cover(busy.track_ids[places], busy.starts[places], resumed)
    return queue.track_ids, queue.starts, queue.ends


def strand_of(excerpt: Excerpt, track_id: int, start_ns: int, end_ns: int) -> Strand:
    """The excerpt's window must be that period."""
    lookups = excerpt.lookups
    is_task = excerpt.definitions["tracks"].get(track_id, Track()).kind in TAKING_TURNS
    ran = on_threads(lookups, *np.array([[track_id], [start_ns], [end_ns]]))
    is_task = is_task and len(ran.starts) > 0  # a foreign file may have fibers without turns
    hosts = np.unique(ran.track_ids) if is_task else np.array([track_id])
    host_id = int(ran.track_ids[np.argmax(ran.ends - ran.starts)]) if is_task else track_id

    samples = _of_tracks(excerpt.table("samples"), hosts)
    sums = _of_tracks(excerpt.table("cpu_times"), hosts)
    waits = _of_tracks(excerpt.table("waits"), np.append(hosts, track_id))
    is_gil = is_for_gil(lookups, waits["site_id"])
    gil_rows, lock_rows = np.flatnonzero(is_gil), np.flatnonzero(~is_gil)
    scheduled, scheduled_states = _scheduled(excerpt, hosts, start_ns, end_ns)
    layers = {
        "samples": _layer(samples, "time_ns", "weight_ns"),
        "sums": _layer(sums),
        "scheduled": scheduled,
        "gil": _layer(take(waits, gil_rows)),
        "locks": _layer(take(waits, lock_rows)),
    }
    if is_task:
        turns = _of_tracks(excerpt.table("turns"), np.array([host_id]), "host_id")
        is_own = turns["track_id"] == track_id
        resumed, turns = turns["start_ns"][is_own], take(turns, ~is_own)
        layers["own turns"] = np.full(len(ran.starts), track_id), ran.starts, ran.ends
        layers["turns"] = turns["host_id"], *_layer(turns)[1:]
        layers["queue"] = _queue(turns, resumed, track_id)

    moments = np.concatenate([times for layer in layers.values() for times in layer[1:]])
    edges = np.union1d(np.clip(moments, start_ns, end_ns), [start_ns, end_ns])
    middles = (edges[:-1] + edges[1:]) / 2
    own, cell_hosts = np.full(len(middles), track_id), np.full(len(middles), host_id)

    def rows_at(name: str, track_ids: Array) -> tuple[Array, Array]:
        """The cells that a layer covers, and its row for each."""
        rows = Stretches(*layers[name]).at(track_ids, middles)
        return np.flatnonzero(rows >= 0), rows[rows >= 0]

    has_turn = np.full(len(middles), not is_task)
    if is_task:
        cells, rows = rows_at("own turns", own)
        has_turn[cells], cell_hosts[cells] = True, ran.track_ids[rows]

    # Each layer paints over those before it, as in `waits/time_split.py`.
    states, stack_ids, queued_behind = np.zeros((3, len(middles)), np.int64)
    wait_rows, starved = np.full(len(middles), -1), np.zeros(len(middles))
    cells, rows = rows_at("samples", cell_hosts)
    states[cells] = np.where(samples["waiting"][rows] != 0, BLOCKED, RUNNING)
    # The last sample of the period before reaches a little into this one.
    is_stale = (samples["time_ns"] < start_ns) & (layers["samples"][2] < start_ns + _SPILL_NS)
    stack_ids[cells] = np.where(is_stale, 0, samples["stack_id"])[rows]
    cells, rows = rows_at("sums", cell_hosts)
    able = sums["run_ns"][rows] + sums["ready_ns"][rows]
    starved[cells] = np.clip(sums["ready_ns"][rows] / np.maximum(able, 1), 0, 1)
    is_idle = (states[cells] == UNKNOWN) & (2 * able < sums["dur_ns"][rows])
    states[cells[is_idle]] = BLOCKED
    cells, rows = rows_at("scheduled", cell_hosts)
    is_known = scheduled_states[rows] != UNKNOWN
    states[cells[is_known]], starved[cells[is_known]] = scheduled_states[rows][is_known], 0
    if is_task:
        cells, _ = rows_at("queue", own)
        cells = cells[~has_turn[cells]]
        # Where the thread had no CPU, the other task is not to blame.
        held_up = np.where(states[cells] == PREEMPTED, PREEMPTED, QUEUED)
        states[~has_turn] = AWAITING
        states[cells] = held_up
        cells, rows = rows_at("turns", cell_hosts)
        queued_behind[cells] = turns["track_id"][rows]
        stack_ids[states == AWAITING] = 0  # they are of other tasks, or of the loop
    cells, rows = rows_at("locks", own)
    states[cells], wait_rows[cells] = LOCK, lock_rows[rows]
    cells, rows = rows_at("gil", cell_hosts)
    cells, rows = cells[has_turn[cells]], rows[has_turn[cells]]
    states[cells], wait_rows[cells] = GIL, gil_rows[rows]
    starved[states > RUNNING] = 0
    return Strand(edges, states, stack_ids, wait_rows, queued_behind, starved, waits, host_id)
