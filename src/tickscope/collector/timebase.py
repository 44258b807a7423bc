"""Keeps the conversion from ticks to nanoseconds in step with CLOCK_MONOTONIC."""

import time
from array import array
from collections.abc import Callable, Sequence

from tickscope.collector import _drain
from tickscope.model.channel import CLOCKS, Channel

Knot = tuple[int, int, int]  # ticks, nanoseconds, and nanoseconds per tick times UNIT_SCALE

UNIT_SCALE = 1 << 32
_FIRST_SPAN_NS = 5_000_000
_LONGEST_SPAN_NS = 1_000_000_000
_LARGEST_SLEW = 0.001
_RECENT_KNOTS = 4096


def read_cost_ns() -> float:
    """What one reading of the system clock costs. Where it is a system call, that is a lot."""
    batches = []
    for _ in range(5):
        start = time.perf_counter_ns()
        for _ in range(100):
            time.monotonic_ns()
        batches.append(time.perf_counter_ns() - start)
    return min(batches) / 100


def knot_ns(knot: Knot, ticks: int) -> int:
    return knot[1] + ((ticks - knot[0]) * knot[2] >> 32)


def ns_along(knots: Sequence[int], ticks: int) -> int:
    """By the last knot before `ticks`, or else by the first. Each is three numbers of `knots`."""
    at = len(knots) - 3
    while at and ticks < knots[at]:
        at -= 3
    return knot_ns((knots[at], knots[at + 1], knots[at + 2]), ticks)


class Line:
    """It bends at knots, so it never jumps and never runs backwards."""

    def __init__(
        self, read_clocks: Callable[[], tuple[int, int]], origin_ns: int, first: Knot
    ) -> None:
        """`read_clocks` gives ticks and CLOCK_MONOTONIC, at one moment."""
        self._read_clocks, self._origin_ns = read_clocks, origin_ns
        self._reading, self._first_ns = first[:2], first[1]
        self._due_ns: float = first[1] + _FIRST_SPAN_NS
        self.knots = array("q")
        self._add_knot(first)

    def _add_knot(self, knot: Knot) -> None:
        self._knot = knot
        self.knots.extend(knot)

    def forget(self) -> None:
        """No event comes an hour late."""
        del self.knots[: -3 * _RECENT_KNOTS]

    def adjust(self, now_ns: int) -> None:
        if self._knot[1] - _LONGEST_SPAN_NS <= now_ns < self._due_ns:
            return
        ticks, true_ns = self._read_clocks()
        true_ns -= self._origin_ns
        (last_ticks, last_ns), self._reading = self._reading, (ticks, true_ns)
        span_ns = min(max(true_ns - self._first_ns, _FIRST_SPAN_NS), _LONGEST_SPAN_NS)
        line_ns, scale = knot_ns(self._knot, ticks), self._knot[2]
        self._due_ns = line_ns + span_ns
        rate = ((true_ns - last_ns) << 32) / max(ticks - last_ticks, 1)
        if abs(rate / scale - 1) > 0.1:  # the machine slept, and only one clock went on
            line_ns = max(line_ns, true_ns)
            self._origin_ns += true_ns - line_ns
            self._reading, self._due_ns = (ticks, line_ns), line_ns + span_ns
            self._add_knot((ticks, line_ns, scale))
            return
        slew = max(-_LARGEST_SLEW, min((true_ns - line_ns) / span_ns, _LARGEST_SLEW))
        self._add_knot((ticks, line_ns, round(rate * (1 + slew))))


class Timebase(Line):
    """That of a recording's own clock."""

    def __init__(self, drain: _drain.Drain, channel: Channel) -> None:
        self._drain, self.clock = drain, CLOCKS[channel["clock"]]
        if not channel["origin_ns"]:
            ticks, ns = drain.read_clocks()
            channel["origin_ticks"] = ns if self.clock == "monotonic" else ticks
            channel["origin_ns"] = ns
        origin_ticks, origin_ns, scale = channel["origin_ticks"], channel["origin_ns"], UNIT_SCALE
        if self.clock == "cycles":
            time.sleep(_FIRST_SPAN_NS / 1e9)
            ticks, ns = drain.read_clocks()
            scale = ((ns - origin_ns) << 32) // (ticks - origin_ticks)
        super().__init__(drain.read_clocks, origin_ns, (origin_ticks, 0, scale))
        if self.clock != "cycles":
            self._due_ns = float("inf")

    def _add_knot(self, knot: Knot) -> None:
        super()._add_knot(knot)
        self._drain.add_knot(*knot)
