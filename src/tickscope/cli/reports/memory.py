"""The peak of memory and the leaks, for people to read."""

import os
import re

from tickscope.cli.reports.report import Report, Row, plural
from tickscope.model.units import format_duration, format_size


def _place(frame: Row | None) -> str:
    if frame is None or not frame["file"] or not frame["line"]:
        return ""
    file = re.sub(r"^<frozen (.*)>$", r"\1", frame["file"])
    return f"{os.path.basename(file)}:{frame['line']}"


def _lines(report: Report, title: str, rows: list[Row], limit: int) -> None:
    shown, whole = rows[: limit or None], sum(row["bytes"] for row in rows) or 1
    columns = {
        title: [_place(row) or row["name"] for row in shown],
        ">size": [format_size(row["bytes"]) for row in shown],
        ">share": [f"{row['bytes'] / whole:.1%}" for row in shown],
        ">count": [f"{row['count']:,}" for row in shown],
        "pool": [row["pool"] for row in shown],
        ">pid": [str(row["pid"]) for row in shown if len({each["pid"] for each in shown}) > 1],
        "where": [row["name"] if _place(row) else "" for row in shown],
        "called from": [_place(row["called_from"]) for row in shown],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    optional = [name for name in (">share", ">count", "pool", "where") if name in columns]
    if shown:
        report.table(list(columns), list(zip(*columns.values(), strict=True)), optional)
    report.more(len(rows) - len(shown))


def report_pools(report: Report, pools: list[Row], limit: int) -> None:
    shown = pools[: limit or None]
    rows = [
        [
            pool["pool"],
            str(pool["pid"]),
            format_size(pool["peak_bytes"]),
            format_duration(pool["peak_ns"]),
            format_size(pool["live_bytes"]),
            format_size(pool["allocated_bytes"]),
            f"{pool['allocations']:,}",
        ]
        for pool in shown
    ]
    report.line()
    columns = ["pool", ">pid", ">peak", ">at", ">in the end", ">allocated", ">count"]
    report.table(columns, rows, [">count", ">at"])
    report.more(len(pools) - len(shown))


def report_memory(report: Report, memory: Row, limit: int) -> None:
    peak, leaks = memory["peak"], memory["leaks"]
    about = "about " if memory["estimated"] else ""
    is_shared = len({pool["pid"] for pool in memory["pools"]}) > 1
    report.line()
    report.line(
        f"Memory peaked at {about}{format_size(peak['bytes'])}, "
        f"{format_duration(peak['time_ns'])} in"
        + (f", in process {peak['pid']}" if is_shared else "")
        + (" (sizes and counts are estimates from samples)" if about else "")
    )
    _lines(report, "held at the peak by", memory["peak_lines"], limit)
    report.line()
    if leaks:
        count = plural(sum(row["count"] for row in leaks), "allocation")
        report.line(f"Never freed: {about}{format_size(memory['leaked_bytes'])} in {count}")
        _lines(report, "leaked by", leaks, limit)
    else:
        report.line(f"Every {'sampled ' if about else ''}allocation was freed.")
