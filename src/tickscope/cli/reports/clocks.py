"""How the traces of a merge were placed, in words."""

from collections.abc import Iterator
from typing import Any

from tickscope.model.units import format_duration

_MOST_LINES = 12
_UNPROVEN = {
    "one way": "error unknown: the evidence bounds it on one side only",
    "wall": "by its host's time of day, error unknown: no flow or barrier ties it to the first",
    "file": "by the times in its file, error unknown: no flow or barrier ties it to the first",
    "none": "error unknown: no clock, flow or barrier ties it to the first",
}


def _line(row: dict[str, Any]) -> str:
    host = f" ({row['host']})" if row["host"] else ""
    text = f"{row['trace']}{host} starts at {format_duration(row['start_ns'])}"
    if row["basis"] in ("reference", "same clock"):
        is_first = row["basis"] == "reference"
        return text + (", and sets the clock" if is_first else ", on the same clock")
    if row["error_ns"] is None:
        text += f", {_UNPROVEN.get(row['basis'], _UNPROVEN['none'])}"
    else:
        text += f", to within {format_duration(row['error_ns'])}"
    text += f", by {' and '.join(row['evidence'])}" * (
        bool(row["evidence"]) and row["basis"] in ("evidence", "one way")
    )
    if row["correction_ns"]:
        way = "behind" if row["correction_ns"] > 0 else "ahead"
        text += f"; its own clock was {format_duration(abs(row['correction_ns']))} {way}"
    return text + f"; corrected for a drift of {row['drift_ppm']:+.1f} ppm" * bool(row["drift_ppm"])


def clock_lines(rows: list[dict[str, Any]]) -> Iterator[str]:
    """The first, and then the least certain."""
    others = sorted(
        rows[1:], key=lambda row: (row["error_ns"] is not None, -(row["error_ns"] or 0))
    )
    yield from map(_line, rows[:1] + others[: _MOST_LINES - 1])
    if len(rows) > _MOST_LINES:
        yield f"and {len(rows) - _MOST_LINES:,} more; `tickscope info --json` lists their clocks"
