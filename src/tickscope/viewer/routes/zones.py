"""Statistics of zones, the calls of one, and the details of one call."""

from typing import Any

from tickscope.query.statistics import Selection
from tickscope.query.zones.calls import GROUPINGS, Search, ZoneCalls
from tickscope.query.zones.details import ZoneDetails, neighbour
from tickscope.query.zones.totals import MEASURES, ORDERS, ZoneTotals
from tickscope.viewer.parameters import LATEST, Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown


def _totals(shown: Shown, selection: Selection, measure: str) -> tuple[ZoneTotals, float]:
    explorer = shown.explorer
    return explorer.advance(
        ("totals", selection, measure),
        lambda: ZoneTotals(explorer.lookups, selection, explorer.is_live, measure),
    )


@route("statistics")
def statistics(shown: Shown, asked: Parameters) -> dict[str, Any]:
    name, order = asked.text("name", "") or None, asked.choice("order", ORDERS)
    descending, limit = not asked.flag("ascending"), asked.integer("limit", 300, 1, 100_000)
    imports = asked.flag("imports")
    totals, done = _totals(shown, asked.selection(), "dur_ns")
    return so_far(asked, done, lambda: totals.table(name, order, descending, limit, imports))


@route("histogram")
def histogram(shown: Shown, asked: Parameters) -> dict[str, Any]:
    site_id = asked.identifier("site")
    totals, done = _totals(shown, asked.selection(), asked.choice("measure", MEASURES))
    return so_far(asked, done, lambda: totals.of_site(site_id))


@route("calls")
def calls(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, selection = shown.explorer, asked.selection()
    search = Search(
        asked.identifier("site"),
        asked.choice("measure", MEASURES),
        asked.integer("low", 0, 0),
        asked.integer("high", LATEST, 0),
        asked.choice("by", GROUPINGS),
        asked.text("key", ""),
        asked.text("group", None),
    )
    found, done = explorer.advance(
        (search, selection),
        lambda: ZoneCalls(explorer.lookups, selection, explorer.is_live, search),
    )
    return so_far(asked, done, found.result)


def _place(asked: Parameters) -> tuple[int, int, int]:
    return asked.integer("id", None, 0), asked.identifier("track"), asked.integer("time", None)


@route("neighbour")
def neighbour_of(shown: Shown, asked: Parameters) -> dict[str, Any]:
    backwards = asked.choice("find", ("after", "before")) == "before"
    return {"zone": neighbour(shown.explorer.timeline, *_place(asked), backwards=backwards)}


@route("zone")
def zone(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, place = shown.explorer, _place(asked)
    details, done = explorer.advance(
        ("zone", place), lambda: ZoneDetails(explorer.lookups, explorer.timeline, *place)
    )
    result = details.result()
    if result["zone"] is not None:
        # JavaScript would round large integers, and print 1.0 as 1.
        value = result["zone"]["value"]
        result["zone"]["value"] = None if value is None else str(value)
        result["attributes"] = [[key, str(value)] for key, value in result["attributes"].items()]
    return so_far(asked, done, lambda: result)
