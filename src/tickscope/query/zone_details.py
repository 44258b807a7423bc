"""All that is known of one zone: its row, attributes, parents and children."""

from itertools import chain
from typing import Any

import numpy as np

from tickscope.query import rows as tables
from tickscope.query.lookups import Lookups
from tickscope.query.scans import Scan
from tickscope.query.statistics import Selection, as_rows
from tickscope.query.timeline import Timeline
from tickscope.store import _kernels, zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.framing import Frame
from tickscope.store.outlines import lane_keys
from tickscope.store.pyramid import Node
from tickscope.store.summaries import Summary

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
    def __init__(self, lookups: Lookups, zone: np.void) -> None:
        start_ns = int(zone["start_ns"])
        super().__init__(
            lookups, Selection(start_ns=start_ns, end_ns=start_ns + int(zone["dur_ns"]))
        )
        self._zone_id, self._tally = zone["zone_id"], _kernels.Tally()
        self._longest: dict[int, Any] = {}
        self._add(self.reader.unended_zones)

    def read(self, frame: Frame) -> None:
        self._add(self.reader.zone_rows(frame))

    def _add(self, rows: Array) -> None:
        rows = pick(rows, rows["parent_id"] == self._zone_id)
        rows["site_id"] = self.lookups.first_alike(rows["site_id"])
        rows = pick(rows, np.argsort(-rows["dur_ns"], kind="stable"))
        for row in rows[np.unique(rows["site_id"], return_index=True)[1]]:
            if row["dur_ns"] >= self._longest.setdefault(int(row["site_id"]), row)["dur_ns"]:
                self._longest[int(row["site_id"])] = row
        rows["track_id"] = 0
        self._tally.add(rows)

    def result(self) -> list[dict[str, Any]]:
        groups = Summary.of(self._tally).groups
        groups = groups[np.argsort(-groups["run_ns"], kind="stable")[:_MOST_CHILDREN]]
        children = as_rows({name: groups[name] for name in ("site_id", "count", "run_ns")})
        for child in children:
            row = self._longest[child["site_id"]]
            fields = ("zone_id", "track_id", "start_ns", "dur_ns")
            child["longest"] = {name: int(row[name]) for name in fields}
        return children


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
