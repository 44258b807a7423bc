"""Reads a `.tick` file that may be growing, cut off anywhere, or damaged."""

import os
import stat
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from io import FileIO
from typing import TypeVar

import numpy as np

from tickscope.model.errors import TraceError, TraceMissingError
from tickscope.model.problems import STOP_REASONS
from tickscope.model.tables import DEFINITIONS, STORED
from tickscope.store import _kernels, framing, zone_chunks, zone_layout
from tickscope.store.columns import Array, Columns, column_kinds, unpack_columns
from tickscope.store.definitions import Tables, read_definitions
from tickscope.store.directory import Directory
from tickscope.store.framing import DamageError, Frame, Parts
from tickscope.store.summaries import Summary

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
    header = file.read(framing.FILE_HEADER.size)
    if not header:
        raise TraceError(f"{path} is empty; record it again with `tickscope run`")
    if len(header) < framing.FILE_HEADER.size or not header.startswith(framing.FILE_MAGIC):
        raise TraceError(f"{path} is not a tickscope trace; make one with `tickscope run`")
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
        file = _open(path)
        self.close = weakref.finalize(self, file.close)
        self.stop_reason, self.salt = _read_header(file, path)
        self.size = os.fstat(file.fileno()).st_size
        self._directory = Directory(file, self.size, self.salt)
        self.damaged = self._directory.damaged
        self.all_frames = self._directory.frames
        self.intact_bytes = self.all_frames[-1].end if self.all_frames else framing.FILE_HEADER.size
        self._by_tag: dict[bytes, list[Frame]] = {}
        self.segments: dict[int, list[Frame]] = {}
        for frame in self.all_frames:
            self._by_tag.setdefault(frame.tag, []).append(frame)
            self.segments.setdefault(frame.segment, []).append(frame)
        self.is_finished = bool(self.frames(framing.END))

    def frames(self, tag: bytes) -> list[Frame]:
        return self._by_tag.get(tag, [])

    @cached_property
    def end_ns(self) -> int:
        return max((frame.high for tag in _TIMED_TAGS for frame in self.frames(tag)), default=0)

    @cached_property
    def definitions(self) -> Tables:
        tables: Tables = {table: {} for table in DEFINITIONS}
        for frame in self.frames(framing.DEFINITIONS):
            self._decode(frame, lambda parts: read_definitions(parts, tables))
        return tables

    def verify(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            self._decode(frame, len)

    def zone_rows(self, frame: Frame) -> Array:
        """The zones that end in one chunk, in that order."""

        def decode(parts: Parts) -> Array:
            events = zone_chunks.unpack_events(frame, parts)
            return zone_chunks.apply_events(zone_chunks.unpack_state(parts), events)

        rows = self._decode(frame, decode)
        return np.empty(0, zone_layout.ROW) if rows is None else rows

    def rows(self, table: str, frame: Frame) -> Columns:
        kinds = column_kinds(STORED[table].columns)
        columns = self._decode(frame, lambda parts: unpack_columns(parts, kinds, frame.rows))
        return unpack_columns({}, kinds, 0) if columns is None else columns

    def summary(self, frame: Frame) -> Summary | None:
        return self._decode(frame, lambda parts: Summary.unpack(frame, parts))

    def final_state(self) -> _kernels.Nesting:
        """The open zones after the last chunk. After damage, only those of later chunks."""
        nesting = _kernels.Nesting(b"", 0)
        start = self.frames(framing.OPEN_ZONES)[-1:]
        for frame in start:
            nesting = self._decode(frame, zone_chunks.unpack_state) or nesting

        def replay(frame: Frame, parts: Parts) -> _kernels.Nesting:
            events, own = zone_chunks.unpack_events(frame, parts), zone_chunks.unpack_state(parts)
            in_step = own.next_zone_id() == nesting.next_zone_id()
            state = (
                nesting if in_step and own.needed_by(events) == nesting.needed_by(events) else own
            )
            zone_chunks.apply_events(state, events)
            return state

        for frame in self.frames(framing.ZONES):
            if not start or frame.offset > start[0].offset:
                after = self._decode(frame, lambda parts, chunk=frame: replay(chunk, parts))  # type: ignore[misc]
                nesting = after or _kernels.Nesting(b"", nesting.next_zone_id())
        return nesting

    @cached_property
    def unended_zones(self) -> Array:
        """Rows for the zones that are open where the file stops, unless its writer ended them."""
        if self.is_finished and not self.frames(framing.END)[-1].rows:
            return np.empty(0, zone_layout.ROW)
        nesting = self.final_state()
        events = zone_chunks.abandoning_events(zone_chunks.open_zones_of(nesting), self.end_ns)
        return zone_chunks.apply_events(nesting, events)

    def _decode(self, frame: Frame, decode: Callable[[Parts], _T]) -> _T | None:
        try:
            return decode(self._directory.read(frame))
        except DamageError:
            self.damaged.add(frame.offset)
            return None
