"""Finding frames, their statistics, and the time that one zone takes in each."""

from typing import Any

import numpy as np

from tickscope.query.frames import FrameFinder, FrameTotals
from tickscope.query.zones.calls import ZoneTimeInFrames
from tickscope.store.outlines import shift_for
from tickscope.store.pyramid import Window
from tickscope.viewer.parameters import LATEST, Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown


@route("frame")
def frame(shown: Shown, asked: Parameters) -> dict[str, Any]:
    finder = FrameFinder(shown.explorer.lookups, shown.explorer.timeline, asked.series("set"))
    match asked.choice("find", ("slowest", "before", "after", "numbered")):
        case "before":
            return {"frame": finder.before(asked.integer("time", None))}
        case "after":
            return {"frame": finder.after(asked.integer("time", None))}
        case "numbered":
            return {"frame": finder.numbered(asked.integer("index", None, 0))}
    return {"frame": finder.slowest()}


@route("frame-statistics")
def frame_statistics(shown: Shown, asked: Parameters) -> dict[str, Any]:
    query = asked.selection(), asked.series("set"), asked.integer("budget", LATEST, 0)
    totals, done = shown.explorer.advance(
        ("frames", query), lambda: FrameTotals(shown.explorer.lookups, *query)
    )
    return so_far(asked, done, totals.result)


@route("zone-in-frames")
def zone_in_frames(shown: Shown, asked: Parameters) -> dict[str, Any]:
    """Where frames are too many to tell apart, the slowest of each bar stands for them."""
    explorer, key, site_id = shown.explorer, asked.series("set"), asked.identifier("site")
    start_ns, end_ns = asked.time_range(is_required=True)
    window = Window(start_ns, end_ns, shift_for(end_ns - start_ns))

    def begin() -> ZoneTimeInFrames:
        spans = explorer.timeline.pictures["frames"](window, [key]).spans
        starts = spans["peak_ns"]
        ends = np.maximum.accumulate(starts + spans["high"].astype(np.int64))
        return ZoneTimeInFrames(explorer.lookups, site_id, key >> 32, starts, ends)

    found, done = explorer.advance(("in frames", start_ns, end_ns, key, site_id), begin)
    return so_far(asked, done, found.result)
