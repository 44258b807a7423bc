"""What GPU zones cost, for people to read."""

from tickscope.cli.reports.report import Report, Row, place
from tickscope.model.units import format_duration

_TIMES = {">total": "total_ns", ">mean": "mean_ns", ">p99": "p99_ns", ">max": "max_ns"}
_TIMES |= {">mean delay": "delay_mean_ns", ">max delay": "delay_max_ns"}


def report_gpu_zones(report: Report, zones: list[Row], limit: int) -> None:
    shown = zones[: limit or None]
    for track_id in dict.fromkeys(zone["track_id"] for zone in shown):
        own = [zone for zone in shown if zone["track_id"] == track_id]
        report.line()
        report.line(f"{own[0]['context']} (pid {own[0]['pid']})", "bold")
        report.table(
            ["GPU zone", ">calls", *_TIMES, "where"],
            [
                [
                    zone["name"],
                    f"{zone['count']:,}",
                    *(format_duration(zone[key]) for key in _TIMES.values()),
                    place(zone),
                ]
                for zone in own
            ],
            [">max delay", ">p99", "where", ">max"],
        )
    report.more(len(zones) - len(shown))
