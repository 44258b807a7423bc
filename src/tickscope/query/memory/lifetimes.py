"""Joins allocations with their frees, a chunk at a time, for every query about memory.

Only rows that are not yet freed are held. Past a budget, a chunk's rows shrink to a bit each, and
are read again when they are needed.
"""

import heapq
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from functools import lru_cache

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups
from tickscope.query.statistics import Selection
from tickscope.store.columns import Array, Columns, take
from tickscope.store.framing import Frame

ALLOCATIONS, FREES = STORED["allocations"].tag, STORED["frees"].tag
NEVER = 2**63 - 1

_MOST_HELD_BYTES = 64 << 20
_LARGEST = 1 << 48  # more is a failed allocation or damage, and would overflow the sums


def _by_id(rows: Columns) -> Columns:
    ids = rows["allocation_id"]
    return rows if (ids[1:] > ids[:-1]).all() else take(rows, np.unique(ids, return_index=True)[1])


class _Ranges:
    """Ranges of ids, numbered as they come."""

    def __init__(self) -> None:
        self._bounds, self._count = np.empty((2, 64), np.int64), 0

    def append(self, low: int, high: int) -> None:
        if self._count == self._bounds.shape[1]:
            self._bounds = np.hstack([self._bounds, self._bounds])
        self._bounds[:, self._count] = low, high
        self._count += 1

    def change(self, number: int, low: int, high: int) -> None:
        self._bounds[:, number] = low, high

    def meeting(self, low: int, high: int) -> Array:
        lows, highs = self._bounds[:, : self._count]
        return np.flatnonzero((lows <= high) & (highs >= low))

    def holding(self, sorted_ids: Array) -> list[int]:
        numbers = self.meeting(sorted_ids[0], sorted_ids[-1]) if len(sorted_ids) else sorted_ids
        lows, highs = self._bounds[:, numbers]
        holds = np.searchsorted(sorted_ids, lows) < np.searchsorted(sorted_ids, highs, "right")
        found: list[int] = numbers[holds].tolist()
        return found


class Block:
    """The wanted rows of one chunk of allocations, by id, until they are freed."""

    def __init__(self, number: int, frame: Frame, rows: Columns) -> None:
        self.number, self.frame, self.rows = number, frame, rows
        self.is_live = np.ones(len(rows["row"]), bool)
        self.summary: Columns | None = None  # for a query to keep, until a row is freed
        self.live_bits = np.empty(0, np.uint8)

    def size_bytes(self) -> int:
        return 8 * len(self.rows) * len(self.is_live)

    def keep(self, rows: Columns, places: Array) -> None:
        self.rows, self.is_live = take(rows, places), np.ones(len(places), bool)

    def put_away(self) -> None:
        bits = np.zeros(self.frame.rows, bool)
        bits[self.rows["row"][self.is_live]] = True
        self.rows, self.live_bits = {}, np.packbits(bits)
        self.is_live = np.empty(0, bool)


