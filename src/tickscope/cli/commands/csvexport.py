"""Print zones, messages or plots as CSV, with the flags and columns of tracy-csvexport.

tickscope csvexport -u -p trace.tick > calls.csv
"""

from __future__ import annotations

import argparse
import re
import sys
from itertools import chain
from typing import TYPE_CHECKING

from tickscope import __version__
from tickscope.cli.output import is_terminal, printable, progress_bar, say_problems, write_utf8
from tickscope.model.errors import OptionError

if TYPE_CHECKING:
    from tickscope.formats.tracy_csv.layout import CsvOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a .tick, .tracy or Chrome JSON file")
    add("-f", "--filter", default="", metavar="TEXT", help="only zones whose name has TEXT in it")
    add("-c", "--case", action="store_true", help="the filter heeds case")
    add("-s", "--sep", default=",", metavar="TEXT", help="the separator (default: a comma)")
    add("-e", "--self", action="store_true", help="self times")
    add("-u", "--unwrap", action="store_true", help="a row for each call")
    add("-p", "--plot", action="store_true", help="with -u, also a row for each value of a plot")
    add("-m", "--messages", action="store_true", help="messages instead")
    add("-g", "--gpu", action="store_true", help="a row for each GPU zone instead")
    add(
        "-t",
        "--truncated_mean",
        dest="percent",
        action="store_const",
        const=90,
        help="add the 90th percentile and the mean up to it; -t P for another",
    )
    add("--percentile", dest="percent", type=int, help=argparse.SUPPRESS)
    add("-V", "--version", action="version", version=f"tickscope {__version__}")


def respell(words: list[str]) -> list[str]:
    """argparse would take the file for an optional value, so a given one gets its own flag."""
    spelled: list[str] = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        has_number = word in ("-t", "--truncated_mean") and following.isdecimal()
        found = re.fullmatch(r"-t([0-9]+)|--truncated_mean=(.*)", word)
        spelled.append(
            f"--percentile={found[1] or found[2]}"
            if found
            else "--percentile"
            if has_number
            else word
        )
    return spelled


def _print_directly(path: str, options: CsvOptions, percent: int | None) -> bool:
    """The figures of a sound .tracy file need no trace. False if this one does."""
    from tickscope.formats.tracy_csv.layout import CsvLayout
    from tickscope.formats.tracy_file.container import UnreadableError, is_tracy
    from tickscope.formats.tracy_file.passing.figures import MOST_LENGTHS, figures_of
    from tickscope.formats.tracy_file.passing.passage import Passage

    if not is_tracy(path):
        return False
    try:
        with open(path, "rb") as file:
            passage = Passage(
                file, is_self=options.is_self, most_lengths=MOST_LENGTHS if percent else 0
            )
    except UnreadableError:
        return False
    if (figures := figures_of(passage.totals, percent)) is None:
        return False
    strings = passage.context.strings
    layout = CsvLayout(options, strings.sites, strings.location_count)
    sys.stdout.writelines(layout.table_of(figures, passage.last_ns, is_truncated=bool(percent)))
    say_problems(passage.problems())
    return True


def _print_from_trace(arguments: argparse.Namespace, options: CsvOptions) -> None:
    from tickscope.formats.opening import explore
    from tickscope.formats.tracy_csv.tables import CsvExport

    with explore(arguments.file) as trace:
        export = CsvExport(
            trace.lookups, options, iter if is_terminal(sys.stdout) else progress_bar
        )
        if arguments.messages:
            texts = export.messages()
        elif arguments.gpu:
            texts = export.gpu_zones()
        elif arguments.unwrap:
            texts = chain(export.calls(), export.plots() if arguments.plot else ())
        else:
            texts = export.zones(arguments.percent)
        sys.stdout.writelines(texts)
        say_problems(trace.table("problems"))


def main(arguments: argparse.Namespace) -> int:
    from tickscope.formats.tracy_csv.layout import CsvOptions

    if arguments.percent is not None and not 0 < arguments.percent < 100:
        raise OptionError(f"--truncated_mean must be from 1 to 99, not {arguments.percent}")
    if not arguments.sep or set(arguments.sep) & set('"\r\n'):
        raise OptionError("the separator must not be empty, or hold a quote or a line break")
    write_utf8()
    clean = printable if is_terminal(sys.stdout) else str
    options = CsvOptions(arguments.sep, arguments.filter, arguments.case, arguments.self, clean)
    needs_trace = arguments.messages or arguments.gpu or arguments.unwrap
    if needs_trace or not _print_directly(arguments.file, options, arguments.percent):
        _print_from_trace(arguments, options)
    return 0
