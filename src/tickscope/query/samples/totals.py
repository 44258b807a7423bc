"""How much was sampled with each stack, and so in each function and on each line."""

from typing import Any

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups
from tickscope.query.scans import Scan
from tickscope.query.stack_tree import Costs, StackTree
from tickscope.query.statistics import Row, Selection, matches, tracks_named
from tickscope.query.table import Progress
from tickscope.store.columns import Array, Columns
from tickscope.store.framing import Frame

STATES = ("running", "waiting")
LAYERS = ("all", "python", "native")
# The columns of weights. Tracy's waiting samples have no length, so they can only be counted.
FIGURES = ("ns", "samples", "waiting_ns", "untimed_waits")

_MOST_UNSUMMED = 1 << 16


def columns_of(state: str) -> slice:
    """A state's time and count, among the figures."""
    return slice(0, 2) if state == "running" else slice(2, 4)


class SampleTotals(Scan):
    """A sample counts for the part of it that lies inside the range."""

    tag = STORED["samples"].tag

    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        super().__init__(lookups, selection)
        self._stack_ids, self._sums = np.empty(0, np.int64), np.empty((0, len(FIGURES)), np.int64)
        self._unsummed: list[Array] = []  # rows of stack ids, states and lengths
        self._unsummed_count = 0

    def size_bytes(self) -> int:
        return self._stack_ids.nbytes + self._sums.nbytes + 24 * self._unsummed_count

    def read(self, frame: Frame) -> None:
        self.add(self.reader.rows("samples", frame))

    def add(self, samples: Columns) -> None:
        selection, starts = self.selection, samples["time_ns"]
        ends = np.minimum(starts + np.maximum(samples["weight_ns"], 0), selection.end_ns)
        lengths = ends - np.maximum(starts, selection.start_ns)
        is_wanted = (lengths > 0) | ((lengths == 0) & (samples["weight_ns"] <= 0))
        is_wanted &= selection.has_tracks(samples["track_id"], starts)
        rows = np.stack([samples["stack_id"], samples["waiting"] != 0, lengths])
        self._unsummed.append(rows if is_wanted.all() else rows[:, is_wanted])
        self._unsummed_count += len(starts)
        if self._unsummed_count > max(_MOST_UNSUMMED, len(self._stack_ids)):
            self._sum_up()

    def _sum_up(self) -> None:
        if not self._unsummed:
            return
        stack_ids, waiting, lengths = np.concatenate(self._unsummed, axis=1)
        known = len(self._stack_ids)
        distinct, members = np.unique(np.append(self._stack_ids, stack_ids), return_inverse=True)
        sums = np.zeros((len(distinct), len(FIGURES)), np.int64)
        sums[members[:known]] = self._sums
        cells = members[known:] * len(FIGURES) + 2 * waiting
        np.add.at(sums.ravel(), cells, lengths)
        np.add.at(sums.ravel(), cells + 1, ((waiting == 0) | (lengths == 0)).astype(np.int64))
        self._stack_ids, self._sums, self._unsummed, self._unsummed_count = distinct, sums, [], 0

    def weights(self) -> tuple[StackTree, Array]:
        """The figures of each frame as the innermost. Samples with no stack are the root's."""
        self._sum_up()
        tree = self.lookups.derived("stack_frames", StackTree)
        weights = np.zeros((len(tree.frames), len(FIGURES)), np.int64)
        np.add.at(weights, tree.places(self._stack_ids), self._sums)
        return tree, weights


def costs_by(tree: StackTree, weights: Array, grouping: str, layer: str = "all") -> Costs:
    is_kept = tree.in_layer(layer)
    if grouping == "function":
        return tree.costs(weights, tree.functions, is_kept)
    # Native code with no lines is the cost of the Python line that called it. In a native
    # program, that rule would put whole threads on the line that started them.
    is_kept = is_kept & (tree.has_line | tree.is_native[tree.nearest(is_kept & tree.has_line)])
    costs = tree.costs(weights, tree.lines if grouping == "line" else tree.file_lines, is_kept)
    return Costs(*(column[tree.has_line[costs.places]] for column in costs))


def _rows(tree: StackTree, costs: Costs, name: str | None, last_field: str) -> list[Row]:
    names = [f"{kind}_{figure}" for kind in ("self", "total") for figure in FIGURES]
    figures = np.hstack([costs.own, costs.total])
    order = np.lexsort(-figures.T[[3, 2, 4, 1, 0]])
    frames = (tree.frames[place] for place in costs.places[order].tolist())
    return [
        {"name": frame.function, "file": frame.file, last_field: getattr(frame, last_field)}
        | dict(zip(names, row, strict=True))
        for frame, row in zip(frames, figures[order].tolist(), strict=True)
        if matches(name, frame.function)
    ]


def sampled_weights(
    lookups: Lookups, selection: Selection, progress: Progress
) -> tuple[StackTree, Array]:
    totals = SampleTotals(lookups, tracks_named(lookups, selection))
    for frame in progress(totals.plan(lookups.reader.frames(totals.tag), is_first=True)):
        totals.read(frame)
    return totals.weights()


def sample_statistics(
    lookups: Lookups, selection: Selection, layer: str, progress: Progress
) -> dict[str, Any]:
    tree, weights = sampled_weights(lookups, selection, progress)
    whole = weights.sum(axis=0).tolist()
    in_program = tree.in_layer(layer) & tree.has_line & ~tree.is_library
    program_lines = tree.costs(weights, tree.lines, in_program)
    return {
        **dict(zip(("running_ns", *FIGURES[1:]), whole, strict=True)),
        "functions": _rows(
            tree, costs_by(tree, weights, "function", layer), selection.name, "image"
        ),
        "lines": _rows(tree, costs_by(tree, weights, "line", layer), selection.name, "line"),
        "program_lines": _rows(tree, program_lines, selection.name, "line"),
    }
