"""A trace seen through a moving window, so that a query of one period costs that period alone."""

import copy
from functools import lru_cache

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups
from tickscope.store import framing
from tickscope.store.columns import Array, Columns, column_kinds, concatenate, take
from tickscope.store.definitions import Tables
from tickscope.store.framing import Frame
from tickscope.store.reader import TraceReader

_LENGTHS = {
    "samples": "weight_ns",
    "gpu_zones": "cpu_dur_ns",
    **dict.fromkeys(("waits", "turns", "cpu_slices", "off_cpu", "cpu_times"), "dur_ns"),
}
_NARROWED = {framing.ZONES, *(STORED[table].tag for table in (*_LENGTHS, "flows"))}
_CACHED_CHUNKS = 24


class Excerpt(TraceReader):
    """Has just the chunks and rows that touch the window. `lookups` reads through it."""

    def __init__(self, lookups: Lookups) -> None:
        self._whole = whole = lookups.reader
        vars(self).update(vars(whole))
        self.lookups = copy.copy(lookups)
        self.lookups.reader = self
        self._window = (0, 0)
        self._bounds: dict[bytes, Array] = {}
        self._chunk = lru_cache(_CACHED_CHUNKS)(whole.rows)

    def move(self, start_ns: int, end_ns: int) -> None:
        self._window = (start_ns, end_ns)

    @property
    def definitions(self) -> Tables:
        return self._whole.definitions

    def frames(self, tag: bytes) -> list[Frame]:
        chunks = self._whole.frames(tag)
        if tag not in _NARROWED or not chunks:
            return chunks
        if tag not in self._bounds:
            self._bounds[tag] = np.array([(chunk.low, chunk.high) for chunk in chunks]).T
        (lows, highs), (start_ns, end_ns) = self._bounds[tag], self._window
        return [chunks[place] for place in np.flatnonzero((lows <= end_ns) & (highs >= start_ns))]

    def rows(self, table: str, frame: Frame) -> Columns:
        rows = self._chunk(table, frame)
        if table not in _LENGTHS:
            return rows
        starts, (start_ns, end_ns) = rows[STORED[table].key], self._window
        is_near = (starts <= end_ns) & (starts + rows[_LENGTHS[table]] >= start_ns)
        return take(rows, np.flatnonzero(is_near))

    def table(self, table: str) -> Columns:
        """All the rows in the window."""
        nothing = {name: np.empty(0, np.int64) for name in column_kinds(STORED[table].columns)}
        found = [self.rows(table, chunk) for chunk in self.frames(STORED[table].tag)]
        return concatenate([nothing, *found])
