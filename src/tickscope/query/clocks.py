"""What a trace says about when it began, and what that tells about several traces."""

import contextlib
import json
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from tickscope.store.reader import TraceReader

CLOCK_NOTE = "merged_clock"
_SAME_BOOT_NS = 5 * 10**9
_REPORTED: dict[str, Any] = {
    "trace": str,
    "host": str | None,
    "start_ns": int,
    "error_ns": int | None,
    "correction_ns": int | None,
    "drift_ppm": float,
    "basis": str,
    "evidence": list,
}


class Clock(NamedTuple):
    """The trace's time zero on each clock that it knows."""

    host: str | None
    duration_ns: int
    monotonic_ns: int | None = None
    unix_ns: int | None = None
    unnamed_ns: int | None = None  # Chrome's format does not say which clock it is

    def is_shared_with(self, other: "Clock") -> bool:
        """The monotonic clock starts again with the machine, which the time of day gives away."""
        boots = [
            each.unix_ns - each.monotonic_ns
            for each in (self, other)
            if each.unix_ns is not None and each.monotonic_ns is not None
        ]
        is_one_boot = len(boots) == 2 and abs(boots[0] - boots[1]) < _SAME_BOOT_NS
        return is_one_boot and self.host == other.host


def _integer(value: Any) -> int | None:
    return value if type(value) is int else None


def clock_of(reader: TraceReader) -> Clock:
    notes = reader.notes()
    monotonic_ns, unix_ns = map(_integer, map(notes.get, ("monotonic_origin_ns", "unix_origin_ns")))
    # A .tracy file has a time of day too, but only to the second.
    if unix_ns is None and monotonic_ns is not None:
        try:
            unix_ns = int(datetime.fromisoformat(notes["started"]).timestamp() * 1e9)
        except (KeyError, TypeError, ValueError, OverflowError):
            unix_ns = None
    host = notes["host"] if isinstance(notes.get("host"), str) else None
    return Clock(host, reader.end_ns, monotonic_ns, unix_ns, _integer(notes.get("origin_ns")))


def claimed_starts(clocks: Sequence[Clock]) -> tuple[str, list[int]] | None:
    """The best clock that all of them have, and when each began on it, counted from the first."""
    for name, field in (("monotonic", "monotonic_ns"), ("wall", "unix_ns"), ("file", "unnamed_ns")):
        starts = [getattr(clock, field) for clock in clocks]
        if None not in starts and (
            name != "monotonic" or all(map(clocks[0].is_shared_with, clocks))
        ):
            return name, [start - starts[0] for start in starts]
    return None


def mostly_overlap(clocks: Sequence[Clock], starts: Sequence[int]) -> bool:
    """Whether half of them began while the one before was still running."""
    lives = sorted(
        (start, start + clock.duration_ns) for start, clock in zip(starts, clocks, strict=True)
    )
    return 2 * sum(start <= end for (_, end), (start, _) in pairwise(lives)) >= len(lives) - 1


def merged_clocks(reader: TraceReader) -> list[dict[str, Any]]:
    """How the traces that this one was merged from were placed."""
    rows = []
    for key, value in reader.definitions["notes"].values():
        with contextlib.suppress(TypeError, ValueError, KeyError, RecursionError):
            if key == CLOCK_NOTE:
                found = json.loads(value)
                if all(isinstance(found[name], kind) for name, kind in _REPORTED.items()):
                    rows.append(found | {"evidence": list(map(str, found["evidence"]))})
    return rows
