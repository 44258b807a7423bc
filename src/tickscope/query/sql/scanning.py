"""Shows DuckDB a table as a dataset, since it tells only those which columns a query needs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.dataset

from tickscope.query.table import Progress, Table


class _Scanner(NamedTuple):
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


class Dataset(pyarrow.dataset.Dataset):  # type: ignore[misc]
    """Each scan starts anew, so a query may join a table to itself.

    DuckDB would turn what a scan raises into text, so that is also added to `failures`.
    """

    def __init__(self, table: Table, progress: Progress, failures: list[BaseException]) -> None:
        self._table, self._progress, self._failures = table, progress, failures

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def scanner(
        self, columns: Sequence[str] | None = None, filter: Any = None, **_: Any
    ) -> _Scanner:
        schema = pa.schema(map(self.schema.field, columns or self.schema.names))
        return _Scanner(pa.RecordBatchReader.from_batches(schema, self._scan(schema.names, filter)))

    def _scan(self, columns: list[str], condition: Any) -> Iterator[pa.RecordBatch]:
        # An expression does not list its columns. A word too many only costs time.
        words = set() if condition is None else set(re.findall(r"\w+", str(condition)))
        needed = [name for name in self.schema.names if name in words or name in columns]
        try:
            for batch in self._table.arrow_batches(needed, self._progress):
                yield (batch if condition is None else batch.filter(condition)).select(columns)
        except (Exception, KeyboardInterrupt) as error:
            self._failures.append(error)
            raise
