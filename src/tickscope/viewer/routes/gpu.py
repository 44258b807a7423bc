"""GPU zones: their statistics, all about one, and those that a zone on the CPU asked for."""

from operator import itemgetter
from typing import Any

from tickscope.query.gpu.totals import GpuTotals
from tickscope.query.gpu.zones import caused_during, zone_starting
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import first_groups, route, so_far
from tickscope.viewer.shown import Shown

_ORDERS = ("total_ns", "count", "mean_ns", "p99_ns", "max_ns", "delay_mean_ns", "delay_max_ns")


@route("gpu-statistics")
def gpu_statistics(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, selection, order = shown.explorer, asked.selection(), asked.choice("order", _ORDERS)
    totals, done = explorer.advance(
        ("gpu", selection), lambda: GpuTotals(explorer.lookups, selection)
    )
    return so_far(asked, done, lambda: first_groups(totals.result(), itemgetter(order)))


@route("gpu-zone")
def gpu_zone(shown: Shown, asked: Parameters) -> dict[str, Any]:
    place = (asked.identifier("track"), asked.integer("time", None))
    zone_id = asked.integer("id", -1, -1, 2**63 - 1)
    asked.check_all_used()
    return {"zone": zone_starting(shown.explorer.lookups, *place, zone_id)}


@route("zone-gpu")
def zone_gpu(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, zone_id = shown.explorer, asked.integer("id", None, 0)
    track_id, time_ns = asked.identifier("track"), asked.integer("time", None)
    asked.check_all_used()
    stack = explorer.timeline.stacks_at(time_ns, [track_id])
    start_ns, end_ns = next(iter(stack[stack["id"] == zone_id][["start_ns", "end_ns"]]), (0, 0))
    found = caused_during(explorer.lookups, track_id, int(start_ns), int(end_ns))
    return {"zone_id": zone_id, **found}
