"""Print zones, messages or plots as CSV, with the flags and columns of tracy-csvexport."""

import argparse
import sys
from itertools import chain

from tickscope import __version__
from tickscope.cli.output import is_terminal, printable, progress_bar, say, write_utf8
from tickscope.model.errors import OptionError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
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
        help="add the 90th percentile and the mean up to it; --truncated_mean=P for another",
    )
    add("--percentile", dest="percent", type=int, help=argparse.SUPPRESS)
    add("-V", "--version", action="version", version=f"tickscope {__version__}")


def respell(words: list[str]) -> list[str]:
    """An optional value must follow `=`, or argparse would take the file for it."""
    return [
        word.replace("--truncated_mean=", "--percentile=", 1) if word.startswith("--t") else word
        for word in words
    ]


def main(arguments: argparse.Namespace) -> int:
    from tickscope.formats.opening import explore
    from tickscope.formats.tracy_csv import CsvExport

    if arguments.percent is not None and not 0 < arguments.percent < 100:
        raise OptionError(f"--truncated_mean must be from 1 to 99, not {arguments.percent}")
    if not arguments.sep or set(arguments.sep) & set('"\r\n'):
        raise OptionError("the separator must not be empty, or hold a quote or a line break")
    write_utf8()
    on_terminal = is_terminal(sys.stdout)
    with explore(arguments.file) as trace:
        export = CsvExport(
            trace.lookups,
            arguments.sep,
            arguments.filter,
            arguments.case,
            arguments.self,
            printable if on_terminal else str,
            iter if on_terminal else progress_bar,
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
        for problem in trace.table("problems"):
            say(f"{problem['kind']} ({problem['count']:,}): {problem['detail']}")
    return 0
