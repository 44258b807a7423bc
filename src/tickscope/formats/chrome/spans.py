"""Pairs begins with ends, and nests the spans as zones. Their order in the file means little."""

import heapq
import marshal
from collections.abc import Iterator
from functools import cache
from itertools import count, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tickscope.formats.chrome.sorter import Sorter, with_next
from tickscope.formats.chrome.threads import Threads
from tickscope.formats.chrome.values import Attribute
from tickscope.formats.sink import Sink
from tickscope.model.tables import Site, Track
from tickscope.store import zone_layout

OWN_KEYS = "tickscope."  # before `text`, `label` and the like, in our own exports
_BATCH = 8192
_NEVER = 2**63 - 1
_FARTHEST_MATCH = 64  # levels under the innermost, for an end that names its begin


class _Begun(NamedTuple):
    track_id: int
    start_ns: int
    turn: int
    site_id: int
    said: list[Attribute]


class _Lanes:
    """A span that does not nest goes to a track beside the first, and keeps its times."""

    def __init__(self, threads: Threads, track_id: int, events: list[tuple[int, int, int, int]]):
        self._threads, self._events = threads, events
        self._track_ids, self._stacks = [track_id], list[list[tuple[int, int]]]([[]])
        self._busy: list[tuple[int, int, str]] = []  # a heap: until when, which, and with what
        self._lanes: dict[str, int] = {}
        self._free: list[int] = []

    def _end_until(self, lane: int, time_ns: int, is_instant: bool = False) -> None:
        stack = self._stacks[lane]
        while stack and stack[-1][0] <= time_ns - is_instant:
            end_ns, code = stack.pop()
            self._events.append((end_ns, 0, self._track_ids[lane], code))

    def _fits(self, lane: int, start_ns: int, end_ns: int) -> bool:
        self._end_until(lane, start_ns, start_ns == end_ns)
        return not self._stacks[lane] or end_ns <= self._stacks[lane][-1][0]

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

    def place(
        self, start_ns: int, end_ns: int, site_id: int, is_open: bool, family: str
    ) -> tuple[int, bool]:
        """The track, and whether it is another than was meant. Only one family nests together."""
        lane = self._lanes.get(family) if family else 0
        fits = lane is not None and self._fits(lane, start_ns, end_ns)
        if is_open and not fits and not family:  # it cannot have outlasted what it began in
            end_ns, fits = self._stacks[0][-1][0], True
        if lane is None or not fits or (family and not self._stacks[lane]):
            lane = self._lanes[family] = self._free_lane(start_ns, bool(family))
            heapq.heappush(self._busy, (end_ns, lane, family))
        self._stacks[lane].append((end_ns, zone_layout.ABANDON if is_open else zone_layout.END))
        self._events.append((start_ns, 0, self._track_ids[lane], zone_layout.BEGIN + site_id))
        return self._track_ids[lane], not fits and not family

    def finish(self) -> None:
        for lane in range(len(self._stacks)):
            self._end_until(lane, 2**63)


