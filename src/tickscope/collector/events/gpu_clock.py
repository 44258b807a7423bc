"""Places a GPU's ticks on the trace's timeline, though its clock drifts, wraps and jumps.

All that is ever known is that some tick came between two moments of the CPU. The clock keeps the
range of times that its latest tick can have had. That widens as the clocks run on, and each
observation narrows it again, so one that was slow or preempted does no harm.
"""

from bisect import bisect_left
from collections import deque
from operator import attrgetter
from typing import NamedTuple

_WANDER = 2e-4  # how far the rate may be from what is thought
_LARGEST_DRIFT = 0.05  # from the stated period; more is a jump
_USUAL_LATENCY_NS = 10_000
_TOLERANCE_NS = 5_000_000  # by which a zone may contradict the clock, and still be believed
_REFERENCE_GAP_NS, _REFERENCES = 1_000_000_000, 8
_MOST_PIECES = 1 << 12


class _Observation(NamedTuple):
    ticks: int
    earliest_ns: float
    latest_ns: float


class _Piece(NamedTuple):
    """The line for the ticks after `after`, which has reached `floor_ns` there."""

    after: float
    floor_ns: int
    ticks: int
    time_ns: float
    rate: float


class GpuClock:
    def __init__(self, period_ns: float, bits: int) -> None:
        self._period_ns, self._rate, self._wrap = period_ns, period_ns, 1 << bits
        self._ticks = 0
        self._time_ns = self._low_ns = self._high_ns = 0.0  # of that tick: a guess, and its range
        self._references: deque[_Observation] = deque(maxlen=_REFERENCES)
        self._previous: _Observation | None = None
        self._pieces: list[_Piece] = []
        self._reached: tuple[float, int] = (float("-inf"), 0)  # the highest tick that has a time

    def observe(self, raw: int, earliest_ns: int, latest_ns: int, *, is_prompt: bool) -> None:
        """`is_prompt` says that nothing kept the tick from coming soon after `earliest_ns`."""
        if self._previous is None:
            self._ticks, is_prompt = raw, True
            self._low_ns, self._high_ns = earliest_ns, latest_ns
        else:
            ticks = self._unwrapped(raw, earliest_ns)
            if self._has_jumped(self._previous, _Observation(ticks, earliest_ns, latest_ns)):
                self._start_again()
                self.observe(raw, earliest_ns, latest_ns, is_prompt=True)
                return
            self._fit_rate(_Observation(ticks, earliest_ns, latest_ns))
            self._move_to(ticks)
        self._narrow(earliest_ns, latest_ns)
        if is_prompt:
            self._time_ns = self._low_ns + min(
                (self._high_ns - self._low_ns) / 2, _USUAL_LATENCY_NS
            )
        self._previous = seen = _Observation(self._ticks, earliest_ns, latest_ns)
        if not self._references or earliest_ns > self._references[-1][1] + _REFERENCE_GAP_NS:
            self._references.append(seen)

    def place(
        self, raw_start: int, raw_end: int, submit_ns: int, seen_ns: int
    ) -> tuple[int, int] | None:
        """The times of work that ran between two moments. None if its ticks cannot be right."""
        if self._previous is None:
            self.observe(raw_start, submit_ns, seen_ns, is_prompt=True)
        start, back = self._unwrapped(raw_start, submit_ns), (raw_start - raw_end) % self._wrap
        # An end may be a little before its start. Far before, the clock has wrapped or was reset.
        is_empty = back * self._rate <= _TOLERANCE_NS and back < self._wrap // 2
        end = start if is_empty else start + self._wrap - back
        early_ns, late_ns = submit_ns - self._line(start), self._line(end) - seen_ns
        distance_ns = min(abs(start - self._ticks) * self._rate, abs(seen_ns - self._low_ns))
        doubt_ns = _TOLERANCE_NS + distance_ns * _LARGEST_DRIFT
        if early_ns > self._high_ns - self._time_ns + doubt_ns or late_ns > doubt_ns:
            return None
        self._time_ns += early_ns if early_ns > 0 else -min(max(late_ns, 0), -early_ns)
        start_ns = max(self._fixed(start), submit_ns)
        return start_ns, max(self._fixed(end), start_ns)

    def time_of(self, raw: int, near_ns: int) -> int | None:
        """None while the clock has not been observed."""
        if self._previous is None:
            return None
        return round(self._line(self._unwrapped(raw, near_ns, share_before=0.75)))

    def _line(self, ticks: int) -> float:
        return self._time_ns + (ticks - self._ticks) * self._rate

    def _unwrapped(self, raw: int, near_ns: int, share_before: float = 0.25) -> int:
        """The CPU's clock tells how often the GPU's has gone round, however long the silence."""
        expected = self._ticks + round((near_ns - self._time_ns) / self._rate)
        lowest = expected - int(self._wrap * share_before)
        return lowest + (raw - lowest) % self._wrap

    def _has_jumped(self, old: _Observation, new: _Observation) -> bool:
        passed_ns = (new.ticks - old.ticks) * self._period_ns
        least_ns, most_ns = new.earliest_ns - old.latest_ns, new.latest_ns - old.earliest_ns
        slack_ns = abs(passed_ns) * _LARGEST_DRIFT + _TOLERANCE_NS
        return not least_ns - slack_ns <= passed_ns <= most_ns + slack_ns

    def _start_again(self) -> None:
        self._previous, self._reached = None, (float("-inf"), 0)
        self._references.clear()
        self._pieces.clear()

    def _fit_rate(self, new: _Observation) -> None:
        """Changes it no more than it must. Newer references have the last word."""
        for old in self._references:
            if (ticks := new.ticks - old.ticks) > 0:
                least = (new.earliest_ns - old.latest_ns) / ticks
                rate = min(max(self._rate, least), (new.latest_ns - old.earliest_ns) / ticks)
                if abs(rate / self._period_ns - 1) <= _LARGEST_DRIFT:
                    self._rate = rate

    def _move_to(self, ticks: int) -> None:
        passed_ns = (ticks - self._ticks) * self._rate
        self._ticks, self._time_ns = ticks, self._time_ns + passed_ns
        self._low_ns += passed_ns - abs(passed_ns) * _WANDER
        self._high_ns += passed_ns + abs(passed_ns) * _WANDER

    def _narrow(self, earliest_ns: int, latest_ns: int) -> None:
        low_ns, high_ns = max(self._low_ns, earliest_ns), min(self._high_ns, latest_ns)
        self._low_ns, self._high_ns = (
            (low_ns, high_ns) if low_ns <= high_ns else (earliest_ns, latest_ns)
        )
        self._time_ns = min(max(self._time_ns, self._low_ns), self._high_ns)

    def _fixed(self, ticks: int) -> int:
        """Ticks keep their order whenever they are asked for, so that zones stay nested."""
        pieces, line = self._pieces, (self._ticks, self._time_ns, self._rate)
        if ticks > self._reached[0] and (not pieces or pieces[-1][2:] != line):
            pieces.append(_Piece(self._reached[0], self._reached[1], *line))
            if len(pieces) > _MOST_PIECES:  # the oldest stay, for zones that span the program
                del pieces[1 : _MOST_PIECES // 2 : 2]
        index = bisect_left(pieces, ticks, key=attrgetter("after")) - 1
        piece = pieces[index]
        time_ns = max(round(piece.time_ns + (ticks - piece.ticks) * piece.rate), piece.floor_ns)
        if index + 1 < len(pieces):
            return min(time_ns, pieces[index + 1].floor_ns)
        self._reached = max(self._reached, (ticks, time_ns))
        return time_ns
