"""Numbers for the paths of zones, the same in every period. Number 0 is the time in no zone."""

import numpy as np

from tickscope.model.tables import Site
from tickscope.query.lookups import Lookups
from tickscope.store import _kernels
from tickscope.store.columns import Array

_MOST_STACKS = 200_000
_FIELDS = PARENT, SITE, DEPTH, GC, IMPORT = range(5)


class Paths:
    """A stack is all the zones on a track. Its path has recursion folded, and may begin further in.

    `GC` and `IMPORT` give the path of just that zone, for all that lies inside one.
    """

    def __init__(self, lookups: Lookups) -> None:
        self._lookups, self.stacks = lookups, _kernels.CallPaths(_MOST_STACKS)
        self._rows = [(0, 0, 0, 0, 0)]
        self._numbers: dict[tuple[int, int], int] = {}
        self._columns = np.empty((len(_FIELDS), 0), np.int64)
        self._stack_depths = [0]
        self._of_stacks: dict[int, Array] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, field: int) -> Array:
        if new := self._rows[self._columns.shape[1] :]:
            self._columns = np.hstack([self._columns, np.array(new, np.int64).T])
        values: Array = self._columns[field]
        return values

    def site(self, path: int) -> Site:
        site: Site = self._lookups.reader.definitions["sites"].get(self._rows[path][SITE], Site())
        return site

    def child(self, parent: int, site_id: int) -> int:
        if (known := self._numbers.get((parent, site_id))) is None:
            known = parent
            while known and self._rows[known][SITE] != site_id:
                known = self._rows[known][PARENT]
            known = self._numbers[parent, site_id] = known or self._add(parent, site_id)
        return known

    def _add(self, parent: int, site_id: int) -> int:
        kind = self._lookups.reader.definitions["sites"].get(site_id, Site()).kind
        alone = 0
        if kind in ("gc", "import"):
            alone = self.child(0, site_id) if parent else len(self._rows)
        _, _, depth, gc, imported = self._rows[parent]
        gc, imported = gc or alone * (kind == "gc"), imported or alone * (kind == "import")
        self._rows.append((parent, site_id, depth + 1, gc, imported))
        return len(self._rows) - 1

    def of_stacks(self, left_out: int) -> tuple[Array, Array]:
        """The path of each stack without its outermost zones, and the parent of each from 1 on."""
        parents, site_ids = np.frombuffer(self.stacks.export(), np.uint32).reshape(-1, 2).T
        depths, known = self._stack_depths, self._of_stacks.get(left_out, np.zeros(1, np.int64))
        for parent in parents[len(depths) - 1 :].tolist():
            depths.append(depths[parent] + 1)
        if (done := len(known) - 1) < len(parents):
            paths, site_ids = known.tolist(), self._lookups.first_alike(site_ids[done:])
            for parent, site_id in zip(parents[done:].tolist(), site_ids.tolist(), strict=True):
                paths.append(
                    self.child(paths[parent], site_id) if depths[parent] >= left_out else 0
                )
            known = self._of_stacks[left_out] = np.array(paths)
        return known, parents
