"""Copies the rows of a part, for every table but the zones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tickscope.formats.merging.part import Part
from tickscope.formats.merging.renaming import renamed_symbols
from tickscope.formats.merging.zones import ZoneCopier
from tickscope.model.parameters import PLOT_PREFIX, declared
from tickscope.model.tables import REFERENCES, STORED, Track
from tickscope.query.tasks.lanes import unended_tasks
from tickscope.query.tasks.turns import on_threads
from tickscope.store.columns import Array, Columns, take

_MOMENTS = (
    "time_ns", "start_ns", "from_ns", "to_ns", "alloc_ns", "free_ns", "cpu_start_ns", "held_ns",
    "longest_at_ns", "submit_ns",
)  # fmt: skip
# These are cut to a crop.
_STRETCHES = ("waits", "holds", "turns", "tasks", "cpu_slices", "off_cpu", "gpu_runs")
_EARLY = ("allocations", "gpu_zones")  # their rows can matter long after their time
_OWNERS = ("track_id", "from_track_id", "to_track_id", "process_id")
_SERIALS = ("allocation_id", "gpu_zone_id")
# These only add to rows of another table, whose track is the one that counts.
_ADDITIONS = ("attributes", "frees", "gpu_times")


class RowCopier:
    """`next_serials` goes from one part to the next.

    `joined` are keys of flows that arrive here from another part.
    """

    def __init__(
        self, part: Part, zones: ZoneCopier, next_serials: Counter[str], joined: Array
    ) -> None:
        self._part, self._zones, self._joined = part, zones, joined
        self._first_serials, self._next_serials = next_serials.copy(), next_serials
        self._serials_kept = dict.fromkeys(_SERIALS, (2**63 - 1, -1))

    def copy(self, without: Sequence[str]) -> None:
        part = self._part
        if "cpu_slices" in without:  # to Tracy, a fiber's turn is a context switch
            without = [*without, "turns", "tasks"]
        if "plots" not in without:
            self._carry_parameters()
        for table, stored in STORED.items():
            is_left_out = ("lock_events" if table == "holds" else table) in without
            for frame in () if is_left_out else part.reader.frames(stored.tag):
                if stored.key in _MOMENTS and table not in _EARLY and not part.kept.overlaps(frame):
                    continue
                columns = part.reader.rows(table, frame)
                is_kept = self._is_kept(table, columns)
                if table == "waits" and "lock_events" in without:
                    is_kept &= (
                        part.trace.lookups.sites.get(columns["site_id"], kind="kind")["kind"]
                        != "lock"
                    )
                columns = take(columns, np.flatnonzero(is_kept))
                if table == "symbols" and part.resolver:
                    columns = renamed_symbols(columns, part.resolver)
                part.sink.batch(table, self._renumbered(table, columns))
        tasks = unended_tasks(part.reader)
        tasks = take(tasks, np.flatnonzero(self._is_kept("tasks", tasks)))
        part.sink.batch("tasks", self._renumbered("tasks", tasks))

    def _carry_parameters(self) -> None:
        """They are plotted only when they change, so a crop starts with the values from before."""
        reader, start_ns = self._part.reader, self._part.kept.start_ns
        names = {PLOT_PREFIX + name for name in declared(reader.definitions["notes"].values())}
        site_ids = [key for key, site in reader.definitions["sites"].items() if site.name in names]
        latest: dict[tuple[int, str], Columns] = {}
        for frame in reader.frames(STORED["plots"].tag) if site_ids else ():
            if frame.low >= start_ns:
                continue
            columns = reader.rows("plots", frame)
            is_earlier = np.isin(columns["site_id"], site_ids) & (columns["time_ns"] < start_ns)
            for row in np.flatnonzero(is_earlier):
                point = take(columns, np.array([row]))
                track = reader.definitions["tracks"].get(int(point["track_id"][0]), Track())
                key = (track.process_id, reader.definitions["sites"][int(point["site_id"][0])].name)
                if point["time_ns"] >= latest.get(key, point)["time_ns"]:
                    latest[key] = point
        for point in latest.values():
            moved = {**point, "time_ns": np.array([start_ns])}
            if self._is_kept("plots", moved).all():
                self._part.sink.batch("plots", self._renumbered("plots", moved))

    def _is_kept(self, table: str, columns: Columns) -> Array:
        kept, key = self._part.kept, columns[STORED[table].key]
        if table == "attributes":
            return self._zones.new_ids(key) >= 0
        if table in _ADDITIONS:
            low, high = self._serials_kept[STORED[table].key]
            is_due: Array = (
                (key >= low) & (key <= high) & (columns.get("free_ns", kept.end_ns) <= kept.end_ns)
            )
            return is_due
        is_kept = np.ones(len(key), bool)
        for name in filter(columns.__contains__, _OWNERS):
            is_kept &= (self._part.new_ids(name, columns[name]) > 0) | (columns[name] == 0)
        if table == "flow_ends":
            is_kept &= ~np.isin(columns["key"], self._joined)
        if table == "allocations":
            freed = self._part.trace.lookups.late("frees").columns(
                columns["allocation_id"], "free_ns"
            )["free_ns"]
            is_kept &= (key <= kept.end_ns) & np.array(
                [each is None or each >= kept.start_ns for each in freed], bool
            )
        elif table == "gpu_zones":  # by when they ran, if that is known
            starts, ends = key.copy(), key.copy()
            late = self._part.trace.lookups.late("gpu_times")
            for places, times in late.find(columns["gpu_zone_id"]):
                starts[places], ends[places] = (
                    times["start_ns"],
                    times["start_ns"] + times["dur_ns"],
                )
            is_kept &= (starts <= kept.end_ns) & (ends >= kept.start_ns)
        elif table in _STRETCHES:
            is_kept &= (key <= kept.end_ns) & (key + columns["dur_ns"] >= kept.start_ns)
        elif STORED[table].key in _MOMENTS:
            is_kept &= kept.contains(key, columns.get("to_ns", key + columns.get("dur_ns", 0)))
        return is_kept

    def _cut_tasks(self, tasks: Columns) -> Columns:
        """One that reaches past a crop gets the figures of its turns inside that."""
        kept, starts = self._part.kept, tasks["start_ns"]
        ends = starts + tasks["dur_ns"]
        if not len(cut := np.flatnonzero((starts < kept.start_ns) | (ends > kept.end_ns))):
            return tasks
        inside = (np.clip(each[cut], kept.start_ns, kept.end_ns) for each in (starts, ends))
        turns = on_threads(self._part.trace.lookups, tasks["track_id"][cut], *inside)
        lengths, rows = turns.ends - turns.starts, cut[turns.places]
        new = {name: tasks[name].copy() for name in ("run_ns", "turns", "longest_ns")}
        for column in new.values():
            column[cut] = 0
        np.add.at(new["run_ns"], rows, lengths)
        np.add.at(new["turns"], rows, 1)
        np.maximum.at(new["longest_ns"], rows, lengths)
        is_longest, longest_at = lengths == new["longest_ns"][rows], tasks["longest_at_ns"].copy()
        longest_at[rows[is_longest]] = turns.starts[is_longest]
        is_open = tasks["open"] | (ends > kept.end_ns)
        return {**tasks, **new, "longest_at_ns": longest_at, "open": is_open}

    def _renumbered(self, table: str, columns: Columns) -> Columns:
        columns = self._cut_tasks(columns) if table == "tasks" else columns
        part, changed = self._part, dict[str, Any](columns)
        if table == "attributes":
            keys = part.trace.lookups.sites.get(columns["site_id"], kind="kind", name="name")
            is_stack = (keys["kind"] == "builtin_key") & (keys["name"] == "stack_id")
            stack_ids = part.new_ids("stack_id", columns["bits"] * is_stack)
            part.sink.writer.definitions.require("stack_frames", stack_ids[is_stack].tolist())
            changed |= {
                "zone_id": self._zones.new_ids(columns["zone_id"]),
                "bits": np.where(is_stack, stack_ids, columns["bits"]),
            }
        for name, column in columns.items():
            if name in REFERENCES:
                changed[name] = part.new_ids(name, column)
            elif name in _MOMENTS:
                changed[name] = part.times(column)
            elif name == "dur_ns":
                changed[name] = part.times(columns["start_ns"] + column) - part.times(
                    columns["start_ns"]
                )
            elif name == "cpu_dur_ns":
                starts = columns["cpu_start_ns"]
                changed[name] = part.times(starts + column) - part.times(starts)
            elif name in _SERIALS and len(column):
                changed[name] = column + self._first_serials[name]
                if table not in _ADDITIONS:
                    low, high = self._serials_kept[name]
                    self._serials_kept[name] = (
                        min(low, int(column.min())),
                        max(high, int(column.max())),
                    )
                    self._next_serials[name] = max(
                        self._next_serials[name], int(changed[name].max()) + 1
                    )
        return changed