class Lifetimes(ABC):
    """Besides what is stored, a row has `bytes`, which a sampled one stands for, and a `pool`,
    which is `process_id << 32 | site_id`. A track is selected by what it allocated."""

    held_columns: tuple[str, ...]

    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        self.lookups, self.reader, self.selection = lookups, lookups.reader, selection
        self.site_ids: Array | None = None  # of the wanted pools, if not all are
        self.estimated_pools: set[int] = set()
        self.blocks: dict[int, Block] = {}
        self.waiting: list[tuple[int, int, Frame]] = []  # a heap, by turn and offset
        self._seen, self._done = {ALLOCATIONS: 0, FREES: 0}, 0
        self._held: OrderedDict[int, Block] = OrderedDict()
        self._held_bytes = self._block_count = 0
        self._block_ids, self._passed_ids = _Ranges(), _Ranges()
        self._passed: list[Frame] = []
        reader = self.reader
        self.frees_in = lru_cache(2)(lambda frame: _by_id(reader.rows("frees", frame)))

    def advance(self, seconds: float) -> float:
        deadline = time.monotonic() + seconds
        for tag, seen in self._seen.items():
            frames = self.reader.frames(tag)
            for frame in frames[seen:]:
                if tag == FREES or self.wants_chunk(frame):
                    heapq.heappush(self.waiting, (self.turn_of(frame), frame.offset, frame))
            self._seen[tag] = len(frames)
        while self.waiting:
            self.read(heapq.heappop(self.waiting)[2])
            self._done += 1
            if time.monotonic() > deadline:
                break
        return self._done / (self._done + len(self.waiting)) if self.waiting else 1.0

    @property
    def is_estimate(self) -> bool:
        return bool(self.estimated_pools)

    def is_stale(self) -> bool:
        return False

    def size_bytes(self) -> int:
        return self._held_bytes

    def wants_chunk(self, frame: Frame) -> bool:
        return frame.low <= self.selection.end_ns

    def turn_of(self, frame: Frame) -> int:
        return 0

    def wants(self, rows: Columns) -> Array:
        is_wanted: Array = rows["alloc_ns"] <= self.selection.end_ns
        if self.site_ids is not None:
            is_wanted &= np.isin(rows["site_id"], self.site_ids)
        return is_wanted & self.selection.has_tracks(rows["track_id"], rows["alloc_ns"])

    def allocated(self, rows: Columns) -> None:  # noqa: B027
        """With all their columns."""

    @abstractmethod
    def freed(self, rows: Columns, frees: Columns) -> None:
        """Row for row; `rows` have only the `held_columns`."""

    def read(self, frame: Frame) -> None:
        if frame.tag == ALLOCATIONS:
            self._add_block(frame)
            return
        self._passed.append(frame)
        self._passed_ids.append(frame.low, frame.high)
        if len(self._block_ids.meeting(frame.low, frame.high)):
            frees = self.frees_in(frame)
            for number in self._block_ids.holding(frees["allocation_id"]):
                self._match(self.blocks[number], frees)

    def unfreed(self, block: Block) -> Columns:
        return take(self._hold(block), np.flatnonzero(block.is_live))

    def load(self, frame: Frame) -> Columns:
        """The wanted rows of a chunk of allocations."""
        rows = dict(self.reader.rows("allocations", frame))
        weights, track_ids = rows.get("weight", 0), rows["track_id"]
        # Neighbours mostly share their track.
        firsts = np.flatnonzero(np.diff(track_ids, prepend=track_ids[:1] - 1))
        processes = self.lookups.table("tracks").get(track_ids[firsts], id="process_id")["id"]
        rows |= {
            "row": np.arange(len(track_ids)),
            "bytes": np.clip(np.where(weights > 0, weights, rows["size"]), 0, _LARGEST),
            "pool": np.repeat(processes << 32, np.diff(firsts, append=len(track_ids)))
            | rows["site_id"],
        }
        is_wanted = self.wants(rows)
        self.estimated_pools.update(np.unique(rows["pool"][is_wanted & (weights > 0)]).tolist())
        return _by_id(rows if is_wanted.all() else take(rows, np.flatnonzero(is_wanted)))

    def _narrowed(self, rows: Columns) -> Columns:
        return {name: rows[name] for name in ("allocation_id", "row", *self.held_columns)}

    def _add_block(self, frame: Frame) -> None:
        rows = self.load(frame)
        if not len(ids := rows["allocation_id"]):
            return
        self.allocated(rows)
        block = Block(self._block_count, frame, self._narrowed(rows))
        self._block_count += 1
        self.blocks[block.number] = block
        self._block_ids.append(ids[0], ids[-1])
        self._hold(block)
        # A free may also have been saved before its allocation.
        for number in self._passed_ids.holding(ids):
            if block.number in self.blocks:
                self._match(block, self.frees_in(self._passed[number]))

    def _hold(self, block: Block) -> Columns:
        if not block.rows:
            rows = self._narrowed(self.load(block.frame))
            block.keep(rows, np.flatnonzero(np.unpackbits(block.live_bits)[rows["row"]]))
        if block.number not in self._held:
            self._held[block.number] = block
            self._held_bytes += block.size_bytes()
        self._held.move_to_end(block.number)
        while self._held_bytes > _MOST_HELD_BYTES and len(self._held) > 1:
            oldest = self._held.popitem(last=False)[1]
            self._held_bytes -= oldest.size_bytes()
            oldest.put_away()
        return block.rows

    def _match(self, block: Block, frees: Columns) -> None:
        rows = self._hold(block)
        ids, freed_ids = rows["allocation_id"], frees["allocation_id"]
        if len(ids):  # unless the chunk was damaged since
            first = np.searchsorted(freed_ids, ids[0])
            near = freed_ids[first : np.searchsorted(freed_ids, ids[-1], "right")]
            is_dense = int(ids[-1]) - int(ids[0]) == len(ids) - 1
            places = near - ids[0] if is_dense else np.searchsorted(ids, near)
            matches = np.flatnonzero((ids[places] == near) & block.is_live[places])
            if not len(matches):
                return
            block.is_live[places[matches]], block.summary = False, None
            self.freed(take(rows, places[matches]), take(frees, first + matches))
        if np.count_nonzero(block.is_live) * 2 <= len(ids):
            self._shrink(block)

    def _shrink(self, block: Block) -> None:
        self._held_bytes -= block.size_bytes()
        block.keep(block.rows, np.flatnonzero(block.is_live))
        self._held_bytes += block.size_bytes()
        if len(ids := block.rows["allocation_id"]):
            self._block_ids.change(block.number, ids[0], ids[-1])
        else:
            self._block_ids.change(block.number, NEVER, -NEVER)
            del self.blocks[block.number], self._held[block.number]
