"""The source of a site, from the copy in the trace."""

from typing import Any

import numpy as np

from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown


@route("source")
def source(shown: Shown, asked: Parameters) -> dict[str, Any]:
    lookups, site_id = shown.explorer.lookups, asked.identifier("site")
    site = lookups.describe_sites(np.array([site_id]))[site_id]
    copy = lookups.reader.source(site["file"]) if site["file"] else None
    if copy is None:
        return {"site": site, "text": None, "was_edited": False, "marks": []}
    in_file = lookups.sites.ids[lookups.sites.column("file")[:-1] == site["file"]]
    marks = list(lookups.describe_sites(in_file[:10_000]).values())
    return {"site": site, "text": copy.text, "was_edited": copy.was_edited, "marks": marks}
