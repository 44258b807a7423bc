"""The settings of a flight recording, and how others ask it for a snapshot."""

from __future__ import annotations

import os
import time

from tickscope.model.errors import OptionError
from tickscope.model.units import format_duration, parse_duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from tickscope.model.channel import Channel

    class Flight(TypedDict):
        keep_ns: int
        budgets: dict[str, int]  # by the name of a frame set or a zone; * is a wildcard
        levels: list[str]  # of the messages that are triggers
        most_snapshots: int


DEFAULT_SNAPSHOTS = 20
_LEAST_KEEP_NS, _MOST_KEEP_NS = 100_000_000, 30 * 86400 * 10**9
_LEVELS = ("trace", "debug", "info", "warning", "error", "fatal")


def _budget(rule: str) -> tuple[str, int]:
    name, _, length = rule.rpartition("=")
    if length.strip().isdigit():
        raise OptionError(f"the budget {rule!r} needs a unit, as in {rule}ms")
    if not (budget_ns := parse_duration(length, "a budget")):
        raise OptionError(f"the budget {rule!r} must be more than 0")
    return name.strip() or "main", budget_ns


def make_flight(
    keep: int | str | None, budgets: list[str], level: str | None, most: int | None
) -> Flight | None:
    if keep is None:
        if budgets or level is not None or most is not None:
            raise OptionError("triggers and snapshots are the flight recorder's; add --keep 30s")
        return None
    keep_ns = parse_duration(keep, "the time to keep")
    if not _LEAST_KEEP_NS <= keep_ns <= _MOST_KEEP_NS:
        raise OptionError(
            f"the time to keep must be from 100ms to 30d, not {format_duration(keep_ns)}; "
            "give it a unit, as in 30s"
        )
    if level is not None and level not in _LEVELS:
        raise OptionError(f"the trigger level must be one of {', '.join(_LEVELS)}, not {level!r}")
    if most is not None and not (type(most) is int and 0 < most <= 100_000):
        raise OptionError(f"the most snapshots must be from 1 to 100,000, not {most!r}")
    return {
        "keep_ns": keep_ns,
        "budgets": dict(map(_budget, budgets)),
        "levels": list(_LEVELS[_LEVELS.index(level) :]) if level else [],
        "most_snapshots": most or DEFAULT_SNAPSHOTS,
    }


def snapshot_path(output: str, number: int) -> str:
    return f"{os.path.splitext(output)[0]}-snapshot-{number:04}.tick"


def ask_for_snapshot(channel: Channel, reason: str) -> int:
    """Returns what `snapshot_answer` takes."""
    channel.write_reason(reason)
    channel["snapshot_asked_ns"] = asked_ns = time.monotonic_ns()
    return asked_ns


def snapshot_answer(channel: Channel, asked_ns: int) -> int | None:
    """The snapshot's number, or 0 if it failed, which the notice explains. None until then."""
    return channel["snapshot_answer"] if channel["snapshot_answered_ns"] >= asked_ns else None
