"""Definitions, and which of them the segment being written still lacks."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, get_type_hints

from tickscope.model.tables import (
    DEFINITIONS,
    Definition,
    Occupant,
    Process,
    Section,
    StackFrame,
    Track,
)
from tickscope.store.framing import DamageError, Parts

Tables = dict[str, dict[int, Any]]

# These are written only where events use them. All others are written when they change.
_ON_USE = ("sites", "stack_frames")
_MOST_PER_FRAME, _ENOUGH_CHARACTERS = 16384, 1 << 20


def _is_restated(table: str, row: Definition) -> bool:
    """Whether every new segment begins with this row."""
    if isinstance(row, Process | Section):
        return row.end_ns is None
    if isinstance(row, Occupant):
        return row.number > 0
    return table in ("problems", "notes")


class Definitions:
    def __init__(self, known: Tables | None = None) -> None:
        self.rows: Tables = known or {table: {} for table in DEFINITIONS}
        self._in_segment: dict[str, set[int]] = {table: set() for table in DEFINITIONS}
        self._due: Tables = {table: {} for table in DEFINITIONS}
        self._used: dict[str, set[int]] | None = None

    def put(self, table: str, row_id: int, row: Definition) -> None:
        self.rows[table][row_id] = row
        was_written = row_id in self._in_segment[table]
        self._in_segment[table].discard(row_id)
        if was_written or table not in _ON_USE:
            self.require(table, [row_id])
        if isinstance(row, Section) and row.end_ns is not None:
            del self.rows[table][row_id]  # nothing refers to it, and there may be millions

    def require(self, table: str, row_ids: Iterable[int]) -> None:
        rows, in_segment = self.rows[table], self._in_segment[table]
        missing = list(set(row_ids) - in_segment)
        while missing:
            row_id = missing.pop()
            if row_id in in_segment or row_id not in rows:
                continue
            in_segment.add(row_id)
            row = self._due[table][row_id] = rows[row_id]
            if isinstance(row, StackFrame):
                missing.append(row.parent_id)
            elif isinstance(row, Track | Section):
                self.require("processes", [row.process_id])
            elif isinstance(row, Occupant):
                self.require("tracks", [row_id])
                self.require("stack_frames", [row.stack_id, row.function_id])

    def begin_segment(self) -> None:
        for table, rows in self.rows.items():
            if self._used is not None:
                self._used[table] |= self._in_segment[table]
            self._in_segment[table] = set()
            if table not in (*_ON_USE, "tracks"):
                self.require(table, [key for key, row in rows.items() if _is_restated(table, row)])

    def take_used(self) -> dict[str, set[int]]:
        """The ids that were written since the last call."""
        used, self._used = self._used or {}, {table: set() for table in DEFINITIONS}
        return {table: ids.union(used.get(table, ())) for table, ids in self._in_segment.items()}

    def any_due(self) -> bool:
        return any(self._due.values())

    def take_due(self, tables: Iterable[str] = DEFINITIONS) -> Iterator[Parts]:
        """The rows to write, a frame's worth at a time."""
        sources = {table: self._take_parts(table) for table in tables if self._due[table]}
        while parts := {key: part for key, each in sources.items() if (part := next(each, b""))}:
            yield parts

    def _take_parts(self, table: str) -> Iterator[bytes]:
        due = self._due[table]
        row_ids, rows, characters = list[int](), list[Definition](), 0
        for row_id in sorted(due):
            row_ids.append(row_id)
            rows.append(row := due.pop(row_id))
            for value in row:
                if type(value) is str:
                    characters += len(value)
            if not due or len(rows) == _MOST_PER_FRAME or characters >= _ENOUGH_CHARACTERS:
                named = dict(zip(DEFINITIONS[table]._fields, zip(*rows, strict=True), strict=True))
                yield json.dumps({"id": row_ids, **named}, separators=(",", ":")).encode()
                row_ids, rows, characters = [], [], 0


_TYPES = {table: get_type_hints(row_type) for table, row_type in DEFINITIONS.items()}


def _is_sound(values: object, kind: Any, count: int) -> bool:
    if not isinstance(values, list) or len(values) != count:
        return False
    types = set(map(type, values))
    fits = int not in types or all(
        -(2**63) <= value < 2**63 for value in values if type(value) is int
    )
    return fits and all(issubclass(found, kind) for found in types)


def _are_ids(values: Sequence[int], least: int) -> bool:
    """Queries take 0 for none, and pack two ids into one number."""
    return least <= min(values, default=least) and max(values, default=0) < 2**31


def _are_known(row_ids: list[Any], columns: list[Any], known: dict[int, Any]) -> bool:
    """Every segment repeats its definitions, and this is far quicker than checking them."""
    try:
        return list(map(known.get, row_ids)) == list(zip(*columns, strict=True))
    except (TypeError, ValueError):
        return False


def read_definitions(parts: Parts, into: Tables, changes: Counter[str]) -> None:
    """Tables and columns that a later version added are passed over."""
    has_bad_ids = False
    for table in parts.keys() & DEFINITIONS.keys():
        row_type = DEFINITIONS[table]
        try:
            stored = json.loads(parts[table])
            row_ids = stored["id"]
            count = len(row_ids)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise DamageError("definitions are not JSON columns") from None
        columns = [
            stored.get(name, [value] * count) for name, value in row_type._field_defaults.items()
        ]
        if _are_known(row_ids, columns, into[table]):
            continue
        changes[table] += 1
        kinds = [int, *_TYPES[table].values()]
        if not all(
            _is_sound(*pair, count) for pair in zip([row_ids, *columns], kinds, strict=True)
        ):
            raise DamageError("a definition has the wrong type")
        rows: Iterator[tuple[int, Any]] = zip(
            row_ids, map(row_type._make, zip(*columns, strict=True)), strict=True
        )
        links = [each for key, each in zip(row_type._fields, columns, strict=True) if "_id" in key]
        if not (_are_ids(row_ids, 1) and all(_are_ids(each, 0) for each in links)):
            are_sound = [
                _are_ids(ids[:1], 1) and _are_ids(ids, 0)
                for ids in zip(row_ids, *links, strict=True)
            ]
            rows, has_bad_ids = compress(rows, are_sound), True
        into[table].update(rows)
    if has_bad_ids:
        raise DamageError("a definition has an id that is out of range")
