"""Writes a growing trace anew without its early segments, but with what still matters of them."""

from collections.abc import Iterator
from io import FileIO

import numpy as np

from tickscope.model.parameters import PLOT_PREFIX
from tickscope.model.tables import STORED, Track
from tickscope.store import framing, zone_chunks
from tickscope.store.columns import Array, Columns, each_distinct, take
from tickscope.store.definitions import Tables
from tickscope.store.framing import Frame
from tickscope.store.reader import TraceReader
from tickscope.store.writer import CHUNK_EVENTS, TraceWriter


class _Past:
    """The frames before `offset`, where a segment begins."""

    def __init__(self, reader: TraceReader, offset: int, time_ns: int) -> None:
        self._reader, self._offset, self._time_ns = reader, offset, time_ns
        self._rows = reader.definitions
        self._living = [
            key
            for key, row in self._rows["processes"].items()
            if row.end_ns is None or row.end_ns >= time_ns
        ]

    def frames(self, tag: bytes) -> list[Frame]:
        return [frame for frame in self._reader.frames(tag) if frame.offset < self._offset]

    def lasting_rows(self) -> Iterator[tuple[str, Columns]]:
        yield from self._attributes()
        yield from self._allocations()
        yield from self._parameters()
        for table in ("symbols", "machine_code"):
            for columns in self._chunks(table):
                yield table, _where(columns, np.isin(columns["process_id"], self._living))

    def _chunks(self, table: str) -> Iterator[Columns]:
        return (self._reader.rows(table, frame) for frame in self.frames(STORED[table].tag))

    def _processes_of(self, track_ids: Array) -> Array:
        tracks = self._rows["tracks"]
        return each_distinct(track_ids, lambda key: tracks.get(key, Track()).process_id)

    def _attributes(self) -> Iterator[tuple[str, Columns]]:
        """Of open zones. One that is set again and again would otherwise pile up."""
        first = self._reader.frames(framing.OPEN_ZONES)[len(self.frames(framing.OPEN_ZONES))]
        open_ids = zone_chunks.open_zones_of(self._reader.open_state(first))["zone_id"]
        latest: dict[tuple[int, int], Columns] = {}
        for columns in self._chunks("attributes") if len(open_ids) else ():
            own = _where(columns, np.isin(columns["zone_id"], open_ids))
            keys = zip(own["zone_id"].tolist(), own["site_id"].tolist(), strict=True)
            for key, row in {key: row for row, key in enumerate(keys)}.items():
                latest[key] = take(own, np.array([row]))
        return (("attributes", row) for row in latest.values())

    def _allocations(self) -> Iterator[tuple[str, Columns]]:
        freed = [columns["allocation_id"] for columns in self._chunks("frees")]
        freed_ids = np.sort(np.concatenate([[2**63 - 1], *freed]))
        for columns in self._chunks("allocations"):
            ids = columns["allocation_id"]
            is_live = freed_ids[np.searchsorted(freed_ids, ids)] != ids
            is_live &= np.isin(self._processes_of(columns["track_id"]), self._living)
            yield "allocations", _where(columns, is_live)

    def _parameters(self) -> Iterator[tuple[str, Columns]]:
        """They are plotted only when they change."""
        sites = self._rows["sites"]
        site_ids = [key for key, site in sites.items() if site.name.startswith(PLOT_PREFIX)]
        latest: dict[tuple[int, int], Columns] = {}
        for columns in self._chunks("plots") if site_ids else ():
            own = _where(columns, np.isin(columns["site_id"], site_ids))
            for row, process_id in enumerate(self._processes_of(own["track_id"]).tolist()):
                if process_id in self._living:
                    latest[process_id, int(own["site_id"][row])] = take(own, np.array([row]))
        moment = np.array([self._time_ns])
        return (("plots", {**point, "time_ns": moment}) for point in latest.values())


def _where(columns: Columns, is_kept: Array) -> Columns:
    return take(columns, np.flatnonzero(is_kept))


def write_head(reader: TraceReader, offset: int, time_ns: int, known: Tables, file: FileIO) -> int:
    """Begins a file, for the bytes from `offset` on to follow. Returns its length.

    The segment there began at `time_ns`. `known` is what the trace's writer still remembers.
    """
    past, rows = _Past(reader, offset, time_ns), reader.definitions
    number = next(frame.segment for frame in reader.all_frames if frame.offset >= offset)
    writer = TraceWriter.before_segment(file, reader, number)
    # A thread that has long been idle is in no later segment, but is still there.
    rows["tracks"].update(known["tracks"])
    writer.definitions.require("tracks", known["tracks"])
    paths = set()
    for source in map(reader.source_in, past.frames(framing.SOURCE)[::-1]):
        if source is not None and source.path not in paths:
            paths.add(source.path)
            writer.add_source(source)
    stack_keys = [
        key
        for key, site in rows["sites"].items()
        if (site.kind, site.name) == ("builtin_key", "stack_id")
    ]
    for table, columns in past.lasting_rows():
        if table == "attributes" and columns["site_id"][0] in stack_keys:
            writer.definitions.require("stack_frames", columns["bits"].tolist())
        writer.add_rows(table, columns)
        if writer.pending >= CHUNK_EVENTS:
            writer.flush()
    writer.flush()
    return writer.size
