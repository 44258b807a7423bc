"""Rows on stdout, as CSV or JSON lines."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

from tickscope.cli.output import is_terminal, printable
from tickscope.formats.csv_text import defused
from tickscope.model.json_values import json_value
from tickscope.query.lazy_batch import Batch


def plain(value: Any) -> Any:
    """What JSON can hold, of anything that SQL can make."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [each if isinstance(each, str) else plain(each) for each in value]
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return json_value(float(value)) if isinstance(value, float | Decimal) else str(value)


def _csv_cell(value: Any, clean: Callable[[str], str] = str) -> Any:
    if value is None or isinstance(value, float | Decimal):
        return value
    if isinstance(value := plain(value), str):
        return defused(clean(value))
    return json.dumps(value) if isinstance(value, bool | list | dict) else value


def _terminal_cell(value: Any) -> Any:
    return _csv_cell(value, printable)


def print_rows(names: Sequence[str], batches: Iterable[Batch], format: str) -> None:
    writer = csv.writer(sys.stdout)
    convert: Callable[[Any], Any] = plain
    if format == "csv":
        convert = _terminal_cell if is_terminal(sys.stdout) else _csv_cell
        writer.writerow(map(convert, names))
    for batch in batches:
        columns = [
            column.tolist() if column.dtype.kind in "iu" else map(convert, column.tolist())
            for column in batch.values()
        ]
        rows = zip(*columns, strict=True)
        if format == "csv":
            writer.writerows(rows)
        else:
            sys.stdout.writelines(
                json.dumps(dict(zip(batch, row, strict=True))) + "\n" for row in rows
            )
