"""GPU contexts, one of their zones, and the way between its CPU side and its GPU side."""

from typing import Any

import numpy as np

from tickscope.model.gpu_lanes import depth_of
from tickscope.model.tables import STORED
from tickscope.query import rows as tables
from tickscope.query.lookups import Lookups
from tickscope.query.statistics import Row, Selection, as_rows
from tickscope.store.columns import Array, Columns, concatenate, take
from tickscope.store.framing import Frame

_MOST_LISTED, _MOST_CHUNKS = 50, 32


def contexts(lookups: Lookups, digest: Array) -> list[Row]:
    """Those that have run zones, each with its lanes from the top down."""
    found, tracks = [], lookups.reader.definitions["tracks"]
    for track_id in sorted(set(digest["owner"].tolist()) & tracks.keys()):
        own = digest[digest["owner"] == track_id]
        found.append(
            {
                "id": track_id,
                "process_id": tracks[track_id].process_id,
                "name": tracks[track_id].name,
                "zones": int(own["count"].sum()),
                "lanes": sorted(set(own["lane"].tolist())),
            }
        )
    return found


def _chunks(lookups: Lookups, table: str, start_ns: int, end_ns: int) -> list[Frame]:
    during = Selection(start_ns=start_ns, end_ns=end_ns)
    return list(filter(during.overlaps, lookups.reader.frames(STORED[table].tag)))


def _described(lookups: Lookups, zones: Columns) -> list[Row]:
    batch = tables.from_stored(lookups, "gpu_zones", zones)
    submitters = zones["submitter_id"] + zones["thread_id"] * (zones["submitter_id"] == 0)
    batch |= {"submitter_id": submitters, "submitter": lookups.track_names(submitters)}
    batch["has_submission"] = zones["submitter_id"] != 0
    batch["site_id"] = lookups.first_alike(zones["site_id"])
    return as_rows(batch | lookups.sites.get(zones["site_id"], color="color"))


def zone_starting(lookups: Lookups, track_id: int, start_ns: int, zone_id: int) -> Row | None:
    """Of those that start then, the one with this id, or else the outermost."""
    runs = []
    for frame in _chunks(lookups, "gpu_runs", start_ns, start_ns):
        chunk = lookups.reader.rows("gpu_runs", frame)
        is_here = (chunk["track_id"] == track_id) & (chunk["start_ns"] == start_ns)
        runs += as_rows(take(chunk, np.flatnonzero(is_here)))
    if not runs:
        return None
    # The page has the id as a double.
    run = min(
        runs, key=lambda it: (float(it["gpu_zone_id"]) != float(zone_id), depth_of(it["lane"]))
    )
    for frame in _chunks(lookups, "gpu_zones", run["cpu_start_ns"], run["cpu_start_ns"]):
        zones = lookups.reader.rows("gpu_zones", frame)
        if len(places := np.flatnonzero(zones["gpu_zone_id"] == run["gpu_zone_id"])):
            return _described(lookups, take(zones, places[:1]))[0]
    return None


def caused_during(lookups: Lookups, thread_id: int, start_ns: int, end_ns: int) -> dict[str, Any]:
    """The first of those that a thread recorded or submitted in a stretch of time."""
    frames, count = _chunks(lookups, "gpu_zones", start_ns, end_ns), 0
    first: Columns | None = None
    for frame in sorted(frames, key=lambda frame: frame.low)[:_MOST_CHUNKS]:
        zones = lookups.reader.rows("gpu_zones", frame)
        is_caused = np.zeros(len(zones["depth"]), bool)
        for who, when in (("thread_id", "cpu_start_ns"), ("submitter_id", "submit_ns")):
            is_caused |= (
                (zones[who] == thread_id) & (zones[when] >= start_ns) & (zones[when] < end_ns)
            )
        count += int(is_caused.sum())
        zones = take(zones, np.flatnonzero(is_caused))
        first = zones if first is None else concatenate([first, zones])
        first = take(first, np.lexsort((first["depth"], first["cpu_start_ns"]))[:_MOST_LISTED])
    listed = _described(lookups, first) if first is not None and count else []
    return {"zones": listed, "count": count, "exact": len(frames) <= _MOST_CHUNKS}
