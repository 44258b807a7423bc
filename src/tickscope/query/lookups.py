"""From ids to what they stand for: definitions, and facts that arrived after their row."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from tickscope.model.tables import DEFINITIONS, STORED
from tickscope.store.columns import Array, Columns, take
from tickscope.store.reader import TraceReader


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

    def places(self, row_ids: Array) -> Array:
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
        frames = reader.frames(STORED[table].tag)
        self._lows = np.array([frame.low for frame in frames], np.int64)
        self._highs = np.array([frame.high for frame in frames], np.int64)
        self._load = lru_cache(16)(lambda index: reader.rows(table, frames[index]))

    def find(self, row_ids: Array) -> Iterator[tuple[Array, Columns]]:
        """Yields facts in the order written, with the place of each one's id in `row_ids`."""
        if not len(self._lows) or not len(row_ids):
            return
        order = np.argsort(row_ids)
        wanted = row_ids[order]
        overlaps = np.searchsorted(wanted, self._lows) < np.searchsorted(
            wanted, self._highs, "right"
        )
        for index in np.flatnonzero(overlaps).tolist():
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


class Lookups:
    def __init__(self, reader: TraceReader) -> None:
        self.reader = reader
        self.table = cache(lambda table: Lookup(table, reader.definitions[table]))
        self.late = cache(lambda table: LateFacts(reader, table))
        self._stack = lru_cache(1 << 16)(self._functions)

    @cached_property
    def sites(self) -> Lookup:
        return self.table("sites")

    def of_processes(self, process_ids: Array) -> dict[str, Array]:
        return {"process_id": process_ids, **self.table("processes").get(process_ids, pid="pid")}

    def of_tracks(self, track_ids: Array) -> dict[str, Array]:
        found = self.table("tracks").get(track_ids, track="name", process_id="process_id")
        return {
            "track_id": track_ids.astype(np.int64),
            **found,
            **self.of_processes(found["process_id"]),
        }

    def track_names(self, track_ids: Array) -> Array:
        return nullable(self.table("tracks").get(track_ids, name="name")["name"], track_ids == 0)

    def of_stacks(self, stack_ids: Array) -> dict[str, Array]:
        stacks = objects([list(self._stack(stack_id)) for stack_id in stack_ids.tolist()])
        return {"stack": stacks, "stack_id": nullable(stack_ids, stack_ids == 0)}

    def _functions(self, stack_id: int) -> tuple[str, ...]:
        frames, names = self.reader.definitions["stack_frames"], []
        # Parents have lower ids, which also ends a loop in a damaged file.
        while (frame := frames.get(stack_id)) is not None:
            names.append(frame.function)
            stack_id = frame.parent_id if frame.parent_id < stack_id else 0
        return tuple(reversed(names))
