"""The bytes in use over time, in a bounded number of spans that keep their extremes."""

import numpy as np

from tickscope.store.columns import Array, Columns, concatenate, take

# A span runs from its first change to its last. `peak_ns` is when it first was at its `high`.
_FIELDS = ("start_ns", "end_ns", "low", "high", "last", "peak_ns")
NO_SPANS: Columns = {name: np.empty(0, np.int64) for name in _FIELDS}


def steps(times: Array, changes: Array, level: int) -> Columns:
    """A span for each of the sorted times. What happens in one nanosecond happens at once."""
    lasts = np.flatnonzero(np.append(times[1:] != times[:-1], len(times) > 0))
    times, levels = times[lasts], level + np.cumsum(changes)[lasts]
    return {name: times if name.endswith("_ns") else levels for name in _FIELDS}


def merged(spans: Columns, shift: int) -> Columns:
    """Spans that start in the same stretch of `2 ** shift` nanoseconds become one."""
    cells = spans["start_ns"] >> shift
    firsts = np.flatnonzero(np.append(len(cells) > 0, cells[1:] != cells[:-1]))
    if len(firsts) == len(cells):
        return spans
    ends = np.append(firsts[1:], len(cells))
    highs = np.maximum.reduceat(spans["high"], firsts)
    peaks = np.flatnonzero(spans["high"] == np.repeat(highs, ends - firsts))
    return {
        "start_ns": spans["start_ns"][firsts],
        "end_ns": spans["end_ns"][ends - 1],
        "low": np.minimum.reduceat(spans["low"], firsts),
        "high": highs,
        "last": spans["last"][ends - 1],
        "peak_ns": spans["peak_ns"][peaks[np.searchsorted(peaks, firsts)]],
    }


def around(spans: Columns, start_ns: int, end_ns: int) -> Columns:
    """Those that touch a range, after the one that gives the level at its start."""
    first = max(int(np.searchsorted(spans["end_ns"], start_ns)) - 1, 0)
    return take(spans, slice(first, np.searchsorted(spans["start_ns"], end_ns, "right")))


class Curve:
    def __init__(self) -> None:
        self.level = self.peak = self.peak_ns = self.shift = self.span_count = 0
        self.end_ns = -(2**63)
        self._pieces = [NO_SPANS]

    def next_steps(self, times: Array, changes: Array) -> Columns:
        # Only a live trace brings changes late, and it is read again when it has ended.
        return steps(np.maximum(times, self.end_ns), changes, self.level)

    def extend(self, times: Array, changes: Array, most_spans: int) -> None:
        spans = merged(self.next_steps(times, changes), self.shift)
        self.level, self.end_ns = int(spans["last"][-1]), int(spans["end_ns"][-1])
        if (high := int(spans["high"].max())) > self.peak:
            self.peak, self.peak_ns = high, int(spans["peak_ns"][spans["high"].argmax()])
        if not most_spans:
            self.shift = 63
            return
        self._pieces.append(spans)
        self.span_count += len(spans["last"])
        while self.span_count > most_spans:
            self.shift += 1
            self._pieces = [merged(self.spans, self.shift)]
            self.span_count = len(self.spans["last"])

    @property
    def spans(self) -> Columns:
        self._pieces = [concatenate(self._pieces)]
        return self._pieces[0]
