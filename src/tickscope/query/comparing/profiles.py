"""What one trace is reduced to, to be set beside others. Zones come from stored summaries."""

from typing import NamedTuple

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.clocks import Clock, clock_of
from tickscope.query.lookups import Lookups
from tickscope.query.samples.totals import costs_by, sampled_weights
from tickscope.query.statistics import (
    Row,
    Selection,
    matches,
    sites_named,
    tracks_named,
    zone_summary,
)
from tickscope.store import _kernels, zone_layout
from tickscope.store.columns import Array
from tickscope.store.summaries import Summary

KINDS = ("frame", "zone", "gpu_zone", "function")


class Place(NamedTuple):
    name: str
    file: str | None = None
    function: str | None = None
    line: int | None = None
    kind: str = "zone"


class Timed(NamedTuple):
    places: list[Place]  # one for each group
    summary: Summary


class Sampled(NamedTuple):
    places: list[Place]
    own: Array  # a row for each place, with the columns of `samples.FIGURES`
    total: Array


class Profile(NamedTuple):
    path: str
    clock: Clock
    zones: Timed
    gpu_zones: Timed
    frames: Timed
    functions: Sampled
    problems: list[Row]

    def main_frames(self) -> tuple[int, int]:
        """The count and total time of the main set, or else of the only one."""
        names = [place.name for place in self.frames.places]
        if "main" not in names and len(names) != 1:
            return 0, 0
        group = self.frames.summary.groups[names.index("main") if "main" in names else 0]
        return int(group["count"]), int(group["total_ns"])


def by_site(lookups: Lookups, summary: Summary) -> Timed:
    sites = lookups.sites
    rows = (sites.rows[place] for place in sites.places(summary.groups["site_id"]).tolist())
    return Timed([Place(s.name, s.file, s.function, s.line, s.kind) for s in rows], summary)


def _gpu_summary(lookups: Lookups, selection: Selection) -> Summary:
    tally, is_named = _kernels.Tally(), sites_named(lookups, selection.name)
    for chunk in filter(selection.overlaps, lookups.reader.frames(STORED["gpu_runs"].tag)):
        runs = lookups.reader.rows("gpu_runs", chunk)
        rows = np.zeros(len(runs["dur_ns"]), zone_layout.ROW)
        rows["site_id"] = lookups.first_alike(runs["site_id"])
        rows["dur_ns"] = rows["self_ns"] = runs["dur_ns"]
        is_wanted = selection.contains(runs["start_ns"], runs["start_ns"] + runs["dur_ns"])
        is_wanted &= selection.has_tracks(runs["track_id"])
        tally.add(rows[is_wanted & is_named[lookups.sites.places(runs["site_id"])]])
    return Summary.of(tally)


def _frames(lookups: Lookups, selection: Selection) -> Timed:
    """Sets go by name alone, since pids differ from run to run. Unfinished frames are left out."""
    numbers: dict[str, int] = {}
    tally = _kernels.Tally()
    for chunk in filter(selection.overlaps, lookups.reader.frames(STORED["frames"].tag)):
        stored = lookups.reader.rows("frames", chunk)
        site_ids, members = np.unique(stored["site_id"], return_inverse=True)
        names = lookups.sites.get(site_ids, name="name")["name"]
        rows = np.zeros(len(members), zone_layout.ROW)
        rows["site_id"] = np.array([numbers.setdefault(n, len(numbers)) for n in names])[members]
        rows["dur_ns"] = stored["dur_ns"]
        is_inside = selection.contains(stored["start_ns"], stored["start_ns"] + stored["dur_ns"])
        tally.add(rows[is_inside & (stored["open"] == 0)])
    summary, known = Summary.of(tally), list(numbers)
    return Timed([Place(known[n], kind="frame") for n in summary.groups["site_id"]], summary)


def _functions(lookups: Lookups, selection: Selection) -> Sampled:
    tree, weights = sampled_weights(lookups, selection, iter)
    costs = costs_by(tree, weights, "function")
    frames = [tree.frames[place] for place in costs.places.tolist()]
    kept = [row for row, frame in enumerate(frames) if matches(selection.name, frame.function)]
    places = [
        Place(frame.function, frame.file or frame.image, None, frame.line, "function")
        for frame in map(frames.__getitem__, kept)
    ]
    return Sampled(places, costs.own[kept], costs.total[kept])


def profile_of(lookups: Lookups, path: str, selection: Selection) -> Profile:
    """Without its problems, to which reading it may add."""
    on_tracks = tracks_named(lookups, selection)
    return Profile(
        path,
        clock_of(lookups.reader),
        by_site(lookups, zone_summary(lookups, on_tracks)),
        by_site(lookups, _gpu_summary(lookups, on_tracks)),
        _frames(lookups, selection),
        _functions(lookups, selection),
        [],
    )


def regrouped(summary: Summary, numbers: Array) -> Summary:
    """With a group for each number, which is its `site_id`. Those numbered -1 are left out."""
    groups, tally = summary.groups.copy(), _kernels.Tally()
    groups["site_id"], groups["track_id"] = np.maximum(numbers, 0), 0
    groups["count"][numbers < 0] = 0
    tally.merge(groups, *summary[1:])
    return Summary.of(tally)
