"""Statistics of zones and frames. Stored summaries answer for whole segments."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query import percentiles
from tickscope.query.lookups import Lookups
from tickscope.query.stretches import Stretches
from tickscope.query.table import Progress
from tickscope.query.tasks.turns import stays_of
from tickscope.store import _kernels, framing, zone_layout
from tickscope.store.columns import Array, Columns, pick
from tickscope.store.framing import Frame
from tickscope.store.reader import TraceReader
from tickscope.store.summaries import Summary

FEW_IMPORTS = 5  # more would crowd a program's own zones out of a table for people
Row = dict[str, Any]


def matches(pattern: str | None, text: str) -> bool:
    if pattern is None:
        return True
    pattern, text = pattern.casefold(), text.casefold()
    return pattern in text or ("*" in pattern and fnmatchcase(text, pattern.replace("[", "[[]")))


@dataclass(frozen=True)
class Selection:
    """A zone counts if it lies wholly inside the range."""

    name: str | None = None
    track: str | None = None
    start_ns: int = -(2**63)
    end_ns: int = 2**63 - 1
    track_ids: frozenset[int] = frozenset()  # all, if empty
    stays: Stretches | None = None  # of the named tasks, on their lanes and on threads

    def contains(self, start_ns: Any, end_ns: Any) -> Any:
        return (start_ns >= self.start_ns) & (end_ns <= self.end_ns)

    def has_tracks(self, track_ids: Array, times: Array | None = None) -> Array:
        if not self.track_ids:
            return np.ones(len(track_ids), bool)
        is_wanted = np.isin(track_ids, list(self.track_ids))
        if self.stays and times is not None:
            is_wanted |= self.stays.at(track_ids, times) >= 0
        return is_wanted

    def has_zones(self, rows: Array) -> Array:
        in_range: Array = self.contains(rows["start_ns"], rows["start_ns"] + rows["dur_ns"])
        return in_range & self.has_tracks(rows["track_id"], rows["start_ns"])

    def overlaps(self, frame: Frame) -> bool:
        return frame.high >= self.start_ns and frame.low <= self.end_ns


def sites_named(lookups: Lookups, pattern: str | None) -> Array:
    """Which match, by their place in the table."""
    if pattern is None:
        return np.ones(len(lookups.sites.rows), bool)
    return np.array([matches(pattern, site.name) for site in lookups.sites.rows])


def tracks_named(lookups: Lookups, selection: Selection) -> Selection:
    """The same selection, with ids for the tracks that it names, and the stays of such tasks."""
    if (pattern := selection.track) is None:
        return selection
    tracks = lookups.table("tracks")
    # "worker-1" should not bring in "worker-10".
    for is_named in (pattern.__eq__, partial(matches, pattern)):
        track_ids = tracks.ids[[is_named(track.name) for track in tracks.rows[:-1]]]
        lives = lookups.lanes.lives_named(is_named)
        if len(track_ids) or len(lives[0]):
            break
    stays = stays_of(lookups, track_ids, lives)
    return replace(selection, track_ids=frozenset(track_ids.tolist() or [-1]), stays=stays)


class _Grouping:
    """Sites that are alike are one group, on all the selected tracks."""

    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        self._selection, self._lookups = selection, lookups
        self._wanted_sites = sites_named(lookups, selection.name)

    def regroup(self, records: Array) -> Array:
        """Rewrites the ids of rows or totals. Returns which of them have a wanted site."""
        wanted: Array = self._wanted_sites[self._lookups.sites.places(records["site_id"])]
        records["site_id"], records["track_id"] = self._lookups.first_alike(records["site_id"]), 0
        return wanted

    def select(self, rows: Array) -> Array:
        rows = rows.copy()
        return pick(rows, self._selection.has_zones(rows) & self.regroup(rows))


def _is_whole(frames: list[Frame]) -> bool:
    return any(frame.tag == framing.OPEN_ZONES for frame in frames)


def plan(
    reader: TraceReader,
    selection: Selection,
    adapt: Callable[[Summary], Summary | None] = lambda summary: summary,
) -> Iterator[Summary | Frame]:
    """The widest summaries that fit and that `adapt` takes, and the chunks that they leave."""
    segments = {number: list(frames) for number, frames in reader.segments.items()}
    covered_from = max(segments, default=0) + 1
    whole = {number for number, frames in segments.items() if _is_whole(frames)}
    for number, frames in sorted(segments.items(), reverse=True):
        if number >= covered_from:
            continue
        summaries = [frame for frame in frames if frame.tag == framing.SUMMARY]
        for frame in sorted(summaries, key=lambda frame: -frame.rows):
            covered = range(number - frame.rows + 1, number + 1)
            fits = (
                selection.contains(frame.low, frame.high)
                and covered
                and all(n in whole for n in covered)
            )
            if fits and (stored := reader.summary(frame)) and (summary := adapt(stored)):
                yield summary
                covered_from = covered.start
                break
        else:
            yield from (
                frame
                for frame in frames
                if frame.tag == framing.ZONES and selection.overlaps(frame)
            )


def figures(summary: Summary, found: dict[int, Array]) -> dict[str, Array]:
    groups = summary.groups
    counts = np.maximum(groups["count"], 1)
    sums = ("count", "total_ns", "self_ns", "run_ns", "nonrecursive_ns", "min_ns", "max_ns")
    columns = {name: groups[name] for name in sums}
    columns["mean_ns"] = groups["total_ns"] / counts
    columns["std_ns"] = np.sqrt(np.nan_to_num(np.maximum(groups["squares"], 0)) / counts)
    columns |= {f"p{percent}_ns": values for percent, values in found.items()}
    columns["open"] = groups["open_count"]
    return columns


def as_rows(columns: Columns) -> list[Row]:
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def _selected(
    lookups: Lookups, selection: Selection, chunks: list[Frame], progress: Progress
) -> Iterator[Array]:
    grouping = _Grouping(lookups, selection)
    for frame in progress(chunks):
        yield grouping.select(lookups.reader.zone_rows(frame))
    yield grouping.select(lookups.reader.unended_zones)


def zone_summary(lookups: Lookups, selection: Selection, progress: Progress = iter) -> Summary:
    """A group for each set of like sites. `selection` has been through `tracks_named`."""
    reader, grouping, tally = lookups.reader, _Grouping(lookups, selection), _kernels.Tally()

    unsummed = []
    # A summary does not tell the tasks of a lane apart.
    for step in plan(reader, selection, lambda summary: None if selection.stays else summary):
        if isinstance(step, Summary):
            is_wanted = selection.has_tracks(step.groups["track_id"])
            step.groups["count"][~(is_wanted & grouping.regroup(step.groups))] = 0
            tally.merge(*step)
        else:
            unsummed.append(step)

    for rows in _selected(lookups, selection, unsummed, progress):
        tally.add(rows)
    return Summary.of(tally)


def zone_statistics(
    lookups: Lookups, selection: Selection, exact: bool, progress: Progress
) -> list[Row]:
    selection = tracks_named(lookups, selection)
    summary = zone_summary(lookups, selection, progress)
    if exact:
        chunks = list(filter(selection.overlaps, lookups.reader.frames(framing.ZONES)))
        found = percentiles.exact(summary, _selected(lookups, selection, chunks, progress))
    else:
        found = percentiles.estimate(summary)
    fields = {name: name for name in ("name", "file", "line", "function", "kind")}
    zones = as_rows(
        lookups.sites.get(summary.groups["site_id"], **fields) | figures(summary, found)
    )
    return sorted(zones, key=lambda zone: (-zone["self_ns"], zone["name"]))


def frame_statistics(lookups: Lookups, selection: Selection, exact: bool) -> list[Row]:
    """For each frame set of each process. Only the selection's time range applies."""
    sets: dict[int, int] = {}

    def as_zone_rows() -> Iterable[Array]:
        for frame in filter(selection.overlaps, lookups.reader.frames(STORED["frames"].tag)):
            stored = lookups.reader.rows("frames", frame)
            keys, places = np.unique(
                stored["process_id"] << 32 | stored["site_id"], return_inverse=True
            )
            rows = np.zeros(len(places), zone_layout.ROW)
            rows["site_id"] = np.array([sets.setdefault(key, len(sets)) for key in keys.tolist()])[
                places
            ]
            rows["dur_ns"], rows["flags"] = stored["dur_ns"], stored["open"] != 0
            yield rows[
                selection.contains(stored["start_ns"], stored["start_ns"] + stored["dur_ns"])
            ]

    tally = _kernels.Tally()
    for rows in as_zone_rows():
        tally.add(rows)
    summary = Summary.of(tally)
    found = percentiles.exact(summary, as_zone_rows()) if exact else percentiles.estimate(summary)
    keys = np.array(list(sets), np.int64)[summary.groups["site_id"]]
    names = lookups.sites.get(keys & 0xFFFFFFFF, name="name")["name"]
    columns = {
        "set": names,
        "pid": lookups.of_processes(keys >> 32)["pid"],
        **figures(summary, found),
    }
    for only_for_zones in ("self_ns", "run_ns", "nonrecursive_ns"):
        del columns[only_for_zones]
    frames = as_rows(columns)
    return sorted(frames, key=lambda row: (row["set"] != "main", row["set"], row["pid"]))
