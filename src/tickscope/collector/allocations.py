"""Pairs the allocations and frees of each process, in time order across its threads."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.backlog import MARK, Backlog
from tickscope.formats.heap import Heap
from tickscope.formats.sink import Sink
from tickscope.model.tables import FIRST_NATIVE_ID, STORED, Process, Track
from tickscope.store.columns import Array, Columns
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

_MEMORY_GROUP, _ALLOCATE = 4, 6
_FIELDS = ("type", "site_id", "bits", "zone_id", "time_ns", "track_id")  # `zone_id` is the size
_OUT_OF_IDS = f"allocations and frees came after the first {FIRST_NATIVE_ID:,} allocations"


def _chunks(reader: TraceReader, table: str) -> Iterator[Columns]:
    return (reader.rows(table, frame) for frame in reader.frames(STORED[table].tag))


def _own_ids(columns: Columns) -> Array:
    ids: Array = columns["allocation_id"]
    return ids[(ids >= 0) & (ids < FIRST_NATIVE_ID)]


class Allocations:
    def __init__(self, drain: _drain.Drain, writer: TraceWriter) -> None:
        self._drain, self._writer = drain, writer
        self._sink = Sink(writer, saves=False)  # the file must not get ahead of the arena
        self.backlog = Backlog(writer.definitions.rows["tracks"])
        self._ids, self._ids_left = itertools.count(), FIRST_NATIVE_ID
        self._heaps: dict[int, Heap] = defaultdict(lambda: Heap(self._sink, self._ids))

    def continue_from(self, reader: TraceReader) -> None:
        is_freed = np.zeros(FIRST_NATIVE_ID, bool)  # only the pages that are written cost memory
        next_id = 0
        for table in ("allocations", "frees"):
            for ids in map(_own_ids, _chunks(reader, table)):
                next_id = max(next_id, int(ids.max(initial=-1)) + 1)
                if table == "frees":
                    is_freed[ids] = True
        self._ids, self._ids_left = itertools.count(next_id), FIRST_NATIVE_ID - next_id
        for columns in _chunks(reader, "allocations"):
            ids = _own_ids(columns)
            self._inherit(columns, np.isin(columns["allocation_id"], ids[~is_freed[ids]]))

    def collect(self, settled_ns: int) -> int:
        """Move what the drain holds towards the writer. Returns the number of events."""
        marks = np.frombuffer(self._drain.take_marks(_MEMORY_GROUP)[0], MARK)
        self.backlog.add(marks)
        self._pair(*self.backlog.take(settled_ns))
        return len(marks)

    def end_process(self, process_id: int, time_ns: int) -> None:
        self._pair(*self.backlog.take(time_ns, process_id))
        self._heaps.pop(process_id, None)

    def _inherit(self, columns: Columns, is_live: Array) -> None:
        rows = self._writer.definitions.rows
        names = ("track_id", "site_id", "address", "allocation_id")
        live = zip(*(columns[name][is_live].tolist() for name in names), strict=True)
        for track_id, *allocation in live:
            process_id = rows["tracks"].get(track_id, Track()).process_id
            if rows["processes"].get(process_id, Process()).end_ns is None:
                self._heaps[process_id].inherit(*allocation)

    def _pair(self, marks: Array, processes: Array) -> None:
        if not len(marks):
            return
        needed = np.cumsum(marks["type"] == _ALLOCATE)
        kept = int(np.searchsorted(needed, self._ids_left, "right"))
        self._ids_left -= int(needed[-1])
        if kept < len(marks):
            self._writer.report("dropped_events", len(marks) - kept, _OUT_OF_IDS)
        heaps = map(self._heaps.__getitem__, processes[:kept].tolist())
        events = zip(heaps, *(marks[name][:kept].tolist() for name in _FIELDS), strict=True)
        for heap, kind, site_id, address, size, time_ns, track_id in events:
            if kind == _ALLOCATE:
                heap.allocate(site_id, address, size, time_ns, track_id, 0)
            else:
                heap.free(site_id, address, time_ns, track_id, 0)
        self._sink.hand_over()
