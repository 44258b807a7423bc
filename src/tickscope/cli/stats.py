"""Show where the time went, zone by zone."""

import argparse
import sys

import tickscope
from tickscope.cli.output import print_json, progress_bar
from tickscope.model.errors import OptionError

_ORDERS = {
    "self": "self_ns",
    "total": "total_ns",
    "count": "count",
    "mean": "mean_ns",
    "max": "max_ns",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--name", metavar="TEXT", help="zones whose name has TEXT in it; * is a wildcard"
    )
    parser.add_argument(
        "--track", metavar="TEXT", help="threads with this name, or else with TEXT in it"
    )
    parser.add_argument(
        "--start", "--from", metavar="TIME", help="zones that begin at or after TIME, such as 1.5s"
    )
    parser.add_argument("--end", "--to", metavar="TIME", help="zones that end at or before TIME")
    parser.add_argument(
        "--exact", action="store_true", help="exact percentiles; this reads every zone"
    )
    parser.add_argument("--sort", choices=_ORDERS, default="self", help="default: self")
    parser.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help="rows to show; 0 is all (default: 40, or all in JSON)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: argparse.Namespace) -> int:
    if (arguments.limit or 0) < 0:
        raise OptionError("--limit must be 0 or more")
    with tickscope.open(arguments.file) as trace:
        stats = trace.stats(
            name=arguments.name,
            track=arguments.track,
            start=arguments.start,
            end=arguments.end,
            exact=arguments.exact,
            progress=progress_bar,
        )
        stats["zones"].sort(key=lambda zone: -zone[_ORDERS[arguments.sort]])
        if arguments.json:
            print_json({**stats, "zones": stats["zones"][: arguments.limit or None]})
            return 0

        from tickscope.cli.reports import Report

        report, limit = Report(sys.stdout), 40 if arguments.limit is None else arguments.limit
        report.headline(trace.info())
    if not stats["zones"]:
        report.line("No zones match.")
    report.zones(stats["zones"], limit)
    report.frames(stats["frames"], limit)
    report.problems(stats["problems"])
    return 0
