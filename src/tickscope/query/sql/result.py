"""The rows that a query gives."""

import contextlib
import weakref
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, Self

import pyarrow as pa

from tickscope.model.errors import QueryError
from tickscope.query.lazy_batch import Batch
from tickscope.query.lookups import objects
from tickscope.query.sql.running import Query, Run
from tickscope.query.tabular import Tabular
from tickscope.store.columns import Array

_KEPT_BYTES = 16 << 20
_HUGE_INTEGER = pa.decimal128(38, 0)  # what any sum of integers is


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a dict would keep only the last."""
    found: dict[str, None] = {}
    for name in names:
        candidates = chain([name], (f"{name}_{number}" for number in range(1, 2 * len(names))))
        free = (each for each in candidates if each == name or each not in names)
        found[next(each for each in free if each not in found)] = None
    return list(found)


def _plain_type(column: pa.ChunkedArray) -> pa.DataType:
    if column.type == _HUGE_INTEGER:
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.int64()).type
    return column.type


def is_number(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    )


def python_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    try:
        values: list[Any] = column.to_pylist()
    except (ValueError, OverflowError, KeyError, ImportError) as error:
        raise QueryError(f"Python cannot hold a {column.type} ({error}); cast it to text") from None
    if column.type == _HUGE_INTEGER:
        return [None if value is None else int(value) for value in values]
    return values


def _numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if column.null_count or not any(is_kind(column.type) for is_kind in kinds):
        return objects(python_values(column))
    numbers: Array = column.to_numpy(zero_copy_only=False)
    return numbers


class Result(Tabular):
    """Iterate it for rows as dicts, index it for a NumPy column, or take `batches()` of columns.

    A small result is kept. A large one is computed as it is read, and again for each later pass.
    """

    def __init__(self, query: Query, kept_bytes: int = _KEPT_BYTES) -> None:
        self._query, run = query, Run(query)
        self._runs = weakref.WeakSet([run])
        self._head: list[pa.RecordBatch] = []
        self._is_whole, self._rest = False, [run]
        for batch in run:
            self._head.append(batch)
            if (kept_bytes := kept_bytes - batch.get_total_buffer_size()) < 0:
                break
        else:
            self._is_whole = True
            run.close()
        self.columns = tuple(_distinct(run.schema.names))
        self.is_plan = self.columns == ("explain_key", "explain_value")
        types = map(_plain_type, pa.Table.from_batches(self._head, run.schema).columns)
        self.schema: pa.Schema = pa.schema(zip(self.columns, types, strict=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the passes that are under way, which frees their memory and temporary files."""
        self._rest.clear()
        for run in list(self._runs):
            run.close()

    def arrow_batches(self) -> Iterator[pa.RecordBatch]:
        if self._is_whole:
            source: Any = self._head
        elif self._rest:
            source, self._head = chain(self._head, self._rest.pop()), []
        else:
            self._runs.add(source := Run(self._query))
        for batch in source:
            try:
                yield pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)
            except pa.ArrowInvalid:
                raise QueryError("an integer needs over 64 bits; cast it to double") from None

    def to_arrow_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.arrow_batches())

    def batches(self) -> Iterator[Batch]:
        """Dicts of equally long NumPy columns. One with a null holds Python objects."""
        for batch in self.arrow_batches():
            yield dict(zip(self.columns, map(_numpy, batch.columns), strict=True))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.arrow_batches():
            for values in zip(*map(python_values, batch.columns), strict=True):
                yield dict(zip(self.columns, values, strict=True))

    @cached_property
    def _whole(self) -> pa.Table:
        """Columns must be of one run, since the next may give the rows in another order."""
        return self.to_arrow()

    def __getitem__(self, column: str) -> Array:
        if column not in self.columns:
            raise KeyError(f"the result has no column {column!r}; it has {', '.join(self.columns)}")
        return _numpy(self._whole[column])

    @cached_property
    def _length(self) -> int:
        return sum(map(len, self.arrow_batches()))

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<Result: {', '.join(self.columns)}>"
