"""Print the rows of one table of a trace."""

import argparse
import csv
import json
import sys
from collections.abc import Callable
from typing import Any

import tickscope
from tickscope.cli.output import (
    is_terminal,
    json_value,
    printable,
    progress_bar,
    say_problems,
    write_utf8,
)
from tickscope.formats.csv_text import defused
from tickscope.model.tables import COLUMNS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("name", metavar="NAME", help=", ".join(COLUMNS))
    parser.add_argument("--format", choices=("csv", "jsonl"), default="csv", help="default: csv")


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return defused(value)
    return json.dumps(value) if isinstance(value, bool | list) else value


def _terminal_cell(value: Any) -> Any:
    return _csv_cell(printable(value) if isinstance(value, str) else value)


def main(arguments: argparse.Namespace) -> int:
    on_terminal = is_terminal(sys.stdout)
    write_utf8()
    with tickscope.open(arguments.file) as trace:
        table = trace.table(arguments.name)
        writer = csv.writer(sys.stdout)
        convert: Callable[[Any], Any] = json_value
        if arguments.format == "csv":
            convert = _terminal_cell if on_terminal else _csv_cell
            writer.writerow(table.columns)
        for batch in table.batches(iter if on_terminal else progress_bar):
            columns = [
                column.tolist() if column.dtype.kind in "iu" else map(convert, column.tolist())
                for column in batch.values()
            ]
            rows = zip(*columns, strict=True)
            if arguments.format == "csv":
                writer.writerows(rows)
            else:
                sys.stdout.writelines(
                    json.dumps(dict(zip(batch, row, strict=True))) + "\n" for row in rows
                )
        if arguments.name != "problems":
            say_problems(trace.table("problems"))
    return 0
