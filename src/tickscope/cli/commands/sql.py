"""Run a SQL query over the tables of a trace.

`show tables` lists them, and `describe zones` gives the columns of one.

  tickscope sql trace.tick "select name, max(dur_ns) from zones group by name"
"""

from __future__ import annotations

import argparse
import json
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import tickscope
from tickscope.cli.output import is_terminal, progress_bar, say, say_problems, write_utf8
from tickscope.model.errors import QueryError
from tickscope.model.libraries import Hidden

if TYPE_CHECKING:
    from tickscope.query.sql.result import Result

_MOST_ALIGNED_ROWS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a .tick, .tracy or Chrome JSON file")
    add("query", metavar="QUERY", help="in DuckDB's dialect; - reads it from stdin")
    add(
        "--format",
        choices=("table", "csv", "jsonl"),
        help="default: table on a terminal, else csv",
    )
    add("--memory", default="256MB", metavar="SIZE", help="for DuckDB (default: %(default)s)")


class _OneBar:
    """A query may scan several tables at once, and a terminal has room for one bar."""

    def __init__(self) -> None:
        self._turn = threading.Lock()

    def __call__(self, steps: Sequence[Any]) -> Iterator[Any]:
        if not self._turn.acquire(blocking=False):
            yield from steps
            return
        try:
            yield from progress_bar(steps)
        finally:
            self._turn.release()


def _text(value: Any) -> str:
    from tickscope.cli.row_output import plain

    value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _print_aligned(result: Result) -> None:
    from rich.cells import cell_len

    from tickscope.cli.output import printable
    from tickscope.query.sql.result import is_number

    rows = [list(row.values()) for row in islice(result, _MOST_ALIGNED_ROWS + 1)]
    result.close()
    if result.is_plan:
        print(*(printable(line) for row in rows for line in str(row[1]).splitlines()), sep="\n")
        return
    lines = [[printable(_text(each)) for each in row] for row in [result.columns, *rows]]
    del lines[_MOST_ALIGNED_ROWS + 1 :]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    to_right = list(map(is_number, result.schema.types))
    for line in lines:
        cells = []
        for text, width, is_right in zip(line, widths, to_right, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if is_right else text + padding)
        print("  ".join(cells).rstrip())
    if len(rows) > _MOST_ALIGNED_ROWS:
        sys.stdout.flush()
        say(f"these are the first {_MOST_ALIGNED_ROWS:,} rows; --format csv prints all")


def main(arguments: argparse.Namespace) -> int:
    from tickscope.cli.row_output import print_rows

    on_terminal, query = is_terminal(sys.stdout), arguments.query
    format = arguments.format or ("table" if on_terminal else "csv")
    if query == "-":
        query = sys.stdin.buffer.read().decode(errors="surrogateescape") if sys.stdin else ""
    write_utf8()
    with Hidden("pandas"), tickscope.open(arguments.file) as trace:
        progress: Any = iter if on_terminal and format != "table" else _OneBar()
        try:
            with trace.sql(query, memory=arguments.memory, progress=progress) as result:
                if format == "table":
                    _print_aligned(result)
                else:
                    print_rows(result.columns, result.batches(), format)
        except QueryError as error:
            # DuckDB goes on to draw the query, with a mark under the place.
            raise QueryError(" ".join(re.sub(r"\n *\^+ *$", "", str(error)).split())) from None
        sys.stdout.flush()
        say_problems(trace.table("problems"))
    return 0
