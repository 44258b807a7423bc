"""Say why the slow frames were slow.

Each is compared with the typical frame of its set, and its extra time is split among causes.

  tickscope explain trace.tick --budget 16.7ms
"""

import argparse
import sys

import tickscope
from tickscope.cli import fleet_flags
from tickscope.cli.output import print_json, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fleet_flags.add_files(parser)
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--set", metavar="NAME", help="only this frame set (default: all)")
    subject.add_argument("--zone", metavar="NAME", help="take this zone's calls for the frames")
    add = parser.add_argument
    add("--budget", metavar="TIME", help="slow is over TIME (default: well above the typical)")
    add("--frame", type=int, metavar="N", help="explain this frame, slow or not")
    add("--start", "--from", metavar="TIME", help="frames that begin at or after TIME")
    add("--end", "--to", metavar="TIME", help="frames that end at or before TIME")
    add(
        "--limit",
        type=int,
        default=100,
        metavar="N",
        help="explain the N slowest; 0 is all (default: 100)",
    )
    add("--json", action="store_true", help="print JSON")
    fleet_flags.add_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    names = ("set", "zone", "budget", "frame", "start", "end", "limit")
    question = {name: getattr(arguments, name) for name in names}
    question["progress"] = progress_bar
    if fleet_flags.is_fleet(arguments):
        info = None
        found = fleet_flags.fleet_of(arguments).explain(**question, barrier=arguments.barrier)
    else:
        with tickscope.open(arguments.files[0]) as trace:
            found, info = trace.explain(**question), trace.info()
    if arguments.json:
        print_json(found)
        return 0

    from tickscope.cli.reports.explanations import report_explanation
    from tickscope.cli.reports.fleets import report_fleet_explanation
    from tickscope.cli.reports.report import Report

    report = Report(sys.stdout)
    noun = "frame" if arguments.zone is None else "call"
    if info is None:
        report_fleet_explanation(report, found, noun)
    else:
        report.headline(info)
        for trigger in info["triggers"]:
            report.line(f"Trigger: {trigger['text']}", "dim")
        report_explanation(report, found, noun, is_one=arguments.frame is not None)
    report.problems(found["problems"])
    return 0
