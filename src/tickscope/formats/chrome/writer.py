"""Writes a trace as Chrome's JSON, an event at a time."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from tickscope.formats.chrome.overlaps import Crossings, Lanes
from tickscope.formats.chrome.profiles import Profiles
from tickscope.formats.chrome.reader import (
    COPY_CATEGORY,
    FRAME_CATEGORY,
    SECTION_CATEGORY,
    WEIGHT_KEY,
)
from tickscope.formats.chrome.zones import OWN_KEYS
from tickscope.model.gpu_lanes import side_of
from tickscope.model.json_values import json_value
from tickscope.query import rows as tables
from tickscope.query.explorer import Explorer
from tickscope.query.statistics import Row, as_rows
from tickscope.query.table import Progress
from tickscope.query.tasks.lanes import LANE_MASK

_NOT_WRITTEN = (
    "allocations",
    "cpu_slices",
    "cpu_times",
    "lock_events",
    "images",
    "symbols",
    "hardware_samples",
)
_FIRST_MADE_UP = 1 << 30  # above real pids and tids; Perfetto takes only 32 bits
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def _microseconds(ns: int) -> str:
    """Written from the integer, since a double would lose nanoseconds."""
    return f"{'-' * (ns < 0)}{abs(ns) // 1000}.{abs(ns) % 1000:03}"


class _Export:
    def __init__(self, trace: Explorer, progress: Progress) -> None:
        self._trace, self._progress = trace, progress
        self.left_out = Counter[str]()
        self._places: dict[Any, str] = {}  # the pid and tid of each track, as JSON
        self._pids: dict[int, int] = {}
        self._names: list[str] = []
        self._lanes = Lanes()
        taken: set[Any] = set()
        for key, process in trace.reader.definitions["processes"].items():
            is_free = 0 < process.pid < _FIRST_MADE_UP and process.pid not in taken
            self._pids[key] = process.pid if is_free else _FIRST_MADE_UP + len(self._pids)
            taken.add(self._pids[key])
            self._name("process_name", {"pid": self._pids[key]}, process.name)
        for key, track in trace.reader.definitions["tracks"].items():
            is_free = (
                0 < (track.tid or 0) < _FIRST_MADE_UP and (track.process_id, track.tid) not in taken
            )
            taken.add((track.process_id, track.tid))
            self._place(key, track.process_id, track.name, track.tid if is_free else None)

    def _name(self, what: str, place: dict[str, int], name: str) -> None:
        if name:  # Perfetto takes an empty one for an error
            self._names.append(_encode({"ph": "M", "name": what, **place, "args": {"name": name}}))

    def _place(self, key: Any, process_id: int, name: str, tid: int | None = None) -> str:
        if key not in self._places:
            place = {
                "pid": self._pids.get(process_id, 0),
                "tid": tid or _FIRST_MADE_UP + len(self._places),
            }
            self._places[key] = _encode(place)[1:-1]
            self._name("thread_name", place, name)
        return self._places[key]

    def _rows(self, table: str) -> Iterator[Row]:
        return (
            row
            for batch in self._trace.table(table).batches(self._progress)
            for row in as_rows(batch)
        )

    def _event(
        self,
        phase: str,
        name: str,
        place: Any,
        time_ns: int,
        dur_ns: int | None = None,
        **more: Any,
    ) -> str:
        if isinstance(place, int):
            place &= LANE_MASK
        where = self._places.get(place) or self._place(place, 0, "<unknown>")
        length = "" if dur_ns is None else f',"dur":{_microseconds(dur_ns)}'
        rest = _encode({"name": name, **{key: value for key, value in more.items() if value}})
        return f'{{"ph":"{phase}",{where},"ts":{_microseconds(time_ns)}{length},{rest[1:]}'

    def _aside(self, row: Row, title: str, name: str, category: str) -> str:
        """A span on a track that is made for its kind, or on a further one if it overlaps."""
        place: Any = (row["process_id"], title)
        if lane := self._lanes.take(place, row["start_ns"], row["start_ns"] + row["dur_ns"]):
            place, title = (place, lane), f"{title} ({lane + 1})"
        self._place(place, row["process_id"], title)
        return self._event("X", name, place, row["start_ns"], row["dur_ns"], cat=category)

    def _zone(self, zone: Row, said: dict[str, Any], crosses: bool) -> Iterator[str]:
        own = {
            OWN_KEYS + key: zone[key]
            for key in ("label", "text", "value", "color")
            if zone[key] is not None
        }
        place = {"loc": f"{zone['file']}:{zone['line']}"} if zone["file"] and zone["line"] else {}
        arguments = {key: json_value(value) for key, value in (said | own | place).items()}
        name, track_id, start_ns = zone["name"], zone["track_id"], zone["start_ns"]
        if crosses or zone["run_ns"] != zone["dur_ns"]:  # it does not nest on its thread
            family: dict[str, Any] = {"cat": zone["function"] or "zone", "id": hex(zone["zone_id"])}
            yield self._event("b", name, track_id, start_ns, **family, args=arguments)
            if not zone["open"]:
                yield self._event("e", name, track_id, start_ns + zone["dur_ns"], **family)
        elif zone["open"]:
            yield self._event("B", name, track_id, start_ns, cat=zone["function"], args=arguments)
        else:
            yield self._event(
                "X", name, track_id, start_ns, zone["dur_ns"], cat=zone["function"], args=arguments
            )

    def _gpu_zone(self, row: Row) -> str:
        """One that ran beside another would not nest in the context's own track."""
        place: Any = row["track_id"]
        if side := side_of(row["lane"]):
            place = (place, side)
            self._place(place, row["process_id"], f"{row['context']} ({side + 1})")
        more: dict[str, Any] = {"cat": "gpu", "args": {"delay_ns": row["delay_ns"]}}
        return self._event("X", row["name"], place, row["start_ns"], row["dur_ns"], **more)

    def events(self) -> Iterator[str]:
        crossings = Crossings()
        for batch in self._trace.table("zones").batches(self._progress):
            crossing = crossings.among(batch)
            order = np.argsort(batch["zone_id"])  # a parent before a child with the same times
            said = tables.attributes_of(self._trace.lookups, batch["zone_id"][order])
            for place, zone in enumerate(
                as_rows({name: column[order] for name, column in batch.items()})
            ):
                yield from self._zone(zone, said.get(place, {}), zone["zone_id"] in crossing)
        for row in self._rows("frames"):
            yield self._aside(row, f"frames: {row['set']}", row["set"], FRAME_CATEGORY)
        for row in self._rows("sections"):
            yield self._aside(row, "sections", row["name"], SECTION_CATEGORY)
        for row in self._rows("tasks"):
            if row["track_id"] > LANE_MASK:  # its lane's name does not tell
                life = row["name"], row["track_id"], row["start_ns"], row["dur_ns"]
                yield self._event("X", *life, cat=COPY_CATEGORY)
        for row in self._rows("turns"):
            yield self._aside(row, f"tasks on {row['thread']}", row["track"], "turn")
        for row in self._rows("waits"):
            name = row["name"] + (f", held by {row['holder']}" if row["holder"] else "")
            yield self._aside(row, f"waits: {row['track']}", name, row["kind"])
        for row in self._rows("gpu_zones"):
            if row["start_ns"] is None:
                self.left_out["GPU zones without times"] += 1
            else:
                yield self._gpu_zone(row)
        for row in self._rows("messages"):
            yield self._event(
                "i",
                row["text"],
                row["track_id"],
                row["time_ns"],
                s="t",
                args={OWN_KEYS + "level": row["level"]},
            )
        for row in self._rows("plots"):
            if math.isfinite(row["value"]):
                yield self._event(
                    "C", row["name"], row["track_id"], row["time_ns"], args={"value": row["value"]}
                )
            else:
                self.left_out["plot values that are not finite"] += 1
        for number, row in enumerate(self._rows("flows"), 1):
            for phase, end, binding in (("s", "from", None), ("f", "to", "e")):
                where = row["kind"], row[f"{end}_track_id"], row[f"{end}_ns"]
                # Perfetto drops an end that lies in no slice, as most arrivals do.
                yield self._event("X", *where, 0, cat=COPY_CATEGORY)
                yield self._event(phase, *where, cat="flow", id=number, bp=binding)
        yield from self._samples()
        yield from self._names

    def _samples(self) -> Iterator[str]:
        profiles = Profiles(self._trace.reader.definitions["stack_frames"])
        for batch in self._trace.table("samples").batches(self._progress):
            for row in as_rows(batch):
                stack = row["stack_id"] and str(row["stack_id"])
                event = self._event("P", row["state"], row["track_id"], row["time_ns"], sf=stack)
                yield f'{event[:-1]},"{WEIGHT_KEY}":{row["weight_ns"]}}}'
            for name, track_id, time_ns, data in profiles.events(batch):
                copy: dict[str, Any] = {
                    "cat": COPY_CATEGORY,
                    "id": hex(track_id),
                    "args": {"data": data},
                }
                yield self._event("P", name, track_id, time_ns, **copy)

    def stack_frames(self) -> Iterator[str]:
        for row in self._rows("stack_frames"):
            frame = {
                "name": row["function"],
                "category": row["image"],
                "parent": row["parent_id"] and str(row["parent_id"]),
            }
            known = {key: value for key, value in frame.items() if value is not None}
            yield f'"{row["stack_id"]}":{_encode(known)}'


def write(trace: Explorer, file: TextIO, progress: Progress = iter) -> dict[str, int]:
    """Returns what the format has no place for, with how many of each there were."""
    export = _Export(trace, progress)
    for opening, items in (
        ('{"displayTimeUnit":"ns","traceEvents":[', export.events()),
        ('\n],"stackFrames":{', export.stack_frames()),
    ):
        file.write(opening)
        file.writelines(f"{',' * (number > 0)}\n{item}" for number, item in enumerate(items))
    file.write("\n}}\n")
    counts = trace.info()["counts"]
    return {
        **export.left_out,
        **{table.replace("_", " "): counts[table] for table in _NOT_WRITTEN if counts[table]},
    }
