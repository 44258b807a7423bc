"""Pairs the events of each process's locks, in time order across its threads."""

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.events.backlog import MARK, Backlog
from tickscope.formats.contention import Contention, as_events, stored_events
from tickscope.formats.deadlocks import OccupantAt
from tickscope.model.lock_events import CONTENDED, FLAG_BITS, ID_BITS
from tickscope.model.tables import FIRST_NATIVE_ID, STORED, Process, Track
from tickscope.store.columns import Array, each_distinct, pick
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter


class Locks:
    def __init__(self, drain: _drain.Drain, writer: TraceWriter, occupant_at: OccupantAt) -> None:
        self._drain, self._writer = drain, writer
        self._rows = writer.definitions.rows
        self.backlog = Backlog(self._rows["tracks"])
        self._contention = Contention(writer, writer.add_rows, occupant_at)

    def continue_from(self, reader: TraceReader) -> None:
        """Who holds what follows from the events that are in the trace."""
        for frame in reader.frames(STORED["lock_events"].tag):
            rows = dict(reader.rows("lock_events", frame))
            processes = each_distinct(rows["track_id"], self._living_process)
            events = as_events(**rows, process_id=processes, flags=CONTENDED)
            is_ours = (processes > 0) & (rows["site_id"] < FIRST_NATIVE_ID)
            self._contention.replay(np.ascontiguousarray(events[:, is_ours]))

    def collect(self) -> int:
        """Take what the drain holds. Returns the number of events."""
        marks = np.frombuffer(self._drain.take_marks(_drain.LOCK_GROUP)[0], MARK)
        self.backlog.add(marks)
        return len(marks)

    def hand_over(self, settled_ns: int) -> None:
        """Only before a save, since large batches cost less."""
        self._pair(*self.backlog.take(settled_ns))
        self._contention.deadlocks.look(settled_ns)

    def end_process(self, process_id: int, time_ns: int, *, is_killed: bool) -> None:
        self._pair(*self.backlog.take(time_ns, process_id))
        self._contention.end_process(process_id, time_ns, is_killed=is_killed)

    def _living_process(self, track_id: int) -> int:
        process_id: int = self._rows["tracks"].get(track_id, Track()).process_id
        return process_id * (self._rows["processes"].get(process_id, Process()).end_ns is None)

    def _pair(self, marks: Array, processes: Array) -> None:
        if not len(marks):
            return
        if (order := marks["bits"].view(np.uint64) >> ID_BITS + FLAG_BITS).any():
            places = np.lexsort((order, marks["time_ns"]))
            marks, processes = pick(marks, places), processes[places]
        events = as_events(
            process_id=processes,
            site_id=marks["site_id"],
            lock_id=marks["bits"] & (1 << ID_BITS) - 1,
            track_id=marks["track_id"],
            time_ns=marks["time_ns"],
            event=marks["type"],
            flags=marks["bits"] >> ID_BITS & (1 << FLAG_BITS) - 1,
            stack_id=marks["text_length"],
        )
        self._writer.add_rows("lock_events", stored_events(events))
        self._contention.pair(events)
