"""From the events of locks, whoever recorded them, to holds, waits and deadlocks."""

from collections.abc import Callable

import numpy as np

from tickscope.formats import _lock_pairing
from tickscope.formats.deadlocks import Deadlocks, OccupantAt
from tickscope.model.tables import STORED, Occupant
from tickscope.store.columns import Array, Columns
from tickscope.store.writer import TraceWriter

FIELDS = ("process_id", "site_id", "lock_id", "track_id", "time_ns", "event", "flags", "stack_id")
# In the order of native/formats/lock_pairing.c.
_PAIRED = {
    "holds": "site_id track_id start_ns dur_ns shared stack_id open lock_id",
    "waits": "site_id track_id holder_id start_ns dur_ns held_ns stack_id holder_stack_id open "
    "lock_id",
}


def as_events(**columns: Array | int) -> Array:
    """A row for each of `FIELDS`. A plain number stands for a whole one."""
    events = np.empty((len(FIELDS), np.size(columns["time_ns"])), np.int64)
    for row, name in zip(events, FIELDS, strict=True):
        row[:] = columns[name]
    return events


def stored_events(events: Array, mark_ids: Array | int = 0) -> Columns:
    columns = dict(zip(FIELDS, events, strict=True))
    columns["mark_id"] = np.zeros(events.shape[1], np.int64) + mark_ids
    return {name: columns[name] for name in STORED["lock_events"].columns.split()}


class Contention:
    def __init__(
        self,
        writer: TraceWriter,
        add_rows: Callable[[str, Columns], None],
        occupant_at: OccupantAt = lambda lane_id, time_ns: Occupant(),
    ) -> None:
        self._pairer, self._add_rows = _lock_pairing.Pairer(), add_rows
        self.deadlocks = Deadlocks(self._pairer, writer, occupant_at)

    def pair(self, events: Array) -> None:
        """The events of each lock must be in order."""
        self._pairer.pair(events, self.deadlocks.on_interrupt)
        self._hand_over()

    def replay(self, events: Array) -> None:
        """For events whose rows are in the trace already."""
        self._pairer.pair(events, lambda track_id, time_ns: None)
        self._pairer.take_rows()

    def end_process(self, process_id: int, time_ns: int, *, is_killed: bool) -> None:
        self.deadlocks.end_process(process_id, time_ns, is_killed=is_killed)
        self._pairer.end_process(process_id, time_ns)
        self._hand_over()

    def _hand_over(self) -> None:
        for (table, fields), cells in zip(_PAIRED.items(), self._pairer.take_rows(), strict=True):
            if cells:
                names = fields.split()
                columns = np.frombuffer(cells, np.int64).reshape(-1, len(names)).T.copy()
                self._add_rows(table, dict(zip(names, columns, strict=True)))
