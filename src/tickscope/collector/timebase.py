"""Keeps the conversion from ticks to nanoseconds in step with CLOCK_MONOTONIC."""

import time

from tickscope.collector import _drain
from tickscope.model.channel import CLOCKS, Channel

_UNIT_SCALE = 1 << 32
_FIRST_SPAN_NS = 5_000_000
_LONGEST_SPAN_NS = 1_000_000_000
_LARGEST_SLEW = 0.001


def read_cost_ns() -> float:
    """What one reading of the system clock costs. Where it is a system call, that is a lot."""
    batches = []
    for _ in range(5):
        start = time.perf_counter_ns()
        for _ in range(100):
            time.monotonic_ns()
        batches.append(time.perf_counter_ns() - start)
    return min(batches) / 100


class Timebase:
    """The conversion is a line that bends at knots, so it never jumps and never runs backwards."""

    def __init__(self, drain: _drain.Drain, channel: Channel) -> None:
        self._drain = drain
        clock = CLOCKS[channel["clock"]]
        if not channel["origin_ns"]:
            ticks, ns = drain.read_clocks()
            channel["origin_ticks"], channel["origin_ns"] = (
                ns if clock == "monotonic" else ticks,
                ns,
            )
        self._origin_ns = channel["origin_ns"]
        self._knot = (channel["origin_ticks"], 0, _UNIT_SCALE)
        self._reading = (channel["origin_ticks"], 0)
        self._due_ns: float = float("inf")
        if clock == "cycles":
            time.sleep(_FIRST_SPAN_NS / 1e9)
            ticks, ns = self._read()
            self._knot = (self._knot[0], 0, (ns << 32) // (ticks - self._knot[0]))
            self._due_ns = ns
        drain.add_knot(*self._knot)

    def _read(self) -> tuple[int, int]:
        ticks, ns = self._drain.read_clocks()
        return ticks, ns - self._origin_ns

    def adjust(self, now_ns: int) -> None:
        if self._knot[1] - _LONGEST_SPAN_NS <= now_ns < self._due_ns:
            return
        ticks, true_ns = self._read()
        (last_ticks, last_ns), self._reading = self._reading, (ticks, true_ns)
        span_ns = min(max(true_ns, _FIRST_SPAN_NS), _LONGEST_SPAN_NS)
        knot_ticks, knot_ns, scale = self._knot
        line_ns = knot_ns + ((ticks - knot_ticks) * scale >> 32)
        self._due_ns = line_ns + span_ns
        rate = ((true_ns - last_ns) << 32) / max(ticks - last_ticks, 1)
        if abs(rate / scale - 1) > 0.1:  # the machine slept, and only one clock went on
            line_ns = max(line_ns, true_ns)
            self._origin_ns += true_ns - line_ns
            self._reading, self._due_ns = (ticks, line_ns), line_ns + span_ns
            self._knot = (ticks, line_ns, scale)
            self._drain.add_knot(*self._knot)
            return
        slew = max(-_LARGEST_SLEW, min((true_ns - line_ns) / span_ns, _LARGEST_SLEW))
        self._knot = (ticks, line_ns, round(rate * (1 + slew)))
        self._drain.add_knot(*self._knot)
