"""How long the GPU zones on screen waited between their submission and their start."""

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups
from tickscope.store.columns import Array, pick

_MOST_ROWS, _CHUNK_WEIGHT = 1 << 17, 1 << 11


def gpu_delays(lookups: Lookups, spans: Array) -> dict[int, int]:
    """By id. Outlines do not hold them, so from far away there are none."""
    lone, reader = pick(spans, spans["count"] == 1), lookups.reader
    starts, frames = np.sort(lone["start_ns"]), reader.frames(STORED["gpu_runs"].tag)
    lows, highs = np.array([(each.low, each.high) for each in frames], np.int64).reshape(-1, 2).T
    has_any = np.searchsorted(starts, lows) < np.searchsorted(starts, highs, "right")
    frames = [frames[place] for place in np.flatnonzero(has_any)]
    delays: dict[int, int] = {}
    if sum(frame.rows + _CHUNK_WEIGHT for frame in frames) <= _MOST_ROWS:
        for runs in (reader.rows("gpu_runs", frame) for frame in frames):
            ids, waited = runs["gpu_zone_id"], runs["start_ns"] - runs["submit_ns"]
            is_shown = np.isin(ids, lone["id"])
            delays.update(zip(ids[is_shown].tolist(), waited[is_shown].tolist(), strict=True))
    return delays
