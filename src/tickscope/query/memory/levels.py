"""How much each pool holds over time: its peak, its use at the end, and its plot."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tickscope.query.lookups import Lookups
from tickscope.query.memory.curve import NO_SPANS, Curve, around, merged, steps
from tickscope.query.memory.lifetimes import ALLOCATIONS, NEVER, Lifetimes
from tickscope.query.statistics import Selection
from tickscope.store.columns import Array, Columns, concatenate, take
from tickscope.store.framing import Frame

SITE_BITS = 0xFFFFFFFF  # of a pool's key; with none set, it stands for all pools of the process

_MOST_SPANS, _SURE_SPANS = 1 << 19, 1 << 12  # for all pools, and for each
_SPAN_BYTES = 48
_SETTLING_NS = 500_000_000  # a live trace may have saved allocations, and not yet their frees
_MOST_DETAIL_CHUNKS = 24
_NO_CHANGES: Columns = {name: np.empty(0, np.int64) for name in ("time_ns", "pool", "bytes")}


def counts_of(rows: Columns) -> Array:
    """How many allocations each row stands for."""
    counts: Array = np.maximum(rows["bytes"] / np.maximum(rows["size"], 1), 1)
    return counts


def describe_pool(lookups: Lookups, key: int) -> dict[str, Any]:
    process_id, site_id = np.array([key >> 32]), np.array([key & SITE_BITS])
    return {
        "pool": lookups.sites.get(site_id, name="name")["name"][0],
        "pid": int(lookups.of_processes(process_id)["pid"][0]),
        "pool_id": f"{key >> 32}.{key & SITE_BITS}",
    }


def _groups(keys: Array) -> Iterator[tuple[int, Array | slice]]:
    """Each distinct key with its places, which stay in order."""
    if len(keys) and keys.min() == keys.max():
        yield int(keys[0]), slice(None)
    elif len(keys):
        order = np.argsort(keys, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[places[0]]), places


def _in_order(changes: Columns) -> Columns:
    return take(changes, np.argsort(changes["time_ns"], kind="stable"))


def _by_curve(changes: Columns) -> Iterator[tuple[int, Array, Array]]:
    for keys in (changes["pool"], changes["pool"] & ~SITE_BITS):
        for key, places in _groups(keys):
            yield key, changes["time_ns"][places], changes["bytes"][places]


class Levels(Lifetimes):
    """Reads chunks by their earliest time, so all that is before the next one's is in order."""

    held_columns = ("pool", "bytes", "alloc_ns")

    def __init__(
        self, lookups: Lookups, selection: Selection, is_live: bool, *, has_plots: bool = False
    ) -> None:
        super().__init__(lookups, selection)
        self.is_live, self._has_plots = is_live, has_plots
        self._curves: dict[int, Curve] = defaultdict(Curve)
        self._made_bytes, self._made = Counter[int](), defaultdict[int, float](float)
        self._unsettled: list[tuple[int, Columns]] = []  # each with its earliest time
        self._free_times: dict[Frame, tuple[int, int]] = {}
        self._allocation_ids: dict[Frame, tuple[int, int]] = {}

    def size_bytes(self) -> int:
        spans = sum(curve.span_count for curve in self._curves.values())
        return super().size_bytes() + _SPAN_BYTES * spans

    def turn_of(self, frame: Frame) -> int:
        # The header of a chunk of frees has no times, so it is looked into first.
        return frame.low if frame.tag == ALLOCATIONS else -NEVER

    def read(self, frame: Frame) -> None:
        if frame.tag == ALLOCATIONS or frame in self._free_times:
            super().read(frame)
        elif len(times := self.frees_in(frame)["free_ns"]):
            self._free_times[frame] = int(times.min()), int(times.max())
            if times.min() <= self.selection.end_ns:
                heapq.heappush(self.waiting, (int(times.min()), frame.offset, frame))
        until_ns = self.reader.end_ns - _SETTLING_NS if self.is_live else NEVER
        self._settle(min(until_ns, self.waiting[0][0]) if self.waiting else until_ns)

    def load(self, frame: Frame) -> Columns:
        rows = super().load(frame)
        if len(ids := rows["allocation_id"]):
            self._allocation_ids[frame] = int(ids[0]), int(ids[-1])
        return rows

    def allocated(self, rows: Columns) -> None:
        is_inside = rows["alloc_ns"] >= self.selection.start_ns
        sizes, counts = rows["bytes"] * is_inside, counts_of(rows) * is_inside
        for key, places in _groups(rows["pool"]):
            for each in (key, key & ~SITE_BITS):
                self._made_bytes[each] += int(sizes[places].sum())
                self._made[each] += float(counts[places].sum())
        self._add(rows["alloc_ns"], rows["pool"], rows["bytes"])

    def freed(self, rows: Columns, frees: Columns) -> None:
        self._add(np.maximum(frees["free_ns"], rows["alloc_ns"]), rows["pool"], -rows["bytes"])

    def _add(self, times: Array, pools: Array, sizes: Array) -> None:
        changes: Columns = {"time_ns": times, "pool": pools, "bytes": sizes}
        if times.max() > self.selection.end_ns:
            changes = take(changes, np.flatnonzero(times <= self.selection.end_ns))
        if len(changes["time_ns"]):
            changes = _in_order(changes)
            self._unsettled.append((int(changes["time_ns"][0]), changes))

    def _settle(self, until_ns: int) -> None:
        due, later = [], []
        for first_ns, changes in self._unsettled:
            if first_ns < until_ns:
                cut = np.searchsorted(changes["time_ns"], until_ns)
                due.append(take(changes, slice(cut)))
                if len(times := changes["time_ns"][cut:]):
                    later.append((int(times[0]), take(changes, slice(cut, None))))
            else:
                later.append((first_ns, changes))
        self._unsettled = later
        most_spans = max(_MOST_SPANS // max(len(self._made), 1), _SURE_SPANS) * self._has_plots
        for key, times, sizes in _by_curve(_in_order(concatenate(due))) if due else ():
            curve = self._curves[key]
            # What came before the range only sets the level at its start.
            if early := int(np.searchsorted(times, self.selection.start_ns, "right")):
                curve.level += int(sizes[:early].sum())
                curve.peak, curve.peak_ns = curve.level, self.selection.start_ns
            if early < len(times):
                curve.extend(times[early:], sizes[early:], most_spans if key & SITE_BITS else 0)

    def _tails(self) -> dict[int, Columns]:
        """The steps that a live trace has saved, but may still add to."""
        pieces = [] if self.waiting else [changes for _, changes in self._unsettled]
        changes = _in_order(concatenate([_NO_CHANGES, *pieces]))
        return {
            key: self._curves[key].next_steps(np.maximum(times, self.selection.start_ns), sizes)
            for key, times, sizes in _by_curve(changes)
        }

    def figures(self) -> dict[int, dict[str, int]]:
        """By the keys of pools and of whole processes."""
        tails, found = self._tails(), {}
        for key in sorted(self._made):
            curve = self._curves[key]
            level, peak, peak_ns = curve.level, curve.peak, curve.peak_ns
            if tail := tails.get(key):
                level = int(tail["last"][-1])
                if (high := int(tail["high"].max())) > peak:
                    peak, peak_ns = high, int(tail["peak_ns"][tail["high"].argmax()])
            found[key] = {
                "peak_bytes": peak,
                "peak_ns": peak_ns,
                "live_bytes": level,
                "allocated_bytes": self._made_bytes[key],
                "allocations": round(self._made[key]),
            }
        return found

    def pools(self) -> list[dict[str, Any]]:
        return [
            describe_pool(self.lookups, key)
            | figures
            | {"process_id": key >> 32, "estimated": key in self.estimated_pools}
            for key, figures in self.figures().items()
            if key & SITE_BITS
        ]

    def plots(self, keys: list[int], start_ns: int, end_ns: int, shift: int) -> list[Columns]:
        tails, plots = self._tails(), []
        for key in keys:
            curve = self._curves.get(key, Curve())
            spans = around(curve.spans, start_ns, end_ns)
            before = int(np.searchsorted(spans["end_ns"], start_ns))
            if shift < curve.shift and len(spans["last"]) > before and not self.waiting:
                inside = self._in_detail(key, take(spans, slice(before, None)))
                spans = concatenate([take(spans, slice(before)), inside])
            spans = around(concatenate([spans, tails.get(key, NO_SPANS)]), start_ns, end_ns)
            parts = [take(spans, slice(1)), merged(take(spans, slice(1, None)), shift)]
            plots.append(concatenate(parts))
        return plots

    def _in_detail(self, key: int, spans: Columns) -> Columns:
        """The single steps of the spans, if few chunks hold them."""
        start_ns, end_ns = int(spans["start_ns"][0]), int(spans["end_ns"][-1])
        during = Selection(start_ns=start_ns, end_ns=end_ns)
        freeing = [
            frame
            for frame, (low, high) in self._free_times.items()
            if low <= end_ns and high >= start_ns
        ]
        if len(freeing) > _MOST_DETAIL_CHUNKS:
            return spans
        ids = times = np.empty(0, np.int64)
        for frees in map(self.frees_in, freeing):
            is_during = during.contains(frees["free_ns"], frees["free_ns"])
            ids = np.append(ids, frees["allocation_id"][is_during])
            times = np.append(times, frees["free_ns"][is_during])
        ids, firsts = np.unique(ids, return_index=True)
        making = [
            frame
            for frame, (low, high) in self._allocation_ids.items()
            if during.overlaps(frame) or ids.searchsorted(low) < ids.searchsorted(high, "right")
        ]
        if len(freeing) + len(making) > _MOST_DETAIL_CHUNKS:
            return spans
        pieces = []
        for rows in map(self.load, making):
            rows = take(rows, np.flatnonzero(rows["pool"] == key))
            made = np.flatnonzero(during.contains(rows["alloc_ns"], rows["alloc_ns"]))
            freed = np.flatnonzero(np.isin(rows["allocation_id"], ids))
            free_ns = times[firsts[np.searchsorted(ids, rows["allocation_id"][freed])]]
            pieces.append({"time_ns": rows["alloc_ns"][made], "bytes": rows["bytes"][made]})
            pieces.append({"time_ns": free_ns, "bytes": -rows["bytes"][freed]})
        changes = _in_order(concatenate([*pieces, _NO_CHANGES]))
        level = int(spans["last"][-1] - changes["bytes"].sum())
        return steps(changes["time_ns"], changes["bytes"], level)
