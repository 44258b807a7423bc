"""Nests the spans of one track as zones. One that does not nest goes to a track beside it."""

import heapq

import numpy as np

from tickscope.formats.chrome.threads import Threads
from tickscope.formats.sink import LimitError
from tickscope.store import zone_layout
from tickscope.store.columns import Array
from tickscope.store.zone_layout import ABANDON, BEGIN, END

_DEEPEST = 1 << 20  # as for Tracy's formats


def as_zone_events(numbers: list[int], origin_ns: int) -> Array:
    """From the time, track and code of each."""
    times, track_ids, codes = np.fromiter(numbers, np.int64, len(numbers)).reshape(-1, 3).T
    events = np.zeros(len(times), zone_layout.EVENT)
    events["time_ns"], events["track_id"], events["code"] = times - origin_ns, track_ids, codes
    return events


class Lanes:
    """Spans must come by their start, the longest first. They keep their times."""

    def __init__(self, threads: Threads, track_id: int, events: list[int]) -> None:
        self._threads, self._events = threads, events
        # A stack holds the events that will end its zones.
        self._track_ids, self._stacks = [track_id], list[list[tuple[int, int, int]]]([[]])
        self._busy: list[tuple[int, int, str]] = []  # a heap: until when, which, and with what
        self._lanes: dict[str, int] = {}
        self._free: list[int] = []
        self.moved = 0  # spans that are on another track than was meant

    def _end_until(self, lane: int, time_ns: int) -> None:
        stack = self._stacks[lane]
        while stack and stack[-1][0] <= time_ns:
            self._events += stack.pop()

    def _free_lane(self, start_ns: int, is_async: bool) -> int:
        while self._busy and self._busy[0][0] <= start_ns:
            _, lane, family = heapq.heappop(self._busy)
            self._end_until(lane, start_ns)
            heapq.heappush(self._free, lane)
            if self._lanes.get(family) == lane:
                del self._lanes[family]
        if is_async and not self._busy and not self._free:
            return 0
        if not self._free:
            first = self._threads.row(self._track_ids[0])
            self._free.append(len(self._stacks))
            self._stacks.append([])
            self._track_ids.append(
                self._threads.add(first._replace(name=f"{first.name} ({len(self._stacks)})"))
            )
        return heapq.heappop(self._free)

    def place(self, start_ns: int, end_ns: int, site_id: int, is_open: bool, family: str) -> int:
        """Returns the track. Only one family nests together."""
        lane, fits = self._lanes.get(family) if family else 0, False
        if lane is not None:
            # A span of no length still belongs in one that ends at that moment.
            stack, until_ns = self._stacks[lane], start_ns - (start_ns == end_ns)
            while stack and stack[-1][0] <= until_ns:
                self._events += stack.pop()
            fits = end_ns <= stack[-1][0] if stack else not family
            if is_open and not fits and not family:  # it cannot have outlasted what it began in
                end_ns, fits = stack[-1][0], True
        if lane is None or not fits:
            lane = self._lanes[family] = self._free_lane(start_ns, bool(family))
            heapq.heappush(self._busy, (end_ns, lane, family))
            self.moved += not family
        track_id = self._track_ids[lane]
        if len(self._stacks[lane]) >= _DEEPEST:
            raise LimitError(f"its zones are nested over {_DEEPEST:,} deep")
        self._stacks[lane].append((end_ns, track_id, ABANDON if is_open else END))
        self._events += (start_ns, track_id, BEGIN + site_id)
        return track_id

    def finish(self) -> None:
        for lane in range(len(self._stacks)):
            self._end_until(lane, 2**63)
