"""Reports on many traces."""

from statistics import median_low

from tickscope.cli.reports.report import Report, Row, plural
from tickscope.model.units import format_duration

_MOST_STRAGGLERS, _MOST_TRACES, _MOST_FINDINGS, _MOST_NAMED, _MOST_FRAMES = 5, 8, 10, 3, 5
_SPREAD = (">median trace", ">worst", "in")


def report_stragglers(report: Report, stragglers: list[Row]) -> None:
    for row in stragglers[:_MOST_STRAGGLERS]:
        side = f" in {row['side'].upper()}" if "side" in row else ""
        report.line(f"Straggler{side}: {row['text']}", "bold")
    if len(stragglers) > _MOST_STRAGGLERS:
        report.line(f"and {len(stragglers) - _MOST_STRAGGLERS:,} more stragglers", "dim")


def _report_overview(report: Report, found: Row) -> None:
    traces = found["traces"]
    hosts = {row["host"] for row in traces} - {None}
    report.line(
        plural(len(traces), "trace")
        + f" from {plural(len(hosts), 'host')}" * bool(hosts)
        + f", {plural(sum(row['zones'] for row in traces), 'zone')}"
        + f"; they meet at {', '.join(found['barriers'])}" * bool(found["barriers"]),
        "bold",
    )
    report.line()
    report_stragglers(report, found["stragglers"])
    if not found["stragglers"]:
        is_enough = len(traces) > 2 or found["barriers"]
        report.line(
            "No trace stands out."
            if is_enough
            else "It takes three traces, or a barrier, to name a straggler."
        )


def _time(ns: float | None) -> str:
    return "" if ns is None else format_duration(ns)


def _report_traces(report: Report, found: Row, limit: int) -> None:
    named = [row["trace"] for row in found["stragglers"]]
    traces = sorted(
        found["traces"],
        key=lambda row: (
            row["trace"] not in named,
            row["barrier_ns"] or 0,
            -(row["frame_mean_ns"] or 0),
            -row["duration_ns"],
        ),
    )
    columns = ["trace", "host", ">length", ">frames", ">mean frame", ">at barriers"]
    columns = columns if found["barriers"] else columns[:-1]
    rows = [
        [
            row["trace"],
            row["host"] or "",
            _time(row["duration_ns"]),
            f"{row['frames']:,}",
            _time(row["frame_mean_ns"]),
            _time(row["barrier_ns"]),
        ]
        for row in traces[: min(limit, _MOST_TRACES) or None]
    ]
    report.line()
    report.table(columns, rows, ["host"])
    report.more(len(traces) - len(rows))


def _report_pooled(
    report: Report, title: str, rows: list[Row], times: dict[str, str], limit: int
) -> None:
    if not rows:
        return
    cells = [
        [
            row["name"] if "name" in row else row["set"],
            f"{row['count'] if 'count' in row else row['self_samples']:,}",
            *(_time(row[key]) for key in (*times.values(), "median_trace_ns", "worst_trace_ns")),
            row["worst_trace"],
        ]
        for row in rows[: limit or None]
    ]
    report.line()
    report.table([title, ">count", *times, *_SPREAD], cells, list(times)[:0:-1])
    report.more(len(rows) - len(cells))


def report_fleet_stats(report: Report, stats: Row, limit: int, *, of_samples: bool) -> None:
    _report_overview(report, stats)
    _report_traces(report, stats, limit)
    calls = {">mean": "mean_ns", ">p99": "p99_ns", ">max": "max_ns"}
    if of_samples:
        times = {">self": "self_ns", ">total": "total_ns", ">waiting": "self_waiting_ns"}
        _report_pooled(report, "function", stats["functions"], times, limit)
    else:
        _report_pooled(report, "zone", stats["zones"], {">self": "self_ns"} | calls, limit)
        _report_pooled(
            report, "GPU zone", stats["gpu_zones"], {">total": "total_ns"} | calls, limit
        )
        _report_pooled(report, "frame set", stats["frames"], calls, limit)
    if not (stats["functions"] if of_samples else stats["zones"] or stats["gpu_zones"]):
        report.line()
        report.line(f"No {'samples' if of_samples else 'zones'} match.")
    report.problems(stats["problems"])


def report_fleet_explanation(report: Report, found: Row, noun: str) -> None:
    _report_overview(report, found)
    report.line()
    if not found["sets"]:
        report.line("They have no frames. Mark them with tickscope.frame(), or try --zone NAME.")
    for name in list(dict.fromkeys(row["set"] for row in found["sets"]))[:_MOST_FINDINGS]:
        rows = [row for row in found["sets"] if row["set"] == name]
        slow, count = (sum(row[key] for row in rows) for key in ("slow", "count"))
        typical = [row["typical_ns"] for row in rows if row["typical_ns"] is not None]
        usual = (
            f"the typical one took {_time(median_low(typical))}"
            if typical
            else "nothing is typical yet"
        )
        report.line(
            f"{name}: {slow:,} of {plural(count, noun)} were slow for their trace; {usual}."
        )
    for finding in found["findings"][:_MOST_FINDINGS]:
        traces = finding["traces"]
        where = ", ".join(traces) if len(traces) <= _MOST_NAMED else plural(len(traces), "trace")
        lost, worst = _time(finding["excess_ns"]), finding["frames"][0]
        report.line()
        report.line(
            f"{plural(finding['count'], noun)} of {finding['set']} lost {lost} in {where}", "bold"
        )
        report.line(f"  {noun.capitalize()} {worst[1]:,} of {worst[2]}: {finding['text']}")
    if len(found["findings"]) > _MOST_FINDINGS:
        report.line(f"and {len(found['findings']) - _MOST_FINDINGS:,} more causes", "dim")
    for frame in found["frames"][:_MOST_FRAMES]:
        took, at = _time(frame["dur_ns"]), _time(frame["start_ns"])
        report.line()
        report.line(
            f"{noun.capitalize()} {frame['index']:,} of {frame['trace']} took {took}, at {at}",
            "bold",
        )
        for cause in frame["causes"]:
            report.line(f"  {'+' + _time(cause['excess_ns']):>9}  {cause['text']}")
