"""What tasks cost, for people to read."""

from tickscope.cli.reports.report import Report, Row, place
from tickscope.model.units import format_duration

_BLOCKING_NS = 50_000_000


def _culprit(group: Row) -> str:
    line = group["longest_in"]
    return f"{line['name']} ({place(line)})" if line else ""


def report_tasks(report: Report, groups: list[Row], limit: int) -> None:
    report.line()
    report.table(
        ["task", ">count", ">running", ">mean life", ">turns", ">longest turn", "in", "where"],
        [
            [
                group["name"] + (" (open)" if group["open"] else ""),
                f"{group['count']:,}",
                format_duration(group["run_ns"]),
                format_duration(group["dur_ns"] / group["count"]),
                f"{group['turns']:,}",
                format_duration(group["longest_ns"]),
                _culprit(group),
                place(group),
            ]
            for group in groups[: limit or None]
        ],
        ["where", ">turns", ">mean life"],
    )
    report.more(len(groups) - (limit or len(groups)))


def report_blocked_loop(report: Report, groups: list[Row]) -> None:
    tasks = [group for group in groups if group["kind"] == "task"]
    worst = max(tasks, key=lambda group: group["longest_ns"], default=None)
    if worst and worst["longest_ns"] >= _BLOCKING_NS:
        held, at = (format_duration(worst[key]) for key in ("longest_ns", "longest_at_ns"))
        line = f"The task {worst['task']} ({worst['name']}) held its event loop for {held} at {at}"
        report.line()
        report.line(line + (f", in {_culprit(worst)}." if worst["longest_in"] else "."))
