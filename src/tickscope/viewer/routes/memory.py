"""Pools and their plots, and allocations by stack, as trees, one by one, and by address."""

import re
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tickscope.query.explorer import Explorer
from tickscope.query.memory.holdings import KINDS, ORDERS, ByStack, Listing, Wanted
from tickscope.query.memory.levels import Levels
from tickscope.query.memory.map import MemoryMap
from tickscope.query.memory.stacks import Origins
from tickscope.query.statistics import Selection
from tickscope.viewer.parameters import EARLIEST, LATEST, Parameters, RequestError
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown

_EVERYTHING = Selection(start_ns=EARLIEST, end_ns=LATEST)
_ADDRESSES = re.compile(r"(0x[0-9a-f]{1,16})(?:-(0x[0-9a-f]{1,16}))?")
_MOST_STEPS = 1 << 14
_STEP_SECONDS = 0.03

# The timeline must not have to read the trace again because the panels have asked a lot.
_plotted: WeakKeyDictionary[Explorer, Levels] = WeakKeyDictionary()


def _levels(explorer: Explorer, selection: Selection) -> tuple[Levels, float]:
    lookups, is_live = explorer.lookups, explorer.is_live
    if selection != _EVERYTHING:
        return explorer.advance((Levels, selection), lambda: Levels(lookups, selection, is_live))
    if explorer not in _plotted or _plotted[explorer].is_live != is_live:
        _plotted[explorer] = Levels(lookups, selection, is_live, has_plots=True)
    return _plotted[explorer], _plotted[explorer].advance(_STEP_SECONDS)


def _wanted(asked: Parameters) -> Wanted:
    text = asked.text("address", "")
    if not (found := _ADDRESSES.fullmatch(text)) and text:
        raise RequestError(f"address must be like 0x1f00 or 0x1f00-0x1fff, not {text[:40]!r}")
    return Wanted(
        asked.choice("kind", KINDS),
        frozenset(asked.rows("pools", are_series=True)),
        None if asked.text("stack", None) is None else asked.identifier("stack"),
        (int(found[1], 16), int(found[2] or found[1], 16)) if found else None,
    )


def _by_stack(explorer: Explorer, asked: Parameters) -> tuple[ByStack, float]:
    question = asked.selection(), _wanted(asked)
    return explorer.advance((ByStack, question), lambda: ByStack(explorer.lookups, *question))


@route("pools")
def pools(shown: Shown, asked: Parameters) -> dict[str, Any]:
    levels, done = _levels(shown.explorer, asked.selection())
    return so_far(asked, done, lambda: {"pools": levels.pools()})


@route("memory-plots")
def plots(shown: Shown, asked: Parameters) -> dict[str, Any]:
    keys, shift = asked.rows("pools", are_series=True), asked.integer("shift", None, 0, 62)
    start_ns, end_ns = asked.time_range(is_required=True)
    if (end_ns - start_ns) >> shift > _MOST_STEPS:
        raise RequestError(f"the window has over {_MOST_STEPS:,} steps; raise shift")
    levels, done = _levels(shown.explorer, _EVERYTHING)

    def result() -> dict[str, Any]:
        found = {
            f"{key >> 32}.{key % 2**32}": {name: column.tolist() for name, column in spans.items()}
            for key, spans in zip(keys, levels.plots(keys, start_ns, end_ns, shift), strict=True)
        }
        return {"start_ns": start_ns, "end_ns": end_ns, "plots": found}

    return so_far(asked, done, result)


@route("allocation-stacks")
def stacks(shown: Shown, asked: Parameters) -> dict[str, Any]:
    limit = asked.integer("limit", 200, 1, 5000)
    scan, done = _by_stack(shown.explorer, asked)

    def result() -> dict[str, Any]:
        sums = scan.summary()
        totals = {name: int(sums[name].sum()) for name in ("bytes", "kept_bytes", "leaked_bytes")}
        totals |= {"count": round(sums["count"].sum()), "estimated": scan.is_estimate}
        if not len(sums["bytes"]):  # every zone asks, and most traces have only samples' stacks
            return totals | {"stacks": [], "stack_count": 0, "origins": {}}
        return totals | Origins(scan.lookups).stacks(sums, limit)

    return so_far(asked, done, result)


@route("allocation-tree")
def tree(shown: Shown, asked: Parameters) -> dict[str, Any]:
    is_inverted = asked.flag("inverted")
    scan, done = _by_stack(shown.explorer, asked)
    return so_far(
        asked, done, lambda: Origins(scan.lookups).flames(scan.summary(), is_inverted=is_inverted)
    )


@route("allocations")
def allocations(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, order = shown.explorer, asked.choice("order", ORDERS)
    question = asked.selection(), _wanted(asked), order, asked.integer("limit", 200, 1, 5000)
    scan, done = explorer.advance((Listing, question), lambda: Listing(explorer.lookups, *question))

    def result() -> dict[str, Any]:
        found = scan.result()
        ids = [row[name] for row in found["allocations"] for name in ("stack_id", "free_stack_id")]
        return found | {"origins": Origins(scan.lookups).of(np.array(ids, np.int64))}

    return so_far(asked, done, result)


@route("memory-map")
def memory_map(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, question = shown.explorer, (asked.selection(), _wanted(asked))
    if question[1].kind == "all":
        raise RequestError("a map is of live or leaked allocations, since addresses are used again")
    scan, done = explorer.advance(
        (MemoryMap, question), lambda: MemoryMap(explorer.lookups, *question)
    )
    return so_far(asked, done, scan.result)
