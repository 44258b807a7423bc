"""Passes the zones of Tracy's clients through the drain, which nests them with Python's."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import count
from typing import Any

from tickscope.collector import _drain
from tickscope.formats.sink import Sink
from tickscope.store.columns import Array, Columns
from tickscope.store.writer import TraceWriter


class Guests:
    def __init__(self, drain: _drain.Drain, writer: TraceWriter) -> None:
        self.drain, self._writer, self._sink = drain, writer, Sink(writer, saves=False)
        # Attributes wait for the ids that the drain gives their zones.
        self._attributes: dict[int, deque[tuple[Any, ...]]] = defaultdict(deque)
        self.track_ids: Iterator[int] = count()
        self.hand_over = self._sink.hand_over

    def take_attributes(self, columns: Columns) -> None:
        numbers = (columns[name].tolist() for name in ("zone_id", "site_id", "type", "bits"))
        for serial, *row in zip(*numbers, columns["text"].strings(), strict=True):
            self._attributes[serial].append(tuple(row))

    def name_zone(self, serial: int, zone_id: int, track_id: int) -> None:
        site_id, *value = self._attributes[serial].popleft()
        if not self._attributes[serial]:
            del self._attributes[serial]
        if zone_id >= 0:
            self._sink.row("attributes", zone_id, site_id, track_id, *value)

    def side_track(self, track_id: int) -> int:
        track, side_id = self._writer.definitions.rows["tracks"][track_id], next(self.track_ids)
        self._writer.define("tracks", side_id, track._replace(name=f"{track.name} (native)"))
        return side_id


class GuestOutlet:
    """Of one process."""

    def __init__(self, guests: Guests, process_id: int) -> None:
        self._drain, self._process_id = guests.drain, process_id
        self.take_attributes = guests.take_attributes

    def take_events(self, events: Array) -> None:
        self._drain.add_guests(self._process_id, events)
