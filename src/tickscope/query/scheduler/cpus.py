"""The scheduler's part of the tables that users see."""

import json
from collections import Counter

import numpy as np

from tickscope.model.thread_states import ENDINGS, WAKERS
from tickscope.query.lookups import Lookups, nullable, objects
from tickscope.query.scheduler.states import has_scheduling, state_totals
from tickscope.query.tasks.turns import on_threads
from tickscope.store.columns import Array, Columns
from tickscope.store.zone_layout import FLAG_OPEN

_SHORTEST_ESTIMATE_NS = 100_000_000  # ten of the coarse intervals
_PLACES = ("cpu", "package", "die", "core", "thread")


def topology(lookups: Lookups) -> list[dict[str, int]]:
    """`thread` counts the CPUs of one core, from 0."""
    text = lookups.reader.notes().get("topology")
    try:
        listed = np.array(json.loads(str(text)), np.int64).reshape(-1, 4).tolist()
    except (ValueError, TypeError, OverflowError, RecursionError):
        listed = []
    siblings: Counter[tuple[int, ...]] = Counter()
    rows = []
    for cpu, core in sorted({row[0]: tuple(row[1:]) for row in listed}.items()):
        rows.append((cpu, *core, siblings[core]))
        siblings[core] += 1
    return [dict(zip(_PLACES, row, strict=True)) for row in rows]


def slice_columns(lookups: Lookups, stored: Columns) -> dict[str, Array]:
    reasons = np.full(len(stored["cpu"]), None, object)
    for name, codes in ENDINGS.items():
        reasons[np.isin(stored["state"], codes)] = name
    woken_by, wakers = np.clip(stored["woken_by"], 0, len(WAKERS) - 1), stored["waker_id"]
    return {
        "reason": reasons,
        "from_cpu": nullable(stored["from_cpu"] - 1, stored["from_cpu"] <= 0),
        "ready_ns": nullable(stored["ready_ns"], stored["ready_ns"] <= 0),
        "woken_by": objects(list(WAKERS))[woken_by],
        "waker": lookups.track_names(wakers),
        "waker_id": nullable(wakers, wakers == 0),
    }


def cpu_time(lookups: Lookups, zones: Array) -> Array:
    """How long each of these rows was on a CPU, or None."""
    count = len(zones)
    if not has_scheduling(lookups.reader):
        return np.full(count, None, object)
    starts = zones["start_ns"].astype(np.int64)
    parts = on_threads(lookups, zones["track_id"], starts, starts + zones["dur_ns"])
    totals = state_totals(lookups, parts.track_ids, parts.starts, parts.ends)
    lengths = parts.ends - parts.starts
    is_vague = totals.is_estimate & (lengths < _SHORTEST_ESTIMATE_NS)
    running, doubtful, spanned = np.zeros((3, count), np.int64)
    np.add.at(running, parts.places, totals.running_ns)
    np.add.at(doubtful, parts.places, np.where(is_vague, lengths, totals.unknown_ns))
    np.add.at(spanned, parts.places, lengths)
    # While a generator is suspended, its thread does something else, on a CPU or off it.
    run_ns = zones["run_ns"].astype(np.int64)
    most, least = np.minimum(running, run_ns), np.maximum(run_ns - (spanned - running), 0)
    doubtful += np.maximum(most - least, 0)
    # A turn is stored only at its end.
    lacks_turns = (spanned == 0) | (zones["flags"] & FLAG_OPEN != 0)
    doubtful += np.maximum(run_ns - spanned, 0) * lacks_turns
    return nullable(most, doubtful > run_ns // 100)
