"""Flame graphs of zones."""

from typing import Any

from tickscope.query.call_tree import CallTree, Pruning
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown


def shape_asked(asked: Parameters) -> tuple[str, int, Pruning]:
    kind = asked.choice("kind", ("top-down", "inverted", "sandwich"))
    site_id = asked.identifier("site") if kind == "sandwich" else 0
    pruning = Pruning(
        frozenset(asked.rows("merge")), frozenset(asked.rows("drop")), asked.flag("fold")
    )
    return kind, site_id, pruning


@route("flame")
def flame(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, selection = shown.explorer, asked.selection()
    shape = shape_asked(asked)
    tree, done = explorer.advance(
        ("flame", selection), lambda: CallTree(explorer.lookups, explorer.timeline, selection)
    )
    return so_far(asked, done, lambda: tree.flames(*shape))
