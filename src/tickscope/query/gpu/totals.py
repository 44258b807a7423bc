"""What GPU zones cost, and how long they waited between their submission and their start."""

from collections.abc import Iterable

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query import percentiles
from tickscope.query.lookups import Lookups
from tickscope.query.scans import Scan
from tickscope.query.statistics import Row, Selection, as_rows, figures, sites_named, tracks_named
from tickscope.query.table import Progress
from tickscope.store import _kernels, zone_layout
from tickscope.store.columns import Array, Columns, take
from tickscope.store.framing import Frame
from tickscope.store.summaries import Summary

_OF_TIMES = ("count", "total_ns", "mean_ns", "std_ns", "min_ns", "max_ns")
_OF_DELAYS = ("mean_ns", "p50_ns", "p99_ns", "max_ns")
_MEASURES = ("dur_ns", "delay_ns")

_FOR_THE_PAGE = ("site_id", "longest_id", "color")  # which reports do not promise


class GpuTotals(Scan):
    """By context and site. A zone counts if it ran wholly inside the range."""

    tag = STORED["gpu_runs"].tag

    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        super().__init__(lookups, selection)
        self._groups: dict[int, int] = {}  # numbers, by `track_id << 32 | site_id`
        self._tallies = {measure: _kernels.Tally() for measure in _MEASURES}
        self._longest: dict[int, Row] = {}

    def read(self, frame: Frame) -> None:
        runs = self._selected(frame)
        for measure, tally in self._tallies.items():
            tally.add(_as_zones(runs, measure))
        order = np.lexsort((-runs["dur_ns"], runs["group"]))
        firsts = order[np.flatnonzero(np.diff(runs["group"][order], prepend=-1))]
        for run in as_rows(take(runs, firsts)):
            known = self._longest.get(run["group"])
            if known is None or run["dur_ns"] > known["dur_ns"]:
                self._longest[run["group"]] = run

    def _selected(self, frame: Frame) -> Columns:
        runs, selection, lookups = self.reader.rows("gpu_runs", frame), self.selection, self.lookups
        is_wanted = selection.contains(runs["start_ns"], runs["start_ns"] + runs["dur_ns"])
        is_wanted &= selection.has_tracks(runs["track_id"])
        is_wanted &= sites_named(lookups, selection.name)[lookups.sites.places(runs["site_id"])]
        runs = take(runs, np.flatnonzero(is_wanted))
        site_ids = lookups.first_alike(runs["site_id"])
        keys, members = np.unique(runs["track_id"] << 32 | site_ids, return_inverse=True)
        numbers = [self._groups.setdefault(key, len(self._groups)) for key in keys.tolist()]
        return {
            **runs,
            "site_id": site_ids,
            "group": np.array(numbers, np.int64)[members],
            "delay_ns": np.maximum(runs["start_ns"] - runs["submit_ns"], 0),
        }

    def _figures(self, measure: str, again: Iterable[Frame] | None) -> dict[str, Array]:
        summary = Summary.of(self._tallies[measure])
        if again is None:
            found = percentiles.estimate(summary)
        else:
            batches = (_as_zones(self._selected(frame), measure) for frame in again)
            found = percentiles.exact(summary, batches)
        order = np.argsort(summary.groups["site_id"])
        return {name: column[order] for name, column in figures(summary, found).items()}

    def result(self, again: list[Frame] | None = None) -> list[Row]:
        """For exact percentiles, `again` has the chunks that were read."""
        if not self._longest:
            return []
        longest = [self._longest[group] for group in sorted(self._longest)]
        site_ids, track_ids = (
            np.array([run[name] for run in longest]) for name in ("site_id", "track_id")
        )
        times, delays = (self._figures(measure, again) for measure in _MEASURES)
        tracks = self.lookups.of_tracks(track_ids)
        columns = {
            **self.lookups.sites.get(
                site_ids, name="name", file="file", line="line", color="color"
            ),
            "context": tracks["track"],
            "pid": tracks["pid"],
            **{name: times[name] for name in (*_OF_TIMES, "p50_ns", "p90_ns", "p99_ns")},
            **{f"delay_{name}": delays[name] for name in _OF_DELAYS},
            "longest_at_ns": np.array([run["start_ns"] for run in longest]),
            "longest_id": np.array([run["gpu_zone_id"] for run in longest]),
            "site_id": site_ids,
            "track_id": track_ids,
        }
        return sorted(as_rows(columns), key=lambda row: (-row["total_ns"], row["name"]))


def _as_zones(runs: Columns, measure: str) -> Array:
    rows = np.zeros(len(runs["group"]), zone_layout.ROW)
    rows["site_id"], rows["dur_ns"] = runs["group"], runs[measure]
    return rows


def gpu_statistics(
    lookups: Lookups, selection: Selection, exact: bool, progress: Progress
) -> list[Row]:
    if not (frames := lookups.reader.frames(GpuTotals.tag)):
        return []
    totals = GpuTotals(lookups, tracks_named(lookups, selection))
    frames = totals.plan(frames, is_first=True)
    for frame in progress(frames):
        totals.read(frame)
    rows = totals.result(frames if exact else None)
    return [{key: row[key] for key in row if key not in _FOR_THE_PAGE} for row in rows]
