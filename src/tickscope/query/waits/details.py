"""Single waits: which lock each is for, the longest of many, and what is known of one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups
from tickscope.query.scans import Scan
from tickscope.query.stacks import describe_frame, is_library, walk
from tickscope.query.statistics import Row, Selection, as_rows
from tickscope.store.columns import Array, Columns, column_kinds, concatenate, take
from tickscope.store.framing import Frame

NO_WAITS: Columns = {name: np.empty(0, np.int64) for name in column_kinds(STORED["waits"].columns)}


def lock_keys(lookups: Lookups, track_ids: Array, site_ids: Array) -> Array:
    """`process_id << 32 | site_id`. A process's locks with one name, file and line count as one."""
    process_ids = lookups.table("tracks").get(track_ids, process_id="process_id")["process_id"]
    keys: Array = process_ids << 32 | lookups.first_alike(site_ids)
    return keys


def is_for_gil(lookups: Lookups, site_ids: Array) -> Array:
    is_gil: Array = (lookups.sites.column("kind") == "gil")[lookups.sites.places(site_ids)]
    return is_gil


def describe_locks(lookups: Lookups, keys: Array) -> dict[str, Array]:
    site_ids = keys & 0xFFFFFFFF
    site = lookups.sites.get(site_ids, kind="kind", name="name", file="file", line="line")
    return {**site, **lookups.of_processes(keys >> 32), "site_id": site_ids}


def place_of(lookups: Lookups, stack_id: int) -> int:
    """The stack that ends with the program's own innermost frame, or else the whole."""
    frames = walk(lookups.reader.definitions["stack_frames"], stack_id)
    return next((key for key, frame in frames if frame.file and not is_library(frame)), stack_id)


def _describe_place(lookups: Lookups, stack_id: int) -> dict[str, Any] | None:
    place_id = place_of(lookups, stack_id)
    frame = lookups.reader.definitions["stack_frames"].get(place_id)
    return None if frame is None else describe_frame(place_id, frame)


def describe_waits(lookups: Lookups, waits: Columns) -> list[Row]:
    """With the ids of the lanes that tasks had, which are those of the timeline's rows."""
    keys = lock_keys(lookups, waits["track_id"], waits["site_id"])
    names = {
        "track": lookups.track_names(waits["track_id"], waits["start_ns"]),
        "holder": lookups.track_names(waits["holder_id"], waits["held_ns"]),
    }
    rows = as_rows({**waits, **describe_locks(lookups, keys), **names, "open": waits["open"] != 0})
    for row in rows:
        row["place"] = _describe_place(lookups, row["stack_id"])
        row["holder_place"] = _describe_place(lookups, row["holder_stack_id"])
    return rows


def longest_of(limit: int, *batches: Columns) -> Columns:
    """Longest first. A wait that is in several batches comes once."""
    waits = concatenate(batches)
    rows = np.arange(len(waits["dur_ns"]))
    if len(rows) > (enough := limit * len(batches)):
        rows = np.flatnonzero(waits["dur_ns"] >= np.partition(waits["dur_ns"], -enough)[-enough])
    keys = [-waits["dur_ns"], waits["start_ns"], waits["track_id"], waits["site_id"]]
    firsts = np.unique(np.stack(keys, axis=1)[rows], axis=0, return_index=True)[1]
    return take(waits, rows[firsts[:limit]])


@dataclass(frozen=True)
class Sought:
    lock: int | None = None  # one of `lock_keys`
    begins_inside: bool = False  # otherwise, it need only touch the range
    limit: int = 1
    kind: str = ""  # any, if empty
    holder_id: int = 0  # any, if 0


class LongestWaits(Scan):
    tag = STORED["waits"].tag

    def __init__(self, lookups: Lookups, selection: Selection, sought: Sought) -> None:
        super().__init__(lookups, selection)
        self._sought, self.found = sought, NO_WAITS

    def read(self, frame: Frame) -> None:
        selection, sought, waits = self.selection, self._sought, self.reader.rows("waits", frame)
        starts = waits["start_ns"]
        ends = starts if sought.begins_inside else starts + waits["dur_ns"]
        is_wanted = (starts <= selection.end_ns) & (ends >= selection.start_ns)
        is_wanted &= selection.has_tracks(waits["track_id"], starts)
        if sought.lock is not None:
            is_wanted &= lock_keys(self.lookups, waits["track_id"], waits["site_id"]) == sought.lock
        if sought.kind:
            is_wanted &= is_for_gil(self.lookups, waits["site_id"]) == (sought.kind == "gil")
        if sought.holder_id:
            is_wanted &= waits["holder_id"] == sought.holder_id
        self.found = longest_of(sought.limit, self.found, take(waits, is_wanted))
