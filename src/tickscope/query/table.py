"""A table of a trace, read only as far as it is used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tickscope.query.rows import Batch, Source
from tickscope.store.columns import Array

# Wraps the steps of long work, so that a caller can show how far it is.
Progress = Callable[[Sequence[Any]], Iterable[Any]]


class Table:
    """Iterate it for rows as dicts, index it for a NumPy column, or take `batches()` of columns."""

    def __init__(self, name: str, columns: tuple[str, ...], sources: list[Source]) -> None:
        self.name, self.columns, self._sources = name, columns, sources
        self._length: int | None = None

    def batches(self, progress: Progress = iter) -> Iterator[Batch]:
        """Dicts of equally long NumPy columns. Memory use does not grow with the trace."""
        return self._batches(self.columns, progress)

    def _batches(self, columns: Sequence[str], progress: Progress = iter) -> Iterator[Batch]:
        for source in progress(self._sources):
            batch = source()
            if len(batch[self.columns[0]]):
                yield {name: batch[name] for name in columns}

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
            first = self.columns[0]
            self._length = sum(len(batch[first]) for batch in self._batches([first]))
        return self._length

    def __repr__(self) -> str:
        return f"<Table {self.name}: {', '.join(self.columns)}>"
