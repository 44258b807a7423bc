"""Zone statistics of whole segments, rolled up so that reading them hardly grows with the trace."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from tickscope.store import _kernels, zone_layout
from tickscope.store.columns import Array, pack_records, unpack_records
from tickscope.store.framing import Frame, Parts

FAN_OUT = 4
_LARGEST_ROLL_UP = 1 << 20  # bins; with more, merging saves little and costs much memory


class Summary(NamedTuple):
    groups: Array  # TOTALS, by track and site
    bins: Array  # BIN, sorted
    first_ns: int
    last_ns: int

    @classmethod
    def of(cls, tally: _kernels.Tally) -> Self:
        groups, pairs, first_ns, last_ns = tally.export()
        keys, counts = np.frombuffer(pairs, np.int64).reshape(-1, 2).T
        order = np.argsort(keys)
        bins = np.empty(len(keys), zone_layout.BIN)
        keys = keys[order]
        bins["group"], bins["bucket"], bins["count"] = keys >> 16, keys & 0xFFFF, counts[order]
        return cls(np.frombuffer(groups, zone_layout.TOTALS), bins, first_ns, last_ns)

    @classmethod
    def unpack(cls, frame: Frame, parts: Parts) -> Self:
        groups = unpack_records("groups", parts, zone_layout.TOTALS)
        return cls(groups, unpack_records("bins", parts, zone_layout.BIN), frame.low, frame.high)

    def pack(self) -> Parts:
        return pack_records("groups", self.groups) | pack_records("bins", self.bins)


def bucket_bounds(buckets: Array) -> tuple[Array, Array]:
    """The shortest and longest duration in each bucket."""
    shifts = np.maximum(buckets // 64 - 1, 0)
    lowest = (buckets - shifts * 64) << shifts
    return lowest, lowest + ((1 << shifts) - 1)


@dataclass
class _Level:
    tally: _kernels.Tally | None = field(default_factory=_kernels.Tally)  # None once too large
    children: int = 0
    segments: int = 0


class RollUp:
    def __init__(self) -> None:
        self._levels: list[_Level] = []

    def add(self, summary: Summary, is_last: bool) -> Iterator[tuple[Summary, int]]:
        """Take a segment's summary. Yields those to write, with how many segments each covers."""
        child: Summary | None = summary
        segments = 1
        yield summary, segments
        for depth in range(64):
            if depth == len(self._levels):
                self._levels.append(_Level())
            level = self._levels[depth]
            level.children += 1
            level.segments += segments
            if (
                child is None
                or level.tally is None
                or level.tally.size() + len(child.bins) + 4 * len(child.groups) > _LARGEST_ROLL_UP
            ):
                level.tally = None
            else:
                level.tally.merge(*child)
            if level.children < FAN_OUT and not is_last:
                return
            self._levels[depth], segments = _Level(), level.segments
            if level.children > 1:
                child = None if level.tally is None else Summary.of(level.tally)
                if child is not None:
                    yield child, segments
            if is_last and depth + 1 == len(self._levels):
                return
