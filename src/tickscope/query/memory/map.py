"""Which parts of the address space are in use, as lines of cells without the empty lines."""

from typing import Any

import numpy as np

from tickscope.query.lookups import Lookups
from tickscope.query.memory.holdings import Holdings, Wanted, sums_by
from tickscope.query.statistics import Selection
from tickscope.store.columns import Array, Columns, take

_LINE_BITS = 8  # 256 cells
_MOST_LINES, _MOST_EDGES = 64, 1 << 15
_FINEST, _COARSEST = 3, 54
_HIGHEST = 2**63 - 1


def _by_cell(edges: Columns, shift: int) -> Columns:
    """An edge is where `opens` allocations begin, or end if it is negative. Moved to the start
    of its cell, it counts `excess` bytes too many."""
    offsets = edges["address"] & (1 << shift) - 1
    moved = {
        "address": edges["address"] - offsets,
        "opens": edges["opens"],
        "excess": edges["excess"] + edges["opens"] * offsets,
    }
    cells = sums_by(("address",), moved)
    return take(cells, np.flatnonzero(cells["opens"] | cells["excess"]))


def _lines_in_use(edges: Columns, shift: int) -> Array | None:
    """None if they are too many."""
    lines = edges["address"] >> shift + _LINE_BITS
    is_covered = np.cumsum(edges["opens"])[:-1] > 0
    lasts = edges["address"][1:] - 1 >> shift + _LINE_BITS
    further = np.append((lasts - lines[:-1]) * is_covered, 0)[: len(lines)]
    if further.sum() > _MOST_LINES:
        return None
    stretches = [lines[place] + 1 + np.arange(further[place]) for place in np.flatnonzero(further)]
    is_used = (np.cumsum(edges["opens"]) > 0) | (edges["excess"] != 0)
    used = np.unique(np.concatenate([lines[is_used], *stretches]))
    return used if len(used) <= _MOST_LINES else None


class MemoryMap(Holdings):
    """It has true sizes, so of a sampled pool it shows just the samples."""

    held_columns = ("address", "size")

    def __init__(self, lookups: Lookups, selection: Selection, wanted: Wanted) -> None:
        self._shift = _FINEST
        super().__init__(lookups, selection, wanted)

    def summarise(self, rows: Columns) -> Columns:
        starts, ones = rows["address"], np.ones(len(rows["size"]), np.int64)
        ends = starts + np.clip(rows["size"], 0, _HIGHEST - np.maximum(starts, 0))
        edges = {"address": np.append(starts, ends), "opens": np.append(ones, -ones)}
        return self.combine(edges | {"excess": np.zeros(2 * len(ones), np.int64)})

    def combine(self, summaries: Columns) -> Columns:
        while len((summaries := _by_cell(summaries, self._shift))["opens"]) > _MOST_EDGES:
            self._shift += 1
        return summaries

    def result(self) -> dict[str, Any]:
        edges = self.summary()
        shift = self._shift
        while (lines := _lines_in_use(edges, shift)) is None and shift < _COARSEST:
            edges = _by_cell(edges, shift := shift + 1)
        lines = np.empty(0, np.int64) if lines is None else lines
        cells = (lines[:, None] << _LINE_BITS) + np.arange(1 << _LINE_BITS) << shift
        places = np.searchsorted(edges["address"], cells, "right")
        opens = np.append(0, np.cumsum(edges["opens"]))[places]
        has_edge = np.append(1, edges["address"])[places] == cells
        used = (opens << shift) - np.append(0, edges["excess"])[places] * has_edge
        return {
            "cell_bytes": 1 << shift,
            "addresses": [hex(address % 2**64) for address in cells[:, 0].tolist()],
            "used": np.clip(used, 0, 1 << shift).tolist(),
            "estimated": self.is_estimate,
        }
