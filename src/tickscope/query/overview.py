"""The rows of a trace's timeline, with enough about each to lay it out."""

from typing import Any

import numpy as np

from tickscope.model.tables import Process
from tickscope.query.lookups import Lookups
from tickscope.query.statistics import as_rows
from tickscope.query.timeline import Timeline
from tickscope.store.columns import Array

_FEW_THREADS = 12
_IDLE_SHARE = 0.01


def _threads(lookups: Lookups, zones: Array, messages: Array) -> list[dict[str, Any]]:
    tracks = lookups.table("tracks")
    figures = {
        name: np.zeros(len(tracks.rows), np.int64) for name in ("depth", "zones", "messages")
    }
    busy_ns, places = np.zeros(len(tracks.rows)), tracks.places(zones["owner"])
    np.maximum.at(figures["depth"], places, zones["lane"].astype(np.int64) + 1)
    np.add.at(figures["zones"], places, zones["count"])
    np.add.at(busy_ns, places, np.where(zones["lane"] == 0, zones["total"], 0))
    np.add.at(figures["messages"], tracks.places(messages["owner"]), messages["count"])
    is_idle = (figures["zones"] == 0) & (figures["messages"] == 0)
    if np.count_nonzero(~is_idle) > _FEW_THREADS:
        is_idle |= busy_ns < busy_ns.max() * _IDLE_SHARE
    columns = {"id": np.append(tracks.ids, 0), **figures, "busy_ns": busy_ns, "idle": is_idle}
    rows = zip(tracks.rows[:-1], as_rows(columns), strict=False)
    return [{**track._asdict(), **row} for track, row in rows]


def _series(lookups: Lookups, spans: Array, *site_fields: str) -> list[dict[str, Any]]:
    columns = {"process_id": spans["owner"], "site_id": spans["lane"]}
    columns |= {name: spans[name] for name in ("count", "total", "low", "high", "last")}
    columns |= lookups.sites.get(spans["lane"], **{name: name for name in site_fields})
    return as_rows(columns)


def overview(lookups: Lookups, timeline: Timeline) -> dict[str, Any]:
    reader = lookups.reader
    digests = {table: timeline.digest(table) for table in timeline.pictures}
    sets = _series(lookups, digests["frames"], "name")
    plots = _series(lookups, digests["plots"], "name", "format", "step", "fill", "color")
    threads = _threads(lookups, digests["zones"], digests["messages"])
    lanes = dict(digests["sections"][["owner", "lane"]].tolist())
    processes = {row["process_id"]: Process() for row in (*threads, *sets, *plots)}
    processes |= reader.definitions["processes"]
    # Where early segments were removed, only the begins of long zones lie before what is left.
    firsts = [node.low for each in timeline.pyramids.values() for node in each.roots()]
    return {
        "start_ns": min(firsts, default=0),
        "end_ns": reader.end_ns,
        "processes": [
            {"id": key, **row._asdict(), "section_lanes": lanes.get(key, -1) + 1}
            for key, row in sorted(processes.items())
        ],
        "threads": threads,
        "frame_sets": sorted(sets, key=lambda row: (row["name"] != "main", row["process_id"])),
        "plots": plots,
    }
