"""The tables as Arrow batches. A column has the same type in every trace, also an empty one."""

import contextlib
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from tickscope.model.tables import COLUMNS, DEFINITIONS
from tickscope.query.lazy_batch import Batch
from tickscope.query.lookups import Lookups
from tickscope.query.rows import OF_SITE, STACKS
from tickscope.store.columns import Array

_TEXT, _INTEGER = pa.large_string(), pa.int64()
_TYPES = {
    name: kind
    for kind, names in {
        _INTEGER: "pid tid line depth index color size weight turns cpu from_cpu lane width height "
        "exit_code count",
        pa.uint64(): "address",
        pa.float64(): "value number",
        pa.bool_(): "open step fill shared flipped inlined",
        pa.large_list(_TEXT): " ".join(STACKS),
    }.items()
    for name in names.split()
}
# A `value` may be of several types, and a column has one. So these hold it in a second type.
_TWINS = {"zones": "value_text", "attributes": "number"}


def _type_of(table: str, column: str) -> pa.DataType:
    if column.endswith(("_ns", "_id", "_pid", "_line")):
        return _INTEGER
    return _TEXT if (table, column) == ("attributes", "value") else _TYPES.get(column, _TEXT)


@cache
def schema_of(table: str) -> pa.Schema:
    names = [*COLUMNS[table], *([_TWINS[table]] if table in _TWINS else [])]
    return pa.schema([(name, _type_of(table, name)) for name in names])


def _fitted(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if kind == _TEXT:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return text.encode(errors="backslashreplace")
    if pa.types.is_floating(kind):
        return None if isinstance(value, str) else float(value)
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def _converted(values: Array, kind: pa.DataType) -> pa.Array:
    with contextlib.suppress(pa.ArrowException, UnicodeError, OverflowError):
        return pa.array(values, kind)
    return pa.array([_fitted(value, kind) for value in values.tolist()], kind)


def _definition_field(table: str, field: str, rows: Mapping[int, Any]) -> pa.Array:
    """In the order of a `Lookup`."""
    ordered = [*(rows[key] for key in sorted(rows)), DEFINITIONS[table]()]
    values = np.fromiter((getattr(row, field) for row in ordered), object)
    return _converted(values, _type_of(table, field))


@cache
def _field_maker(table: str, field: str) -> Callable[[Any], pa.Array]:
    return partial(_definition_field, table, field)


def _defined(lookups: Lookups, table: str, field: str, ids: Array) -> pa.Array:
    """Converts each definition once, rather than once for each row that names it."""
    values = lookups.derived(table, _field_maker(table, field))
    return values.take(lookups.table(table).places(ids))


def _zone_column(lookups: Lookups, batch: Batch, name: str) -> pa.Array | None:
    """Short cuts past Python objects, for the one table that has billions of rows."""
    if name in OF_SITE:
        return _defined(lookups, "sites", name, batch["site_id"])
    if name == "track" and not lookups.has_lanes:
        return _defined(lookups, "tracks", "name", batch["lane_id"])
    if name == "parent_id":
        return pa.array(parents := batch["stored_parent_id"], mask=parents < 0)
    return None


def _stacks(lookups: Lookups, stack_ids: Array) -> pa.Array:
    plain = _converted(stack_ids, _INTEGER).fill_null(0).to_numpy()
    distinct, members = np.unique(plain, return_inverse=True)
    stacks = lookups.stacks(distinct)
    names = np.fromiter((name for stack in stacks for name in stack), object)
    offsets = np.cumsum([0, *map(len, stacks)])
    return pa.LargeListArray.from_arrays(offsets, _converted(names, _TEXT)).take(members)


def column_of(lookups: Lookups, table: str, batch: Batch, name: str) -> pa.Array:
    if table == "zones" and (column := _zone_column(lookups, batch, name)) is not None:
        return column
    if name in STACKS:
        return _stacks(lookups, batch[f"{name}_id"])
    return _converted(batch["value" if name == _TWINS.get(table) else name], _type_of(table, name))
