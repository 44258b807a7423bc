"""Rows on stdout, as CSV or JSON lines."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from tickscope.cli.output import is_terminal, printable
from tickscope.formats.csv_text import Column, lines, quoter
from tickscope.model.json_values import json_value
from tickscope.query.lazy_batch import Batch, length_of
from tickscope.store.columns import Array


def plain(value: Any) -> Any:
    """What JSON can hold, of anything that SQL can make."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [each if isinstance(each, str) else plain(each) for each in value]
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return json_value(float(value)) if isinstance(value, float | Decimal) else str(value)


def _csv_field(value: Any, quote: Callable[[str], str]) -> str:
    if value is None:
        return ""
    if isinstance(value, float | Decimal) or type(value) is int:
        return str(value)
    return quote(value if isinstance(value := plain(value), str) else json.dumps(value))


def _json_field(value: Any) -> str:
    return json.dumps(plain(value))


def _cell(column: Array, field: Callable[[Any], str]) -> str | Column:
    """Most columns repeat a few names, and each of those is worked out once."""
    if column.dtype.kind in "iub" and column.min() == column.max():
        return field(column[0].item())
    values = column.tolist()
    if column.dtype.kind in "iu" or (column.dtype.kind == "f" and np.isfinite(column).all()):
        return Column("%r", values)
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 or not kinds <= {str, int, bool}:  # 1, 1.0 and True are one key
        return Column("%s", [*map(field, values)])
    fields = {value: field(value) for value in set(values)}
    return Column("%s", [*map(fields.get, values)]) if len(fields) > 1 else fields[values[0]]


def print_rows(names: Sequence[str], batches: Iterable[Batch], format: str) -> None:
    quote = quoter(",", printable if is_terminal(sys.stdout) else str)

    def csv_field(value: Any) -> str:
        return _csv_field(value, quote) or '""' * (len(names) == 1)  # a blank line is no row

    if format == "csv":
        sys.stdout.write(",".join(map(csv_field, names)) + "\r\n")
    for batch in batches:
        if not (count := length_of(batch)):
            continue
        if format == "csv":
            cells = [_cell(column, csv_field) for column in batch.values()]
            sys.stdout.write(lines(cells, count, ",", "\r\n"))
            continue
        cells = []
        for name, column in batch.items():
            cells += [f"{', ' if cells else '{'}{json.dumps(name)}: ", _cell(column, _json_field)]
        sys.stdout.write(lines(cells, count, "", "}\n"))
