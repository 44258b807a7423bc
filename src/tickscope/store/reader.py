"""Reads a `.tick` file that may be growing, cut off anywhere, or damaged."""

import os
import stat
import weakref
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from io import FileIO
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from tickscope.model.errors import TraceError, TraceMissingError
from tickscope.model.problems import STOP_REASONS
from tickscope.model.system.files import read_at
from tickscope.model.tables import DEFINITIONS, STORED
from tickscope.store import _kernels, framing, outlines, sources, zone_chunks, zone_layout
from tickscope.store.columns import Array, Columns, column_kinds, unpack_columns
from tickscope.store.definitions import Tables, read_definitions
from tickscope.store.directory import Directory
from tickscope.store.framing import DamageError, Frame, Parts
from tickscope.store.summaries import Summary
from tickscope.store.zone_chunks import Replayed

_T = TypeVar("_T")
_TIMED_TAGS = {framing.ZONES, framing.END} | {
    stored.tag for stored in STORED.values() if stored.key.endswith("_ns")
}


def _open(path: str) -> FileIO:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise TraceError(f"{path} is not a file; give the path of a .tick trace")
        return FileIO(path)
    except FileNotFoundError:
        raise TraceMissingError(f"there is no file {path}; check the path") from None
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from None


def _read_header(file: FileIO, path: str) -> tuple[str, int]:
    header = read_at(file.fileno(), framing.FILE_HEADER.size, 0)
    if not header:
        raise TraceError(f"{path} is empty; record it again with `tickscope run`")
    if len(header) < framing.FILE_HEADER.size or not header.startswith(framing.FILE_MAGIC):
        raise TraceError(
            f"{path} is not a tickscope trace, a Tracy capture or Chrome JSON; "
            "make one with `tickscope run`"
        )
    _, version, reason, salt = framing.FILE_HEADER.unpack(header)
    if version != framing.FORMAT_VERSION:
        raise TraceError(
            f"{path} has format version {version}, and this tickscope reads version "
            f"{framing.FORMAT_VERSION}; upgrade tickscope"
        )
    return STOP_REASONS[reason] if reason < len(STOP_REASONS) else "", salt


