"""A table of a trace, read only as far as it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tickscope.model.libraries import require
from tickscope.model.tables import COLUMNS
from tickscope.query.lazy_batch import Batch, length_of
from tickscope.query.lookups import Lookups
from tickscope.query.rows import Source
from tickscope.query.tabular import Tabular
from tickscope.store.columns import Array

if TYPE_CHECKING:
    import pyarrow

# Wraps the steps of long work, so that a caller can show how far it is.
Progress = Callable[[Sequence[Any]], Iterable[Any]]
_T = TypeVar("_T")


class Table(Tabular):
    """Iterate it for rows as dicts, index it for a NumPy column, or take `batches()` of columns."""

    def __init__(self, name: str, lookups: Lookups, sources: list[Source]) -> None:
        self.name, self.columns = name, COLUMNS[name]
        self._lookups, self._sources = lookups, sources
        self._length: int | None = None

    def batches(self, progress: Progress = iter) -> Iterator[Batch]:
        """Dicts of equally long NumPy columns. Memory use does not grow with the trace."""
        return self._batches(self.columns, progress)

    def _batches(self, columns: Sequence[str], progress: Progress = iter) -> Iterator[Batch]:
        return self._built(lambda batch: {name: batch[name] for name in columns}, progress)

    def _built(self, build: Callable[[Batch], _T], progress: Progress = iter) -> Iterator[_T]:
        for source in progress(self._sources):
            with self._lookups.lock:
                if not length_of(batch := source()):
                    continue
                built = build(batch)
            yield built

    @property
    def schema(self) -> pyarrow.Schema:
        require("pyarrow")
        from tickscope.query.arrow import schema_of

        return schema_of(self.name)

    def arrow_batches(
        self, columns: Sequence[str], progress: Progress = iter
    ) -> Iterator[pyarrow.RecordBatch]:
        """Only these columns of the schema are built."""
        import pyarrow

        from tickscope.query.arrow import column_of

        def build(batch: Batch) -> pyarrow.RecordBatch:
            arrays = [column_of(self._lookups, self.name, batch, name) for name in columns]
            return pyarrow.RecordBatch.from_arrays(arrays, list(columns))

        return self._built(build, progress)

    def to_arrow_reader(self) -> pyarrow.RecordBatchReader:
        schema = self.schema
        import pyarrow

        return pyarrow.RecordBatchReader.from_batches(schema, self.arrow_batches(schema.names))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.batches():
            for values in zip(*(column.tolist() for column in batch.values()), strict=True):
                yield dict(zip(self.columns, values, strict=True))

    def __getitem__(self, column: str) -> Array:
        if column not in self.columns:
            raise KeyError(
                f"{self.name} has no column {column!r}; it has {', '.join(self.columns)}"
            )
        pieces = [batch[column] for batch in self._batches([column])]
        return np.concatenate(pieces) if pieces else np.empty(0, object)

    def __len__(self) -> int:
        if self._length is None:
            self._length = sum(self._built(length_of))
        return self._length

    def __repr__(self) -> str:
        return f"<Table {self.name}: {', '.join(self.columns)}>"
