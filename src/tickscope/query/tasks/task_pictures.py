"""Tasks and fibers on the timeline: their lives, their turns, and the zones that they suspend."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tickscope.model.tables import TAKING_TURNS
from tickscope.query.lookups import Lookups
from tickscope.query.tasks.lanes import unended_tasks
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array, pick
from tickscope.store.outlines import by_lane, slices_of, spans_of
from tickscope.store.pyramid import Pyramid, Window, every_lane_of

_MOST_LANES = 500  # of one thread, that a page is told of
_MOST_NAME_CHUNKS, _MOST_ZONE_CHUNKS = 24, 16

Words = dict[str, Any]


def functions(lookups: Lookups, spans: Array) -> dict[int, Words]:
    function_ids = np.unique(spans["site_id"])
    names = lookups.table("stack_frames").get(function_ids, name="function")["name"]
    pairs = zip(function_ids.tolist(), names, strict=True)
    return {key: {"name": name if key else ""} for key, name in pairs}


def _words(lookups: Lookups, spans: Array, track_ids: Array) -> Words:
    """`sites` are functions. `names` go by a span's place; from far away some are left out."""
    lone = np.flatnonzero(spans["count"] == 1)
    tracks = lookups.table("tracks").get(track_ids[lone], name="name", kind="kind")
    is_lane = tracks["kind"] == "lane"
    names = dict(zip(lone[~is_lane].tolist(), tracks["name"][~is_lane], strict=True))
    lone = lone[is_lane]
    found = lookups.lanes.tasks_at(track_ids[lone], spans["start_ns"][lone])
    for places, tasks, rows in islice(found, _MOST_NAME_CHUNKS):
        names.update(zip(lone[places].tolist(), tasks["name"][rows].strings(), strict=True))
    return {"sites": functions(lookups, spans), "tasks": names}


def turns(
    lookups: Lookups, pyramids: Mapping[str, Pyramid], window: Window, thread_ids: Sequence[int]
) -> tuple[Array, Words]:
    """`id` is the track whose turn it was."""
    spans = by_lane(pyramids["turns"].window(window.only(every_lane_of(thread_ids))))
    return spans, _words(lookups, spans, spans["id"])


def lives(
    lookups: Lookups, pyramids: Mapping[str, Pyramid], window: Window, track_ids: Sequence[int]
) -> tuple[Array, Words]:
    window = window.only(every_lane_of(track_ids))
    unended = window.outline(0)
    unended.add(*slices_of("tasks", unended_tasks(lookups.reader)))
    spans = by_lane(np.concatenate([pyramids["tasks"].window(window), spans_of(unended)]))
    return spans, _words(lookups, spans, spans["owner"].astype(np.int64))


def suspended_zones(lookups: Lookups, window: Window, track_ids: Sequence[int]) -> Array:
    """Each from its begin to its end. These have no outlines, so a wide window has none."""
    reader, spans = lookups.reader, np.empty(0, zone_layout.SPAN)
    begun = [frame for frame in reader.frames(framing.ZONES) if frame.low <= window.end_ns]
    chunks = [frame for frame in begun[:-1] if frame.high >= window.start_ns] + begun[-1:]
    if not chunks or len(chunks) > _MOST_ZONE_CHUNKS:
        return spans
    parts = []
    for chunk in chunks:
        replayed = reader.replay(chunk, slices=False)
        rows = pick(replayed.rows, replayed.rows["run_ns"] < replayed.rows["dur_ns"])
        parts.append(_as_spans(rows, rows["start_ns"] + rows["dur_ns"], 0))
    going_on = np.frombuffer(replayed.nesting.open_zones(), zone_layout.OPEN_ZONE)
    end_ns = min(max(window.end_ns, chunks[-1].high) + 1, reader.end_ns)
    parts.append(_as_spans(going_on, end_ns, zone_layout.FLAG_OPEN))
    spans = np.concatenate(parts)
    is_seen = (spans["end_ns"] >= window.start_ns) & (spans["start_ns"] <= window.end_ns)
    is_seen &= (spans["high"] >= 1 << window.shift) & (spans["lane"] <= window.last_lane)
    return by_lane(pick(spans, is_seen & np.isin(spans["owner"], track_ids)))


def _as_spans(zones: Array, ends: Array | int, flags: int) -> Array:
    spans = np.zeros(len(zones), zone_layout.SPAN)
    spans["start_ns"], spans["end_ns"], spans["count"] = zones["start_ns"], ends, 1
    spans["owner"], spans["lane"] = zones["track_id"], zones["depth"]
    spans["id"], spans["site_id"], spans["flags"] = zones["zone_id"], zones["site_id"], flags
    spans["high"] = spans["end_ns"] - spans["start_ns"]
    return spans


def arrange(rows: list[Words], turn_digest: Array, has_turns: bool) -> list[Words]:
    """Puts the first lanes of each thread right after it, and says who hosts turns."""
    depths = dict(zip(turn_digest["owner"].tolist(), turn_digest["lane"].tolist(), strict=True))
    hosts = {(row["process_id"], row["tid"]): row for row in rows if row["kind"] == "thread"}
    lanes: dict[int | None, list[Words]] = {}
    for row in rows:
        row |= {"turn_depth": depths.get(row["id"], -1) + 1, "host_id": None, "lanes": 0}
        row["takes_turns"] = has_turns and row["kind"] in TAKING_TURNS
        row["idle"] = row["idle"] and not row["turn_depth"] and not row["takes_turns"]
        if row["kind"] == "lane":
            row["host_id"] = hosts.get((row["process_id"], row["tid"]), {}).get("id")
            lanes.setdefault(row["host_id"], []).append(row)
    arranged = []
    for row in rows:
        if row["kind"] != "lane":
            row["lanes"] = len(own := lanes.get(row["id"], []))
            arranged += [row, *own[:_MOST_LANES]]
    return arranged + lanes.get(None, [])[:_MOST_LANES]
