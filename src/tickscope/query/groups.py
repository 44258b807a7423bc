"""Sums of rows by key, kept up as batches come in."""

import numpy as np

from tickscope.store.columns import Array, Columns, concatenate, take

_FOLDS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def run_starts(*columns: Array) -> Array:
    """Where each run of equal rows begins."""
    is_first = np.arange(len(columns[0])) == 0
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_first)


class Groups:
    """`folds` says how columns combine. The others are those of the row with the most `max_ns`."""

    def __init__(self, keys: tuple[str, ...], most: int | None = None, **folds: str) -> None:
        """Beyond `most` groups, those with the least `total_ns` are dropped."""
        self._keys, self._most, self._folds = keys, most, folds
        self._batches: list[Columns] = []
        self.is_cut = False

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for batch in self._batches for column in batch.values())

    def add(self, rows: Columns) -> None:
        self._batches.append(self._folded(rows))
        sizes = [len(batch["max_ns"]) for batch in self._batches]
        if sum(sizes) > 2 * sizes[0]:
            self.result()

    def result(self) -> Columns:
        """In the order of their keys. Something must have been added, if only no rows."""
        groups = self._folded(concatenate(self._batches))
        if self._most and len(groups["max_ns"]) > self._most:
            groups = take(groups, np.sort(np.argsort(-groups["total_ns"])[: self._most]))
            self.is_cut = True
        self._batches = [groups]
        return groups

    def _folded(self, rows: Columns) -> Columns:
        if not len(rows["max_ns"]):
            return rows
        order = np.lexsort([rows[name] for name in reversed(self._keys)])
        firsts = run_starts(*(rows[name][order] for name in self._keys))
        lengths = rows["max_ns"][order]
        longest = np.maximum.reduceat(lengths, firsts).repeat(np.diff(firsts, append=len(order)))
        peaks = np.flatnonzero(lengths == longest)
        groups: dict[str, Array] = dict(take(rows, order[peaks[np.searchsorted(peaks, firsts)]]))
        for name, fold in self._folds.items():
            groups[name] = _FOLDS[fold].reduceat(rows[name][order], firsts)
        return groups
