"""From ids to what they stand for: definitions, and facts that arrived after their row."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from tickscope.model.tables import DEFINITIONS, STORED, Site, Track
from tickscope.query.tasks.lanes import Lanes, task_ids
from tickscope.store.columns import Array, Columns, take
from tickscope.store.reader import TraceReader

_T = TypeVar("_T")


def objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def nullable(values: Array, is_null: Array) -> Array:
    """Columns that can be null hold Python objects, with None for null."""
    column = values.astype(object)
    column[is_null] = None
    return column


def definition_column(rows: list[Any], row_type: Any, field: str) -> Array:
    values = [getattr(row, field) for row in rows]
    kind = row_type.__annotations__[field]
    return (
        np.array(values, np.int64 if kind is int else bool)
        if kind in (int, bool)
        else objects(values)
    )


class Lookup:
    """One table of definitions, as columns. An unknown id gets the default row."""

    def __init__(self, table: str, rows: Mapping[int, Any]) -> None:
        self._type = DEFINITIONS[table]
        self.ids = np.array(sorted(rows), np.int64)
        self.rows: list[Any] = [*(rows[row_id] for row_id in self.ids.tolist()), self._type()]
        self.column = cache(lambda field: definition_column(self.rows, self._type, field))

    @cached_property
    def _places_by_id(self) -> Array | None:
        """Quicker than a search, where the ids are dense enough."""
        if not len(self.ids) or self.ids[0] < 1 or self.ids[-1] > 4 * len(self.ids) + 1000:
            return None
        places = np.full(self.ids[-1] + 2, len(self.ids))
        places[self.ids] = np.arange(len(self.ids))
        return places

    def places(self, row_ids: Array) -> Array:
        if self._places_by_id is not None:
            return self._places_by_id.take(np.asarray(row_ids, np.intp), mode="clip")
        places = np.searchsorted(self.ids, row_ids)
        known = np.append(self.ids, -1)[places] == row_ids
        return np.where(known, places, len(self.ids))

    def get(self, row_ids: Array, **fields: str) -> dict[str, Array]:
        """Columns for these ids, each named by its keyword."""
        places = self.places(row_ids)
        return {name: self.column(field)[places] for name, field in fields.items()}


class LateFacts:
    """Finds the rows of a table that is keyed by the ids of another, a few chunks at a time."""

    def __init__(self, reader: TraceReader, table: str) -> None:
        self._key = STORED[table].key
        frames = self._frames = reader.frames(STORED[table].tag)
        self._bounds = np.empty((0, 2), np.int64)
        self._load = lru_cache(32)(lambda index: reader.rows(table, frames[index]))

    def _chunks_with(self, sorted_ids: Array) -> list[int]:
        if new := self._frames[len(self._bounds) :]:
            self._bounds = np.vstack([self._bounds, [(frame.low, frame.high) for frame in new]])
        lows, highs = self._bounds.T
        overlaps = np.searchsorted(sorted_ids, lows) < np.searchsorted(sorted_ids, highs, "right")
        return np.flatnonzero(overlaps).tolist()

    def count_chunks(self, row_ids: Array) -> int:
        """How many `find` would read."""
        return len(self._chunks_with(np.sort(row_ids))) if self._frames else 0

    def find(self, row_ids: Array) -> Iterator[tuple[Array, Columns]]:
        """Yields facts in the order written, with the place of each one's id in `row_ids`."""
        if not self._frames or not len(row_ids):
            return
        order = np.argsort(row_ids)
        wanted = row_ids[order]
        for index in self._chunks_with(wanted):
            facts = self._load(index)
            places = np.minimum(np.searchsorted(wanted, facts[self._key]), len(wanted) - 1)
            matches = np.flatnonzero(wanted[places] == facts[self._key])
            yield order[places[matches]], take(facts, matches)

    def columns(self, row_ids: Array, *names: str) -> dict[str, Array]:
        columns = {name: np.full(len(row_ids), None, object) for name in names}
        for places, facts in self.find(row_ids):
            for name in names:
                columns[name][places] = facts[name].astype(object)
        return columns


def _first_alike(sites: Mapping[int, Site]) -> Array:
    firsts: dict[Hashable, int] = {}
    rows = sorted(sites.items())
    return np.array([*(firsts.setdefault((s.name, s.file, s.line), key) for key, s in rows), 0])


