"""A batch whose costly columns are built only if they are asked for."""

from collections.abc import Callable, Mapping

from tickscope.store.columns import Array

Batch = dict[str, Array]


class LazyBatch(Batch):
    """Each maker gives its own column, and may give others that cost nothing more."""

    def __init__(self, ready: Batch, makers: Mapping[str, Callable[[], Batch]]) -> None:
        super().__init__(ready)
        self._makers = makers

    def __missing__(self, name: str) -> Array:
        self.update(self._makers[name]())
        return self[name]


def length_of(batch: Batch) -> int:
    return len(next(iter(batch.values())))
