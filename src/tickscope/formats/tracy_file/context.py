"""What the readers of all sections of a `.tracy` file share."""

from collections.abc import Iterable, Iterator

import numpy as np

from tickscope.formats.sink import Sink
from tickscope.formats.stacks import FIRST_STACK_ID
from tickscope.formats.tracy_file.names import Names
from tickscope.formats.tracy_file.payload import Payload
from tickscope.store.columns import Array, pick

_LONGEST_NS = 1 << 61


def stack_ids(numbers: Array) -> Array:
    return np.where(numbers > 0, numbers + FIRST_STACK_ID, 0)


class Context:
    names: Names

    def __init__(self, payload: Payload, sink: Sink, version: tuple[int, ...]) -> None:
        self.payload, self.sink, self.version = payload, sink, version
        self.sampling_period_ns = 0

    def report(self, kind: str, count: int, detail: str = "") -> None:
        if count:
            self.sink.writer.report(kind, count, detail)

    @staticmethod
    def is_time(time_ns: int) -> bool:
        return 0 <= time_ns < _LONGEST_NS

    def in_time(
        self, batches: Iterable[Array], field: str, problem: str = "bad_times"
    ) -> Iterator[Array]:
        """Leaves out, and counts, the records whose time lies outside any trace."""
        for batch in batches:
            is_sound = (batch[field] >= 0) & (batch[field] < _LONGEST_NS)
            self.report(problem, len(batch) - int(is_sound.sum()))
            if is_sound.any():
                yield pick(batch, is_sound)

    def lengths(self, starts: Array, ends: Array) -> Array:
        """An end of -1 has not come yet."""
        ends = np.where(ends < 0, self.sink.end_ns, np.minimum(ends, _LONGEST_NS))
        lengths: Array = np.maximum(ends - starts, 0)
        return lengths
