"""Which threads ran a task or fiber."""

import numpy as np

from tickscope.model.tables import STORED, TAKING_TURNS
from tickscope.query.covers import Parts
from tickscope.query.lookups import Lookups
from tickscope.query.stretches import Stretches
from tickscope.store.columns import Array


def on_threads(lookups: Lookups, track_ids: Array, starts: Array, ends: Array) -> Parts:
    """The parts of these stretches that threads ran, in no order. A thread runs all of its own."""
    track_ids = track_ids.astype(np.int64)
    kinds = lookups.table("tracks").get(track_ids, kind="kind")["kind"]
    takes_turns = np.isin(kinds, TAKING_TURNS)
    own, asked = np.flatnonzero(~takes_turns), np.flatnonzero(takes_turns)
    parts = [(own, track_ids[own], starts[own], ends[own])]
    for frame in lookups.reader.frames(STORED["turns"].tag) if len(asked) else ():
        near = asked[(starts[asked] <= frame.high) & (ends[asked] >= frame.low)]
        if not len(near):
            continue
        turns = lookups.reader.rows("turns", frame)
        wanted = np.flatnonzero(np.isin(turns["track_id"], track_ids[near]))
        lane_ids, begins = turns["track_id"][wanted], turns["start_ns"][wanted]
        finishes = begins + turns["dur_ns"][wanted]
        places, rows = Stretches(lane_ids, begins, finishes).overlapping(
            track_ids[near], starts[near], ends[near]
        )
        places = near[places]
        lows = np.maximum(starts[places], begins[rows])
        highs = np.minimum(ends[places], finishes[rows])
        kept = (highs > lows) | (starts[places] == ends[places])
        parts.append((places[kept], turns["host_id"][wanted][rows][kept], lows[kept], highs[kept]))
    return Parts(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def stays_of(lookups: Lookups, track_ids: Array, lives: Array) -> Stretches | None:
    """When these tasks had their lanes, and when they and these tracks' fibers had threads."""
    kinds = lookups.table("tracks").get(track_ids, kind="kind")["kind"]
    fibers = track_ids[np.isin(kinds, TAKING_TURNS)]
    whole = np.stack([fibers, np.zeros_like(fibers), np.full_like(fibers, lookups.reader.end_ns)])
    if not (asked := np.hstack([lives, whole])).size:
        return None
    return Stretches.covering(*np.hstack([lives, on_threads(lookups, *asked)[1:]]))
