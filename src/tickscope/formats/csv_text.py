"""CSV in which text stays text."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def defused(text: str) -> str:
    """The apostrophe keeps a spreadsheet from running it."""
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def quoter(separator: str, clean: Callable[[str], str] = str) -> Callable[[str | None], str]:
    """Makes a field of a text. Unlike the `csv` module, it takes any string as the separator."""
    special = {'"', "\n", "\r", *separator}

    def quote(text: str | None) -> str:
        text = defused(clean(text or ""))
        return text if special.isdisjoint(text) else '"' + text.replace('"', '""') + '"'

    return quote


class Column(NamedTuple):
    format: str  # such as %d
    values: list[Any]


def lines(cells: Sequence[str | Column], count: int, separator: str, end: str = "\n") -> str:
    """All in one formatting, which is far quicker than a line at a time. A text is in each line."""
    columns = [cell.values for cell in cells if isinstance(cell, Column)]
    fields: list[Any] = [None] * (count * len(columns))
    for place, values in enumerate(columns):
        fields[place :: len(columns)] = values
    line = separator.replace("%", "%%").join(
        cell.format if isinstance(cell, Column) else cell.replace("%", "%%") for cell in cells
    )
    return (line + end) * count % tuple(fields)
