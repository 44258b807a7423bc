"""Builds each table that users see from what is stored, one chunk at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tickscope.model.tables import (
    COLUMNS,
    DEFINITIONS,
    HARDWARE_EVENTS,
    LOCK_EVENTS,
    STORED,
    TASK_KINDS,
    VALUE_TYPES,
)
from tickscope.query.lazy_batch import Batch, LazyBatch
from tickscope.query.lookups import Lookups, definition_column, nullable, objects
from tickscope.query.scheduler import cpus
from tickscope.query.tasks.lanes import LANE_MASK, task_ids, unended_tasks
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array, Columns, take

Source = Callable[[], Batch]

OF_SITE = ("name", "function", "file", "line", "kind", "level")  # the columns of `zones`
STACKS = ("stack", "holder_stack")

# The columns that can name a task, each with that of its id and those that may tell when.
_ON_LANES = {
    "track": ("track_id", ("start_ns", "time_ns", "alloc_ns")),
    "holder": ("holder_id", ("held_ns",)),
    "from_track": ("from_track_id", ("from_ns",)),
    "to_track": ("to_track_id", ("to_ns",)),
}


def _values(attributes: Columns) -> Array:
    kinds, bits = attributes["type"], attributes["bits"]
    values = np.full(len(kinds), None, object)
    for name, column in (("bool", bits != 0), ("int", bits), ("float", bits.view(np.float64))):
        rows = kinds == VALUE_TYPES.index(name)
        values[rows] = column[rows].astype(object)
    rows = np.flatnonzero(kinds == VALUE_TYPES.index("str"))
    values[rows] = objects(attributes["text"][rows].strings())
    return values


def _facts(lookups: Lookups, zone_ids: Array, kind: str) -> Iterator[tuple[Array, Array, Columns]]:
    """The places of the zones, the keys, and the stored attributes whose keys are of one kind."""
    for places, attributes in lookups.late("attributes").find(zone_ids):
        keys = lookups.sites.get(attributes["site_id"], kind="kind", name="name")
        rows = np.flatnonzero(keys["kind"] == kind)
        yield places[rows], keys["name"][rows], take(attributes, rows)


def annotations(lookups: Lookups, zone_ids: Array, keys: tuple[str, ...]) -> Batch:
    """What was said about each zone. Texts add up; of the rest, the last wins."""
    said = {key: np.full(len(zone_ids), None, object) for key in keys}
    lines: dict[int, list[str]] = {}
    for places, names, attributes in _facts(lookups, zone_ids, "builtin_key"):
        for key in keys:
            rows = np.flatnonzero(names == key)
            said[key][places[rows]] = values = _values(take(attributes, rows))
            for place, line in (
                zip(places[rows].tolist(), values, strict=True) if key == "text" else ()
            ):
                lines.setdefault(place, []).append(str(line))
    if lines:
        said["text"][list(lines)] = objects(["\n".join(texts) for texts in lines.values()])
    return said


def attribute_keys(lookups: Lookups, zone_ids: Array) -> set[str]:
    return {name for _, names, _ in _facts(lookups, zone_ids, "key") for name in set(names)}


def attribute_values(lookups: Lookups, zone_ids: Array, key: str) -> Array:
    values = np.full(len(zone_ids), None, object)
    for places, names, attributes in _facts(lookups, zone_ids, "key"):
        rows = np.flatnonzero(names == key)
        values[places[rows]] = _values(take(attributes, rows))
    return values


def attributes_of(lookups: Lookups, zone_ids: Array) -> dict[int, dict[str, Any]]:
    """By the places of the zones that have any."""
    found: dict[int, dict[str, Any]] = {}
    for places, names, attributes in _facts(lookups, zone_ids, "key"):
        for place, name, value in zip(places.tolist(), names, _values(attributes), strict=True):
            found.setdefault(place, {})[name] = value
    return found


def _said(lookups: Lookups, rows: Array, key: str) -> Batch:
    values = annotations(lookups, rows["zone_id"].astype(np.int64), (key,))[key]
    if key == "color":
        of_site = lookups.sites.get(rows["site_id"], color="color")["color"]
        values = np.where(np.equal(values, np.array(None)), of_site, values)
    return {key: values}


def _on_tracks(lookups: Lookups, rows: Array) -> Batch:
    found = lookups.of_tracks(rows["track_id"])
    found["track_id"] = lookups.name_tasks(found["track_id"], rows["start_ns"], found["track"])
    return found


def zones(lookups: Lookups, rows: Array) -> Batch:
    def number(name: str) -> Batch:
        return {name: rows[name].astype(np.int64)}

    def of_site(name: str) -> Batch:
        return lookups.sites.get(rows["site_id"], **{name: name})

    makers: dict[str, Source] = {
        "parent_id": lambda: {"parent_id": nullable(rows["parent_id"], rows["parent_id"] < 0)},
        "open": lambda: {"open": rows["flags"] & zone_layout.FLAG_OPEN != 0},
        "cpu_ns": lambda: {"cpu_ns": cpus.cpu_time(lookups, rows)},
    }
    for name in ("zone_id", "depth", "start_ns", "dur_ns", "self_ns", "run_ns"):
        makers[name] = partial(number, name)
    for name in OF_SITE:
        makers[name] = partial(of_site, name)
    for name in ("label", "text", "value", "color", "stack_id"):
        makers[name] = partial(_said, lookups, rows, name)
    for name in ("track", "track_id", "pid", "process_id"):
        makers[name] = partial(_on_tracks, lookups, rows)
    stored = {"site_id": "site_id", "lane_id": "track_id", "stored_parent_id": "parent_id"}
    return LazyBatch({name: rows[field] for name, field in stored.items()}, makers)


def _stack_ids(stack_ids: Array) -> Batch:
    return {"stack_id": nullable(stack_ids, stack_ids == 0)}


def _frames(lookups: Lookups, stored: Columns) -> Batch:
    sets = lookups.sites.get(stored["site_id"], set="name")
    return {**sets, "open": stored["open"] != 0}


def _plots(lookups: Lookups, stored: Columns) -> Batch:
    fields = ("name", "format", "step", "fill", "color")
    return lookups.sites.get(stored["site_id"], **{name: name for name in fields})


def _messages(lookups: Lookups, stored: Columns) -> Batch:
    site = lookups.sites.get(
        stored["site_id"], level="level", color="color", file="file", line="line"
    )
    return {**site, "text": objects(stored["text"].strings()), **_stack_ids(stored["stack_id"])}


def _attributes(lookups: Lookups, stored: Columns) -> Batch:
    return {
        **lookups.sites.get(stored["site_id"], key="name"),
        "type": _named(VALUE_TYPES, stored["type"]),
        "value": _values(stored),
    }


def _samples(lookups: Lookups, stored: Columns) -> Batch:
    states = objects(["running", "waiting"])[(stored["waiting"] != 0).astype(np.intp)]
    return {"state": states, **_stack_ids(stored["stack_id"])}


def _of_lock(lookups: Lookups, stored: Columns) -> Batch:
    return {
        **lookups.sites.get(stored["site_id"], kind="kind", name="name"),
        **lookups.table("stack_frames").get(stored["stack_id"], file="file", line="line"),
        "lock_id": stored["lock_id"] << 32 | stored["site_id"],
    }


def _of_lock_use(lookups: Lookups, stored: Columns) -> Batch:
    stacks = _stack_ids(stored["stack_id"])
    return {**_of_lock(lookups, stored), **stacks, "open": stored["open"] != 0}


def _waits(lookups: Lookups, stored: Columns) -> Batch:
    holders, theirs = stored["holder_id"], stored["holder_stack_id"]
    place = lookups.table("stack_frames").get(theirs, function="function", file="file", line="line")
    place["function"] = nullable(place["function"], theirs == 0)
    return {
        **_of_lock_use(lookups, stored),
        **{f"holder_{name}": each for name, each in (place | _stack_ids(theirs)).items()},
        "holder": lookups.track_names(holders),
        "holder_id": nullable(holders, holders == 0),
    }


def _holds(lookups: Lookups, stored: Columns) -> Batch:
    return {**_of_lock_use(lookups, stored), "shared": stored["shared"] != 0}


def _turns(lookups: Lookups, stored: Columns) -> Batch:
    return {"thread": lookups.track_names(stored["host_id"]), "thread_id": stored["host_id"]}


def _tasks(lookups: Lookups, stored: Columns) -> Batch:
    frames, function_ids = lookups.table("stack_frames"), stored["function_id"]
    functions = frames.get(function_ids, function="function")["function"]
    is_lane = lookups.table("tracks").get(stored["track_id"], kind="kind")["kind"] == "lane"
    return {
        "name": objects(stored["name"].strings()),
        "kind": _named(TASK_KINDS, stored["kind"]),
        "function": nullable(functions, function_ids == 0),
        "open": stored["open"] != 0,
        "track_id": task_ids(stored["track_id"], stored["number"] * is_lane),
        **frames.get(stored["stack_id"], file="file", line="line"),
        **_stack_ids(stored["stack_id"]),
    }


def _flows(lookups: Lookups, stored: Columns) -> Batch:
    batch = lookups.sites.get(stored["site_id"], kind="name")
    for end in ("from", "to"):
        found = lookups.of_tracks(stored[f"{end}_track_id"])
        batch |= {f"{end}_{name}": found[name] for name in ("track", "pid")}
    return batch


def _allocations(lookups: Lookups, stored: Columns) -> Batch:
    return {
        **lookups.sites.get(stored["site_id"], pool="name"),
        **lookups.late("frees").columns(stored["allocation_id"], "free_ns"),
        **_stack_ids(stored["stack_id"]),
        "weight": np.maximum(stored["weight"], stored["size"]),
    }


def _gpu_zones(lookups: Lookups, stored: Columns) -> Batch:
    times = lookups.late("gpu_times").columns(stored["gpu_zone_id"], "start_ns", "dur_ns", "lane")
    submitted = np.maximum(stored["submit_ns"], stored["cpu_start_ns"])
    is_untimed = np.equal(times["start_ns"], np.array(None))
    delays = np.where(is_untimed, 0, times["start_ns"]) - submitted
    return {
        **lookups.sites.get(stored["site_id"], name="name", file="file", line="line"),
        **times,
        "context": lookups.track_names(stored["track_id"]),
        "submit_ns": submitted,
        "delay_ns": nullable(delays, is_untimed),
        "thread": lookups.track_names(stored["thread_id"]),
        "thread_id": nullable(stored["thread_id"], stored["thread_id"] == 0),
    }


def _named(names: tuple[str, ...], numbers: Array) -> Array:
    named: Array = objects(list(names))[np.clip(numbers, 0, len(names) - 1)]
    return named


def _lock_events(lookups: Lookups, stored: Columns) -> Batch:
    return {
        **_of_lock(lookups, stored),
        "event": _named(LOCK_EVENTS, stored["event"]),
        **_stack_ids(stored["stack_id"]),
    }


def _symbols(lookups: Lookups, stored: Columns) -> Batch:
    texts = {name: objects(stored[name].strings()) for name in ("name", "file", "image")}
    return {**texts, "inlined": stored["inlined"] != 0}


# Each adds to the stored columns, and to those that a track or process id gives.
_EXTRAS: dict[str, Callable[[Lookups, Columns], Batch]] = {
    "frames": _frames,
    "plots": _plots,
    "messages": _messages,
    "attributes": _attributes,
    "samples": _samples,
    "waits": _waits,
    "holds": _holds,
    "tasks": _tasks,
    "turns": _turns,
    "flows": _flows,
    "cpu_slices": cpus.slice_columns,
    "cpu_times": lambda lookups, stored: {},
    "allocations": _allocations,
    "gpu_zones": _gpu_zones,
    "lock_events": _lock_events,
    "images": lambda lookups, stored: {"flipped": stored["flipped"] != 0},
    "symbols": _symbols,
    "hardware_samples": lambda lookups, stored: {"event": _named(HARDWARE_EVENTS, stored["event"])},
}


def _events(lookups: Lookups, table: str, frame: framing.Frame) -> Batch:
    return from_stored(lookups, table, lookups.reader.rows(table, frame))


def _stacks(lookups: Lookups, stored: Columns, name: str) -> Batch:
    return {name: lookups.stacks(stored[f"{name}_id"])}


def from_stored(lookups: Lookups, table: str, stored: Columns) -> Batch:
    if table == "attributes":  # the others are columns of `zones`
        kinds = lookups.sites.get(stored["site_id"], kind="kind")["kind"]
        stored = take(stored, np.flatnonzero(kinds != "builtin_key"))
    implied = lookups.of_tracks(stored["track_id"]) if "track_id" in stored else {}
    if "process_id" in stored:
        implied = lookups.of_processes(stored["process_id"])
    if "address" in stored:
        implied["address"] = stored["address"].view(np.uint64)
    stacks = {name: partial(_stacks, lookups, stored, name) for name in STACKS}
    return LazyBatch({**stored, **implied, **_EXTRAS[table](lookups, stored)}, stacks)


def _definitions(lookups: Lookups, table: str) -> Batch:
    lookup, row_type = lookups.table(table), DEFINITIONS[table]
    batch = {name: definition_column(lookup.rows[:-1], row_type, name) for name in row_type._fields}
    if table == "processes":
        return {**batch, "process_id": lookup.ids}
    if table == "stack_frames":
        parents = batch["parent_id"]
        batch["address"] = objects([each and each % 2**64 for each in batch["address"]])
        return {**batch, "stack_id": lookup.ids, "parent_id": nullable(parents, parents == 0)}
    batch |= lookups.of_processes(batch["process_id"])
    if table == "tracks":
        batch["track_id"] = lookup.ids
        return {name: column[batch["kind"] != "lane"] for name, column in batch.items()}
    ends = [lookups.reader.end_ns if end is None else end for end in batch["end_ns"]]
    return {**batch, "dur_ns": np.maximum(np.array(ends, np.int64) - batch["start_ns"], 0)}


def _tasks_as_tracks(lookups: Lookups, source: Source) -> Batch:
    tasks = source()
    tasks["tid"] = np.full(len(tasks["name"]), None, object)
    return {name: tasks[name][tasks["track_id"] > LANE_MASK] for name in COLUMNS["tracks"]}


def _with_tasks(lookups: Lookups, source: Source) -> Batch:
    """Users see tasks, not the lanes that they share."""
    batch = source()
    for name, (id_name, time_names) in _ON_LANES.items():
        times = next((batch[each] for each in time_names if each in batch), None)
        if name in batch and times is not None and len(times):
            ids = batch[id_name]
            is_null = np.equal(ids, np.array(None)) if ids.dtype == object else None
            plain = ids if is_null is None else np.where(is_null, 0, ids).astype(np.int64)
            public = lookups.name_tasks(plain, times, batch[name])
            batch[id_name] = public if is_null is None else nullable(public, is_null)
    return batch


def _sources(lookups: Lookups, table: str) -> Iterator[Source]:
    reader = lookups.reader
    if table == "zones":
        for frame in reader.frames(framing.ZONES):
            yield partial(lambda chunk: zones(lookups, reader.zone_rows(chunk)), frame)
        yield lambda: zones(lookups, reader.unended_zones)
    elif table in _EXTRAS:
        for frame in reader.frames(STORED[table].tag):
            yield partial(_events, lookups, table, frame)
    else:
        yield partial(_definitions, lookups, table)
    if table == "tasks":
        yield lambda: from_stored(lookups, table, unended_tasks(reader))
    if table == "tracks":
        yield from (partial(_tasks_as_tracks, lookups, each) for each in _sources(lookups, "tasks"))


def sources(lookups: Lookups, table: str) -> Iterator[Source]:
    """A function for each batch of a table. Nothing is read until one is called."""
    if table in ("tasks", "zones"):
        return _sources(lookups, table)
    return (partial(_with_tasks, lookups, source) for source in _sources(lookups, table))
