"""The first rows of a result as short texts, each with the place on the timeline that it names."""

import json
from decimal import Decimal
from typing import Any

from tickscope.model.errors import QueryError
from tickscope.query.sql.result import Result, is_number, python_values
from tickscope.query.tasks.lanes import LANE_MASK

MOST_ROWS = 1000
_MOST_COLUMNS, _LONGEST_TEXT, _MOST_CHARACTERS = 100, 1000, 2_000_000
_STARTS = ("start_ns", "time_ns", "alloc_ns", "from_ns")
_ENDS = ("end_ns", "free_ns", "to_ns")


def _text(value: Any, longest: int = _LONGEST_TEXT) -> str | None:
    """JavaScript would round large integers."""
    if value is None:
        return None
    is_nested = isinstance(value, bool | list | dict)
    text = json.dumps(value, default=str, ensure_ascii=False) if is_nested else str(value)
    return text if len(text) <= longest else text[:longest] + "…"


def _first(row: dict[str, Any], *names: str, below: int = 2**53) -> int | None:
    for value in map(row.get, names):
        if type(value) in (int, float, Decimal) and value is not None and abs(value) < below:
            return int(value)
    return None


def _place(row: dict[str, Any]) -> dict[str, Any] | None:
    if (start_ns := _first(row, *_STARTS)) is None:
        return None
    if (dur_ns := _first(row, "dur_ns")) is None:
        dur_ns = (_first(row, *_ENDS) or start_ns) - start_ns
    track_id = _first(row, "track_id", "from_track_id", below=2**63)
    return {
        "start_ns": start_ns,
        "dur_ns": max(dur_ns, 0),
        "track_id": None if track_id is None else track_id & LANE_MASK,
        "track": _text(row.get("track")),
        "zone_id": _first(row, "zone_id"),
        "depth": max(_first(row, "depth") or 0, 0),
    }


def preview(result: Result) -> dict[str, Any]:
    if len(result.columns) > _MOST_COLUMNS:
        raise QueryError(f"the page shows {_MOST_COLUMNS} columns at most; select fewer")
    rows: list[dict[str, Any]] = []
    room, has_more = _MOST_CHARACTERS, False
    longest = _MOST_CHARACTERS // 10 if result.is_plan else _LONGEST_TEXT
    batches = result.arrow_batches()
    for line in (batch.slice(index, 1) for batch in batches for index in range(len(batch))):
        if has_more := len(rows) == MOST_ROWS or room < 0:
            break
        values = [python_values(column)[0] for column in line.columns]
        cells = [_text(value, longest) for value in values]
        room -= sum(len(cell or "") for cell in cells)
        place = _place(dict(zip(result.columns, values, strict=True)))
        rows.append({"cells": cells, "place": place})
    columns = [
        {"name": _text(field.name), "is_number": is_number(field.type)} for field in result.schema
    ]
    return {"columns": columns, "rows": rows, "has_more": has_more, "is_plan": result.is_plan}
