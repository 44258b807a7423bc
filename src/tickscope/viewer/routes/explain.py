"""Why the slow frames of a set, or the slow calls of a zone, were slow."""

from dataclasses import replace
from typing import Any

import numpy as np

from tickscope.query.explaining.explanation import Explanation
from tickscope.query.explaining.periods import Question
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown


def _question(shown: Shown, asked: Parameters) -> Question:
    is_zone = asked.text("site", None) is not None
    key = asked.identifier("site") if is_zone else asked.series("set")
    (name,) = shown.explorer.lookups.sites.get(np.array([key & 0xFFFFFFFF]), name="name")["name"]
    selection, frame = asked.selection(), asked.integer("frame", -1, 0)
    return Question(
        selection if is_zone else replace(selection, name=name),
        zone=name if is_zone else None,
        budget_ns=asked.integer("budget", 0, 0) or None,
        frame=None if frame < 0 else frame,
        process_id=None if is_zone else key >> 32,
    )


@route("explain")
def explain(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, question = shown.explorer, _question(shown, asked)
    found, done = explorer.advance(
        question, lambda: Explanation(explorer.lookups, lambda: explorer.timeline, question)
    )
    return so_far(asked, done, found.result)
