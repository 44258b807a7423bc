"""Flame graphs of zones."""

from typing import Any

from tickscope.query.call_tree import CallTree, Pruning
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown


@route("flame")
def flame(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, selection = shown.explorer, asked.selection()
    kind = asked.choice("kind", ("top-down", "inverted", "sandwich"))
    site_id = asked.identifier("site") if kind == "sandwich" else 0
    pruning = Pruning(
        frozenset(asked.rows("merge")), frozenset(asked.rows("drop")), asked.flag("fold")
    )
    tree, done = explorer.advance(
        ("flame", selection), lambda: CallTree(explorer.lookups, explorer.timeline, selection)
    )
    return so_far(asked, done, lambda: tree.flames(kind, site_id, pruning))
