"""Outlines: events as they look from afar, so that a wide view need not read them.

An outline has a step of 2**shift nanoseconds. In each lane, events shorter than a step merge into
one span if they are less than a step apart and begin in the same cell. Cells lie on a fixed grid,
so a picture does not flicker as it pans.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tickscope.model.tables import STORED
from tickscope.store import _kernels, framing
from tickscope.store.columns import Array, Columns, pack_records, pick, unpack_records
from tickscope.store.framing import Parts
from tickscope.store.zone_layout import SLICE, SPAN

STEPS = 1024  # a stored outline has at most this many in its stretch of time
WIDEST = 62
FAN_OUT = 4
LEAF_WEIGHT = 1 << 18
_CHUNK_WEIGHT = 1 << 13  # opening a chunk costs as much as this many rows
_ROWS_PER_SPAN = 16
_FEWEST_SPANS, _MOST_SPANS = 1 << 10, 1 << 15
_LARGEST_OUTLINE = 1 << 18


class Outlined(NamedTuple):
    """One way to outline a table. An event's value is its duration, unless it has its own."""

    tag: bytes
    table: str
    cell_bits: int  # a cell is 2**cell_bits steps; for zones, wide enough to write a count in
    values: tuple[str, ...]  # the fields of a span that are worth storing
    # The columns that fill these fields of a span. None leaves one at 0.
    owner: str | None = "track_id"
    lane: str | None = "site_id"
    site_id: str | None = "site_id"
    id: str | None = None
    flags: str | None = None
    length: str = "dur_ns"

    @property
    def chunk_tag(self) -> bytes:
        return framing.ZONES if self.table == "zones" else STORED[self.table].tag


_LENGTHS = ("total", "high")

OUTLINED = {
    "zones": Outlined(b"ZONo", "zones", 6, _LENGTHS),
    "frames": Outlined(b"FRAo", "frames", 0, _LENGTHS, "process_id", id="index", flags="open"),
    "plots": Outlined(b"PLOo", "plots", 0, ("total", "low", "high", "first", "last")),
    "messages": Outlined(b"MESo", "messages", 0, ()),
    "images": Outlined(b"IMAo", "images", 0, (), "process_id", None, None),
    "samples": Outlined(b"SAMo", "samples", 0, _LENGTHS, lane="waiting", site_id="stack_id"),
    "waits": Outlined(
        b"WAIo", "waits", 0, _LENGTHS, site_id="holder_id", id="lock_id", flags="open"
    ),
    "holds": Outlined(b"HOLo", "holds", 0, _LENGTHS, id="lock_id", flags="open"),
    "turns": Outlined(b"TURo", "turns", 6, _LENGTHS, "host_id", "depth", "function_id", "track_id"),
    "own_turns": Outlined(
        b"OWNo", "turns", 0, _LENGTHS, "track_id", None, "function_id", "host_id"
    ),
    "tasks": Outlined(b"TASo", "tasks", 6, _LENGTHS, "track_id", None, "function_id", flags="open"),
    "gpu_runs": Outlined(b"GPUo", "gpu_runs", 6, _LENGTHS, lane="lane", id="gpu_zone_id"),
    "runs": Outlined(b"RUNo", "cpu_slices", 0, _LENGTHS, lane=None, site_id=None),
    "cores": Outlined(b"CORo", "cpu_slices", 0, _LENGTHS, "cpu", None, "track_id"),
    "off_cpu": Outlined(b"OFFo", "off_cpu", 0, _LENGTHS, lane="state", site_id=None),
    "ran": Outlined(
        b"RANo", "cpu_times", 0, _LENGTHS, "track_id", None, None, "dur_ns", length="run_ns"
    ),
    "queued": Outlined(
        b"QUEo", "cpu_times", 0, _LENGTHS, "track_id", None, None, "dur_ns", length="ready_ns"
    ),
}

_VALUES = ("total", "low", "high", "first", "last")
_SWITCHES = ("open", "waiting")
_IN_ORDER = ("frames", "messages", "runs", "off_cpu")  # within each lane
_PLAIN = ("start_ns", "count", "id", "owner", "lane", "site_id", "flags")


def slices_of(name: str, columns: Columns) -> tuple[Array, ...]:
    """Stored rows as the arguments of `Outline.add`."""
    kind = OUTLINED[name]
    starts = columns[STORED[kind.table].key]
    slices = np.zeros(len(starts), SLICE)
    lengths = columns.get(kind.length, columns.get("weight_ns", 0))
    slices["start_ns"], slices["end_ns"] = starts, starts + np.maximum(lengths, 0)
    for part in ("owner", "lane", "site_id", "id", "flags"):
        if column := getattr(kind, part):
            slices[part] = columns[column] != 0 if column in _SWITCHES else columns[column]
    if "value" in columns:
        return slices, np.ascontiguousarray(columns["value"], np.float64)
    if name not in _IN_ORDER and (starts[1:] < starts[:-1]).any():
        slices = pick(slices, np.argsort(starts, kind="stable"))  # spans merge in the order given
    return (slices,)


def spans_of(outline: _kernels.Outline) -> Array:
    return np.frombuffer(outline.export(), SPAN)


def lane_keys(spans: Array) -> Array:
    keys: Array = spans["owner"].astype(np.int64) << 32 | spans["lane"]
    return keys


def by_lane(spans: Array) -> Array:
    """A copy that is sorted by owner and lane, and then by time."""
    return pick(spans, np.lexsort((spans["start_ns"], lane_keys(spans))))


def merged(spans: Array, shift: int, cell_bits: int = 0) -> Array:
    """For spans that have been given other owners or lanes."""
    outline = _kernels.Outline(shift, cell_bits)
    outline.merge(by_lane(spans))
    return spans_of(outline)


