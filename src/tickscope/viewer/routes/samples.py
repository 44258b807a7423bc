"""Samples by function, line, stack, path and instruction."""

from collections.abc import Callable
from typing import Any

from tickscope.model.tables import StackFrame
from tickscope.query.samples.instructions import instruction_costs
from tickscope.query.samples.totals import LAYERS, STATES, SampleTotals
from tickscope.query.samples.views import GROUPINGS, ORDERS, Listing, SampleView
from tickscope.query.zones.samples import ZoneSamples
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.routes.flame import shape_asked
from tickscope.viewer.routes.source import place_asked
from tickscope.viewer.shown import Shown

Answer = dict[str, Any]


def _answer(shown: Shown, asked: Parameters, result: Callable[[SampleView], Answer]) -> Answer:
    """One scan serves every view of a selection, or of the calls of a zone `within` it."""
    explorer, selection = shown.explorer, asked.selection()
    state, layer = asked.choice("state", STATES), asked.choice("layer", LAYERS)
    site_id = None if asked.text("within", None) is None else asked.identifier("within")

    def begin() -> SampleTotals:
        if site_id is None:
            return SampleTotals(explorer.lookups, selection)
        return ZoneSamples(explorer.lookups, explorer.timeline, selection, site_id)

    totals, done = explorer.advance(("samples", selection, site_id), begin)
    return so_far(asked, done, lambda: result(SampleView(totals, state, layer)))


@route("samples")
def samples(shown: Shown, asked: Parameters) -> Answer:
    listing = Listing(
        asked.choice("by", GROUPINGS),
        asked.text("name", "") or None,
        asked.text("image", "") or None,
        asked.choice("order", ORDERS),
        not asked.flag("ascending"),
        asked.integer("limit", 300, 1, 100_000),
    )
    return _answer(shown, asked, lambda view: view.table(listing))


@route("sample-flame")
def sample_flame(shown: Shown, asked: Parameters) -> Answer:
    shape = shape_asked(asked)
    return _answer(shown, asked, lambda view: view.flames(*shape))


@route("line-costs")
def line_costs(shown: Shown, asked: Parameters) -> Answer:
    file = place_asked(shown, asked)["file"]
    return _answer(shown, asked, lambda view: {"file": file, **view.lines_of(file)})


@route("instructions")
def instructions(shown: Shown, asked: Parameters) -> Answer:
    reader = shown.explorer.reader
    frame = reader.definitions["stack_frames"].get(asked.identifier("frame"), StackFrame())
    return _answer(shown, asked, lambda view: instruction_costs(reader, view, frame))
