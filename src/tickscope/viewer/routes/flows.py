"""Flows: those on screen, those of one zone, and where one leads."""

from typing import Any

from tickscope.model.tables import TAKING_TURNS, Track
from tickscope.query.flows import Sight
from tickscope.query.zones.details import ZoneDetails, place_of
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown


@route("flows")
def flows(shown: Shown, asked: Parameters) -> dict[str, Any]:
    sight = Sight(*(asked.rows(name) for name in ("tracks", "above", "below")))
    return shown.explorer.flows.in_window(*asked.time_range(is_required=True), sight)


@route("zone-flows")
def zone_flows(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, done = shown.explorer, 1.0
    place = (asked.integer("id", None, 0), asked.identifier("track"), asked.integer("time", None))
    stack = explorer.timeline.stacks_at(place[2], [place[1]])
    own = stack[stack["id"] == place[0]]
    zone = place_of(own[0]) if len(own) else None
    track = explorer.reader.definitions["tracks"].get(place[1], Track())
    # While a zone is suspended a thread runs others, but a task's track stays its own.
    if zone and own["flags"][0] and track.kind in TAKING_TURNS:
        details, done = explorer.advance(
            ("zone", place), lambda: ZoneDetails(explorer.lookups, explorer.timeline, *place)
        )
        if whole := details.result()["zone"]:
            zone |= {"start_ns": whole["start_ns"], "dur_ns": whole["dur_ns"]}
    return so_far(
        asked, done, lambda: {"zone_id": place[0], "found": zone and explorer.flows.of_zone(zone)}
    )


@route("flow-end")
def flow_end(shown: Shown, asked: Parameters) -> dict[str, Any]:
    track_id, time_ns = asked.identifier("track"), asked.integer("time", None)
    is_arrival = asked.choice("end", ("from", "to")) == "to"
    return {"zone": shown.explorer.flows.zone_at(track_id, time_ns, is_arrival=is_arrival)}