def _stored_layout(table: str) -> np.dtype[np.void]:
    value_type = np.float64 if table == "plots" else np.int64
    numbers = [(name, np.int64) for name in (*_PLAIN, "dur_ns", "peak_after_ns")]
    values: list[Any] = [(name, value_type) for name in OUTLINED[table].values]
    return np.dtype(numbers + values)


def pack(table: str, spans: Array, shift: int) -> Parts:
    """What a lone event's other fields imply is stored as zero."""
    spans = pick(spans, np.argsort(lane_keys(spans), kind="stable"))
    records, is_merged = np.zeros(len(spans), _stored_layout(table)), spans["count"] > 1
    for name in _PLAIN:
        records[name] = spans[name]
    records["dur_ns"] = spans["end_ns"] - spans["start_ns"]
    for name in OUTLINED[table].values:
        is_implied = ~is_merged if table != "plots" or name != "high" else False
        records[name] = np.where(is_implied, 0, spans[name])
    if table == "frames":
        records["peak_after_ns"] = spans["peak_ns"] - spans["start_ns"]
    else:
        records["id"][is_merged] = 0
    return {"shift": bytes([shift]), **pack_records("spans", records)}


def unpack(table: str, parts: Parts) -> tuple[Array, int]:
    records = unpack_records("spans", parts, _stored_layout(table))
    spans, is_merged = np.zeros(len(records), SPAN), records["count"] > 1
    for name in _PLAIN:
        spans[name] = records[name]
    spans["end_ns"] = records["start_ns"] + records["dur_ns"]
    spans["peak_ns"] = records["start_ns"] + records["peak_after_ns"]
    lone = records["high" if table == "plots" else "dur_ns"]
    for name in _VALUES:
        stored = records[name] if name in OUTLINED[table].values else 0
        spans[name] = np.where(is_merged, stored, lone)
    return spans, min(int.from_bytes(parts.get("shift", b"")[:1]), WIDEST)


def shift_for(length_ns: int) -> int:
    return min((max(length_ns, 0) // STEPS).bit_length(), WIDEST)


@dataclass
class _Draft:
    """An outline that is still growing. It gets coarser as its stretch of time gets longer."""

    cell_bits: int
    shift: int = 0
    low: int = 2**63 - 1
    high: int = -(2**63)
    rows: int = 0
    chunks: int = 0
    children: int = 0
    outline: _kernels.Outline | None = field(init=False)  # None once it is too large to help

    def __post_init__(self) -> None:
        self.outline = _kernels.Outline(0, self.cell_bits, seals_first=True)

    def grow(self, low: int, high: int, rows: int, chunks: int, shift: int = 0) -> None:
        self.low, self.high = min(self.low, low), max(self.high, high)
        self.rows, self.chunks = self.rows + rows, self.chunks + chunks
        self.children += 1
        self._coarsen(max(shift, shift_for(self.high - self.low)))

    def shrink(self, most: int) -> None:
        coarsest = min(max(self.high - self.low, 0).bit_length(), WIDEST)
        while self.outline is not None and self.outline.size() > most and self.shift < coarsest:
            self._coarsen(self.shift + 1)
        if self.outline is not None and self.outline.size() > _LARGEST_OUTLINE:
            self.outline = None

    def _coarsen(self, shift: int) -> None:
        if shift > self.shift and self.outline is not None:
            spans, self.shift = self.outline.export(), shift
            self.outline = _kernels.Outline(shift, self.cell_bits, seals_first=True)
            self.outline.merge(spans)


class Finished(NamedTuple):
    parts: Parts
    chunks: int
    bounds: tuple[int, int]


class OutlineWriter:
    """Outlines a few chunks at a time, and then those outlines four at a time."""

    def __init__(self, table: str, leaf_weight: int = LEAF_WEIGHT) -> None:
        self._table, self._leaf_weight = table, leaf_weight
        self._drafts = [self._new_draft()]

    def begin_chunk(self, low: int, high: int) -> None:
        self._drafts[0].grow(low, high, 0, 1)

    def add(self, slices: Array, *values: Array) -> None:
        leaf = self._drafts[0]
        leaf.rows += len(slices)
        if leaf.outline is not None:
            leaf.outline.add(slices, *values)

    def take_finished(self, *, is_last: bool = False) -> Iterator[Finished]:
        leaf = self._drafts[0]
        if not is_last and leaf.rows + leaf.chunks * _CHUNK_WEIGHT < self._leaf_weight:
            return
        for level, draft in enumerate(self._drafts):
            if level and draft.children < FAN_OUT and not is_last:
                return
            self._drafts[level] = self._new_draft()
            draft.shrink(min(max(draft.rows // _ROWS_PER_SPAN, _FEWEST_SPANS), _MOST_SPANS))
            spans = None if draft.outline is None else spans_of(draft.outline)
            if spans is not None and draft.children > 1:
                reach = int(spans["start_ns"].min(initial=draft.low))
                parts = pack(self._table, spans, draft.shift)
                yield Finished(parts, draft.chunks, (reach, draft.high))
            if level + 1 == len(self._drafts):
                if is_last:
                    return
                self._drafts.append(self._new_draft())
            if draft.chunks:
                self._pass_up(draft, spans, self._drafts[level + 1])

    def _new_draft(self) -> _Draft:
        return _Draft(OUTLINED[self._table].cell_bits)

    @staticmethod
    def _pass_up(draft: _Draft, spans: Array | None, parent: _Draft) -> None:
        parent.grow(draft.low, draft.high, draft.rows, draft.chunks, draft.shift)
        if spans is None or parent.outline is None:
            parent.outline = None
        else:
            parent.outline.merge(spans)
