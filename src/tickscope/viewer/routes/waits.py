"""Contention, single waits with what their holders did, and what became of a zone's time."""

from typing import Any

from tickscope.query.statistics import Row, Selection
from tickscope.query.waits.contention import ORDERS, Contention, ranked
from tickscope.query.waits.details import LongestWaits, Sought, describe_waits
from tickscope.query.waits.holders import Holder
from tickscope.query.zones.details import ZoneSearch
from tickscope.query.zones.split import ZoneSplit
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown

Answer = dict[str, Any]

_MOST_PAIRS, _QUICK_SECONDS = 200, 0.01


def _lock(asked: Parameters) -> int | None:
    return None if asked.text("lock", None) is None else asked.series("lock")


@route("contention")
def contention(shown: Shown, asked: Parameters) -> Answer:
    """The `pairs` are those of `lock`, or else of all the locks that `name` picks."""
    explorer, selection, lock = shown.explorer, asked.selection(), _lock(asked)
    name, order = asked.text("name", "") or None, asked.choice("order", ORDERS)
    descending, limit = not asked.flag("ascending"), asked.integer("limit", 300, 1, 100_000)
    found, done = explorer.advance(
        ("contention", selection), lambda: Contention(explorer.lookups, selection)
    )

    def result() -> Answer:
        locks = found.locks(name)
        return {
            "count": len(locks["name"]),
            "locks": ranked(locks, order, descending, limit),
            "pairs": ranked(found.pairs(name, lock), limit=_MOST_PAIRS),
        }

    return so_far(asked, done, result)


def _longest(shown: Shown, selection: Selection, sought: Sought) -> tuple[list[Row], float]:
    explorer = shown.explorer
    scan = LongestWaits(explorer.lookups, selection, sought)
    # Tooltips ask often, and would push long queries out of those that are remembered.
    if (done := scan.advance(_QUICK_SECONDS)) < 1:
        scan, done = explorer.advance((sought, selection), lambda: scan)
    return describe_waits(explorer.lookups, scan.found), done


@route("waits")
def waits(shown: Shown, asked: Parameters) -> Answer:
    """The longest that touch the range, or that have `begun` in it."""
    kind, limit = asked.choice("kind", ("", "lock", "gil")), asked.integer("limit", 1, 1, 1000)
    holder_id = asked.integer("holder", 0, 0)
    sought = Sought(_lock(asked), asked.flag("begun"), limit, kind, holder_id)
    found, done = _longest(shown, asked.selection(), sought)
    return so_far(asked, done, lambda: {"waits": found})


@route("holder")
def holder(shown: Shown, asked: Parameters) -> Answer:
    """A wait is named by its track, its start and its lock."""
    explorer, lock, start_ns = shown.explorer, asked.series("lock"), asked.integer("time", None)
    track_ids = frozenset([asked.identifier("track")])
    selection = Selection(start_ns=start_ns, end_ns=start_ns, track_ids=track_ids)
    found, done = _longest(shown, selection, Sought(lock, begins_inside=True))
    if not found:
        return so_far(asked, done, lambda: {"wait": None})
    query, done = explorer.advance(
        ("holder", selection, lock), lambda: Holder(explorer.lookups, explorer.timeline, found[0])
    )
    return so_far(asked, done, query.result)


@route("zone-split")
def zone_split(shown: Shown, asked: Parameters) -> Answer:
    explorer, place = shown.explorer, (asked.integer("id", None, 0), asked.integer("time", None))
    search, done = explorer.advance(
        ("zone row", place), lambda: ZoneSearch(explorer.lookups, *place)
    )
    if done < 1 or not len(search.row):
        return so_far(asked, done, lambda: {"split": None, "waits": []})
    split, done = explorer.advance(
        ("zone split", place), lambda: ZoneSplit(explorer.lookups, search.row)
    )
    return so_far(asked, done, split.result)
