"""Perfetto drops a span that overlaps another on its thread without nesting. These find such."""

import heapq
from collections import defaultdict
from collections.abc import Hashable

from tickscope.query.lazy_batch import Batch

_MOST_SEARCHED = 64


class Crossings:
    """Finds the zones that outlast one around them."""

    def __init__(self) -> None:
        # For each track, the depth and end of its latest zone, after those of less deep ones.
        self._ended: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def among(self, zones: Batch) -> set[int]:
        """Their ids. Zones must come in the order of their ends."""
        is_whole, found = zones["run_ns"] == zones["dur_ns"], set()
        names = ("zone_id", "track_id", "depth", "start_ns", "dur_ns")
        columns = (zones[name][is_whole].tolist() for name in names)
        for zone_id, track_id, depth, start_ns, dur_ns in zip(*columns, strict=True):
            ended = self._ended[track_id]
            while ended and ended[-1][0] >= depth:
                ended.pop()
            if ended and start_ns < ended[-1][1] < start_ns + dur_ns:
                found.add(zone_id)
            else:
                ended.append((depth, start_ns + dur_ns))
        return found


class Lanes:
    """Spreads the spans of each track over lanes in which they nest. They may come in any order."""

    def __init__(self) -> None:
        # For each span that may still get children: where its free part begins, and its end.
        self._lanes: dict[Hashable, list[list[list[int]]]] = defaultdict(list)
        self._further: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)  # ends and lanes

    def take(self, track: Hashable, start_ns: int, end_ns: int) -> int:
        lanes = self._lanes[track]
        for number, stack in enumerate(lanes):
            while len(stack) > 1 and stack[-1][1] <= start_ns:
                stack.pop()
            if stack[-1][0] <= start_ns and end_ns <= stack[-1][1]:
                stack[-1][0] = end_ns
                stack.append([start_ns, end_ns])
                return number
        if len(lanes) < _MOST_SEARCHED:
            lanes.append([[end_ns, 2**63], [start_ns, end_ns]])
            return len(lanes) - 1
        # Nothing nests in further lanes, so a heap finds one.
        heap = self._further[track]
        is_free = heap and heap[0][0] <= start_ns
        number = heapq.heappop(heap)[1] if is_free else len(lanes) + len(heap)
        heapq.heappush(heap, (end_ns, number))
        return number
