"""All that is known of one zone: its row, attributes, parents and children."""

from copy import deepcopy
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from tickscope.model.tables import COLUMNS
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

_MOST_CHILDREN, _MOST_PARENTS = 100, 1000
_PARTIAL = zone_layout.FLAG_SUSPENDED | zone_layout.FLAG_RESUMED


def place_of(piece: np.void) -> dict[str, int]:
    """Of a slice or a span."""
    zone_id, track_id, depth, start_ns, end_ns = piece[
        ["id", "owner", "lane", "start_ns", "end_ns"]
    ].item()
    return {
        "zone_id": zone_id,
        "track_id": track_id,
        "depth": depth,
        "start_ns": start_ns,
        "dur_ns": end_ns - start_ns,
    }


class ZoneSearch(Scan):
    """A suspended zone may end long after the slice that was picked."""

    def __init__(self, lookups: Lookups, zone_id: int, time_ns: int) -> None:
        super().__init__(lookups, Selection(start_ns=time_ns))
        self._zone_id = zone_id
        self.row, self.has_ended = np.empty(0, zone_layout.ROW), False

    def advance(self, seconds: float) -> float:
        if self.has_ended:
            return 1.0
        if len(unended := self._among(self.reader.unended_zones)):
            self.row, self._seen = unended, len(self.reader.frames(self.tag))
            return 1.0
        return 1.0 if (done := super().advance(seconds)) == 1 or self.has_ended else done

    def _among(self, rows: Array) -> Array:
        return pick(rows, rows["zone_id"] == self._zone_id)[:1]

    def read(self, frame: Frame) -> None:
        if not self.has_ended and len(row := self._among(self.reader.zone_rows(frame))):
            self.row, self.has_ended = row, True


class _Children(Scan):
    """What ran directly inside a zone. A suspended child counts for the stretches that did."""

    def __init__(self, lookups: Lookups, zone_id: int) -> None:
        super().__init__(lookups, Selection())
        self._zone_id = zone_id
        self._found: dict[int, dict[str, Any]] = {}

    def read(self, frame: Frame) -> None:
        replayed = self.reader.replay(frame, rows=False)
        self._add(self._found, replayed.slices_and_enclosing(frame.high), len(replayed.slices))

    def _add(self, found: dict[int, dict[str, Any]], slices: Array, counted: int) -> None:
        keys, is_own = lane_keys(slices), slices["id"] == self._zone_id
        for key in np.unique(keys[is_own]).tolist():
            parents, inside = np.flatnonzero(keys == key), np.flatnonzero(keys[:counted] == key + 1)
            is_child = np.append(is_own[parents], False)[np.searchsorted(parents, inside)]
            self._count(found, pick(slices, inside[is_child]))

    def _count(self, found: dict[int, dict[str, Any]], slices: Array) -> None:
        site_ids, lengths = (
            self.lookups.first_alike(slices["site_id"]),
            slices["end_ns"] - slices["start_ns"],
        )
        order = np.lexsort((-lengths, site_ids))
        for members in np.split(order, np.flatnonzero(np.diff(site_ids[order], prepend=-1)))[1:]:
            first = members[0]

            longest = place_of(slices[first])
            site_id = int(site_ids[first])
            child = found.setdefault(
                site_id, {"site_id": site_id, "count": 0, "run_ns": 0, "longest": longest}
            )
            child["count"] += int((slices["flags"][members] & zone_layout.FLAG_RESUMED == 0).sum())
            child["run_ns"] += int(lengths[members].sum())
            child["longest"] = max(child["longest"], longest, key=itemgetter("dur_ns"))

    def result(self) -> list[dict[str, Any]]:
        found, unended = deepcopy(self._found), self.reader.unended_slices()
        self._add(found, unended, len(unended))
        return sorted(found.values(), key=itemgetter("run_ns"), reverse=True)[:_MOST_CHILDREN]


class ZoneDetails:
    """A zone is named by its id, and a track and time at which it was running."""

    def __init__(
        self, lookups: Lookups, timeline: Timeline, zone_id: int, track_id: int, time_ns: int
    ) -> None:
        self._lookups, self._timeline, self._place = lookups, timeline, (zone_id, track_id, time_ns)
        self._search, self._children = (
            ZoneSearch(lookups, zone_id, time_ns),
            _Children(lookups, zone_id),
        )

    def is_stale(self) -> bool:
        return False

    def size_bytes(self) -> int:
        return 0

    def advance(self, seconds: float) -> float:
        if (done := self._search.advance(seconds)) < 1 or not len(self._search.row):
            return done
        start_ns, dur_ns = self._search.row[["start_ns", "dur_ns"]][0].item()
        end_ns = start_ns + dur_ns if self._search.has_ended else Selection.end_ns
        self._children.selection = Selection(start_ns=start_ns, end_ns=end_ns)
        return self._children.advance(seconds)

    def _stack(self) -> Array:
        """The zone's slice at that time, and then those around it."""
        zone_id, track_id, time_ns = self._place
        stack = self._timeline.stacks_at(time_ns, [track_id])
        for own in stack[stack["id"] == zone_id][:1]:
            encloses = (stack["start_ns"] <= own["start_ns"]) & (stack["end_ns"] >= own["end_ns"])
            is_wanted = encloses & ((stack["lane"] < own["lane"]) | (stack["id"] == zone_id))
            return pick(stack, is_wanted)[::-1][: 1 + _MOST_PARENTS]
        return stack[:0]

    def result(self) -> dict[str, Any]:
        lookups, row = self._lookups, self._search.row
        if not len(row):
            return {"zone": None}
        children = self._children.result()
        stack = [
            place_of(span)
            | {"site_id": int(span["site_id"]), "whole": not span["flags"] & _PARTIAL}
            for span in self._stack()
        ]
        site_ids = [each["site_id"] for each in (*stack, *children)]
        task = np.full(1, None, object)
        lookups.name_tasks(row["track_id"], row["start_ns"], task)
        batch = tables.zones(lookups, row)
        own = {name: batch[name] for name in COLUMNS["zones"] if name != "cpu_ns"}
        # The page knows a task by its lane.
        own |= {**lookups.of_tracks(row["track_id"]), "site_id": row["site_id"], "task": task}
        return {
            "zone": as_rows(own)[0],
            "stretch": stack[0] if stack else None,
            "attributes": tables.attributes_of(lookups, row["zone_id"]).get(0, {}),
            "parents": stack[1:],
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
        starts, ids = slices["start_ns"], slices["id"]
        is_earlier = (starts < here[0]) | ((starts == here[0]) & (ids < here[1]))
        is_other = (lane_keys(slices) == key) & ((starts != here[0]) | (ids != here[1]))
        if len(beyond := np.flatnonzero(is_other & (is_earlier == backwards))):
            return place_of(slices[beyond[-1 if backwards else 0]])
    return None
