"""Takes batches of columns from any source, and writes them as self-contained segments."""

import contextlib
from collections.abc import Iterator
from io import FileIO
from typing import Any, Protocol, Self

import numpy as np

from tickscope.model.problems import PROBLEMS
from tickscope.model.tables import LONGEST_TEXT, REFERENCES, STORED, Definition, Note, Problem
from tickscope.store import _kernels, framing, sources, zone_chunks, zone_layout
from tickscope.store.columns import Array, Columns, Texts, concatenate, pack_columns, take
from tickscope.store.definitions import Definitions
from tickscope.store.log import Log, StoppedError
from tickscope.store.outlines import LEAF_WEIGHT, OUTLINED, OutlineWriter, slices_of
from tickscope.store.reader import TraceReader
from tickscope.store.summaries import RollUp, Summary

CHUNK_EVENTS = 1 << 16
SEGMENT_ZONES = 1 << 22
_SEGMENT_BYTES = 16 << 20
_SEGMENT_FRAMES = 2048
_LARGEST_TALLY = 1 << 20
_CHUNK_TEXT_BYTES = 4 << 20
_MOST_DETAILS = 20
_FEW_IDS, _MANY_IDS = 250, 1000
_ID_GAP = 1 << 16
_EVENTS_IN_CACHE = 4096


class Watcher(Protocol):
    """Sees what is written. It may report problems."""

    def on_zones(self, rows: Array) -> None: ...
    def on_rows(self, table: str, columns: Columns) -> None: ...
    def on_definition(self, row_id: int, row: Definition) -> None: ...


