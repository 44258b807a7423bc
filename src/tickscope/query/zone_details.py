"""All that is known of one zone: its row, attributes, parents and children."""

from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from tickscope.query import rows as tables
from tickscope.query.lookups import Lookups
from tickscope.query.scans import Scan
from tickscope.query.statistics import Selection, as_rows
from tickscope.query.timeline import Timeline
from tickscope.store import zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.framing import Frame
from tickscope.store.outlines import lane_keys
from tickscope.store.pyramid import Node

_MOST_CHILDREN = _MOST_PARENTS = 100


class _Search(Scan):
    """A suspended zone may end long after the slice that was picked."""

    def __init__(self, lookups: Lookups, zone_id: int, time_ns: int) -> None:
        super().__init__(lookups, Selection(start_ns=time_ns))
        self._zone_id = zone_id
        self.row = self._among(self.reader.unended_zones)

    def _among(self, rows: Array) -> Array:
        return pick(rows, rows["zone_id"] == self._zone_id)[:1]

    def read(self, frame: Frame) -> None:
        if not len(self.row):
            self.row = self._among(self.reader.zone_rows(frame))


class _Children(Scan):
    """What ran directly inside a zone. A suspended child counts for the stretches that did."""

    def __init__(self, lookups: Lookups, zone: np.void) -> None:
        start_ns = int(zone["start_ns"])
        super().__init__(
            lookups, Selection(start_ns=start_ns, end_ns=start_ns + int(zone["dur_ns"]))
        )
        self._zone_id = zone["zone_id"]
        self._found: dict[int, dict[str, Any]] = {}
        unended = self.reader.unended_slices()
        self._add(unended, len(unended))

    def read(self, frame: Frame) -> None:
        replayed = self.reader.replay(frame, rows=False)
        self._add(replayed.slices_and_enclosing(frame.high), len(replayed.slices))

    def _add(self, slices: Array, counted: int) -> None:
        keys, is_own = lane_keys(slices), slices["id"] == self._zone_id
        for key in np.unique(keys[is_own]).tolist():
            parents, inside = np.flatnonzero(keys == key), np.flatnonzero(keys[:counted] == key + 1)
            is_child = np.append(is_own[parents], False)[np.searchsorted(parents, inside)]
            self._count(pick(slices, inside[is_child]))

    def _count(self, slices: Array) -> None:
        site_ids, lengths = (
            self.lookups.first_alike(slices["site_id"]),
            slices["end_ns"] - slices["start_ns"],
        )
        order = np.lexsort((-lengths, site_ids))
        for members in np.split(order, np.flatnonzero(np.diff(site_ids[order], prepend=-1)))[1:]:
            first = members[0]
            zone_id, track_id, start_ns = slices[["id", "owner", "start_ns"]][first].item()
            longest = {
                "zone_id": zone_id,
                "track_id": track_id,
                "start_ns": start_ns,
                "dur_ns": int(lengths[first]),
            }
            site_id = int(site_ids[first])
            child = self._found.setdefault(
                site_id, {"site_id": site_id, "count": 0, "run_ns": 0, "longest": longest}
            )
            child["count"] += int((slices["flags"][members] & zone_layout.FLAG_RESUMED == 0).sum())
            child["run_ns"] += int(lengths[members].sum())
            child["longest"] = max(child["longest"], longest, key=itemgetter("dur_ns"))

    def result(self) -> list[dict[str, Any]]:
        return sorted(self._found.values(), key=itemgetter("run_ns"), reverse=True)[:_MOST_CHILDREN]


class ZoneDetails:
    """A zone is named by its id, and a track and time at which it was running."""

    def __init__(
        self, lookups: Lookups, timeline: Timeline, zone_id: int, track_id: int, time_ns: int
    ) -> None:
        self._lookups = lookups
        stack = timeline.stacks_at(time_ns, [track_id])
        own = pick(stack, stack["id"] == zone_id)[:1]
        self._parents = stack[:0]
        for found in own:
            time_ns = int(found["end_ns"])
            encloses = (stack["start_ns"] <= found["start_ns"]) & (stack["end_ns"] >= time_ns)
            self._parents = pick(stack, encloses & (stack["lane"] < found["lane"]))[-_MOST_PARENTS:]
        self._search = _Search(lookups, zone_id, time_ns)
        self._children: _Children | None = None

    def backlog(self) -> int:
        """What is known of a zone that has not ended goes out of date with every chunk."""
        is_open = (self._search.row["flags"] & zone_layout.FLAG_OPEN).any()
        return 2**31 if is_open and self._children and self._children.backlog() else 0

    def advance(self, seconds: float) -> float:
        if not len(self._search.row):
            done = self._search.advance(seconds)
            if not len(self._search.row):
                return done
        self._children = self._children or _Children(self._lookups, self._search.row[0])
        return self._children.advance(seconds)

    def result(self) -> dict[str, Any]:
        lookups, row, parents = self._lookups, self._search.row, self._parents[::-1]
        if self._children is None:
            return {"zone": None}
        children = self._children.result()
        is_whole = parents["flags"] & (zone_layout.FLAG_SUSPENDED | zone_layout.FLAG_RESUMED) == 0
        site_ids = [*parents["site_id"].tolist(), *(child["site_id"] for child in children)]
        return {
            "zone": as_rows({**tables.zones(lookups, row), "site_id": row["site_id"]})[0],
            "attributes": tables.attributes_of(lookups, int(row["zone_id"][0])),
            "parents": as_rows(
                {
                    "zone_id": parents["id"],
                    "site_id": parents["site_id"],
                    "track_id": parents["owner"],
                    "start_ns": parents["start_ns"],
                    "dur_ns": parents["end_ns"] - parents["start_ns"],
                    "whole": is_whole,
                }
            ),
            "children": children,
            "sites": lookups.describe_sites(np.array(site_ids, np.int64)),
        }


def neighbour(
    timeline: Timeline, zone_id: int, track_id: int, time_ns: int, *, backwards: bool
) -> dict[str, int] | None:
    """The slice before or after a zone's, at the same depth of the same track."""
    pyramid, stack = timeline.pyramids["zones"], timeline.stacks_at(time_ns, [track_id])
    if not len(own := pick(stack, stack["id"] == zone_id)[:1]):
        return None
    key, here = lane_keys(own)[0], own[["start_ns", "id"]][0].item()

    def may_hold(node: Node) -> bool:
        spans = pyramid.digest_of(node)
        is_beyond = spans["start_ns"] <= here[0] if backwards else spans["end_ns"] >= here[0]
        return bool((is_beyond & (lane_keys(spans) == key)).any())

    chunks = pyramid.find_chunks(may_hold, backwards=backwards)
    batches = (timeline.reader.replay(chunk, rows=False).slices for chunk in chunks)
    for slices in batches if backwards else chain(batches, [timeline.reader.unended_slices()]):
        lane = pick(slices, lane_keys(slices) == key)[["start_ns", "id", "end_ns"]].tolist()
        if beyond := [each for each in lane if each[:2] != here and (each[:2] < here) == backwards]:
            start_ns, found, end_ns = (max if backwards else min)(beyond)
            return {
                "zone_id": found,
                "track_id": track_id,
                "start_ns": start_ns,
                "dur_ns": end_ns - start_ns,
            }
    return None
