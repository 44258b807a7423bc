"""Turns what the drain knows of tasks and fibers into tracks and rows."""

import itertools
from collections import Counter

import numpy as np

from tickscope.collector import _drain
from tickscope.model.tables import STORED, Occupant, Site, Track
from tickscope.query.tasks.lanes import unended_tasks
from tickscope.store.columns import Columns, Texts, column_kinds, columns_of_words
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

_FIRST_ID, _LAST_ID = 1 << 26, 1 << 27  # above the recorders' own, and below the sampler's
_FLOW = ("from_track_id", "from_ns", "to_track_id", "to_ns")
_TURN, _TASK = (tuple(column_kinds(STORED[table].columns)) for table in ("turns", "tasks"))


def _task_columns(rows: bytes, text: bytes) -> Columns:
    columns = columns_of_words(rows, _TASK)
    return {**columns, "name": Texts(columns["name"], text)}


class Tasks:
    def __init__(self, drain: _drain.Drain, writer: TraceWriter, *, has_flows: bool) -> None:
        self._drain, self._writer, self._has_flows = drain, writer, has_flows
        self._tracks: dict[int, Track] = writer.definitions.rows["tracks"]
        used = (key + 1 for key in self._tracks if _FIRST_ID <= key < _LAST_ID)
        self._track_ids = itertools.count(max(used, default=_FIRST_ID))
        self._lane_counts = Counter[int]()  # by thread
        self._lately_ended: list[Columns] = []

    def continue_from(self, reader: TraceReader) -> None:
        """Recorders announce their tasks again, so the old stays end here."""
        tasks = unended_tasks(reader)
        self._writer.add_rows("tasks", tasks)
        for track_id in tasks["track_id"].tolist():
            self._writer.define("occupants", track_id, Occupant())

    def add_track(self, thread_id: int, name: bytes | None) -> int:
        thread = self._tracks[thread_id]
        if name is None:
            self._lane_counts[thread_id] += 1
            title = f"{thread.name} tasks {self._lane_counts[thread_id]}"
            track = thread._replace(name=title, kind="lane")
        else:
            track = Track(thread.process_id, name.decode(errors="replace"), "fiber")
        self._writer.define("tracks", track_id := next(self._track_ids), track)
        return track_id

    def collect(self) -> int:
        """Returns the number of turns."""
        ended, turn_rows, flow_rows = self._drain.take_tasks()
        if ended[0]:
            self._lately_ended.append(_task_columns(*ended))
            self._writer.add_rows("tasks", self._lately_ended[-1])
        if flow_rows and self._has_flows:
            if _FIRST_ID not in self._writer.definitions.rows["sites"]:
                self._writer.define("sites", _FIRST_ID, Site("flow", "task"))
            flows = columns_of_words(flow_rows, _FLOW)
            sites = np.full(len(flows["to_ns"]), _FIRST_ID)
            self._writer.add_rows("flows", {"site_id": sites, **flows})
        if not turn_rows:
            return 0
        self._writer.add_rows("turns", turns := columns_of_words(turn_rows, _TURN))
        return len(turns["start_ns"])

    def hand_over(self) -> None:
        """Names the tasks that are under way. Most end between two saves, and never need that."""
        rows, text = self._drain.take_occupants()
        if rows:
            tasks = _task_columns(rows, text)
            numbers = (tasks[name].tolist() for name in Occupant._fields[1:])
            occupants = map(Occupant, tasks["name"].strings(), *numbers)
            for track_id, occupant in zip(tasks["track_id"].tolist(), occupants, strict=True):
                self._writer.define("occupants", track_id, occupant)

    def occupant_at(self, lane_id: int, time_ns: int) -> Occupant:
        """For events that are paired late. The time must not lie before the last `forget`."""
        for tasks in self._lately_ended:
            for row in np.flatnonzero(tasks["track_id"] == lane_id).tolist():
                if 0 <= time_ns - tasks["start_ns"][row] <= tasks["dur_ns"][row]:
                    numbers = (int(tasks[name][row]) for name in Occupant._fields[1:])
                    return Occupant(*tasks["name"][row : row + 1].strings(), *numbers)
        task: Occupant = self._writer.definitions.rows["occupants"].get(lane_id, Occupant())
        return task if task.start_ns <= time_ns else Occupant()

    def forget_threads(self) -> None:
        for thread_id in self._lane_counts.keys() - self._tracks.keys():
            del self._lane_counts[thread_id]

    def forget(self, settled_ns: int) -> None:
        self._lately_ended = [
            tasks
            for tasks in self._lately_ended
            if (tasks["start_ns"] + tasks["dur_ns"]).max() >= settled_ns
        ]
