"""The ways from a table or a query's result to Arrow, pandas and Polars."""

from __future__ import annotations

from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tickscope.model.libraries import require

if TYPE_CHECKING:
    import pandas
    import pyarrow


class Tabular(ABC):
    @abstractmethod
    def to_arrow_reader(self) -> pyarrow.RecordBatchReader:
        """Batches, which are made as they are read. Memory use does not grow with their number."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow_reader().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pyarrow.Table:
        """All rows, in memory."""
        return self.to_arrow_reader().read_all()

    def to_pandas(self) -> pandas.DataFrame:
        """All rows. Integers stay integers where some are null, since a float would round ids."""
        require("pandas")
        table = self.to_arrow()
        import pandas
        import pyarrow

        types = {
            pyarrow.int64(): pandas.Int64Dtype(),
            pyarrow.uint64(): pandas.UInt64Dtype(),
            pyarrow.bool_(): pandas.BooleanDtype(),
        }
        return table.to_pandas(types_mapper=types.get)

    def to_polars(self) -> Any:
        """All rows, as a `polars.DataFrame`."""
        require("polars")
        # Not an import statement, or each user's type checker would read all of Polars.
        return import_module("polars").from_arrow(self.to_arrow(), rechunk=False)
