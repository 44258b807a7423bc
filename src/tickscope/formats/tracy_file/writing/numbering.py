"""From a trace's ids to a file's numbers, which are given out as they are needed."""

from collections.abc import Callable

import numpy as np

from tickscope.store.columns import Array


class Numbering:
    def __init__(self, assign: Callable[[int], int]) -> None:
        self._assign, self._known = assign, dict[int, int]()
        # The last of each only ends every search.
        self._ids, self._numbers = np.array([2**63 - 1]), np.zeros(1, np.int64)

    def one(self, row_id: int) -> int:
        if row_id not in self._known:
            self._known[row_id] = self._assign(row_id)
        return self._known[row_id]

    def many(self, row_ids: Array) -> Array:
        places = np.searchsorted(self._ids, row_ids)
        if len(new := np.unique(row_ids[self._ids[places] != row_ids])):
            gaps = np.searchsorted(self._ids, new)
            self._numbers = np.insert(self._numbers, gaps, list(map(self.one, new.tolist())))
            self._ids = np.insert(self._ids, gaps, new)
            places = np.searchsorted(self._ids, row_ids)
        return self._numbers[places]
