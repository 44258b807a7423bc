"""Running time by call path, and the flame graphs that can be made of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tickscope.query.lookups import Lookups
from tickscope.query.scans import Scan
from tickscope.query.statistics import Selection
from tickscope.query.timeline import Timeline
from tickscope.store import _kernels, zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.framing import Frame

_MOST_PATHS = 500_000
_PATH_BYTES = 80
_DEEPEST = 200
_SMALLEST_SHARE = 1 / 20_000
_MOST_NODES = 30_000


class Tree(NamedTuple):
    """Path 0 is the root, and parents come before their children."""

    parents: Array
    site_ids: Array
    total_ns: Array
    self_ns: Array
    counts: Array

    def outermost(self, site_id: int) -> Array:
        """The paths that end at a site and do not pass through it before."""
        is_site = self.site_ids == site_id
        is_site[0] = False
        is_inside, ancestors = is_site[self.parents], self.parents
        while ancestors.any():
            is_inside, ancestors = is_inside | is_inside[ancestors], ancestors[ancestors]
        return np.flatnonzero(is_site & ~is_inside)


class Pruning(NamedTuple):
    merged: frozenset[int] = frozenset()  # sites whose own time goes to their callers
    dropped: frozenset[int] = frozenset()  # sites that go with all that they call
    folds_recursion: bool = False


def _pruned(tree: Tree, pruning: Pruning) -> Tree:
    numbers: dict[tuple[int, int], int] = {}
    paths, places = [(0, 0)], [0]  # places: the new number of each old path, or -1
    counts = tree.counts.copy()
    old = zip(tree.parents[1:].tolist(), tree.site_ids[1:].tolist(), strict=True)
    for path, (old_parent, site_id) in enumerate(old, 1):
        place = parent = places[old_parent]
        if parent < 0 or site_id in pruning.dropped:
            place = -1
        elif site_id in pruning.merged:
            counts[path] = 0
        elif not (pruning.folds_recursion and parent and paths[parent][1] == site_id):
            place = numbers.setdefault((parent, site_id), len(paths))
            if place == len(paths):
                paths.append((parent, site_id))
        places.append(place)
    sums = np.zeros((len(paths) + 1, 2), np.int64)  # the last row takes what is dropped
    np.add.at(sums, places, np.stack([tree.self_ns, counts], axis=1))
    sums[0] = 0
    totals = sums[:-1, 0].tolist()
    for path in range(len(paths) - 1, 0, -1):
        totals[paths[path][0]] += totals[path]
    parents, site_ids = np.array(paths).T
    return Tree(parents, site_ids, np.array(totals), sums[:-1, 0], sums[:-1, 1])


class CallTree(Scan):
    """Unlike statistics, it also counts the part of a zone that lies inside the range."""

    def __init__(self, lookups: Lookups, timeline: Timeline, selection: Selection) -> None:
        super().__init__(lookups, selection)
        self._timeline, self._paths = timeline, _kernels.CallPaths(_MOST_PATHS)
        self._sums = np.zeros((2, _MOST_PATHS + 1), np.int64)  # time, calls
        self._path_count = 0

    def size_bytes(self) -> int:
        return _PATH_BYTES * self._path_count

    def read(self, frame: Frame) -> None:
        replayed = self.reader.replay(frame, rows=False)
        slices, both = replayed.slices, replayed.slices_and_enclosing(frame.high)
        numbers = np.frombuffer(self._paths.number(both), np.uint32)[: len(slices)]
        self._path_count = max(self._path_count, int(numbers.max(initial=0)))
        self._add(self._sums, slices, numbers, slices["end_ns"] <= self.selection.end_ns)

    def _add(self, sums: Array, slices: Array, numbers: Array, is_due: Array) -> None:
        start_ns, end_ns = self.selection.start_ns, self.selection.end_ns
        is_due = (
            is_due & (slices["end_ns"] >= start_ns) & self.selection.has_tracks(slices["owner"])
        )
        lengths = np.minimum(slices["end_ns"], end_ns) - np.maximum(slices["start_ns"], start_ns)
        is_call = is_due & (slices["flags"] & zone_layout.FLAG_RESUMED == 0)
        np.add.at(sums[0], numbers, lengths * is_due)
        np.add.at(sums[1], numbers, is_call.astype(np.int64))

    def _running_at_end(self) -> Array:
        """The slices that no chunk ends within the range, innermost first."""
        if self.selection.end_ns >= self.reader.end_ns:
            return self.reader.unended_slices()
        spans = self._timeline.stacks_at(self.selection.end_ns)
        spans = pick(spans, spans["end_ns"] > self.selection.end_ns)[::-1]
        slices = np.empty(len(spans), zone_layout.SLICE)
        for name in zone_layout.SLICE.names or ():
            slices[name] = spans[name]
        return slices

    def tree(self) -> Tree:
        running = self._running_at_end()
        numbers = np.frombuffer(self._paths.number(running), np.uint32)
        paths = np.frombuffer(bytes(8) + self._paths.export(), np.uint32).reshape(-1, 2)
        parents, site_ids = paths.astype(np.int64).T
        sums = self._sums[:, : len(paths)].copy()
        self._add(sums, running, numbers, np.ones(len(running), bool))
        sums[:, 0] = 0
        # While the scan is under way, a zone whose end is still to come has only its children.
        for _ in range(_DEEPEST):
            inside = np.zeros(len(paths), np.int64)
            np.add.at(inside, parents, sums[0])
            if not (inside[1:] > sums[0, 1:]).any():
                break
            sums[0, 1:] = np.maximum(sums[0, 1:], inside[1:])
        self_ns = np.maximum(sums[0] - inside, 0)
        return Tree(parents, self.lookups.first_alike(site_ids), sums[0], self_ns, sums[1])

    def flames(self, kind: str, site_id: int, pruning: Pruning) -> dict[str, Any]:
        tree = self.tree()
        found = flames(tree, kind, site_id, pruning, self.lookups.describe_sites)
        return {**found, "is_cut": found["is_cut"] or len(tree.parents) > _MOST_PATHS}


def flames(
    tree: Tree, kind: str, site_id: int, pruning: Pruning, describe: Callable[[Array], Any]
) -> dict[str, Any]:
    tree = _pruned(tree, pruning) if any(pruning) else tree
    if kind == "sandwich":
        own = tree.outermost(site_id)
        graphs = {
            "callers": _upwards(tree, own, tree.total_ns),
            "callees": _downwards(tree, own),
        }
    elif kind == "inverted":
        graphs = {"all": _upwards(tree, np.flatnonzero(tree.self_ns), tree.self_ns)}
    else:
        graphs = {"all": _downwards(tree, np.flatnonzero(tree.parents == 0)[1:])}
    used = [site for graph in graphs.values() for site in graph["site_id"]]
    used += [*pruning.merged, *pruning.dropped, site_id]
    return {
        "graphs": graphs,
        "sites": describe(np.array(used, np.int64)),
        "is_cut": any(graph["is_cut"] for graph in graphs.values()),
    }


# From the paths of one level, their boxes and their weights to those of the next.
_Step = Callable[[Array, Array, Array], tuple[Array, Array, Array]]
_COLUMNS = ("parent", "site_id", "total_ns", "self_ns", "count")


def _graph(tree: Tree, paths: Array, weights: Array, step: _Step) -> dict[str, Any]:
    """Level by level, paths with the same site in the same box merge into one box."""
    levels, box_count = [np.empty((len(_COLUMNS), 0), np.int64)], 0
    boxes, least = np.full(len(paths), -1), weights[:, 0].sum() * _SMALLEST_SHARE
    while len(paths) and len(levels) <= _DEEPEST and box_count < _MOST_NODES:
        keys, members = np.unique(boxes << 32 | tree.site_ids[paths], return_inverse=True)
        sums = np.zeros((len(keys), 3), np.int64)
        np.add.at(sums, members, weights)
        is_kept = (sums[:, 0] >= least) & sums.any(axis=1)
        levels.append(np.vstack([keys >> 32, keys & 0xFFFFFFFF, sums.T])[:, is_kept])
        numbers, stays = box_count + np.cumsum(is_kept) - 1, is_kept[members]
        box_count += int(is_kept.sum())
        paths, boxes, weights = step(paths[stays], numbers[members][stays], weights[stays])
    columns = zip(_COLUMNS, np.concatenate(levels, axis=1).tolist(), strict=True)
    return {**dict(columns), "is_cut": bool(weights[:, 0].any())}


def _downwards(tree: Tree, paths: Array) -> dict[str, Any]:
    own = np.stack([tree.total_ns, tree.self_ns, tree.counts], axis=1)
    order = np.argsort(tree.parents, kind="stable")
    firsts = np.searchsorted(tree.parents[order], np.arange(len(order) + 1))

    def to_children(paths: Array, boxes: Array, _: Array) -> tuple[Array, Array, Array]:
        counts = firsts[paths + 1] - firsts[paths]
        shifts = firsts[paths] - (np.cumsum(counts) - counts)
        children = order[np.repeat(shifts, counts) + np.arange(counts.sum())]
        return children, np.repeat(boxes, counts), own[children]

    return _graph(tree, paths, own[paths], to_children)


def _upwards(tree: Tree, paths: Array, times: Array) -> dict[str, Any]:
    def to_parents(paths: Array, boxes: Array, weights: Array) -> tuple[Array, Array, Array]:
        goes_on = tree.parents[paths] != 0
        return tree.parents[paths][goes_on], boxes[goes_on], weights[goes_on]

    weights = np.stack([times[paths], tree.self_ns[paths], tree.counts[paths]], axis=1)
    return _graph(tree, paths, weights, to_parents)
