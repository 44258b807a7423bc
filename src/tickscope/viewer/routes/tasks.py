"""Tasks by their function, and all about one."""

from typing import Any

from tickscope.query.tasks.totals import TaskTotals, task_at
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route, so_far
from tickscope.viewer.shown import Shown

_ORDERS = ("run_ns", "count", "dur_ns", "turns", "longest_ns")
_MOST_SHOWN = 300


@route("tasks")
def tasks(shown: Shown, asked: Parameters) -> dict[str, Any]:
    explorer, selection, order = shown.explorer, asked.selection(), asked.choice("order", _ORDERS)
    totals, done = explorer.advance(
        ("tasks", selection), lambda: TaskTotals(explorer.lookups, selection)
    )

    def result() -> dict[str, Any]:
        groups = totals.result()
        groups.sort(key=lambda row: -row[order] / (row["count"] if order == "dur_ns" else 1))
        return {"groups": groups[:_MOST_SHOWN], "group_count": len(groups)}

    return so_far(asked, done, result)


@route("task")
def task(shown: Shown, asked: Parameters) -> dict[str, Any]:
    track_id, time_ns = asked.identifier("track"), asked.integer("time", None)
    asked.check_all_used()
    return {"task": task_at(shown.explorer.lookups, track_id, time_ns)}
