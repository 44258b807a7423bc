"""How much was waited for each lock and for the GIL, and who waited for whom where."""

from functools import cache, partial
from typing import Any

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.groups import Groups
from tickscope.query.lookups import Lookups, nullable, objects
from tickscope.query.scans import Scan
from tickscope.query.statistics import Row, Selection, as_rows, matches, tracks_named
from tickscope.query.table import Progress
from tickscope.query.tasks.lanes import NO_FUNCTION, NUMBERED
from tickscope.query.waits.details import describe_locks, lock_keys, place_of
from tickscope.store.columns import Array, Columns, column_kinds, each_distinct, take
from tickscope.store.framing import Frame

ORDERS = ("total_ns", "waits", "mean_ns", "max_ns", "holds", "held_ns", "contended", "name")

_MOST_PAIRS, _MOST_TASK_NAMES = 20_000, 1000


class _Parties:
    """Who waits or holds. A thread goes by its track's id, and tasks by a number below 0.

    Tasks that have no name of their own, or one name too many, go by their function.
    """

    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._numbers: dict[str, int] = {}

    def of(self, track_ids: Array, times: Array) -> Array:
        lookups, parties = self._lookups, np.maximum(track_ids, 0)
        tracks = lookups.table("tracks")
        asked = np.flatnonzero(np.isin(track_ids, tracks.ids[tracks.column("kind")[:-1] == "lane"]))
        for places, tasks, rows in lookups.lanes.tasks_at(track_ids[asked], times[asked]):
            distinct, members = np.unique(rows, return_inverse=True)
            function_ids = tasks["function_id"][distinct]
            functions = lookups.table("stack_frames").get(function_ids, name="function")["name"]
            functions[function_ids == 0] = NO_FUNCTION
            numbers = map(self._number, tasks["name"][distinct].strings(), functions)
            parties[asked[places]] = np.fromiter(numbers, np.int64)[members]
        return parties

    def _number(self, name: str, function: str) -> int:
        is_full = name not in self._numbers and len(self._numbers) >= _MOST_TASK_NAMES
        if is_full or NUMBERED.fullmatch(name):
            name = f"tasks of {function}"
        return self._numbers.setdefault(name, -1 - len(self._numbers))

    def names(self, parties: Array) -> Array:
        names = self._lookups.track_names(np.maximum(parties, 0))
        names[parties < 0] = objects(list(self._numbers))[-1 - parties[parties < 0]]
        return names


class _Totals(Scan):
    """Of waits or holds, by lock. Each counts for the part of it that lies inside the range."""

    def __init__(self, lookups: Lookups, selection: Selection, table: str) -> None:
        super().__init__(lookups, selection)
        self._table, self.tag = table, STORED[table].tag
        lows, highs = ("first_ns", "low_id"), ("last_ns", "high_id")
        folds = dict.fromkeys(lows, "min") | dict.fromkeys(highs, "max")
        self.locks = Groups(("key",), None, count="sum", total_ns="sum", open="sum", **folds)
        self.add({name: np.empty(0, np.int64) for name in column_kinds(STORED[table].columns)})

    def read(self, frame: Frame) -> None:
        selection, rows = self.selection, self.reader.rows(self._table, frame)
        starts = rows["start_ns"]
        ends = starts + np.maximum(rows["dur_ns"], 0)
        is_inside = (starts < selection.end_ns) & (ends > selection.start_ns)
        is_wanted = is_inside | selection.contains(starts, ends)
        is_wanted &= selection.has_tracks(rows["track_id"], starts)
        self.add(rows if is_wanted.all() else take(rows, is_wanted))

    def add(self, rows: Columns) -> Columns:
        starts = np.maximum(rows["start_ns"], self.selection.start_ns)
        ends = np.clip(rows["start_ns"] + rows["dur_ns"], starts, self.selection.end_ns)
        lock_ids = rows["lock_id"] << 32 ^ rows["lock_id"] >> 32 ^ rows["site_id"]
        figures = {
            "key": lock_keys(self.lookups, rows["track_id"], rows["site_id"]),
            "count": np.ones(len(starts), np.int64),
            "total_ns": ends - starts,
            "max_ns": ends - starts,
            "open": (rows["open"] != 0).astype(np.int64),
            "longest_track_id": rows["track_id"],
            "longest_start_ns": rows["start_ns"],
        }
        extremes = {"first_ns": starts, "last_ns": ends, "low_id": lock_ids, "high_id": lock_ids}
        self.locks.add(figures | extremes)
        return figures


class _WaitTotals(_Totals):
    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        keys = ("key", "waiter", "holder", "place_id")
        self.pairs = Groups(keys, _MOST_PAIRS, count="sum", total_ns="sum", open="sum")
        self.parties, self._place_of = _Parties(lookups), cache(partial(place_of, lookups))
        super().__init__(lookups, selection, "waits")

    def add(self, rows: Columns) -> Columns:
        figures = super().add(rows)
        sides = {
            "waiter": self.parties.of(rows["track_id"], rows["start_ns"]),
            "holder": self.parties.of(rows["holder_id"], rows["held_ns"]),
            "place_id": each_distinct(rows["holder_stack_id"], self._place_of),
        }
        self.pairs.add({**figures, **sides})
        return figures


