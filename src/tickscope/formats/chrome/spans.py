"""Pairs begins with ends, and writes the spans as zones. Their order in the file means little."""

from collections.abc import Iterator
from itertools import count, groupby
from operator import itemgetter

from tickscope.formats.chrome.flows import Flows
from tickscope.formats.chrome.lanes import Lanes, as_zone_events
from tickscope.formats.chrome.sorter import Row, Sorter, with_next
from tickscope.formats.chrome.threads import Threads
from tickscope.formats.chrome.zones import Attributes, thread_time
from tickscope.formats.sink import Sink
from tickscope.model.tables import Track

NEVER = 2**63 - 1
_BATCH_NUMBERS = 3 * 8192
_FARTHEST_MATCH = 64  # levels under the innermost, for an end that names its begin
_TIME, _IS_END, _SITE, _OWNER = 2, 4, 5, 8  # of an edge


class Spans:
    """A family is the id of async events, and empty for those of a thread."""

    def __init__(self, sink: Sink, threads: Threads) -> None:
        self._sink, self._threads = sink, threads
        self._sites = sink.writer.definitions.rows["sites"]
        # track or 0, family, time, turn; is_end, site, records, texts, owner, thread's time
        self._edges = Sorter(4)
        # Of two spans with the same times, the one that began first in the file is the outer.
        self._whole = Sorter(4)  # track, start, -end, turn; site, family, records, texts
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
        described: tuple[int, bytes, bytes],
        thread_ns: int | None,
    ) -> None:
        """The owner is a track, or a process for an async event. An end may have site 0."""
        key = (0 if family else owner, family, time_ns, next(self._turns))
        row = (*key, is_end, *described, owner, thread_ns)
        self._edges.add(row, len(described[1]) + len(described[2]) + len(family))

    def add_whole(
        self, track_id: int, start_ns: int, end_ns: int, described: tuple[int, bytes, bytes]
    ) -> None:
        """The end may be `NEVER`."""
        site_id, records, texts = described
        row = (track_id, start_ns, -end_ns, next(self._turns), site_id, "", records, texts)
        self._whole.add(row, len(records) + len(texts))

    def write(self, first_ns: int, last_ns: int, flows: Flows) -> None:
        for (_, family), edges in groupby(self._edges.drain(), itemgetter(0, 1)):
            self._pair(family, edges)
        sink, attributes, events, zone_id = self._sink, Attributes(self._sink), list[int](), 0
        for meant, spans in groupby(self._whole.drain(), itemgetter(0)):
            lanes = Lanes(self._threads, meant, events)
            for _, start_ns, minus_end_ns, _, site_id, family, records, texts in spans:
                if is_open := minus_end_ns == -NEVER:
                    sink.writer.report("open_zones")
                end_ns = last_ns if is_open else -minus_end_ns
                track_id = lanes.place(start_ns, end_ns, site_id, is_open, family)
                if flows.waiting[0] <= meant:
                    flows.bind(meant, start_ns, track_id)
                if records:
                    attributes.add(zone_id, track_id, records, texts)
                zone_id += 1
                if len(events) >= _BATCH_NUMBERS:
                    sink.zone_events(as_zone_events(events, first_ns))
                    events.clear()
            lanes.finish()
            if lanes.moved:
                sink.writer.report("overlapping_zones", lanes.moved)
        attributes.write()
        sink.zone_events(as_zone_events(events, first_ns))

    def _async_track(self, process_id: int, site_id: int) -> int:
        if (key := (process_id, self._sites[site_id].name)) not in self._async_tracks:
            self._async_tracks[key] = self._threads.add(Track(*key, "fiber"))
        return self._async_tracks[key]

    def _pair(self, family: str, edges: Iterator[Row]) -> None:
        """An id holds across processes. Since they may share ids by chance, the own goes first."""
        stacks: dict[int, list[Row]] = {}  # of begins, by owner; none is empty
        track_ids: dict[int, int] = {}
        early = None

        def end(begin: Row, end_ns: int, records: bytes, texts: bytes) -> None:
            _, _, start_ns, turn, _, site_id, first_records, first_texts, owner, _ = begin
            records, texts = first_records + records, first_texts + texts
            track_id = track_ids[owner] if family else owner
            row = (track_id, start_ns, -end_ns, turn, site_id, family, records, texts)
            self._whole.add(row, len(records) + len(texts))

        for edge, after in with_next(edges):
            begun = stacks.get(owner := edge[_OWNER])
            if not edge[_IS_END]:
                if begun is None:
                    begun = stacks[owner] = []
                    if family:
                        track_ids[owner] = self._async_track(owner, edge[_SITE])
                begun.append(edge)
                if early is None:
                    continue
                edge, early = early, None
            elif after and after[_TIME] == edge[_TIME] and self._is_early(edge, after, begun or []):
                early = edge
                continue
            if not (begun := begun or next(reversed(stacks.values()), None)):
                self._sink.writer.report("unmatched_ends")
                continue
            _, _, time_ns, _, _, site_id, records, texts, _, thread_ns = edge
            is_innermost = not site_id or site_id == begun[-1][_SITE]
            begin = begun.pop(-1 if is_innermost else self._match(begun, site_id))
            if not begun:
                del stacks[begin[_OWNER]]
            if thread_ns is not None and begin[-1] is not None:
                records += thread_time(self._sink, thread_ns - begin[-1])
            end(begin, time_ns, records, texts)
        for begun in stacks.values():
            for begin in begun:
                end(begin, NEVER, b"", b"")

    def _is_early(self, end: Row, after: Row, begun: list[Row]) -> bool:
        """The end of a span of no length may come just before its begin."""
        if not end[_SITE] or after[_IS_END] or after[_OWNER] != end[_OWNER]:
            return False
        name = self._sites[end[_SITE]].name
        return self._sites[after[_SITE]].name == name and self._find(begun, name) is None

    def _find(self, begun: list[Row], name: str) -> int | None:
        for index in range(-1, -1 - min(len(begun), _FARTHEST_MATCH), -1):
            if self._sites[begun[index][_SITE]].name == name:
                return index
        return None

    def _match(self, begun: list[Row], site_id: int) -> int:
        if (index := self._find(begun, self._sites[site_id].name)) is None:
            self._sink.writer.report("mismatched_ends")
        return index or -1
