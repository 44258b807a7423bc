"""Print the rows of one table of a trace.

tickscope table trace.tick plots > plots.csv
"""

import argparse
import sys

import tickscope
from tickscope.cli.output import (
    is_terminal,
    progress_bar,
    say_problems,
    write_utf8,
)
from tickscope.model.tables import COLUMNS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a .tick, .tracy or Chrome JSON file")
    parser.add_argument("name", metavar="NAME", help=", ".join(COLUMNS))
    parser.add_argument("--format", choices=("csv", "jsonl"), default="csv", help="default: csv")


def main(arguments: argparse.Namespace) -> int:
    from tickscope.cli.row_output import print_rows

    on_terminal = is_terminal(sys.stdout)
    write_utf8()
    with tickscope.open(arguments.file) as trace:
        table = trace.table(arguments.name)
        batches = table.batches(iter if on_terminal else progress_bar)
        print_rows(table.columns, batches, arguments.format)
        if arguments.name != "problems":
            say_problems(trace.table("problems"))
    return 0
