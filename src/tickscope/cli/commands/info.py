"""Describe a trace, and check it for damage."""

import argparse
import sys

import tickscope
from tickscope.cli.output import print_json, progress_bar
from tickscope.cli.reports.clocks import clock_lines
from tickscope.model.units import format_duration

_MOST_PROCESSES = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a .tick, .tracy or Chrome JSON file")
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: argparse.Namespace) -> int:
    with tickscope.open(arguments.file) as trace:
        info = trace.info(verify=True, progress=progress_bar)
    if arguments.json:
        print_json(info)
        return 0

    from tickscope.cli.reports.report import Report

    report = Report(sys.stdout)
    report.headline(info)
    report.line()
    facts = [
        (key.replace("imported_", ""), info[key])
        for key in ("imported_from", "started", "host", "system", "cpus", "clock", "exit")
    ]
    if cpus := info["topology"]:
        cores = {(cpu["package"], cpu["die"], cpu["core"]) for cpu in cpus}
        counts = {"packages": {core[0] for core in cores}, "cores": cores, "threads": cpus}
        facts.append(("topology", ", ".join(f"{key}: {len(each)}" for key, each in counts.items())))
    facts += [("trigger", trigger["text"]) for trigger in info["triggers"]]
    facts += [("merged", line) for line in clock_lines(info["clocks"])]
    facts += [("app info", text) for text in info["app_info"]]
    facts += [
        (table.replace("_", " "), f"{count:,}") for table, count in info["counts"].items() if count
    ]
    for key, value in facts:
        if value is not None:
            report.line(f"{key:<13} {value}")
    rows = [
        [
            process["name"],
            str(process["pid"]),
            format_duration(process["start_ns"]),
            format_duration((process["end_ns"] or info["duration_ns"]) - process["start_ns"]),
            process["cause"] or "unknown",
        ]
        for process in info["processes"][:_MOST_PROCESSES]
    ]
    if rows:
        report.line()
        report.table(["process", ">pid", ">start", ">length", "end"], rows)
    report.more(len(info["processes"]) - len(rows))
    report.problems(info["problems"])
    return 0
