"""Pages of messages."""

from typing import Any

from tickscope.model.options import LEVELS
from tickscope.query.messages import Messages, Page
from tickscope.viewer.parameters import EARLIEST, LATEST, Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown


@route("messages")
def messages(shown: Shown, asked: Parameters) -> dict[str, Any]:
    selection, backwards = asked.selection(), asked.flag("backwards")
    page = Page(
        asked.integer("time", LATEST if backwards else EARLIEST),
        asked.integer("serial", 0, 0),
        backwards,
        asked.integer("limit", 200, 1, 5000),
        asked.text("text", ""),
        asked.choices("hide", LEVELS),
    )
    found, done = shown.explorer.advance(
        (page, selection), lambda: Messages(shown.explorer.lookups, selection, page)
    )
    return so_far(asked, done, found.result)
