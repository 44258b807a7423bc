"""Say what got slower or faster from A to B, and whether that is more than noise.

Each side is a trace, or a folder of repeated runs.

  tickscope compare before after --fail-above 10%
"""

import argparse
import sys

import tickscope
from tickscope.cli import fleet_flags
from tickscope.cli.output import print_json, progress_bar, say, write_utf8
from tickscope.model.errors import OptionError

_TABLES = ("frames", "zones", "gpu_zones", "functions")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="before")
    add("b", metavar="B", help="after")
    add("--fail-above", metavar="N%", help="exit with 1 if anything is surely slower, by over N%%")
    add("--name", metavar="TEXT", help="only what has TEXT in its name; * is a wildcard")
    add("--track", metavar="TEXT", help="threads or tasks with this name, or else with TEXT in it")
    add("--start", "--from", metavar="TIME", help="from TIME on in each run, as after a warm-up")
    add("--end", "--to", metavar="TIME", help="up to TIME in each run")
    add(
        "--limit",
        type=int,
        metavar="N",
        help="rows of each table; 0 is all (default: 15, or all in JSON)",
    )
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print JSON")
    form("--markdown", action="store_true", help="print Markdown, for a pull request")
    fleet_flags.add_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    from tickscope.cli.reports import comparisons as compare_reports
    from tickscope.cli.reports.report import Report

    if (arguments.limit or 0) < 0:
        raise OptionError("--limit must be 0 or more")
    names = ("name", "track", "start", "end", "fail_above", "barrier")
    before = tickscope.open_many(arguments.a, jobs=arguments.jobs, scheduler=arguments.scheduler)
    found = before.compare(
        arguments.b, **{name: getattr(arguments, name) for name in names}, progress=progress_bar
    )
    labels, limit = (arguments.a, arguments.b), 15 if arguments.limit is None else arguments.limit
    if arguments.json:
        print_json(found | {key: found[key][: arguments.limit or None] for key in _TABLES})
    elif arguments.markdown:
        write_utf8()
        print(compare_reports.markdown(found, labels, limit))
    else:
        compare_reports.report_comparison(Report(sys.stdout), found, labels, limit)
    if found["failures"]:
        sys.stdout.flush()
        say(compare_reports.gate(found))
    return int(bool(found["failures"]))
