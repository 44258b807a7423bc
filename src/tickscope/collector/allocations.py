"""Pairs the allocations and frees of each process, in time order across its threads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.backlog import MARK, Backlog
from tickscope.collector.import_stacks import ImportStacks
from tickscope.model.options import TRACKED_POOLS
from tickscope.model.tables import FIRST_NATIVE_ID, STORED, Process, Site, Track
from tickscope.store.columns import Array, Columns, each_distinct, pick, take
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.model.options import Options

_MEMORY_GROUP = 4
_ALLOCATE, _FREE, _TRACKED_ALLOCATE, _TRACKED_FREE = range(6, 10)
_ADDRESS, _SIZE, _STACK = "bits", "zone_id", "text_length"  # what these fields of a mark hold here
_LIVE = np.dtype([("id_plus_one", np.uint32), ("stack_id", np.uint32)])
_OUT_OF_IDS = f"allocations and frees came after the first {FIRST_NATIVE_ID:,} allocations"


def _chunks(reader: TraceReader, table: str) -> Iterator[Columns]:
    return (reader.rows(table, frame) for frame in reader.frames(STORED[table].tag))


def _own_ids(columns: Columns) -> Array:
    ids: Array = columns["allocation_id"]
    return ids[(ids >= 0) & (ids < FIRST_NATIVE_ID)]


def weights(sizes: Array, interval: int) -> Array:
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

    def collect(self, settled_ns: int) -> int:
        """Move what the drain holds towards the writer. Returns the number of events."""
        marks = np.frombuffer(self._drain.take_marks(_MEMORY_GROUP)[0], MARK)
        self.backlog.add(marks)
        self._pair(*self.backlog.take(settled_ns))
        return len(marks)

    def end_process(self, process_id: int, time_ns: int) -> None:
        self._pair(*self.backlog.take(time_ns, process_id))
        for site_id, live in iter(lambda: self._heaps.take_pool(process_id), None):
            if self._rows["sites"].get(site_id, Site()).name in self._tracked_pools:
                self._free_modules(process_id, time_ns, np.frombuffer(live, _LIVE))

    def _free_modules(self, process_id: int, time_ns: int, live: Array) -> None:
        """Modules are meant to last until the end, and would bury the real leaks."""
        is_module = each_distinct(live["stack_id"], self._imports.is_loading).astype(bool)
        ids = live["id_plus_one"][is_module].astype(np.int64) - 1
        own = (key for key, row in self._rows["tracks"].items() if row.process_id == process_id)
        same = {"free_ns": time_ns, "track_id": next(own, 0), "stack_id": 0}
        columns = {name: np.full(len(ids), value) for name, value in same.items()}
        self._writer.add_rows("frees", {"allocation_id": ids, **columns})

    def _running_process(self, track_id: int) -> int:
        process_id: int = self._rows["tracks"].get(track_id, Track()).process_id
        return (
            process_id if self._rows["processes"].get(process_id, Process()).end_ns is None else -1
        )

    def _inherit(self, live: Columns) -> None:
        processes = each_distinct(live["track_id"], self._running_process)
        marks, kept = np.zeros(len(processes), MARK), processes >= 0
        marks["type"], marks["site_id"] = _ALLOCATE, live["site_id"]
        marks[_ADDRESS], marks[_STACK] = live["address"], live["stack_id"]
        self._heaps.pair(pick(marks, kept), processes[kept], live["allocation_id"][kept])

    def _pair(self, marks: Array, processes: Array) -> None:
        if not len(marks):
            return
        kinds = marks["type"].copy()
        is_new = (kinds == _ALLOCATE) | (kinds == _TRACKED_ALLOCATE)
        ids = np.cumsum(is_new) + (self._next_id - 1)
        if (kept := int(np.searchsorted(ids, FIRST_NATIVE_ID))) < len(marks):
            self._writer.report("dropped_events", len(marks) - kept, _OUT_OF_IDS)
            self._pair(marks[:kept], processes[:kept])
            self._next_id = FIRST_NATIVE_ID + 1
            return
        self._next_id = int(ids[-1]) + 1
        ended = np.frombuffer(self._heaps.pair(marks, processes, ids), np.int64)
        has_ended = ended >= 0
        if doubles := np.count_nonzero(has_ended & is_new):
            self._writer.report("double_allocations", int(doubles))
        # Freeing a null pointer is no mistake. Tracking also sees blocks from before its start go.
        if strays := np.count_nonzero(marks[_ADDRESS][(kinds == _FREE) & ~has_ended]):
            self._writer.report("unmatched_frees", int(strays))
        new, old = np.flatnonzero(is_new), np.flatnonzero(has_ended)
        self._add_allocations(ids[new], pick(marks, new))
        freeing = pick(marks, old)
        self._writer.add_rows(
            "frees",
            {
                "allocation_id": ended[old],
                "free_ns": freeing["time_ns"],
                "track_id": freeing["track_id"],
                "stack_id": freeing[_STACK] * ~is_new[old],
            },
        )

    def _add_allocations(self, ids: Array, marks: Array) -> None:
        weight = np.zeros(len(ids), np.int64)
        if self._interval:
            weight = weights(marks[_SIZE], self._interval) * (marks["type"] == _TRACKED_ALLOCATE)
        self._writer.add_rows(
            "allocations",
            {
                "allocation_id": ids,
                "site_id": marks["site_id"],
                "track_id": marks["track_id"],
                "address": marks[_ADDRESS],
                "size": marks[_SIZE],
                "alloc_ns": marks["time_ns"],
                "stack_id": marks[_STACK],
                "weight": weight,
            },
        )
