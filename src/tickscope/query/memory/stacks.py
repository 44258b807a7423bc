"""Where allocations come from: by stack, by line, and as trees."""

import re
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tickscope.model.tables import StackFrame
from tickscope.query.call_tree import Pruning, Tree, flames
from tickscope.query.lookups import Lookups
from tickscope.query.memory.holdings import sums_by
from tickscope.query.memory.levels import describe_pool
from tickscope.query.stack_tree import StackTree
from tickscope.query.stacks import describe_frame, is_library
from tickscope.query.statistics import Row, as_rows
from tickscope.store.columns import Array, Columns, take

# The innermost frames of a native stack are Tracy's own, which took it.
_TRACY_FILE = re.compile(r"(^|/)Tracy\w*\.[ch](pp)?$")
_NO_STACK = StackFrame(function="(no stack)")


def _is_profiler(frame: StackFrame) -> bool:
    return frame.function.startswith("tracy::") or bool(_TRACY_FILE.search(frame.file or ""))


class Origins:
    """For each stack, the frame that allocated, and the nearest one outside libraries."""

    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._tree = lookups.derived("stack_frames", StackTree)
        self._allocating, self._own = _nearest_frames(self._tree)

    def _frame(self, place: int) -> StackFrame:
        return _NO_STACK if place == self._tree.root else self._tree.frames[place]

    def _described(self, place: int) -> Row:
        return describe_frame(int(self._tree.ids[place]), self._frame(place))

    def _places(self, stack_ids: Array) -> tuple[Array, Array]:
        """The second is the root, unless the first is in a library."""
        places = self._tree.places(stack_ids)
        inner, own = self._allocating[places], self._own[places]
        return inner, np.where(own == inner, self._tree.root, own)

    def of(self, stack_ids: Array) -> dict[int, Row]:
        """The `caller` of a frame in a library is the nearest outside libraries."""
        tree, distinct = self._tree, np.unique(stack_ids)
        inner, own = self._places(distinct)
        callers = np.where(own == tree.root, tree.parents[inner], own)
        return {
            stack_id: {
                "frame": self._described(place),
                "caller": None if caller == tree.root else self._described(caller),
            }
            for stack_id, place, caller in zip(
                distinct.tolist(), inner.tolist(), callers.tolist(), strict=True
            )
        }

    def stacks(self, sums: Columns, limit: int) -> dict[str, Any]:
        largest = _largest(sums, limit)
        return {
            "stacks": self._rows(largest),
            "stack_count": len(sums["bytes"]),
            "origins": self.of(largest["stack_id"]),
        }

    def lines(self, sums: Columns) -> list[Row]:
        """A line in a library has a row for each of the program's lines that led to it."""
        inner, own = self._places(sums["stack_id"])
        lines = self._tree.lines
        keys = {"inner": lines[inner], "own": np.where(own == self._tree.root, -1, lines[own])}
        keys["inner"][inner == self._tree.root] = self._tree.root
        columns = {name: sums[name] for name in ("pool", "bytes", "count")} | keys
        rows = []
        for row in self._rows(_largest(sums_by(("pool", "inner", "own"), columns), None)):
            place, caller = self._place(row.pop("inner")), row.pop("own")
            del row["pool_id"]
            rows.append(place | row | {"called_from": None if caller < 0 else self._place(caller)})
        return rows

    def _place(self, place: int) -> Row:
        frame = self._frame(place)
        return {"name": frame.function, "file": frame.file, "line": frame.line}

    def _rows(self, sums: Columns) -> list[Row]:
        keys = np.unique(sums["pool"]).tolist()
        pools = dict(zip(keys, map(partial(describe_pool, self._lookups), keys), strict=True))
        rows = as_rows({**sums, "count": np.rint(sums["count"]).astype(np.int64)})
        return [row | pools[row["pool"]] for row in rows]

    def flames(self, sums: Columns, *, is_inverted: bool) -> dict[str, Any]:
        """Its `total_ns` and `self_ns` are bytes, and a box is a line."""
        stacks = self._tree
        own = np.zeros((stacks.root + 1, 2), np.int64)
        figures = np.stack([sums["bytes"], np.rint(sums["count"]).astype(np.int64)], axis=1)
        np.add.at(own, self._places(sums["stack_id"])[0], figures)
        total = stacks.with_callees(own)
        total[stacks.root] = own[stacks.root]  # which becomes the box for rows with no stack
        used = np.flatnonzero(total.any(axis=1))
        paths = np.zeros(stacks.root + 1, np.int64)
        paths[used] = np.arange(len(used)) + 1
        paths[stacks.root] = 0
        lines = np.append(stacks.lines[:-1], stacks.root)
        counts = own if is_inverted else total
        columns = (paths[stacks.parents], lines, total[:, 0], own[:, 0], counts[:, 1])
        tree = Tree(*(np.append(0, column[used]) for column in columns))
        return flames(
            tree,
            "inverted" if is_inverted else "top-down",
            stacks.root,
            Pruning(),
            lambda places: {place: self._described(place) for place in set(places.tolist())},
        )


def _largest(sums: Columns, limit: int | None) -> Columns:
    return take(sums, np.argsort(-sums["bytes"], kind="stable")[:limit])


@lru_cache(1)
def _nearest_frames(tree: StackTree) -> tuple[Array, Array]:
    distinct, members = np.unique(tree.functions, return_inverse=True)
    frames = [tree.frames[place] for place in distinct.tolist()]
    is_program = ~np.array([*map(_is_profiler, frames)])[members]
    is_own = is_program & ~np.array([*map(is_library, frames)])[members]
    return tree.nearest(is_program), tree.nearest(is_own)
