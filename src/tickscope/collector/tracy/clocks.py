"""Puts each client's ticks on the trace's timeline."""

import time
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from tickscope.collector import _drain
from tickscope.collector.timebase import UNIT_SCALE, Knot, Line, knot_ns, ns_along
from tickscope.formats.tracy_terms import ORIGIN_FACT, host_facts
from tickscope.formats.tracy_wire.link import Link
from tickscope.formats.tracy_wire.protocols import decode
from tickscope.model.units import format_duration

# What a client on this machine reads: the cycle counter, or else CLOCK_MONOTONIC_RAW.
_READERS = {name: partial(_drain.read_client_clocks, name == "raw") for name in ("cycles", "raw")}
_SECOND = 1_000_000_000
_OLDEST_NS = 30 * 86_400 * _SECOND  # it keeps all its events in memory, so none is older


class Placement(NamedTuple):
    knots: Sequence[int]
    first_ns: int  # of what it records
    ready_ns: int  # when its first frame begins
    doubt: str  # how far off it may be; empty if it shares our clock


class _Reading(NamedTuple):
    clock: str  # empty for another machine's
    knot: Knot  # with CLOCK_MONOTONIC
    doubt: str


def _readers(link: Link) -> dict[str, Callable[[], tuple[int, int]]]:
    """The clocks that it may read, by name. A recording of ours counts from its own start."""
    origin = host_facts(decode(link.welcome.host_info)).get(ORIGIN_FACT, "")
    if not (origin.isdecimal() and len(origin) < 19):
        return dict(_READERS)
    return {origin: lambda: ((now_ns := time.monotonic_ns()) - int(origin), now_ns)}


def _read(link: Link) -> _Reading:
    welcome, scale = link.welcome, round(link.welcome.ns_per_tick * UNIT_SCALE)
    age_ns = time.time_ns() - welcome.started * _SECOND - _SECOND // 2
    # An address does not tell: a tunnel makes another machine look like this one.
    for clock, read_clocks in _readers(link).items() if link.is_local else ():
        knot = (*read_clocks(), scale)
        own_age_ns = knot[1] - knot_ns(knot, welcome.start_ticks)
        if abs(own_age_ns - age_ns) < 2 * _SECOND + age_ns // 1000:
            return _Reading(clock, knot, "")
    asked_ns, answered_ns = link.handshake_ns
    if link.is_on_demand:
        doubt = f"within {format_duration((answered_ns - asked_ns) // 2)}, and may drift from there"
        return _Reading("", (link.first_ticks, (asked_ns + answered_ns) // 2, scale), doubt)
    start_up_ns = int(max(welcome.ready_ticks - welcome.start_ticks, 0) * welcome.ns_per_tick)
    if not -2 * _SECOND < age_ns < _OLDEST_NS or start_up_ns > _OLDEST_NS:
        doubt = "as if it had just started, since its system clock is wrong"
        return _Reading("", (link.first_ticks, asked_ns, scale), doubt)
    start_ns = time.monotonic_ns() - max(age_ns, start_up_ns)
    doubt = "within 0.5 s plus the error of its system clock; an on-demand client does better"
    return _Reading("", (link.first_ticks, start_ns, scale), doubt)


class Clocks:
    """Clients that read the same clock share one line, so they agree to the tick."""

    def __init__(self, origin_ns: int, lines: dict[str, Line] | None = None) -> None:
        """`lines` are kept in step by others."""
        self.origin_ns, self._lines = origin_ns, dict(lines or {})
        self._own_lines: list[Line] = []
        self._readings: dict[Link, _Reading] = {}

    @classmethod
    def starting_with(cls, links: Iterable[Link]) -> "Clocks":
        """Time zero is when the earliest of these began to record."""
        readings, firsts = {link: _read(link) for link in links}, dict[str, Knot]()
        starts = [
            knot_ns(firsts.setdefault(clock, knot) if clock else knot, link.first_ticks)
            for link, (clock, knot, _) in readings.items()
        ]
        clocks = cls(min(starts))
        clocks._readings = readings
        return clocks

    def is_shared_by(self, link: Link) -> bool:
        """Whether it reads this machine's clock. Only for those that it started with."""
        return bool(self._readings[link].clock)

    def now_ns(self) -> int:
        return time.monotonic_ns() - self.origin_ns

    def adjust(self) -> None:
        for line in self._own_lines:
            line.adjust(self.now_ns())

    def forget(self) -> None:
        for line in self._own_lines:
            line.forget()

    def place(self, link: Link) -> Placement:
        clock, (ticks, ns, scale), doubt = self._readings.pop(link, None) or _read(link)
        knot = (ticks, ns - self.origin_ns, scale)
        if not clock:
            knots = array("q", knot := (ticks, max(knot[1], 0), scale))
        else:
            if clock not in self._lines:
                self._lines[clock] = Line(_readers(link)[clock], self.origin_ns, knot)
                self._own_lines.append(self._lines[clock])
            knots = self._lines[clock].knots

        def to_ns(moment: int) -> int:
            return min(max(ns_along(knots, moment), 0), 2**60)

        ready_ticks = max(link.first_ticks, link.welcome.ready_ticks)
        return Placement(knots, to_ns(link.first_ticks), to_ns(ready_ticks), doubt)