def _wait_figures(groups: Columns) -> dict[str, Array]:
    return {
        "waits": groups["count"],
        "total_ns": groups["total_ns"],
        "mean_ns": groups["total_ns"] / np.maximum(groups["count"], 1),
        "max_ns": groups["max_ns"],
        "open": groups["open"],
        "longest_start_ns": nullable(groups["longest_start_ns"], groups["count"] == 0),
    }


def _spread(groups: Columns, keys: Array) -> Columns:
    """With zeros for the keys that have no group."""
    spread = {name: np.zeros(len(keys), np.int64) for name in groups}
    for name, column in groups.items():
        spread[name][np.searchsorted(keys, groups["key"])] = column
    return spread


class Contention:
    """A stepwise query. The selection's tracks are those that wait, and that hold."""

    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        self._lookups = lookups
        self._waits = _WaitTotals(lookups, selection)
        self._holds = _Totals(lookups, selection, "holds")

    def is_stale(self) -> bool:
        return False

    def size_bytes(self) -> int:
        return self._waits.locks.nbytes + self._waits.pairs.nbytes + self._holds.locks.nbytes

    def advance(self, seconds: float) -> float:
        if (done := self._waits.advance(seconds)) < 1:
            return done / 2
        return (1 + self._holds.advance(seconds)) / 2

    def read_all(self, progress: Progress) -> None:
        steps = [
            (scan, frame)
            for scan in (self._waits, self._holds)
            for frame in scan.plan(scan.reader.frames(scan.tag), is_first=True)
        ]
        for scan, frame in progress(steps):
            scan.read(frame)

    @property
    def are_pairs_cut(self) -> bool:
        return self._waits.pairs.is_cut

    def locks(self, name: str | None = None) -> Columns:
        waits, holds = self._waits.locks.result(), self._holds.locks.result()
        keys = np.union1d(waits["key"], holds["key"])
        waits, holds = _spread(waits, keys), _spread(holds, keys)
        is_unheld = holds["count"] == 0

        def extreme(column: str, fold: np.ufunc) -> Array:
            both = np.where(waits["count"] > 0, fold(waits[column], holds[column]), holds[column])
            either: Array = np.where(is_unheld, waits[column], both)
            return either

        first_ns, last_ns = extreme("first_ns", np.minimum), extreme("last_ns", np.maximum)
        locks = describe_locks(self._lookups, keys) | _wait_figures(waits)
        locks |= {
            "holds": holds["count"],
            "held_ns": holds["total_ns"],
            "max_held_ns": holds["max_ns"],
            "contended": nullable(
                waits["count"] / np.maximum(np.maximum(holds["count"], waits["count"]), 1),
                is_unheld,
            ),
            "busy": nullable(holds["total_ns"] / np.maximum(last_ns - first_ns, 1), is_unheld),
            "first_ns": first_ns,
            "last_ns": last_ns,
            "several": extreme("low_id", np.minimum) != extreme("high_id", np.maximum),
        }
        return _named(locks, name)

    def pairs(self, name: str | None = None, lock: int | None = None) -> Columns:
        """`longest_track_id` is a row of the timeline, so a task's is its lane."""
        groups, parties = self._waits.pairs.result(), self._waits.parties
        groups = groups if lock is None else take(groups, groups["key"] == lock)
        place_ids, frames = groups["place_id"], self._lookups.table("stack_frames")
        place = frames.get(place_ids, function="function", file="file", line="line")
        place["function"] = nullable(place["function"], place_ids == 0)
        pairs = describe_locks(self._lookups, groups["key"])
        del pairs["file"], pairs["line"]
        pairs |= {
            "track": parties.names(groups["waiter"]),
            "holder": parties.names(groups["holder"]),
        }
        pairs |= {f"holder_{field}": column for field, column in place.items()}
        pairs |= _wait_figures(groups) | {"longest_track_id": groups["longest_track_id"]}
        return _named(pairs, name)


def _named(columns: Columns, pattern: str | None) -> Columns:
    if pattern is None:
        return columns
    return take(columns, np.array([matches(pattern, name) for name in columns["name"]], bool))


def ranked(
    columns: Columns, order: str = ORDERS[0], descending: bool = True, limit: int | None = None
) -> list[Row]:
    values = columns[order]
    if order == "name":
        values = np.unique(objects([each.casefold() for each in values]), return_inverse=True)[1]
    elif values.dtype == object:
        values = np.where(np.equal(values, np.array(None)), -1, values).astype(float)
    ties = -columns.get("held_ns", columns["waits"])
    return as_rows(take(columns, np.lexsort((ties, -values if descending else values))[:limit]))


def wait_statistics(lookups: Lookups, selection: Selection, progress: Progress) -> dict[str, Any]:
    contention = Contention(lookups, tracks_named(lookups, selection))
    contention.read_all(progress)
    pairs = dict(contention.pairs(selection.name))
    del pairs["longest_track_id"]
    return {
        "locks": ranked(contention.locks(selection.name)),
        "pairs": ranked(pairs),
        "pairs_cut": contention.are_pairs_cut,
    }
