"""The calls of one zone: the longest, what they have in common, and their share of each frame."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query import rows as tables
from tickscope.query.lookups import Lookups, objects
from tickscope.query.scans import ZoneScan
from tickscope.query.statistics import Selection, as_rows
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.framing import Frame

GROUPINGS = ("none", "thread", "text", "label", "value", "parent", "attribute")
_MOST_CALLS, _MOST_ANNOTATED = 1000, 100
_MOST_GROUPS, _MOST_SHOWN = 10_000, 200
_LOOKS_FOR_KEYS = 8  # chunks, whose calls' attributes are offered for grouping
_NONE, _OTHERS = "(none)", "(others)"


class Search(NamedTuple):
    site_id: int
    measure: str = "dur_ns"
    low_ns: int = 0
    high_ns: int = 2**63 - 1
    grouping: str = "none"
    key: str = ""  # of the attribute to group by
    group: str | None = None  # list only the calls in it


class ZoneCalls(ZoneScan):
    def __init__(self, lookups: Lookups, selection: Selection, is_live: bool, search: Search):
        super().__init__(lookups, selection, is_live)
        self._search, self._count = search, 0
        self._longest = np.empty(0, zone_layout.ROW)
        self._groups: dict[str, list[int]] = {}  # count, total, longest
        self._keys: set[str] = set()
        self._looks_for_keys = _LOOKS_FOR_KEYS
        self._may_hold = lru_cache(4)(self._segment_may_hold)

    def read(self, frame: Frame) -> None:
        if self._may_hold(frame.segment):
            super().read(frame)

    def _segment_may_hold(self, segment: int) -> bool:
        """Outliers are rare, so a segment's summary spares most of the reading."""
        frames = self.reader.segments[segment]
        own = [frame for frame in frames if frame.tag == framing.SUMMARY and frame.rows == 1]
        if not own or (summary := self.reader.summary(own[0])) is None:
            return True
        groups = summary.groups
        holds = np.isin(groups["site_id"], self.lookups.all_alike(self._search.site_id))
        holds &= self.selection.has_tracks(groups["track_id"])
        return bool((holds & (groups["max_ns"] >= self._search.low_ns)).any())

    def add(self, rows: Array, still_open: bytes | None) -> None:
        search = self._search
        calls = pick(rows, np.isin(rows["site_id"], self.lookups.all_alike(search.site_id)))
        lengths = calls[search.measure]
        in_band = (lengths >= search.low_ns) & (lengths <= search.high_ns)
        calls = pick(calls, in_band & self.selection.has_zones(calls))
        if len(calls) and self._looks_for_keys:
            self._looks_for_keys -= 1
            self._keys |= tables.attribute_keys(self.lookups, calls["zone_id"])
        if len(calls) and search.grouping != "none":
            names, members = self._group(calls, rows, still_open)
            self._add_groups(names, members, calls[search.measure])
            if search.group is not None:
                calls = pick(calls, (objects(names) == search.group)[members])
        self._count += len(calls)
        if len(self._longest) == _MOST_CALLS:
            calls = pick(calls, calls[search.measure] > self._longest[search.measure][-1])
        if len(calls):
            both = np.concatenate([self._longest, calls])
            self._longest = pick(
                both, np.argsort(-both[search.measure], kind="stable")[:_MOST_CALLS]
            )

    def _group(
        self, calls: Array, rows: Array, still_open: bytes | None
    ) -> tuple[list[str], Array]:
        """The names of the groups, and the group of each call."""
        grouping, lookups = self._search.grouping, self.lookups
        if grouping == "thread":
            track_ids, members = np.unique(calls["track_id"], return_inverse=True)
            found = lookups.of_tracks(track_ids)
            several = len(lookups.table("processes").ids) > 1
            pairs = zip(found["track"], found["pid"].tolist(), strict=True)
            return [f"{name} (pid {pid})" if several else name for name, pid in pairs], members
        if grouping == "parent":
            site_ids, members = np.unique(
                _parent_sites(calls, rows, still_open), return_inverse=True
            )
            names = lookups.sites.get(site_ids, name="name")["name"]
            return np.where(site_ids < 0, _NONE, names).tolist(), members
        if grouping == "attribute":
            values = tables.attribute_values(lookups, calls["zone_id"], self._search.key)
        else:
            values = tables.annotations(lookups, calls["zone_id"], (grouping,))[grouping]
        numbers: dict[str, int] = {}
        texts = (_NONE if value is None else str(value) for value in values)
        members = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
        return list(numbers), members

    def _add_groups(self, names: list[str], members: Array, lengths: Array) -> None:
        totals, longest = np.zeros((2, len(names)), np.int64)
        np.add.at(totals, members, lengths)
        np.maximum.at(longest, members, lengths)
        figures = np.stack([np.bincount(members), totals, longest], axis=1).tolist()
        for name, (count, total, most) in zip(names, figures, strict=True):
            fits = name in self._groups or len(self._groups) < _MOST_GROUPS
            group = self._groups.setdefault(name if fits else _OTHERS, [0, 0, 0])
            group[:] = group[0] + count, group[1] + total, max(group[2], most)

    def result(self) -> dict[str, Any]:
        calls = self._longest
        columns = {name: calls[name] for name in ("zone_id", "track_id", "depth", "start_ns")}
        columns |= {name: calls[name] for name in ("dur_ns", "self_ns", "run_ns")}
        listed = as_rows(columns)
        said = tables.annotations(
            self.lookups, calls["zone_id"][:_MOST_ANNOTATED], ("label", "text")
        )
        for call, words in zip(listed, as_rows(said), strict=False):
            call |= words
        groups = sorted(self._groups.items(), key=lambda item: (-item[1][1], item[0]))
        return {
            "count": self._count,
            "calls": listed,
            "group_count": len(groups),
            "groups": [
                {"name": name, "count": count, "total_ns": total, "max_ns": longest}
                for name, (count, total, longest) in groups[:_MOST_SHOWN]
            ],
            "keys": sorted(self._keys)[:_MOST_SHOWN],
        }


