"""Pairs the allocations and frees of each process, in time order across its threads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.events.backlog import MARK, Backlog
from tickscope.collector.events.import_stacks import ImportStacks
from tickscope.model.options import TRACKED_POOLS
from tickscope.model.tables import FIRST_NATIVE_ID, STORED, Process, Site, Track
from tickscope.store.columns import Array, Columns, each_distinct, take
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.model.options import Options

_MEMORY_GROUP = 4
_ALLOCATIONS, _FREES = (STORED[table].columns.split() for table in ("allocations", "frees"))
_LIVE = np.dtype([("id_plus_one", np.uint32), ("stack_id", np.uint32)])
_OUT_OF_IDS = f"allocations and frees came after the first {FIRST_NATIVE_ID:,} allocations"


def _chunks(reader: TraceReader, table: str) -> Iterator[Columns]:
    return (reader.rows(table, frame) for frame in reader.frames(STORED[table].tag))


def _own_ids(columns: Columns) -> Array:
    ids: Array = columns["allocation_id"]
    return ids[(ids >= 0) & (ids < FIRST_NATIVE_ID)]


def _weights(sizes: Array, interval: int) -> Array:
    """Each size over the chance that a block of that size is picked."""
    sizes = np.clip(sizes, 1, 2**62)
    weighed: Array = np.rint(sizes / -np.expm1(-sizes / interval)).astype(np.int64)
    return weighed


class Allocations:
    def __init__(self, drain: _drain.Drain, writer: TraceWriter, options: Options) -> None:
        self._drain, self._writer = drain, writer
        self._rows = writer.definitions.rows
        self.backlog = Backlog(self._rows["tracks"])
        self._heaps, self._next_id = _drain.Heaps(), 0
        self._imports = ImportStacks(self._rows["stack_frames"])
        self._tracked_pools = TRACKED_POOLS if options["memory"] else ()
        self._interval = options["memory_interval"] if options["memory"] else 0
        if self._interval and all(
            key != "memory_interval" for key, _ in self._rows["notes"].values()
        ):
            writer.note("memory_interval", self._interval)

    def continue_from(self, reader: TraceReader) -> None:
        is_freed = np.zeros(FIRST_NATIVE_ID, bool)  # only the pages that are written cost memory
        for table in ("allocations", "frees"):
            for ids in map(_own_ids, _chunks(reader, table)):
                self._next_id = max(self._next_id, int(ids.max(initial=-1)) + 1)
                if table == "frees":
                    is_freed[ids] = True
        for columns in _chunks(reader, "allocations"):
            ids = _own_ids(columns)
            self._inherit(take(columns, np.isin(columns["allocation_id"], ids[~is_freed[ids]])))

    def collect(self) -> int:
        """Take what the drain holds. Returns the number of events."""
        marks = np.frombuffer(self._drain.take_marks(_MEMORY_GROUP)[0], MARK)
        self.backlog.add(marks)
        return len(marks)

    def hand_over(self, settled_ns: int) -> None:
        """Only before a save, since large batches cost less."""
        self._pair(*self.backlog.take(settled_ns))

    def end_process(self, process_id: int, time_ns: int) -> None:
        self._pair(*self.backlog.take(time_ns, process_id))
        for site_id, live in iter(lambda: self._heaps.take_pool(process_id), None):
            if self._rows["sites"].get(site_id, Site()).name in self._tracked_pools:
                self._free_modules(process_id, time_ns, np.frombuffer(live, _LIVE))

    def forget_stacks(self) -> None:
        self._imports = ImportStacks(self._rows["stack_frames"])

    def _free_modules(self, process_id: int, time_ns: int, live: Array) -> None:
        """Modules are meant to last until the end, and would bury the real leaks."""
        is_module = each_distinct(live["stack_id"], self._imports.is_loading).astype(bool)
        ids = live["id_plus_one"][is_module].astype(np.int64) - 1
        own = (key for key, row in self._rows["tracks"].items() if row.process_id == process_id)
        same = {"free_ns": time_ns, "track_id": next(own, 0), "stack_id": 0}
        columns = {name: np.full(len(ids), value) for name, value in same.items()}
        self._writer.add_rows("frees", {"allocation_id": ids, **columns})

    def _inherit(self, columns: Columns) -> None:
        names = ("track_id", "site_id", "address", "allocation_id", "stack_id")
        for track_id, *allocation in zip(*(columns[name].tolist() for name in names), strict=True):
            process_id = self._rows["tracks"].get(track_id, Track()).process_id
            if self._rows["processes"].get(process_id, Process()).end_ns is None:
                self._heaps.inherit(process_id, *allocation)

    def _pair(self, marks: Array, processes: Array) -> None:
        if self._next_id + len(marks) > FIRST_NATIVE_ID:
            self._next_id = FIRST_NATIVE_ID
            self._writer.report("dropped_events", len(marks), _OUT_OF_IDS)
            return
        if not len(marks):
            return
        cells = np.empty((len(_ALLOCATIONS) + len(_FREES), len(marks)), np.int64)
        made, freed, doubles, strays = self._heaps.pair(marks, processes, self._next_id, cells)
        self._next_id += made
        allocations = dict(zip(_ALLOCATIONS, cells[: len(_ALLOCATIONS), :made], strict=True))
        allocations["weight"] *= (
            _weights(allocations["size"], self._interval) if self._interval else 0
        )
        self._writer.add_rows("allocations", allocations)
        self._writer.add_rows(
            "frees", dict(zip(_FREES, cells[len(_ALLOCATIONS) :, :freed], strict=True))
        )
        for kind, count in (("double_allocations", doubles), ("unmatched_frees", strays)):
            if count:
                self._writer.report(kind, count)
