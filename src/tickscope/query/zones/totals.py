"""Statistics of all zones in a selection, and the histogram of one."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from tickscope.query import percentiles, statistics
from tickscope.query.lookups import Lookups
from tickscope.query.scans import ZoneScan
from tickscope.query.statistics import Row, Selection
from tickscope.store import _kernels
from tickscope.store.columns import Array, pick
from tickscope.store.framing import Frame
from tickscope.store.summaries import Summary, bucket_bounds

MEASURES = ("dur_ns", "self_ns", "run_ns")
ORDERS = (
    "self_ns", "total_ns", "run_ns", "nonrecursive_ns", "count", "mean_ns", "std_ns", "min_ns",
    "max_ns", "p50_ns", "p90_ns", "p99_ns", "name",
)  # fmt: skip
_MOST_BACKLOG = 512  # chunks; past that, summaries make starting again quicker
_BIN_BYTES = 48


def histogram_of(summary: Summary) -> dict[str, list[int]]:
    """Of a summary with one group."""
    lowest, highest = bucket_bounds(summary.bins["bucket"])
    counts = summary.bins["count"]
    return {"lowest": lowest.tolist(), "highest": highest.tolist(), "counts": counts.tolist()}


class ZoneTotals(ZoneScan):
    """Stored summaries answer for whole segments, but know the spread of durations only."""

    def __init__(
        self, lookups: Lookups, selection: Selection, is_live: bool, measure: str = "dur_ns"
    ) -> None:
        super().__init__(lookups, selection, is_live)
        self._measure, self._tally = measure, _kernels.Tally()
        self._plan: Iterator[Summary | Frame] = iter(())

    def plan(self, frames: list[Frame], *, is_first: bool) -> list[Frame]:
        if not is_first or self._measure != "dur_ns":
            return super().plan(frames, is_first=is_first)
        self._plan = statistics.plan(self.reader, self.selection)
        return []

    def advance(self, seconds: float) -> float:
        deadline = time.monotonic() + seconds
        super().advance(0)
        for step in self._plan:
            if isinstance(step, Frame):
                self._waiting.append(step)
                continue
            self._use(step)
            if time.monotonic() > deadline:
                return 0.0
        return super().advance(deadline - time.monotonic())

    def is_stale(self) -> bool:
        backlog = len(self.reader.frames(self.tag)) - self._seen
        return self._measure == "dur_ns" and backlog > _MOST_BACKLOG

    def size_bytes(self) -> int:
        return _BIN_BYTES * self._tally.size()

    def _use(self, summary: Summary) -> None:
        summary.groups["count"][~self.selection.has_tracks(summary.groups["track_id"])] = 0
        summary.groups["track_id"] = 0
        self._tally.merge(*summary)

    def add(self, rows: Array, still_open: bytes | None) -> None:
        rows = pick(rows, self.selection.has_zones(rows))
        rows["track_id"], rows["dur_ns"] = 0, rows[self._measure]
        self._tally.add(rows)

    def _grouped(self, is_wanted: Array) -> Summary:
        """`is_wanted` is by place among the sites."""
        summary, tally = Summary.of(self._tally), _kernels.Tally()
        groups = summary.groups.copy()
        groups["count"][~is_wanted[self.lookups.sites.places(groups["site_id"])]] = 0
        groups["site_id"] = self.lookups.first_alike(groups["site_id"])
        tally.merge(groups, *summary[1:])
        return Summary.of(tally)

    def table(
        self, name: str | None, order: str, descending: bool, limit: int, imports: bool = True
    ) -> dict[str, Any]:
        summary = self._grouped(statistics.sites_named(self.lookups, name))
        columns = statistics.figures(summary, percentiles.estimate(summary))
        columns["site_id"] = site_ids = summary.groups["site_id"]
        columns |= self.lookups.sites.get(site_ids, name="name")
        is_import = self.lookups.sites.get(site_ids, kind="kind")["kind"] == "import"
        has_many = not name and np.count_nonzero(is_import) > statistics.FEW_IMPORTS
        ranks = np.argsort(columns[order], kind="stable")
        ranks = ranks[~is_import[ranks]] if has_many and not imports else ranks
        chosen = ranks[::-1][:limit] if descending else ranks[:limit]
        return {
            "zones": statistics.as_rows({key: column[chosen] for key, column in columns.items()}),
            "sites": self.lookups.describe_sites(site_ids[chosen]),
            "total": len(ranks),
            "self_ns": int(columns["self_ns"][ranks].sum()),
            "imports_ns": int(columns["self_ns"][is_import].sum()) if has_many else None,
        }

    def of_site(self, site_id: int) -> Row:
        every_id = np.append(self.lookups.sites.ids, -1)
        summary = self._grouped(np.isin(every_id, self.lookups.all_alike(site_id)))
        found = statistics.as_rows(statistics.figures(summary, percentiles.estimate(summary)))
        return {
            "site": self.lookups.describe_sites(np.array([site_id]))[site_id],
            "figures": found[0] if found else None,
            "histogram": histogram_of(summary),
        }
