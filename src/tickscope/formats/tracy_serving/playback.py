"""Walks a trace from its start, in the order of the file, as the events for one server."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from tickscope.formats.tracy_serving.answers import Answers
from tickscope.formats.tracy_serving.frames import Frames
from tickscope.formats.tracy_serving.locks import Locks
from tickscope.formats.tracy_serving.marks import Marks
from tickscope.formats.tracy_serving.memory import Memory
from tickscope.formats.tracy_serving.names import Names
from tickscope.formats.tracy_serving.packing import LATEST_NS, Packer
from tickscope.formats.tracy_serving.stacks import Stacks
from tickscope.formats.tracy_serving.zones import Zones
from tickscope.formats.tracy_wire.protocols import Protocol
from tickscope.model.tables import REFERENCES, STORED
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array, Columns
from tickscope.store.framing import DamageError, Frame
from tickscope.store.reader import TraceReader

NAME_SECONDS = 1.0
_TABLES = {stored.tag: table for table, stored in STORED.items()}
_FRAMES_BETWEEN_NEWS = 64
_TOO_LONG = "tickscope: Tracy holds 39 hours, and the rest of this recording is not here"


class Playback:
    """Its pieces are whole events that fit one frame. Answers may go between any two."""

    def __init__(
        self, reader: TraceReader, protocol: Protocol, is_over: Callable[[], bool]
    ) -> None:
        self._reader, self._is_over = reader, is_over
        self.packer = packer = Packer(protocol)
        names = Names(reader.definitions, packer)
        stacks = Stacks(names, packer)
        self.answers = Answers(reader, names, packer, stacks)
        self._zones, self._marks = Zones(names, packer, stacks), Marks(names, packer, stacks)
        self._frames, self._memory = Frames(names, packer), Memory(names, packer, stacks)
        self._senders: dict[str, Callable[[Columns], Iterator[bytes]]] = {
            "attributes": self._zones.take_attributes,
            "frames": self._frames.frames,
            "images": self._frames.images,
            "plots": self._marks.plots,
            "messages": self._marks.messages,
            "samples": self._marks.samples,
            "allocations": self._memory.allocations,
            "frees": self._memory.frees,
            "lock_events": Locks(names, packer).events,
        }
        self._reached_ns = self._awaited_bytes = 0

    def pieces(self) -> Iterator[bytes | None]:
        """None means that there is nothing new. Others refresh the reader."""
        reader, place = self._reader, 0
        while not (self._is_over() and place == len(reader.all_frames)):
            frames = reader.all_frames[place : place + _FRAMES_BETWEEN_NEWS]
            place += len(frames)
            yield from self._marks.news(reader.definitions)  # which also updates those of `names`
            for frame in frames:
                if _is_timed(frame) and frame.high > LATEST_NS:
                    yield self._marks.app_info(_TOO_LONG)
                    yield from self._last_pieces()
                    return
                yield from self._pieces_of(frame)
            yield from self._memory.settle()
            if place == len(reader.all_frames) and not self._is_over():
                yield None
        self._reached_ns = reader.end_ns
        yield from self._last_pieces()

    def _pieces_of(self, frame: Frame) -> Iterator[bytes | None]:
        if frame.tag == framing.ZONES:
            try:
                events, state = self._reader.zone_events(frame)
            except DamageError:
                yield from self._zones.end_all(0)  # their ends may have been in it
                return
            yield from self._await_names(frame, "sites", events["code"], zone_layout.BEGIN)
            self._reached_ns = max(self._reached_ns, frame.high)
            yield from self._zones.chunk(events, state.next_zone_id())
        elif (table := _TABLES.get(frame.tag, "")) in self._senders:
            rows = self._reader.rows(table, frame)
            for column in rows.keys() & ("site_id", "stack_id"):
                yield from self._await_names(frame, REFERENCES[column], rows[column])
            yield from self._senders[table](rows)

    def _await_names(self, frame: Frame, table: str, ids: Array, bias: int = 0) -> Iterator[None]:
        """A native client's names are saved after their first use, and a server asks only once."""
        reader = self._reader
        if self._is_over() or frame.offset < self._awaited_bytes:
            return
        needed = set((np.unique(ids[ids > bias]) - bias).tolist())
        deadline, size = time.monotonic() + NAME_SECONDS, reader.size
        while not (reader.definitions[table].keys() >= needed or self._is_over()):
            if time.monotonic() > deadline:
                self._awaited_bytes = size  # all up to there has had as long
                return
            yield None

    def _last_pieces(self) -> Iterator[bytes]:
        yield from self._memory.release()
        yield from self._frames.finish()
        for problem in [row for row in self._reader.definitions["problems"].values() if row.total]:
            yield self._marks.app_info(f"tickscope: {problem.detail} ({problem.total:,})")
        yield from self.ending()

    def ending(self) -> Iterator[bytes]:
        """It may also take the place of the remaining pieces."""
        yield from self._zones.end_all(self._reached_ns)
        yield from self._marks.end_sections(self._reached_ns)
        yield self.packer.event("Terminate")


def _is_timed(frame: Frame) -> bool:
    table = _TABLES.get(frame.tag)
    return STORED[table].key.endswith("_ns") if table else frame.tag == framing.ZONES