class TraceReader:
    """A damaged frame reads as nothing, and is added to `damaged`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file = _open(path)
        self.close = weakref.finalize(self, self._file.close)
        self.stop_reason, self.salt = _read_header(self._file, path)
        self.size = self.size_on_disk()
        self._directory = Directory(self._file, self.size, self.salt)
        self.damaged = self._directory.damaged
        self.all_frames = self._directory.frames
        self._by_tag: dict[bytes, list[Frame]] = defaultdict(list)
        self.segments: dict[int, list[Frame]] = {}
        self.end_ns = 0
        self.changes: Counter[str] = Counter()  # of each table of definitions
        self._definitions: Tables = {table: {} for table in DEFINITIONS}
        self._definitions_read = 0
        self._nesting, self._nesting_offset = _kernels.Nesting(b"", 0), 0
        self._take_in(self.all_frames)

    def fileno(self) -> int:
        return self._file.fileno()

    def size_on_disk(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def is_same_file(self, status: os.stat_result) -> bool:
        return os.path.samestat(os.fstat(self._file.fileno()), status)

    def is_overwritten(self) -> bool:
        """In place, as `cp` does it."""
        header = read_at(self._file.fileno(), framing.FILE_HEADER.size, 0)
        return header[-4:] != self.salt.to_bytes(4, "little")

    def is_cut_back(self) -> bool:
        """Whether a collector that took over has removed frames that this reader knows."""
        return not all(map(self._directory.is_in_place, self.all_frames[-1:]))

    def refresh(self) -> bool:
        """Take in what was written since. True if there was something."""
        if self.is_finished or (size := self.size_on_disk()) == self.size:
            return False
        if self.is_overwritten() or self.is_cut_back():
            return False
        self.stop_reason, self.size = _read_header(self._file, self.path)[0], size
        self._take_in(self._directory.grow(size))
        return True

    def _take_in(self, frames: list[Frame]) -> None:
        by_tag = self._by_tag
        known = {tag: len(by_tag[tag]) for tag in _TIMED_TAGS}
        for frame in frames:
            by_tag[frame.tag].append(frame)
        for segment, members in groupby(frames, attrgetter("segment")):
            self.segments.setdefault(segment, []).extend(members)
        for tag, count in known.items():
            highest = max(map(attrgetter("high"), by_tag[tag][count:]), default=0)
            self.end_ns = max(self.end_ns, highest)
        self.intact_bytes = self.all_frames[-1].end if self.all_frames else framing.FILE_HEADER.size
        self.is_finished = bool(self.frames(framing.END))
        vars(self).pop("unended_zones", None)

    def frames(self, tag: bytes) -> list[Frame]:
        """The list grows with `refresh`."""
        return self._by_tag[tag]

    @property
    def definitions(self) -> Tables:
        frames = self.frames(framing.DEFINITIONS)
        for frame in frames[self._definitions_read :]:
            self._decode(
                frame, lambda parts: read_definitions(parts, self._definitions, self.changes)
            )
        self._definitions_read = len(frames)
        return self._definitions

    def notes(self) -> dict[str, Any]:
        """The latest value of each key."""
        return dict(self.definitions["notes"].values())

    def verify(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            self._decode(frame, len)

    def replay(self, frame: Frame, *, rows: bool = True, slices: bool = True) -> Replayed:
        """The zones and slices that end in one chunk, in that order."""

        def decode(parts: Parts) -> Replayed:
            events, state = zone_chunks.unpack_events(frame, parts), zone_chunks.unpack_state(parts)
            return zone_chunks.apply_events(state, events, rows=rows, slices=slices)

        return self._decode(frame, decode) or decode({})

    def zone_events(self, frame: Frame) -> tuple[Array, _kernels.Nesting]:
        """With the open zones that they need. Unlike the others, it raises DamageError."""
        parts = self._directory.read(frame)
        return zone_chunks.unpack_events(frame, parts), zone_chunks.unpack_state(parts)

    def zone_rows(self, frame: Frame) -> Array:
        return self.replay(frame, slices=False).rows

    def rows(self, table: str, frame: Frame) -> Columns:
        kinds = column_kinds(STORED[table].columns)
        columns = self._decode(frame, lambda parts: unpack_columns(parts, kinds, frame.rows))
        return unpack_columns({}, kinds, 0) if columns is None else columns

    def summary(self, frame: Frame) -> Summary | None:
        return self._decode(frame, lambda parts: Summary.unpack(frame, parts))

    def outline(self, table: str, frame: Frame) -> tuple[Array, int] | None:
        """Its spans and its shift."""
        return self._decode(frame, lambda parts: outlines.unpack(table, parts))

    def source_in(self, frame: Frame) -> sources.Source | None:
        return self._decode(frame, sources.unpack)

    def source(self, path: str) -> sources.Source | None:
        """The latest copy in the trace. No other file is ever read."""
        key = sources.key_of(path)
        frames = (frame for frame in self.frames(framing.SOURCE)[::-1] if frame.low == key)
        found = map(self.source_in, frames)
        return next((source for source in found if source and source.path == path), None)

    def open_state(self, frame: Frame) -> _kernels.Nesting:
        """The zones that are open where a segment starts."""
        return self._decode(frame, zone_chunks.unpack_state) or _kernels.Nesting(b"", 0)

    def final_state(self) -> _kernels.Nesting:
        """The open zones after the last chunk. After damage, only those of later chunks."""
        for frame in self.frames(framing.OPEN_ZONES)[-1:]:
            if frame.offset > self._nesting_offset:
                self._nesting, self._nesting_offset = self.open_state(frame), frame.offset
        chunks = self.frames(framing.ZONES)
        for frame in chunks[bisect(chunks, self._nesting_offset, key=attrgetter("offset")) :]:
            after = self._decode(frame, partial(self._state_after, frame))
            self._nesting = after or _kernels.Nesting(b"", self._nesting.next_zone_id())
            self._nesting_offset = frame.offset
        return _kernels.Nesting(self._nesting.open_zones(), self._nesting.next_zone_id())

    def _state_after(self, frame: Frame, parts: Parts) -> _kernels.Nesting:
        events, own = zone_chunks.unpack_events(frame, parts), zone_chunks.unpack_state(parts)
        in_step = own.next_zone_id() == self._nesting.next_zone_id()
        in_step = in_step and own.needed_by(events) == self._nesting.needed_by(events)
        return zone_chunks.apply_events(self._nesting if in_step else own, events).nesting

    def _has_unended(self) -> bool:
        return not self.is_finished or bool(self.frames(framing.END)[-1].rows)

    @cached_property
    def unended_zones(self) -> Array:
        """Rows for the zones that are open where the file stops, unless its writer ended them."""
        if not self._has_unended():
            return np.empty(0, zone_layout.ROW)
        nesting = self.final_state()
        events = zone_chunks.abandoning_events(zone_chunks.open_zones_of(nesting), self.end_ns)
        return zone_chunks.apply_events(nesting, events, rows=True).rows

    def unended_slices(self) -> Array:
        if not self._has_unended():
            return np.empty(0, zone_layout.SLICE)
        return zone_chunks.running_slices(self.final_state(), self.end_ns)

    def extend_to(self, now_ns: int) -> None:
        """A recording goes on while nothing is written, and so do its open zones."""
        if now_ns > self.end_ns and not self.is_finished:
            self.end_ns = now_ns
            vars(self).pop("unended_zones", None)

    def _decode(self, frame: Frame, decode: Callable[[Parts], _T]) -> _T | None:
        try:
            return decode(self._directory.read(frame))
        except DamageError:
            self.damaged.add(frame.offset)
            return None
