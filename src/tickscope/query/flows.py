"""The flows that a window or a zone has, and the zones at their ends."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.groups import run_starts
from tickscope.query.lookups import Lookups
from tickscope.query.statistics import as_rows
from tickscope.query.timeline import Timeline
from tickscope.query.zones.details import place_of
from tickscope.store.cache import Cache
from tickscope.store.columns import Array, Columns, concatenate, take
from tickscope.store.framing import Frame
from tickscope.store.outlines import WIDEST, lane_keys
from tickscope.store.pyramid import Node

MOST_ARROWS = 240
_FEW_ARROWS = 60  # so few are never thinned
_CELLS = 256  # about this many to a window, before thinning goes further
_MOST_LISTED = 50
_CACHE_BYTES = 96 << 20
_CHUNK_WEIGHT, _MOST_WEIGHT = 1 << 12, 3 << 19  # in rows, for one answer
_LEAD_IN_NS, _LEAD_IN_CHUNKS = 10**9, 8  # how far an arrival may lie before its zone
_NONE: Columns = {name: np.empty(0, np.int64) for name in STORED["flows"].columns.split()}


class Sight(NamedTuple):
    """The tracks on screen, and those scrolled off it."""

    shown: Collection[int]
    above: Collection[int] = ()
    below: Collection[int] = ()

    def sees(self, from_ids: Array, to_ids: Array) -> Array:
        # Two ends add up to 3 or more if one is shown, or if they lie on either side.
        known = np.array(sorted({*self.shown, *self.above, *self.below}), np.int64)
        sides = np.zeros(len(known) + 1, np.int8)
        for side, track_ids in ((1, self.above), (2, self.below), (4, self.shown)):
            sides[np.searchsorted(known, list(track_ids))] = side
        known = np.append(known, -1)

        def side_of(track_ids: Array) -> Array:
            places = np.searchsorted(known[:-1], track_ids)
            return np.where(known[places] == track_ids, sides[places], 0)

        is_seen: Array = side_of(from_ids) | side_of(to_ids) >= 3
        return is_seen


def _cells(flows: Columns, start_ns: int, end_ns: int, shift: int) -> Array:
    """By the end that is in sight. The grid is fixed, so the choice is steady during a pan."""
    starts, ends = flows["from_ns"], flows["to_ns"]
    arriving = np.where(ends <= end_ns, ends >> shift << 2 | 1, 2)
    return np.where(starts >= start_ns, starts >> shift << 2, arriving)


def _thinned(flows: Columns, start_ns: int, end_ns: int, shift: int) -> Columns:
    """The first for each kind, pair of tracks and cell, with cells as wide as it takes."""
    while True:
        cells = _cells(flows, start_ns, end_ns, shift)
        keys = [flows[name] for name in ("site_id", "from_track_id", "to_track_id")] + [cells]
        order = np.lexsort((flows["to_ns"], flows["from_ns"], *keys))
        flows = take(flows, order[run_starts(*(key[order] for key in keys))])
        if (count := len(flows["from_ns"])) <= MOST_ARROWS:
            return flows
        if shift >= min((end_ns - start_ns).bit_length(), WIDEST):
            return take(flows, np.arange(MOST_ARROWS) * count // MOST_ARROWS)
        shift += 1


class Flows:
    """An answer reads a bounded number of rows. Past that it samples chunks, and estimates."""

    def __init__(self, lookups: Lookups, timeline: Timeline) -> None:
        self._lookups, self._reader, self._timeline = lookups, lookups.reader, timeline
        self._frames = self._reader.frames(STORED["flows"].tag)
        self._headers = np.empty((0, 3), np.int64)
        self._cache = Cache(_CACHE_BYTES)

    def in_window(self, start_ns: int, end_ns: int, sight: Sight) -> dict[str, Any]:
        """Those that start, arrive or are under way in it, thinned to what can be told apart."""
        shift = ((end_ns - start_ns) // _CELLS).bit_length()
        frames, scale = self._chunks(start_ns, end_ns)
        count, few, thin = 0, [_NONE], [_NONE]
        for flows in map(self._load, frames):
            sources, targets = flows["from_track_id"], flows["to_track_id"]
            pairs = run_starts(sources, targets)
            is_seen = np.repeat(
                sight.sees(sources[pairs], targets[pairs]), np.diff(pairs, append=len(sources))
            )
            is_seen &= (flows["from_ns"] <= end_ns) & (flows["to_ns"] >= start_ns)
            seen = flows if is_seen.all() else take(flows, np.flatnonzero(is_seen))
            if (count := count + len(seen["from_ns"])) <= _FEW_ARROWS:
                few.append(seen)
            keys = (seen[name] for name in ("site_id", "from_track_id", "to_track_id"))
            thin.append(take(seen, run_starts(*keys, _cells(seen, start_ns, end_ns, shift))))
        is_few = count <= _FEW_ARROWS
        shown = concatenate(few) if is_few else _thinned(concatenate(thin), start_ns, end_ns, shift)
        return {"flows": self._describe(shown), "count": round(count * scale), "exact": scale == 1}

    def of_zone(self, zone: dict[str, int]) -> dict[str, Any]:
        """`cause` is the last to arrive on its track before it, which may be long before."""
        track_id, start_ns = zone["track_id"], zone["start_ns"]
        end_ns = start_ns + zone["dur_ns"]
        frames, scale = self._chunks(start_ns, end_ns)
        answer: dict[str, Any] = {"exact": scale == 1}
        for side, name in (("from", "leaving"), ("to", "arriving")):
            count, first = 0, _NONE
            for flows in self._at(frames, side, track_id, start_ns, end_ns):
                count, first = count + len(flows["from_ns"]), concatenate([first, flows])
                order = np.lexsort((first["to_ns"], first[f"{side}_ns"]))
                first = take(first, order[:_MOST_LISTED])
            answer |= {name: self._describe(first), f"{name}_count": round(count * scale)}
        answer["cause"] = cause = self._last_arrival(track_id, start_ns)
        if cause and not self._timeline.stacks_at(cause["to_ns"], [track_id]).size:
            led_to = self._next_zone(track_id, cause["to_ns"])
            if led_to and led_to["zone_id"] == zone["zone_id"]:
                answer["arriving"].insert(0, cause)
                answer["arriving_count"] += 1
        return answer

    def zone_at(self, track_id: int, time_ns: int, *, is_arrival: bool) -> dict[str, int] | None:
        """Work usually arrives a moment before its first zone, so an arrival leads to that."""
        if len(stack := self._timeline.stacks_at(time_ns, [track_id])):
            return place_of(stack[-1])
        zone = self._next_zone(track_id, time_ns) if is_arrival else None
        last = zone and self._last_arrival(track_id, zone["start_ns"])
        return zone if last and last["to_ns"] == time_ns else None

    def _next_zone(self, track_id: int, time_ns: int) -> dict[str, int] | None:
        """The first outermost one, apart from imports and collections."""
        pyramid, last_ns = self._timeline.pyramids["zones"], time_ns + _LEAD_IN_NS

        def is_near(spans: Array, edge: str) -> Array:
            is_due: Array = (spans[edge] >= time_ns) & (spans["start_ns"] <= last_ns)
            is_due &= lane_keys(spans) == track_id << 32
            return is_due

        def may_hold(node: Node) -> bool:
            return bool(is_near(pyramid.digest_of(node), "end_ns").any())

        chunks = islice(pyramid.find_chunks(may_hold, backwards=False), _LEAD_IN_CHUNKS)
        batches = (self._reader.replay(chunk, rows=False).slices for chunk in chunks)
        for slices in chain(batches, [self._reader.unended_slices()]):
            places = np.flatnonzero(is_near(slices, "start_ns"))
            kinds = self._lookups.sites.get(slices["site_id"][places], kind="kind")["kind"]
            for place in places[(kinds != "gc") & (kinds != "import")][:1]:
                return place_of(slices[place])
        return None

    def _last_arrival(self, track_id: int, before_ns: int) -> dict[str, Any] | None:
        (lows, highs, rows), time_ns = self._read_headers().T, before_ns - 1
        places = np.flatnonzero(lows <= time_ns)
        places = places[np.argsort(-np.minimum(highs[places], time_ns), kind="stable")]
        last = _NONE
        for place in places[np.cumsum(rows[places] + _CHUNK_WEIGHT) <= _MOST_WEIGHT]:
            if (last["to_ns"] >= highs[place]).any():
                break
            for flows in self._at([self._frames[place]], "to", track_id, -(2**63), time_ns):
                last = concatenate([last, flows])
                last = take(last, last["to_ns"].argmax(keepdims=True))
        for flow in self._describe(last):
            # On a lane, it may have been for the task before.
            times = np.array([flow["to_ns"], before_ns])
            tasks = self._lookups.name_tasks(np.full(2, track_id), times, np.empty(2, object))
            return flow if tasks[0] == tasks[1] else None
        return None

    def _at(
        self, frames: list[Frame], side: str, track_id: int, start_ns: int, end_ns: int
    ) -> Iterator[Columns]:
        for flows in map(self._load, frames):
            times = flows[f"{side}_ns"]
            is_here = (flows[f"{side}_track_id"] == track_id) & (times >= start_ns)
            if len(places := np.flatnonzero(is_here & (times <= end_ns))):
                yield take(flows, places)

    def _read_headers(self) -> Array:
        if new := self._frames[len(self._headers) :]:
            added = [(frame.low, frame.high, frame.rows) for frame in new]
            self._headers = np.vstack([self._headers, added])
        return self._headers

    def _chunks(self, start_ns: int, end_ns: int) -> tuple[list[Frame], float]:
        """Those to read, and the number of rows that each of theirs stands for."""
        lows, highs, rows = self._read_headers().T
        places = chosen = np.flatnonzero((lows <= end_ns) & (highs >= start_ns))
        stride = 1
        while (rows[chosen] + _CHUNK_WEIGHT).sum() > _MOST_WEIGHT and len(chosen) > 1:
            stride *= 2
            kept = chosen[chosen % stride == 0]
            chosen = kept if len(kept) else chosen[::2]
        scale = rows[places].sum() / max(rows[chosen].sum(), 1) if stride > 1 else 1
        return [self._frames[place] for place in chosen], float(scale)

    def _load(self, frame: Frame) -> Columns:
        """In an order in which thinning only has to find runs."""

        def make() -> Columns:
            flows = self._reader.rows("flows", frame)
            keys = ("from_ns", "site_id", "to_track_id", "from_track_id")
            return take(flows, np.lexsort([flows[name] for name in keys]))

        return self._cache.get(frame.offset, make, lambda flows: 8 * len(flows) * frame.rows)

    def _describe(self, flows: Columns) -> list[dict[str, Any]]:
        columns = {**flows, **self._lookups.sites.get(flows["site_id"], kind="name")}
        for side in ("from", "to"):
            track = self._lookups.of_tracks(flows[f"{side}_track_id"], flows[f"{side}_ns"])
            columns |= {f"{side}_track": track["track"], f"{side}_pid": track["pid"]}
            columns[f"{side}_process_id"] = track["process_id"]
        return as_rows(columns)