def _parent_sites(calls: Array, rows: Array, still_open: bytes | None) -> Array:
    """-1 for no parent, and 0 for one that ended in an earlier chunk, as a suspended zone's may."""
    unended = np.frombuffer(still_open or b"", zone_layout.OPEN_ZONE)
    zone_ids = np.concatenate([rows["zone_id"], unended["zone_id"]])
    site_ids = np.concatenate([rows["site_id"], unended["site_id"]]).astype(np.int64)
    order = np.argsort(zone_ids)
    places = order[np.searchsorted(zone_ids, calls["parent_id"], sorter=order) % len(order)]
    found = np.where(zone_ids[places] == calls["parent_id"], site_ids[places], 0)
    return np.where(calls["parent_id"] < 0, -1, found)


class ZoneTimeInFrames(ZoneScan):
    """A call counts for the frame in which it ends. The frames are sorted and do not overlap."""

    def __init__(
        self, lookups: Lookups, site_id: int, process_id: int, starts: Array, ends: Array
    ) -> None:
        tracks = lookups.reader.definitions["tracks"]
        track_ids = frozenset(key for key, row in tracks.items() if row.process_id == process_id)
        super().__init__(lookups, Selection(track_ids=track_ids), is_live=True)
        self._site_id, self._starts, self._ends = site_id, starts, np.append(ends, 2**63 - 1)
        self._totals = np.zeros(len(starts), np.int64)
        self._frame_chunks = len(self.reader.frames(STORED["frames"].tag))

    def is_stale(self) -> bool:
        has_new_frames = len(self.reader.frames(STORED["frames"].tag)) > self._frame_chunks
        return has_new_frames and not self._waiting

    def plan(self, frames: list[Frame], *, is_first: bool) -> list[Frame]:
        places = np.searchsorted(self._ends, [frame.low for frame in frames])
        starts = np.append(self._starts, 2**63 - 1)[places].tolist()
        return [frame for frame, start in zip(frames, starts, strict=True) if start <= frame.high]

    def add(self, rows: Array, still_open: bytes | None) -> None:
        calls = pick(rows, np.isin(rows["site_id"], self.lookups.all_alike(self._site_id)))
        is_outermost = calls["flags"] & zone_layout.FLAG_RECURSIVE == 0
        calls = pick(calls, is_outermost & self.selection.has_tracks(calls["track_id"]))
        ends = calls["start_ns"] + calls["dur_ns"]
        places = np.searchsorted(self._ends, ends)
        inside = ends > np.append(self._starts, 2**63 - 1)[places]
        np.add.at(self._totals, places[inside], calls["run_ns"][inside])

    def result(self) -> dict[str, Any]:
        return {"start_ns": self._starts.tolist(), "total_ns": self._totals.tolist()}