class Spans:
    """A family is the id of async events, and empty for those of a thread."""

    def __init__(self, sink: Sink, threads: Threads) -> None:
        self._sink, self._threads, self._sites = (
            sink,
            threads,
            sink.writer.definitions.rows["sites"],
        )
        self._edges = Sorter(
            "owner, family, time, turn, is_end, site, attributes", "owner, family, time"
        )
        # Of two spans with the same times, the one that began first in the file is the outer.
        self._whole = Sorter(
            "track, start, finish, turn, site, family, attributes",
            "track, start, finish desc, turn",
        )
        self._turns = count()
        self._async_tracks: dict[tuple[int, str], int] = {}

    def close(self) -> None:
        self._edges.close()
        self._whole.close()

    def add_edge(
        self,
        owner: int,
        family: str,
        time_ns: int,
        is_end: bool,
        site_id: int,
        said: list[Attribute],
    ) -> None:
        """The owner is a track, or a process for an async event. An end may have site 0."""
        self._edges.add(
            -owner if family else owner,
            family,
            time_ns,
            next(self._turns),
            is_end,
            site_id,
            marshal.dumps(said),
        )

    def add_whole(
        self, track_id: int, start_ns: int, end_ns: int, site_id: int, said: list[Attribute]
    ) -> None:
        self._whole.add(
            track_id, start_ns, end_ns, next(self._turns), site_id, "", marshal.dumps(said)
        )

    def add_unended(
        self, track_id: int, start_ns: int, site_id: int, said: list[Attribute]
    ) -> None:
        self.add_whole(track_id, start_ns, _NEVER, site_id, said)

    def _async_track(self, process_id: int, site_id: int) -> int:
        if (key := (process_id, self._sites[site_id].name)) not in self._async_tracks:
            self._async_tracks[key] = self._threads.add(Track(*key, "fiber"))
        return self._async_tracks[key]

    def _pair(self) -> None:
        for (owner, family), edges in groupby(self._edges.drain(), itemgetter(0, 1)):
            begun: list[_Begun] = []
            track_id = owner
            for _, _, time_ns, turn, is_end, site_id, said in self._untied(edges, begun):
                if not is_end:
                    track_id = (
                        self._async_track(-owner, site_id) if family and not begun else track_id
                    )
                    begun.append(_Begun(track_id, time_ns, turn, site_id, marshal.loads(said)))
                elif begun:
                    self._end(
                        begun.pop(-1 - self._match(begun, site_id)),
                        time_ns,
                        family,
                        marshal.loads(said),
                    )
                else:
                    self._sink.writer.report("unmatched_ends")
            for span in begun:
                self._end(span, _NEVER, family, [])

    def _untied(self, edges: Iterator[Any], begun: list[_Begun]) -> Iterator[Any]:
        """The end of a span of no length may come just before its begin."""
        early = None
        for edge, after in with_next(edges):
            time_ns, _, is_end, site_id = edge[2:6]
            if is_end and site_id and after and after[2] == time_ns and not after[4]:
                name = self._sites[site_id].name
                open_names = (self._sites[each.site_id].name for each in begun[-_FARTHEST_MATCH:])
                if self._sites[after[5]].name == name and name not in open_names:
                    early = edge
                    continue
            yield edge
            if early is not None:
                yield early
                early = None

    def _end(self, span: _Begun, end_ns: int, family: str, said: list[Attribute]) -> None:
        self._whole.add(
            span.track_id,
            span.start_ns,
            end_ns,
            span.turn,
            span.site_id,
            family,
            marshal.dumps(span.said + said),
        )

    def _match(self, begun: list[_Begun], site_id: int) -> int:
        if not site_id:
            return 0
        names = [self._sites[each.site_id].name for each in begun[: -_FARTHEST_MATCH - 1 : -1]]
        if (name := self._sites[site_id].name) in names:
            return names.index(name)
        self._sink.writer.report("mismatched_ends")
        return 0

    def write(self, first_ns: int, last_ns: int) -> None:
        self._pair()
        sink, events = self._sink, list[tuple[int, int, int, int]]()
        site_of = cache(self._site_of_key)
        for zone_id, (track_id, said) in enumerate(self._nest(first_ns, last_ns, events)):
            for key, kind, bits, text in marshal.loads(said):
                sink.row("attributes", zone_id, site_of(key), track_id, kind, bits, text)
            if len(events) >= _BATCH:
                sink.zone_events(np.array(events, zone_layout.EVENT))
                events.clear()
        sink.zone_events(np.array(events, zone_layout.EVENT))

    def _site_of_key(self, key: str) -> int:
        kind = "builtin_key" if key.startswith(OWN_KEYS) else "key"
        return self._sink.site(Site(kind, key.removeprefix(OWN_KEYS)))

    def _nest(
        self, first_ns: int, last_ns: int, events: list[tuple[int, int, int, int]]
    ) -> Iterator[tuple[int, bytes]]:
        for meant, spans in groupby(self._whole.drain(), itemgetter(0)):
            lanes = _Lanes(self._threads, meant, events)
            for _, start_ns, end_ns, _, site_id, family, said in spans:
                if is_open := end_ns == _NEVER:
                    end_ns = last_ns
                    self._sink.writer.report("open_zones")
                track_id, was_moved = lanes.place(
                    start_ns - first_ns, end_ns - first_ns, site_id, is_open, family
                )
                if was_moved:
                    self._sink.writer.report("overlapping_zones")
                yield track_id, said
            lanes.finish()
