"""Threads' states and the CPUs' occupants, as a timeline shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tickscope.model.thread_states import READY, RUNNING
from tickscope.query.lookups import Lookups
from tickscope.query.scheduler import cpus
from tickscope.store.columns import Array
from tickscope.store.outlines import by_lane
from tickscope.store.pyramid import Pyramid, Window, every_lane_of
from tickscope.store.zone_layout import SPAN

_ESTIMATED = 32  # a span's flag
_MOST_CPUS = 8192
_IDLE_SHARE = 0.01


def states(pyramids: Mapping[str, Pyramid], window: Window, track_ids: Sequence[int]) -> Array:
    """A span's lane is its state, and `total` the time that the thread was in it."""
    window, parts = window.only(every_lane_of(track_ids)), []
    for name, state in ("off_cpu", 0), ("runs", RUNNING), ("ran", RUNNING), ("queued", READY):
        parts.append(spans := pyramids[name].window(window).copy())
        spans["lane"] += state
        if name in ("ran", "queued"):  # a part of an interval, at no known place in it
            spans["flags"] = _ESTIMATED
            spans["end_ns"] = np.maximum(spans["end_ns"], spans["peak_ns"] + spans["id"])
    return by_lane(np.concatenate(parts))


def occupants(lookups: Lookups, spans: Array) -> dict[int, dict[str, Any]]:
    tracks, track_ids = lookups.table("tracks"), np.unique(spans["site_id"])
    rows = (tracks.rows[place] for place in tracks.places(track_ids).tolist())
    return {
        key: {"id": key, "name": row.name, "kind": row.kind}
        for key, row in zip(track_ids.tolist(), rows, strict=True)
    }


def _by_step(spans: Array, window: Window) -> Array:
    """Each span's total is spread evenly over its length."""
    step, first = 1 << window.shift, window.start_ns >> window.shift
    count = (window.end_ns >> window.shift) - first + 1
    rates = spans["total"] / np.maximum(spans["end_ns"] - spans["start_ns"], 1)
    changes = np.zeros(count + 2)
    for times, sign in (spans["start_ns"], 1), (spans["end_ns"], -1):
        shares, steps = np.modf(np.clip((times - first * step) / step, 0, count))
        for later, weights in enumerate((1 - shares, shares)):
            changes += np.bincount(steps.astype(np.intp) + later, sign * rates * weights, count + 2)
    return np.cumsum(changes)[:count] * step


def load(lookups: Lookups, pyramids: Mapping[str, Pyramid], window: Window) -> Array:
    """The time on all CPUs in each step. Lane 1 is that of other programs."""
    own = everyone = _by_step(pyramids["cores"].window(window), window)
    tracks, step = lookups.table("tracks"), 1 << window.shift
    if (is_other := tracks.column("kind")[:-1] == "external").any():
        wanted = every_lane_of([0, *tracks.ids[~is_other].tolist()])
        own = np.minimum(_by_step(pyramids["runs"].window(window.only(wanted)), window), everyone)
    totals = np.array([own, everyone - own])
    lanes, steps = np.nonzero(totals > step * 1e-6)
    bins = np.zeros(len(steps), SPAN)
    bins["start_ns"] = (window.start_ns // step + steps) * step
    bins["end_ns"] = bins["start_ns"] + step
    bins["lane"], bins["total"] = lanes, totals[lanes, steps]
    return bins


def describe(
    lookups: Lookups, pyramids: Mapping[str, Pyramid], threads: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """The CPUs in the order of their topology, if any has a slice. Adds `cpu_ns` to the threads."""
    cpu_ns = dict.fromkeys(pyramids["off_cpu"].digest()["owner"].tolist(), 0.0)
    for name in ("ran", "runs"):
        cpu_ns |= dict(pyramids[name].digest()[["owner", "total"]].tolist())
    least_ns = max((cpu_ns.get(thread["id"], 0) for thread in threads), default=0) * _IDLE_SHARE
    for thread in threads:
        thread["cpu_ns"] = cpu_ns.get(thread["id"])
        if not (thread["zones"] or thread["samples"]) and (thread["cpu_ns"] or 0) > least_ns:
            thread["idle"] = False
    used = [cpu for cpu in pyramids["cores"].digest()["owner"].tolist() if cpu < _MOST_CPUS]
    rows = {cpu: {"cpu": cpu, "package": 0, "die": 0, "core": cpu, "thread": 0} for cpu in used}
    rows |= {row["cpu"]: row for row in cpus.topology(lookups) if 0 <= row["cpu"] < _MOST_CPUS}
    order = ("package", "die", "core", "cpu")
    return sorted(rows.values(), key=lambda row: [row[key] for key in order]) if used else []
