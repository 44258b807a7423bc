"""The source of a site or a stack frame, from the copy in the trace."""

from typing import Any

import numpy as np

from tickscope.model.tables import StackFrame
from tickscope.query.stacks import describe_frame
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown


def place_asked(shown: Shown, asked: Parameters) -> dict[str, Any]:
    lookups = shown.explorer.lookups
    if asked.text("frame", None) is None:
        site_id = asked.identifier("site")
        return lookups.describe_sites(np.array([site_id]))[site_id]
    stack_id = asked.identifier("frame")
    frames = lookups.reader.definitions["stack_frames"]
    return describe_frame(stack_id, frames.get(stack_id, StackFrame()))


@route("site")
def site_of(shown: Shown, asked: Parameters) -> dict[str, Any]:
    return place_asked(shown, asked)


@route("source")
def source(shown: Shown, asked: Parameters) -> dict[str, Any]:
    lookups, site = shown.explorer.lookups, place_asked(shown, asked)
    copy = lookups.reader.source(site["file"]) if site["file"] else None
    if copy is None:
        return {"site": site, "text": None, "was_edited": False, "marks": []}
    in_file = lookups.sites.ids[lookups.sites.column("file")[:-1] == site["file"]]
    marks = list(lookups.describe_sites(in_file[:10_000]).values())
    return {"site": site, "text": copy.text, "was_edited": copy.was_edited, "marks": marks}