def _lane_ids(tracks: Mapping[int, Track]) -> Array:
    return np.array([key for key, track in tracks.items() if track.kind == "lane"], np.int64)


_LOOKUP_MAKERS = {table: partial(Lookup, table) for table in DEFINITIONS}


class Lookups:
    def __init__(self, reader: TraceReader) -> None:
        self.reader = reader
        self._derived: dict[Hashable, tuple[int, Any]] = {}
        self.late = cache(lambda table: LateFacts(reader, table))
        self.lanes = Lanes(reader)
        self.lock = threading.Lock()  # for tables, which DuckDB scans from its threads
        self._stack = lru_cache(1 << 16)(self._functions)

    def derived(self, table: str, make: Callable[[Any], _T]) -> _T:
        """What `make` gives for a table of definitions, made again only when that changes."""
        rows = self.reader.definitions[table]
        version = self.reader.changes[table]
        if self._derived.get(make, (-1,))[0] != version:
            self._derived[make] = (version, make(rows))
        made: _T = self._derived[make][1]
        return made

    def table(self, table: str) -> Lookup:
        return self.derived(table, _LOOKUP_MAKERS[table])

    @property
    def sites(self) -> Lookup:
        return self.table("sites")

    @property
    def has_lanes(self) -> bool:
        return len(self.derived("tracks", _lane_ids)) > 0

    def first_alike(self, site_ids: Array) -> Array:
        """Sites with one name, file and line count as one, which goes by the lowest id."""
        firsts: Array = self.derived("sites", _first_alike)[self.sites.places(site_ids)]
        return firsts

    def all_alike(self, site_id: int) -> Array:
        firsts = self.derived("sites", _first_alike)[:-1]
        alike: Array = self.sites.ids[firsts == self.first_alike(np.array([site_id]))[0]]
        return alike

    def describe_sites(self, site_ids: Array) -> dict[int, dict[str, Any]]:
        distinct = np.unique(site_ids)
        places, firsts = self.sites.places(distinct).tolist(), self.first_alike(distinct).tolist()
        rows, fields = (
            self.sites.rows,
            ("name", "function", "file", "line", "kind", "level", "color"),
        )
        return {
            site_id: {"id": first, **{name: getattr(rows[place], name) for name in fields}}
            for site_id, place, first in zip(distinct.tolist(), places, firsts, strict=True)
        }

    def of_processes(self, process_ids: Array) -> dict[str, Array]:
        return {"process_id": process_ids, **self.table("processes").get(process_ids, pid="pid")}

    def of_tracks(self, track_ids: Array, times: Array | None = None) -> dict[str, Array]:
        """With `times`, a lane goes by the name of the task that had it."""
        found = self.table("tracks").get(track_ids, track="name", process_id="process_id")
        if times is not None:
            self.name_tasks(track_ids, times, found["track"])
        return {
            "track_id": track_ids.astype(np.int64),
            **found,
            **self.of_processes(found["process_id"]),
        }

    def track_names(self, track_ids: Array, times: Array | None = None) -> Array:
        return nullable(self.of_tracks(track_ids, times)["track"], track_ids == 0)

    def name_tasks(self, track_ids: Array, times: Array, names: Array) -> Array:
        """Replaces the names of lanes. Returns the ids that users get."""
        public_ids, lane_ids = track_ids.astype(np.int64), self.derived("tracks", _lane_ids)
        asked = np.flatnonzero(np.isin(track_ids, lane_ids)) if len(lane_ids) else lane_ids
        if len(asked):
            for places, tasks, rows in self.lanes.tasks_at(track_ids[asked], times[asked]):
                distinct, members = np.unique(rows, return_inverse=True)
                names[asked[places]] = objects(tasks["name"][distinct].strings())[members]
                public_ids[asked[places]] = task_ids(tasks["track_id"][rows], tasks["number"][rows])
        return public_ids

    def stacks(self, stack_ids: Array) -> Array:
        return objects([list(self._stack(stack_id)) for stack_id in stack_ids.tolist()])

    def _functions(self, stack_id: int) -> tuple[str, ...]:
        frames, names = self.reader.definitions["stack_frames"], []
        # Parents have lower ids, which also ends a loop in a damaged file.
        while (frame := frames.get(stack_id)) is not None:
            names.append(frame.function)
            stack_id = frame.parent_id if frame.parent_id < stack_id else 0
        return tuple(reversed(names))
