"""What a terminal is told when a recording has ended."""

import os
import shlex
import sys

import tickscope
from tickscope.cli.output import progress_bar

_SUMMARY_ROWS = 12


def short_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith(os.pardir) else relative


def summarise(path: str) -> None:
    from tickscope.cli.reports import Report

    path = short_path(path)
    with tickscope.open(path) as trace:
        info, stats = trace.info(), trace.stats(progress=progress_bar)
    report = Report(sys.stderr)
    report.line()
    report.headline(info)
    report.zones(stats["zones"], _SUMMARY_ROWS)
    report.frames(stats["frames"], _SUMMARY_ROWS)
    report.problems(stats["problems"])
    report.line()
    if all(zone["kind"] in ("gc", "import") for zone in stats["zones"]):
        report.line("No function has a zone. Try --auto, or mark some with @tickscope.zone.", "dim")
    else:
        quoted = shlex.quote(path)
        report.line(f"More: tickscope view {quoted}, or tickscope stats {quoted}", "dim")
