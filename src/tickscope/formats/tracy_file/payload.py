"""The lists of a payload as arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tickscope.formats.tracy_file.cursor import Cursor
from tickscope.store.columns import Array


class Payload(Cursor):
    def records(self, layout: np.dtype[Any], count: int | None = None) -> Iterator[Array]:
        """A list in batches. Its count comes first, unless it is given."""
        return (np.frombuffer(data, layout) for data in self.pieces(layout.itemsize, count))

    def timed(
        self, layout: np.dtype[Any], *times: str, start_ns: int = 0, count: int | None = None
    ) -> Iterator[Array]:
        """The same, with the differences in the fields `times` added up along one clock."""
        for batch in self.records(layout, count):
            clock = np.cumsum(np.stack([batch[name] for name in times], axis=1)) + np.int64(
                start_ns
            )
            summed, start_ns = batch.copy(), int(clock[-1])
            for place, name in enumerate(times):
                summed[name] = clock[place :: len(times)]
            yield summed


def layout(description: str) -> np.dtype[np.void]:
    """From `name:code` pairs. `u3` is a 24-bit number, to be read with `u24`."""
    pairs = (field.split(":") for field in description.split())
    return np.dtype(
        [(name, "u1", 3) if code == "u3" else (name, "<" + code) for name, code in pairs]
    )


def u24(column: Array) -> Array:
    numbers: Array = column.astype(np.int64) @ np.array([1, 1 << 8, 1 << 16])
    return numbers
