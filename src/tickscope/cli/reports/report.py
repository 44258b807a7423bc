"""Reports for people to read. On a terminal they get colour, and fit its width."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tickscope.cli.output import is_terminal, printable
from tickscope.model.units import format_duration, format_size
from tickscope.query.statistics import FEW_IMPORTS

Row = dict[str, Any]

_NARROWEST_NAME, _WIDEST_NAME = 16, 60


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def place(row: Row, prefix: str = "") -> str:
    file, line = row[f"{prefix}file"], row[f"{prefix}line"]
    return os.path.basename(file or "") + (f":{line}" if file and line else "")


class Report:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._console = Console(file=stream, highlight=False) if is_terminal(stream) else None

    def line(self, text: str = "", style: str = "") -> None:
        self._write([(printable(text), style)])

    def more(self, left_out: int) -> None:
        if left_out > 0:
            self.line(f"and {left_out:,} more", "dim")

    def _write(self, pieces: Iterable[tuple[str, str]]) -> None:
        if self._console is None:
            text = "".join(text for text, _ in pieces).rstrip()
            encoding = self._stream.encoding or sys.getdefaultencoding()
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        else:
            line = Text.assemble(*pieces)
            line.rstrip()
            self._console.print(line, soft_wrap=True)

    def table(
        self, columns: Sequence[str], rows: Sequence[Sequence[str]], optional: Sequence[str] = ()
    ) -> None:
        """Names that start with `>` align right. `optional` ones go, in order, if room is short."""
        cells = {
            name: [name.lstrip(">"), *(printable(row[index]) for row in rows)]
            for index, name in enumerate(columns)
        }
        widths = {name: max(map(cell_len, column)) for name, column in cells.items()}
        first = columns[0]
        widest = widths[first] = min(widths[first], _WIDEST_NAME)
        if self._console is not None:
            widths[first] = min(widest, 2 * _NARROWEST_NAME - 4)
            for name in optional:
                if sum(widths.values()) + 2 * (len(widths) - 1) > self._console.width:
                    del widths[name]
            spare = self._console.width - sum(widths.values()) - 2 * (len(widths) - 1)
            widths[first] = min(widest, max(_NARROWEST_NAME, widths[first] + spare))
        for index in range(len(rows) + 1):
            pieces = []
            for name, width in widths.items():
                text = Text(cells[name][index])
                if self._console is not None:
                    text.truncate(width, overflow="ellipsis")
                padding = " " * (width - text.cell_len)
                padded = padding + text.plain if name.startswith(">") else text.plain + padding
                style = (
                    "bold"
                    if index == 0
                    else "cyan"
                    if name == first
                    else "dim"
                    if name == "where"
                    else ""
                )
                pieces.append((padded + "  ", style))
            self._write(pieces)

    def zones(self, zones: list[Row], limit: int, *, lists_imports: bool = False) -> None:
        imports = [zone for zone in zones if zone["kind"] == "import"]
        if lists_imports or len(imports) <= FEW_IMPORTS:
            self._zone_table(zones, limit)
            return
        self._zone_table([zone for zone in zones if zone["kind"] != "import"], limit)
        longest = max(imports, key=lambda zone: zone["total_ns"])
        self.line()
        self.line(
            f"{plural(len(imports), 'import')} took "
            f"{format_duration(sum(zone['self_ns'] for zone in imports))}; the longest was "
            f"{longest['name'].removeprefix('import ')}, {format_duration(longest['max_ns'])}. "
            "stats --name import lists them.",
            "dim",
        )

    def _zone_table(self, zones: list[Row], limit: int) -> None:
        if not zones:
            return
        all_self_ns = sum(zone["self_ns"] for zone in zones) or 1
        shown = zones[: limit or None]
        times = {">total": "total_ns", ">non-rec": "nonrecursive_ns", ">mean": "mean_ns"}
        times |= {">p50": "p50_ns", ">p99": "p99_ns", ">max": "max_ns"}
        if all(zone["nonrecursive_ns"] == zone["total_ns"] for zone in shown):
            del times[">non-rec"]
        rows = [
            [
                zone["name"] + (" (open)" if zone["open"] else ""),
                f"{zone['count']:,}",
                format_duration(zone["self_ns"]),
                f"{zone['self_ns'] / all_self_ns:.1%}",
                *(format_duration(zone[key]) for key in times.values()),
                place(zone),
            ]
            for zone in shown
        ]
        optional = [
            name
            for name in (">p50", ">max", ">p99", ">mean", "where", ">non-rec")
            if name in (*times, "where")
        ]
        self.line()
        self.table(["zone", ">calls", ">self", ">share", *times, "where"], rows, optional)
        self.more(len(zones) - len(shown))

    def frames(self, sets: list[Row], limit: int) -> None:
        if not sets:
            return
        times = {">mean": "mean_ns", ">p50": "p50_ns", ">p99": "p99_ns", ">max": "max_ns"}
        rows = [
            [
                row["set"],
                str(row["pid"]),
                f"{row['count']:,}",
                *(format_duration(row[key]) for key in times.values()),
            ]
            for row in sets[: limit or None]
        ]
        self.line()
        self.table(["frame set", ">pid", ">frames", *times], rows)
        self.more(len(sets) - len(rows))

    def problems(self, problems: list[Row]) -> None:
        if problems:
            self.line()
        for problem in problems:
            self.line(f"{problem['kind']} ({problem['count']:,}): {problem['detail']}", "yellow")

    def headline(self, info: Row) -> None:
        counts = info["counts"]
        self.line(
            f"{info['path']}: {format_duration(info['duration_ns'])}, "
            f"{plural(counts['zones'], 'zone')}, "
            f"{plural(counts['processes'], 'process')}, {format_size(info['size_bytes'])}",
            "bold",
        )
