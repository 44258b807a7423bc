"""Flows that start in one trace and arrive in another."""

from collections.abc import Iterator, Sequence

import numpy as np

from tickscope.formats.merging.part import Part
from tickscope.model.tables import FLOW_ROLES, STORED
from tickscope.store.columns import Array, Columns, concatenate, take
from tickscope.store.reader import TraceReader

START, ARRIVAL = map(FLOW_ROLES.index, ("start", "arrival"))
_COLUMNS = (*STORED["flow_ends"].columns.split(), "trace")


def _ends(readers: Sequence[TraceReader]) -> Iterator[Columns]:
    yield {name: np.empty(0, np.int64) for name in _COLUMNS}
    for place, reader in enumerate(readers):
        for chunk in reader.frames(STORED["flow_ends"].tag):
            ends = reader.rows("flow_ends", chunk)
            yield {**ends, "trace": np.full(len(ends["key"]), place)}


def _where(ends: Columns, is_wanted: Array) -> Columns:
    return take(ends, np.flatnonzero(is_wanted))


class Crossings:
    """`starts` and `arrivals` have a row for each. An id that was started twice tells nothing."""

    def __init__(self, readers: Sequence[TraceReader]) -> None:
        arrivals = concatenate([_where(ends, ends["role"] != START) for ends in _ends(readers)])
        wanted = np.append(np.unique(arrivals["key"]), np.iinfo(np.int64).max)
        starts = concatenate(
            [
                _where(ends, (ends["role"] == START) & _among(ends["key"], wanted))
                for ends in _ends(readers if len(wanted) > 1 else ())
            ]
        )
        keys, firsts, counts = np.unique(starts["key"], return_index=True, return_counts=True)
        keys, firsts = keys[counts == 1], firsts[counts == 1]
        arrivals = _where(arrivals, np.isin(arrivals["key"], keys))
        starts = take(starts, firsts[np.searchsorted(keys, arrivals["key"])])
        is_crossing = starts["trace"] != arrivals["trace"]
        self.starts, self.arrivals = _where(starts, is_crossing), _where(arrivals, is_crossing)

    def keys_arriving_in(self, place: int) -> Array:
        keys: Array = self.arrivals["key"][self.arrivals["trace"] == place]
        return keys

    def counted_in(self, place: int) -> int:
        """How many of a trace's `unmatched_flows` are matched now."""
        return int(((self.arrivals["trace"] == place) & (self.arrivals["role"] == ARRIVAL)).sum())

    def flows(self, parts: dict[int, Part]) -> Columns:
        """Those with both ends in what is kept. `parts` go by the place of their trace."""
        found = {
            name: np.zeros(len(self.starts["key"]), np.int64)
            for name in STORED["flows"].columns.split()
        }
        for place, part in parts.items():
            for side, ends in (("from", self.starts), ("to", self.arrivals)):
                is_kept = part.kept.contains(ends["time_ns"], ends["time_ns"])
                own = np.flatnonzero((ends["trace"] == place) & is_kept)
                found[f"{side}_track_id"][own] = part.new_ids("track_id", ends["track_id"][own])
                found[f"{side}_ns"][own] = part.times(ends["time_ns"][own])
                if side == "from":
                    found["site_id"][own] = part.new_ids("site_id", ends["site_id"][own])
        found["to_ns"] = np.maximum(found["to_ns"], found["from_ns"])
        kept = _where(found, (found["from_track_id"] > 0) & (found["to_track_id"] > 0))
        return take(kept, np.argsort(kept["to_ns"], kind="stable"))


def _among(keys: Array, sorted_keys: Array) -> Array:
    """`sorted_keys` end with the largest number."""
    is_among: Array = sorted_keys[np.searchsorted(sorted_keys, keys)] == keys
    return is_among
