"""What tasks cost, by the function that they run, and what held a loop in the longest turns."""

from typing import Any

import numpy as np

from tickscope.model.tables import STORED, TASK_KINDS
from tickscope.query import rows as tables
from tickscope.query.lookups import Lookups
from tickscope.query.samples.totals import FIGURES, sampled_weights
from tickscope.query.scans import Scan
from tickscope.query.statistics import Row, Selection, as_rows, matches, tracks_named
from tickscope.query.table import Progress
from tickscope.query.tasks.lanes import NO_FUNCTION, NUMBERED, unended_tasks
from tickscope.query.tasks.turns import on_threads
from tickscope.store.columns import Array, Columns, take
from tickscope.store.framing import Frame

_SUMS = ("dur_ns", "run_ns", "turns", "open")
_MOST_GROUPS, _OTHERS = 10_000, "(others)"
_MOST_EXPLAINED, _SHORTEST_EXPLAINED_NS = 15, 2_000_000


def _grouped(tasks: Columns) -> tuple[list[tuple[int, int, str]], Array]:
    """The groups among these tasks, and the group of each. Those with no function go by name."""
    keys = tasks["function_id"] * len(TASK_KINDS) + np.clip(tasks["kind"], 0, len(TASK_KINDS) - 1)
    distinct, members = np.unique(keys, return_inverse=True)
    pairs = zip(*(column.tolist() for column in np.divmod(distinct, len(TASK_KINDS))), strict=True)
    groups = {(function_id, kind, ""): at for at, (function_id, kind) in enumerate(pairs)}
    nameless = np.flatnonzero(tasks["function_id"] == 0)
    for row, name in zip(nameless.tolist(), tasks["name"][nameless].strings(), strict=True):
        title = NO_FUNCTION if NUMBERED.fullmatch(name) else name
        members[row] = groups.setdefault((0, int(keys[row]), title), len(groups))
    return list(groups), members


class TaskTotals(Scan):
    """A task counts in full if any part of its life is in the range."""

    tag = STORED["tasks"].tag

    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        super().__init__(lookups, selection)
        self._groups: dict[tuple[object, ...], Row] = {}

    def read(self, frame: Frame) -> None:
        self._add(self._groups, self.reader.rows("tasks", frame))

    def _add(self, groups: dict[tuple[object, ...], Row], tasks: Columns) -> None:
        selection, starts = self.selection, tasks["start_ns"]
        is_wanted = (starts <= selection.end_ns) & (starts + tasks["dur_ns"] >= selection.start_ns)
        tasks = take(tasks, is_wanted & selection.has_tracks(tasks["track_id"], starts))
        keys, members = _grouped(tasks)
        order = np.lexsort((-tasks["longest_ns"], members))
        firsts = np.flatnonzero(np.diff(members[order], prepend=-1))
        if not len(firsts):
            return
        sums = {name: np.add.reduceat(tasks[name][order], firsts) for name in _SUMS}
        sums["count"] = np.diff(firsts, append=len(order))
        worst = take(tasks, order[firsts])
        longest = {"task": np.array(worst["name"].strings(), object), "lane_id": worst["track_id"]}
        longest |= {name: worst[name] for name in ("longest_ns", "longest_at_ns")}
        frames = self.reader.definitions["stack_frames"]
        for member, added, most in zip(
            members[order[firsts]].tolist(), as_rows(sums), as_rows(longest), strict=True
        ):
            function_id, kind, name = keys[member]
            frame = frames.get(function_id)
            key = (frame.function, frame.file, frame.line) if frame else (name, None, None)
            if (*key, kind) not in groups and len(groups) >= _MOST_GROUPS:
                key = (_OTHERS, None, None)
            fields = dict(zip(("name", "file", "line"), key, strict=True), kind=TASK_KINDS[kind])
            group = groups.setdefault((*key, kind), fields | dict.fromkeys(sums, 0) | most)
            group |= {name: group[name] + added[name] for name in sums}
            if most["longest_ns"] > group["longest_ns"]:
                group |= most

    def result(self) -> list[Row]:
        groups = {key: dict(group) for key, group in self._groups.items()}
        self._add(groups, unended_tasks(self.reader))
        wanted = [row for row in groups.values() if matches(self.selection.name, row["name"])]
        return sorted(wanted, key=lambda row: (-row["run_ns"], row["name"]))


def line_of_turn(
    lookups: Lookups, function: str | None, lane_id: int, start_ns: int, dur_ns: int
) -> Row | None:
    """The line that samples saw most in a turn: the program's, if the task was in any."""
    if dur_ns < _SHORTEST_EXPLAINED_NS:
        return None
    end_ns = start_ns + dur_ns
    hosts = on_threads(lookups, *np.array([[lane_id], [start_ns], [end_ns]])).track_ids
    if not len(hosts):
        return None
    during = Selection(start_ns=start_ns, end_ns=end_ns, track_ids=frozenset(hosts.tolist()))
    tree, weights = sampled_weights(lookups, during, iter)
    times = weights[:, [FIGURES.index("ns"), FIGURES.index("waiting_ns")]].sum(1, keepdims=True)
    # The line that started the event loop is on every stack, and explains nothing.
    is_entry = np.array([frame.function == function for frame in tree.frames])
    in_task = is_entry[tree.nearest(is_entry)]
    is_line = tree.in_layer("python") & tree.has_line & (in_task | (not times[in_task].any()))
    for is_kept in (is_line & ~tree.is_library, is_line):
        costs = tree.costs(times, tree.lines, is_kept)
        if costs.own.any():
            most = tree.frames[costs.places[costs.own.argmax()]]
            return {"name": most.function, "file": most.file, "line": most.line}
    return None


def task_statistics(lookups: Lookups, selection: Selection, progress: Progress) -> list[Row]:
    totals = TaskTotals(lookups, tracks_named(lookups, selection))
    for frame in progress(totals.plan(lookups.reader.frames(totals.tag), is_first=True)):
        totals.read(frame)
    groups = totals.result()
    for rank, group in enumerate(sorted(groups, key=lambda row: -row["longest_ns"])):
        turn = group["name"], group.pop("lane_id"), group["longest_at_ns"], group["longest_ns"]
        group["longest_in"] = line_of_turn(lookups, *turn) if rank < _MOST_EXPLAINED else None
    return groups


def task_at(lookups: Lookups, track_id: int, time_ns: int) -> dict[str, Any] | None:
    for _, tasks, rows in lookups.lanes.tasks_at(np.array([track_id]), np.array([time_ns])):
        if len(rows):
            batch = tables.from_stored(lookups, "tasks", take(tasks, rows))
            (task,) = as_rows(batch)
            turn = task["function"], track_id, task["longest_at_ns"], task["longest_ns"]
            return task | {"lane_id": track_id, "longest_in": line_of_turn(lookups, *turn)}
    return None
