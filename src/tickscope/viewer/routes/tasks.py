"""Tasks by their function, and all about one."""

from typing import Any

from tickscope.query.tasks.totals import TaskTotals, task_at
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import first_groups, route, so_far
from tickscope.viewer.shown import Shown

_ORDERS = ("run_ns", "count", "dur_ns", "turns", "longest_ns")


@route("tasks")
def tasks(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, selection, order = shown.explorer, asked.selection(), asked.choice("order", _ORDERS)
    totals, done = explorer.advance(
        ("tasks", selection), lambda: TaskTotals(explorer.lookups, selection)
    )

    def size(row: dict[str, Any]) -> float:
        return float(row[order] / (row["count"] if order == "dur_ns" else 1))

    return so_far(asked, done, lambda: first_groups(totals.result(), size))


@route("task")
def task(shown: Shown, asked: Parameters) -> dict[str, Any]:
    track_id, time_ns = asked.identifier("track"), asked.integer("time", None)
    asked.check_all_used()
    return {"task": task_at(shown.explorer.lookups, track_id, time_ns)}