class TraceWriter:
    """Every `flush` leaves the file a consistent picture of all tracks up to that moment."""

    def __init__(
        self,
        file: FileIO,
        path: str,
        *,
        max_bytes: int = 0,
        segment_zones: int = SEGMENT_ZONES,
        leaf_weight: int = LEAF_WEIGHT,
    ) -> None:
        self._log = Log(file, path, max_bytes)
        self._segment_zones = segment_zones
        self._chunk_rows = min(CHUNK_EVENTS, segment_zones * 2, max_bytes // 64 or CHUNK_EVENTS)
        self.definitions = Definitions()
        self.nesting = _kernels.Nesting(b"", 0)
        self._tally, self._roll_up = _kernels.Tally(), RollUp()
        self._zones_in_segment = 0
        self._events: list[Array] = []
        self._rows = np.empty(_EVENTS_IN_CACHE, zone_layout.ROW)
        self._slices = np.empty(_EVENTS_IN_CACHE, zone_layout.SLICE)
        self._leaf_weight, self._may_roll = leaf_weight, True
        self._outlines = {table: OutlineWriter(table, leaf_weight) for table in OUTLINED}
        self._batches: dict[str, list[Columns]] = {}
        self._problem_ids: dict[str, dict[str, int]] = {}
        self.pending = 0
        self.watcher: Watcher | None = None
        self.most_notes: dict[str, int] = {}  # by key; beyond that, the oldest makes way

    @classmethod
    def create(cls, path: str, **limits: int) -> Self:
        """Raises FileExistsError rather than overwrite."""
        writer = cls(FileIO(path, "xb"), path, **limits)
        try:
            writer._log.begin_file()
        except StoppedError:
            writer._log.close()
            raise
        return writer

    @classmethod
    def resume(cls, reader: TraceReader, **limits: int) -> Self:
        """Go on after the last whole frame of an unfinished trace, in a new segment."""
        writer = cls(FileIO(reader.path, "r+b"), reader.path, **limits)
        writer.definitions, writer.nesting = Definitions(reader.definitions), reader.final_state()
        for row_id, problem in reader.definitions["problems"].items():
            writer._problem_ids.setdefault(problem.kind, {})[problem.detail] = row_id
        next_segment = max(reader.segments, default=-1) + 1
        writer._log.continue_file(reader.intact_bytes, reader.salt, next_segment)
        return writer

    @classmethod
    def before_segment(cls, file: FileIO, reader: TraceReader, number: int) -> Self:
        """Writes a file header and one segment, which that segment of the reader's can follow."""
        writer = cls(file, str(file.name))
        writer.definitions, writer._may_roll = Definitions(reader.definitions), False
        writer._log.continue_file(0, reader.salt, number - 1)
        writer._log.begin_file()
        return writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Lets go of the file, whether or not the trace was finished."""
        self._log.close()

    @property
    def size(self) -> int:
        return self._log.size

    @property
    def place(self) -> tuple[int, int]:
        """The present segment, and how many frames it has."""
        return self._log.segment, len(self._log.frames)

    def define(self, table: str, row_id: int, row: Definition) -> None:
        self.definitions.put(table, row_id, row := self._shortened(row))
        if self.watcher is not None:
            self.watcher.on_definition(row_id, row)

    def define_late(self, table: str, row_id: int, row: Definition) -> None:
        """For one whose rows may be written already."""
        self.definitions.put(table, row_id, self._shortened(row))
        self.definitions.require(table, [row_id])

    def _shortened(self, row: Definition) -> Definition:
        for value in row:
            if type(value) is str and len(value) > LONGEST_TEXT:
                self.report("cut_texts")
                cut: list[Any] = [
                    each[:LONGEST_TEXT] if type(each) is str else each for each in row
                ]
                return type(row)(*cut)
        return row

    def note(self, key: str, value: str | float | None) -> None:
        notes = self.definitions.rows["notes"]
        row_id = len(notes) + 1
        if key in self.most_notes:
            alike = [each for each, note in notes.items() if note.key == key]
            if len(alike) >= self.most_notes[key]:
                del notes[row_id := alike[0]]
        self.define("notes", row_id, Note(key, value))

    def report(
        self, kind: str, count: int = 1, detail: str = "", *, is_total: bool = False
    ) -> None:
        """Count a problem. Past a few distinct details, the rest of a kind share one row."""
        problems, ids = self.definitions.rows["problems"], self._problem_ids.setdefault(kind, {})
        if not count:
            return
        if not detail or (detail not in ids and len(ids) >= _MOST_DETAILS):
            detail = PROBLEMS[kind]
        row_id = ids.setdefault(detail, len(problems) + 1)
        before = problems[row_id].total if row_id in problems else 0
        if (total := count if is_total else before + count) != before:
            self.define("problems", row_id, Problem(kind, total, detail))

    def add_zone_events(self, events: Array) -> None:
        if len(events):
            self._events.append(events)
            self.pending += len(events)

    def add_rows(self, table: str, columns: Columns) -> None:
        if rows := len(columns[STORED[table].key]):
            self._batches.setdefault(table, []).append(columns)
            # An image or a long text takes the memory of hundreds of rows.
            self.pending += rows + (_text_bytes(columns) >> (7 if table == "images" else 9))

    def take_rows(self) -> dict[str, Columns]:
        """Those that wait for a flush, which then will not write them."""
        batches, self._batches = self._batches, {}
        return {table: concatenate(pieces) for table, pieces in batches.items()}

    def add_source(self, source: sources.Source) -> None:
        self._prepare_frame()
        key = sources.key_of(source.path)
        self._log.append(framing.SOURCE, sources.pack(source), bounds=(key, key))

    def flush(self) -> None:
        """Raises StoppedError when there is no more room. Only `abort` may follow that."""
        events, self._events, self.pending = self._events, [], 0
        for table, rows in self.take_rows().items():
            for columns in self._split(table, rows):
                self._write_rows(table, columns)
        if events:
            # As bytes, since NumPy copies structured arrays field by field.
            joined = (
                events[0]
                if len(events) == 1
                else np.frombuffer(b"".join(piece.data for piece in events), zone_layout.EVENT)
            )
            count = -(-len(joined) // self._chunk_rows)
            for chunk in np.array_split(joined, count) if count > 1 else [joined]:
                self._write_zones(chunk)
        if self.definitions.any_due():
            self._prepare_frame()

    def begin_stretch(self) -> int:
        """Begins a segment that no summary or outline reaches back across. Returns its offset."""
        self._prepare_frame(may_roll=False)
        self._sum_up()
        self._log.end_segment()
        self._roll_up, offset = RollUp(), self.size
        self._outlines = {table: OutlineWriter(table, self._leaf_weight) for table in OUTLINED}
        self._prepare_frame()
        return offset

    def move_to(self, file: FileIO, shift: int) -> None:
        self._log.move_to(file, shift)

    def close(self, end_ns: int) -> None:
        """Zones that are still open are ended at `end_ns`, and marked."""
        self.flush()
        open_zones = zone_chunks.open_zones_of(self.nesting)
        self.add_zone_events(zone_chunks.abandoning_events(open_zones, end_ns))
        self.flush()
        self._prepare_frame(may_roll=False)
        with contextlib.suppress(StoppedError):  # readers can do without summaries
            self._sum_up()
        self._finish(end_ns, has_open_zones=False)

    def abort(self, reason: str, detail: str = "") -> None:
        """Close the file early, with as much of an ending as there is room for."""
        self._log.set_stop_reason(reason)
        self.report(reason, 1, f"{PROBLEMS[reason]} ({detail})" if detail else "")
        with contextlib.suppress(StoppedError):
            for parts in self.definitions.take_due(["problems"]):
                self._log.append(framing.DEFINITIONS, parts, closing=True)
            self._finish(0, has_open_zones=True)
        self._log.close()

    def _sum_up(self) -> None:
        self._write_summaries(is_last=True)
        for table in OUTLINED:
            self._write_outlines(table, is_last=True)

    def _finish(self, end_ns: int, *, has_open_zones: bool) -> None:
        self._log.append(framing.END, {}, int(has_open_zones), (0, end_ns), closing=True)
        with contextlib.suppress(StoppedError):  # readers can do without an index
            self._log.end_segment()
        self._log.close()

    def _split(self, table: str, columns: Columns) -> Iterator[Columns]:
        key = STORED[table].key
        keys = columns[key]
        text_bytes = _text_bytes(columns)
        cut = 0
        if len(keys) > self._chunk_rows or text_bytes > min(
            _CHUNK_TEXT_BYTES, self._chunk_rows * 64
        ):
            cut = len(keys) // 2
        elif key.endswith("_id"):
            # Joins look chunks up by their range of ids, so a few old ids must not widen it.
            if (keys[1:] < keys[:-1]).any():
                columns = take(columns, _stable_order(keys))
            gaps = np.diff(columns[key])
            if len(gaps) and gaps.max() > max(_ID_GAP, gaps.sum() // 2):
                cut = int(gaps.argmax()) + 1
        if cut:
            yield from self._split(table, take(columns, slice(cut)))
            yield from self._split(table, take(columns, slice(cut, None)))
        else:
            yield columns

    def _write_rows(self, table: str, columns: Columns) -> None:
        stored = STORED[table]
        references = [(REFERENCES[name], columns[name]) for name in columns if name in REFERENCES]
        self._prepare_frame(references)
        keys = columns[stored.key]
        ends = keys + columns["dur_ns"] if stored.key == "start_ns" else keys
        if table == "samples":
            ends = keys + np.maximum(columns["weight_ns"], 0)
        elif table == "flows":
            ends = np.maximum(keys, columns["to_ns"])
        elif table == "gpu_zones":
            ends = np.maximum(keys, columns.get("submit_ns", keys))
        bounds = (int(keys.min()), int(ends.max()))
        self._log.append(stored.tag, pack_columns(columns), len(keys), bounds)
        if self.watcher is not None:
            self.watcher.on_rows(table, columns)
        for name, kind in OUTLINED.items():
            if kind.table == table:
                self._outlines[name].begin_chunk(*bounds)
                self._outlines[name].add(*slices_of(name, columns))
                self._write_outlines(name)

    def _write_zones(self, events: Array) -> None:
        chunk = zone_chunks.pack_chunk(events, self.nesting)
        self._prepare_frame([("sites", chunk.site_ids), ("tracks", chunk.track_ids)])
        count, outlines = 0, self._outlines["zones"]
        outlines.begin_chunk(chunk.first_ns, chunk.last_ns)
        for start in range(0, len(events), _EVENTS_IN_CACHE):
            some = events[start : start + _EVENTS_IN_CACHE]
            rows, slices = self.nesting.apply(some, self._rows, self._slices)
            self._tally.add(self._rows[:rows])
            outlines.add(self._slices[:slices])
            count += rows
            if self.watcher is not None:
                self.watcher.on_zones(self._rows[:rows])
        self._log.append(framing.ZONES, chunk.parts, count, (chunk.first_ns, chunk.last_ns))
        self._zones_in_segment += count
        self._write_outlines("zones")

    def _write_outlines(self, table: str, *, is_last: bool = False) -> None:
        for finished in self._outlines[table].take_finished(is_last=is_last):
            self._log.append(OUTLINED[table].tag, *finished)

    def _prepare_frame(
        self, references: list[tuple[str, Array]] | None = None, *, may_roll: bool = True
    ) -> None:
        """Make sure that a segment is under way, and that it defines what the next frame uses."""
        if may_roll and self._may_roll and self._segment_is_full():
            self._write_summaries(is_last=False)
            self._log.end_segment()
        open_zones = None
        if not self._log.frames:
            self.definitions.begin_segment()
            open_zones = zone_chunks.open_zones_of(self.nesting)
            references = [
                *(references or ()),
                ("sites", open_zones["site_id"]),
                ("tracks", open_zones["track_id"]),
            ]
        for table, row_ids in references or ():
            self.definitions.require(table, _distinct(row_ids))
        for parts in self.definitions.take_due():
            self._log.append(framing.DEFINITIONS, parts)
        if open_zones is not None:
            state = zone_chunks.pack_state(open_zones, self.nesting.next_zone_id())
            self._log.append(framing.OPEN_ZONES, state, len(open_zones))

    def _segment_is_full(self) -> bool:
        return (
            self._zones_in_segment >= self._segment_zones
            or self._log.segment_bytes() >= _SEGMENT_BYTES
            or len(self._log.frames) >= _SEGMENT_FRAMES
            or self._tally.size() >= _LARGEST_TALLY
        )

    def _write_summaries(self, *, is_last: bool) -> None:
        own = Summary.of(self._tally)
        self._tally, self._zones_in_segment = _kernels.Tally(), 0
        for summary, segments in self._roll_up.add(own, is_last):
            self._log.append(
                framing.SUMMARY, summary.pack(), segments, (summary.first_ns, summary.last_ns)
            )


def _text_bytes(columns: Columns) -> int:
    return sum(len(column.data) for column in columns.values() if isinstance(column, Texts))


def _stable_order(keys: Array) -> Array:
    """Sorting numbers that carry their places is several times as fast as `argsort`."""
    lowest, place_bits = int(keys.min()), len(keys).bit_length()
    if (bits := (int(keys.max()) - lowest).bit_length() + place_bits) > 64:
        return np.argsort(keys, kind="stable")
    kind = np.dtype(np.uint32 if bits <= 32 else np.uint64)
    carriers = (keys - lowest).astype(kind) << place_bits | np.arange(len(keys), dtype=kind)
    carriers.sort()
    order: Array = (carriers & (1 << place_bits) - 1).astype(np.intp)
    return order


def _distinct(row_ids: Array) -> list[int]:
    """Drops repeats of the row before, which is cheap and leaves little for a set to do."""
    kept = row_ids
    if len(kept) > _FEW_IDS:
        kept = np.compress(np.concatenate([[True], kept[1:] != kept[:-1]]), kept)
    if len(kept) > _MANY_IDS and kept.min() >= 0 and kept.max() < 16 * len(kept):
        kept = np.flatnonzero(np.bincount(kept.astype(np.intp, copy=False)))
    distinct: list[int] = kept.tolist()
    return distinct
