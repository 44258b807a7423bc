"""The frames of all call stacks as one tree, and sums over it by function, line or address."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import StackFrame
from tickscope.query.lookups import Lookup
from tickscope.query.stacks import is_interpreter, is_library, is_native
from tickscope.store.columns import Array


class Costs(NamedTuple):
    """A row for each group of frames, with the columns of the weights that were summed."""

    places: Array  # of the first frame of each group
    own: Array
    total: Array  # a stack counts once, however often it passes through the group


def _first_alike(keys: Iterable[Hashable]) -> Array:
    firsts: dict[Hashable, int] = {}
    return np.array([firsts.setdefault(key, place) for place, key in enumerate(keys)])


class StackTree:
    """Frames go by their place. Parents come first, but for the root, which is last.

    Get it with `lookups.derived("stack_frames", StackTree)`.
    """

    def __init__(self, rows: Mapping[int, StackFrame]) -> None:
        table = Lookup("stack_frames", rows)
        self.frames: list[StackFrame] = table.rows
        self.ids, self.root, self.places = np.append(table.ids, 0), len(table.ids), table.places
        parents = table.places(table.column("parent_id"))
        # This also ends a loop in a damaged file.
        self.parents = np.where(parents < np.arange(len(parents)), parents, self.root)

    @cached_property
    def functions(self) -> Array:
        return _first_alike((frame.function, frame.file, frame.image) for frame in self.frames)

    @cached_property
    def lines(self) -> Array:
        return _first_alike((frame.function, frame.file, frame.line) for frame in self.frames)

    @cached_property
    def file_lines(self) -> Array:
        """Unlike `lines`, these take a lambda and the function around it as one."""
        return _first_alike((frame.file, frame.line) for frame in self.frames)

    @cached_property
    def addresses(self) -> Array:
        return _first_alike((frame.image, frame.address) for frame in self.frames)

    @cached_property
    def has_line(self) -> Array:
        return np.array([bool(frame.file and frame.line) for frame in self.frames])

    @cached_property
    def is_native(self) -> Array:
        return np.array([*map(is_native, self.frames)])

    @cached_property
    def is_library(self) -> Array:
        return np.array([*map(is_library, self.frames)])

    @cached_property
    def _is_interpreter(self) -> Array:
        return np.array([*map(is_interpreter, self.frames)])

    def in_layer(self, layer: str) -> Array:
        if layer == "all":
            # CPython's allocator and arithmetic would outrank the Python code that they serve.
            return ~self._is_interpreter
        return self.is_native if layer == "native" else ~self.is_native

    def nearest(self, is_kept: Array) -> Array:
        """For each frame, itself or its nearest caller that is kept, or else the root."""
        nearest = np.where(is_kept, np.arange(len(is_kept)), self.parents)
        while ((further := nearest[nearest]) != nearest).any():
            nearest = further
        return nearest

    def own(self, weights: Array, is_kept: Array) -> Array:
        """Frames that are not kept give their weights to their callers."""
        moved, used = np.zeros_like(weights), np.flatnonzero(weights.any(axis=1))
        np.add.at(moved, self.nearest(is_kept)[used], weights[used])
        moved[self.root] = 0
        return moved

    def with_callees(self, own: Array) -> Array:
        total = own.copy()
        for level in self._levels:
            np.add.at(total, self.parents[level], total[level])
        return total

    def costs(self, weights: Array, groups: Array, is_kept: Array) -> Costs:
        """`weights` has a row for each frame: what was seen with that frame innermost."""
        own = self.own(weights, is_kept)
        total = self.with_callees(own)
        used = np.flatnonzero((total.any(axis=1) & is_kept)[:-1])
        places, members = np.unique(groups[used], return_inverse=True)
        sums = np.zeros((2, len(places), weights.shape[1]), np.int64)
        np.add.at(sums[0], members, own[used])
        outermost = self._outermost(used, np.where(is_kept, groups, -1))
        np.add.at(sums[1], members[outermost], total[used[outermost]])
        return Costs(places, *sums)

    @cached_property
    def _levels(self) -> list[Array]:
        """The frames of each depth, deepest first."""
        depths, above = (np.arange(self.root + 1) != self.root).astype(np.int64), self.parents
        while (above != self.root).any():
            depths, above = depths + depths[above], above[above]
        order = np.argsort(-depths, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(depths[order])) + 1)[:-1]

    def _outermost(self, places: Array, groups: Array) -> Array:
        """Which of these frames have no caller in their own group."""
        is_outermost = np.ones(len(places), bool)
        undecided, above = np.arange(len(places)), self.parents[places]
        while len(undecided):
            is_repeat = (groups[above] == groups[places[undecided]]) & (above != self.root)
            is_outermost[undecided[is_repeat]] = False
            goes_on = ~is_repeat & (above != self.root)
            undecided, above = undecided[goes_on], self.parents[above[goes_on]]
        return is_outermost
