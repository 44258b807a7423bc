"""Summed samples as the viewer shows them: tables, flame graphs, and costs within a file."""

from typing import Any, NamedTuple

import numpy as np

from tickscope.query.call_tree import Pruning, Tree, flames
from tickscope.query.samples.totals import SampleTotals, columns_of, costs_by
from tickscope.query.stacks import describe_frame
from tickscope.query.statistics import matches
from tickscope.store.columns import Array

GROUPINGS = ("function", "line", "stack")
ORDERS = ("self", "total", "name")


class Listing(NamedTuple):
    grouping: str = "function"
    name: str | None = None
    image: str | None = None
    order: str = "self"
    descending: bool = True
    limit: int = 300


class SampleView:
    """The samples of one state. Their `unit` is `ns`, or `count` if none has a length."""

    def __init__(self, totals: SampleTotals, state: str, layer: str = "all") -> None:
        self.tree, weights = totals.weights()
        self._layer, self._is_kept = layer, self.tree.in_layer(layer)
        both = weights[:, columns_of(state)]
        times, counts = self.tree.own(both, self._is_kept).sum(axis=0).tolist()
        is_counted = bool(counts and not times)
        self.weights = both[:, 1:] if is_counted else both[:, :1]
        self.summary = {
            "unit": "count" if is_counted else "ns",
            "whole": counts if is_counted else times,
            "samples": counts,
        }

    def describe(self, place: int) -> dict[str, Any]:
        return describe_frame(int(self.tree.ids[place]), self.tree.frames[place])

    def table(self, listing: Listing) -> dict[str, Any]:
        tree = self.tree
        if listing.grouping == "stack":
            places, own, total = self._stacks()
        else:
            places, own, total = costs_by(tree, self.weights, listing.grouping, self._layer)
        frames = [tree.frames[place] for place in places.tolist()]
        own_costs, total_costs = own[:, 0].tolist(), total[:, 0].tolist()
        rows = [
            row
            for row, frame in enumerate(frames)
            if matches(listing.name, frame.function) and listing.image in (None, frame.image)
        ]
        keys: dict[str, Any] = {
            "self": lambda row: (own_costs[row], total_costs[row]),
            "total": lambda row: (total_costs[row], own_costs[row]),
            "name": lambda row: frames[row].function.casefold(),
        }
        rows.sort(key=keys[listing.order], reverse=listing.descending)
        shown = rows[: listing.limit]
        heaviest = self._heaviest(listing.grouping)[places[shown]].tolist()
        return {
            **self.summary,
            "count": len(rows),
            "images": sorted({frame.image for frame in frames if frame.image}),
            "rows": [
                self.describe(place)
                | {"key": int(tree.ids[places[row]])}
                | {"self": own_costs[row], "total": total_costs[row]}
                for row, place in zip(shown, heaviest, strict=True)
            ],
        }

    def _stacks(self) -> tuple[Array, Array, Array]:
        """Stacks that differ only in their addresses, or in frames that are left out, are one."""
        tree, own = self.tree, self.tree.own(self.weights, self._is_kept)
        used = np.flatnonzero((tree.with_callees(own)[:, 0] > 0)[:-1] & self._is_kept[:-1])
        callers = tree.nearest(self._is_kept)[tree.parents[used]]
        firsts: dict[tuple[int, int], int] = {}
        alike = {tree.root: tree.root}
        for place, caller, line in np.stack([used, callers, tree.lines[used]], axis=1).tolist():
            alike[place] = firsts.setdefault((alike[caller], line), place)
        sums = np.zeros_like(own)
        np.add.at(sums, np.array([*alike.values()]), own[[*alike]])
        places = np.flatnonzero(sums[:, 0])
        return places, sums[places], sums[places]

    def _heaviest(self, grouping: str) -> Array:
        """For each group, the frame that cost most: it has the hot line and the usual caller."""
        tree, heaviest = self.tree, np.arange(len(self.weights))
        if grouping != "stack":
            groups = tree.functions if grouping == "function" else tree.lines
            own = tree.own(self.weights, self._is_kept)
            order = np.lexsort((tree.with_callees(own)[:, 0], own[:, 0], groups))
            lasts = order[np.append(np.diff(groups[order]) != 0, True)]
            heaviest[groups[lasts]] = lasts
        return heaviest

    def flames(self, kind: str, function_id: int, pruning: Pruning) -> dict[str, Any]:
        """A function goes by the id of its first frame."""
        tree, own = self.tree, self.tree.own(self.weights, self._is_kept)
        total = tree.with_callees(own)[:, 0]
        places = np.append(tree.root, np.flatnonzero(((total > 0) & self._is_kept)[:-1]))
        numbers = np.zeros(len(total), np.int64)
        numbers[places] = np.arange(len(places))
        parents = numbers[tree.nearest(self._is_kept)[tree.parents[places]]]
        ids = tree.ids[tree.functions[places]]
        paths = Tree(parents, ids, total[places], own[places, 0], np.zeros_like(places))

        def describe(stack_ids: Array) -> dict[int, dict[str, Any]]:
            distinct, heaviest = np.unique(stack_ids), self._heaviest("function")
            found = zip(distinct.tolist(), heaviest[tree.places(distinct)].tolist(), strict=True)
            return {
                key: self.describe(place) | {"id": key, "frame": int(tree.ids[place])}
                for key, place in found
            }

        return {**self.summary, **flames(paths, kind, function_id, pruning, describe)}

    def lines_of(self, file: str | None) -> dict[str, Any]:
        tree = self.tree
        places, own, total = costs_by(tree, self.weights, "file line")
        rows = zip(places.tolist(), own[:, 0].tolist(), total[:, 0].tolist(), strict=True)
        lines = [
            {"line": frame.line, "name": frame.function, "self": own_cost, "total": total_cost}
            for place, own_cost, total_cost in rows
            if (frame := tree.frames[place]).file == file
        ]
        return {**self.summary, "lines": sorted(lines, key=lambda row: row["line"] or 0)}
