"""One frame set: finding a frame, and the statistics of those in a selection.

A set is named by `process_id << 32 | site_id`.
"""

from typing import Any

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query import percentiles, statistics
from tickscope.query.lookups import Lookups
from tickscope.query.scans import Scan
from tickscope.query.statistics import Row, Selection, as_rows
from tickscope.query.timeline import Timeline
from tickscope.query.zones.totals import histogram_of
from tickscope.store import _kernels, zone_layout
from tickscope.store.columns import Columns, concatenate, pick, take
from tickscope.store.framing import Frame
from tickscope.store.outlines import lane_keys
from tickscope.store.pyramid import Node
from tickscope.store.summaries import Summary

_MOST_LISTED = 100
_LISTED = ("index", "start_ns", "dur_ns")


def _of_set(lookups: Lookups, chunk: Frame, key: int) -> Columns:
    stored = lookups.reader.rows("frames", chunk)
    return take(stored, np.flatnonzero(stored["process_id"] << 32 | stored["site_id"] == key))


class FrameFinder:
    def __init__(self, lookups: Lookups, timeline: Timeline, key: int) -> None:
        self._lookups, self._pyramid, self._key = lookups, timeline.pyramids["frames"], key

    def _nearest(self, time_ns: int, *, backwards: bool) -> Row | None:
        def may_hold(node: Node) -> bool:
            if node.low >= time_ns if backwards else node.frame.high <= time_ns:
                return False
            return bool((lane_keys(self._pyramid.digest_of(node)) == self._key).any())

        for chunk in self._pyramid.find_chunks(may_hold, backwards=backwards):
            frames = _of_set(self._lookups, chunk, self._key)
            distances = (frames["start_ns"] - time_ns) * (-1 if backwards else 1)
            if len(beyond := np.flatnonzero(distances > 0)):
                nearest = beyond[distances[beyond].argmin()]
                return {name: int(frames[name][nearest]) for name in _LISTED}
        return None

    def before(self, time_ns: int) -> Row | None:
        """The last that begins before that time."""
        return self._nearest(time_ns, backwards=True)

    def after(self, time_ns: int) -> Row | None:
        return self._nearest(time_ns, backwards=False)

    def slowest(self) -> Row | None:
        spans = self._pyramid.digest()
        spans = pick(spans, lane_keys(spans) == self._key)
        if not len(spans):
            return None
        peak = spans[spans["high"].argmax()]
        return dict(zip(_LISTED, map(int, peak[["id", "peak_ns", "high"]].item()), strict=True))

    def numbered(self, index: int) -> Row | None:
        """Frames are numbered in the order in which they are stored."""

        def last_index(node: Node) -> int | None:
            spans = self._pyramid.digest_of(node)
            if not (lane_keys(spans) == self._key).any():
                return None
            if node.is_chunk:
                return int(_of_set(self._lookups, node.frame, self._key)["index"].max(initial=-1))
            lasts = map(last_index, reversed(self._pyramid.children(node)))
            return next((last for last in lasts if last is not None), None)

        def reaches(node: Node) -> bool:
            return (last := last_index(node)) is not None and last >= index

        for chunk in self._pyramid.find_chunks(reaches, backwards=False):
            frames = _of_set(self._lookups, chunk, self._key)
            found = as_rows({name: frames[name][frames["index"] == index] for name in _LISTED})
            return found[0] if found else None
        return None


class FrameTotals(Scan):
    tag = STORED["frames"].tag

    def __init__(self, lookups: Lookups, selection: Selection, key: int, budget_ns: int) -> None:
        super().__init__(lookups, selection)
        self._key, self._budget_ns, self._over_budget = key, budget_ns, 0
        self._tally = _kernels.Tally()
        self._slowest: Columns = {name: np.empty(0, np.int64) for name in _LISTED}

    def read(self, frame: Frame) -> None:
        frames = _of_set(self.lookups, frame, self._key)
        ends = frames["start_ns"] + frames["dur_ns"]
        frames = take(frames, np.flatnonzero(self.selection.contains(frames["start_ns"], ends)))
        rows = np.zeros(len(frames["dur_ns"]), zone_layout.ROW)
        rows["dur_ns"] = frames["dur_ns"]
        self._tally.add(rows)
        self._over_budget += int(np.count_nonzero(frames["dur_ns"] > self._budget_ns))
        both = concatenate([self._slowest, frames])
        self._slowest = take(both, np.argsort(-both["dur_ns"], kind="stable")[:_MOST_LISTED])

    def result(self) -> dict[str, Any]:
        summary = Summary.of(self._tally)
        found = as_rows(statistics.figures(summary, percentiles.estimate(summary)))
        return {
            "figures": found[0] if found else None,
            "histogram": histogram_of(summary),
            "over_budget": self._over_budget,
            "slowest": as_rows(self._slowest),
        }
