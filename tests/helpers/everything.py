"""The ground truth of `everything.cpp`, which uses each of Tracy's features."""

import json
from collections import Counter, defaultdict

from support import shared

import tickscope as ts
from tickscope.model.tables import COLUMNS, STORED


def tables(path):
    with ts.open(path) as trace:
        return {name: list(trace.table(name)) for name in COLUMNS}


def stored(path, table):
    """Also the columns that no table shows."""
    reader = ts.open(path)._reader
    return [reader.rows(table, frame) for frame in reader.frames(STORED[table].tag)]


def grouped(rows, key, value):
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(value(row) if callable(value) else row[value])
    return groups


def _some(groups, wanted):
    return {name: groups[name] for name in wanted}


def _check_zones(found, expected, has_fibers, has_values):
    zones, frames = found["zones"], {row["stack_id"]: row for row in found["stack_frames"]}
    fibers = expected["fibers"] * has_fibers
    assert {track: Counter(names) for track, names in grouped(zones, "track", "name").items()} == {
        track: names
        for track, names in expected["zones_by_thread"].items()
        if has_fibers or track not in expected["fibers"]
    }
    assert sorted(row["name"] for row in found["tracks"] if row["kind"] == "fiber") == fibers
    depths = _some(grouped(zones, "track", "depth"), expected["max_nesting"])
    assert {track: max(each) + 1 for track, each in depths.items()} == expected["max_nesting"]
    assert not any(row["open"] for row in zones)
    for column, key in (("label", "zone_custom_names"), ("color", "zone_colors")):
        assert _some(grouped(zones, "name", column), expected[key]) == expected[key]
    assert set(grouped(zones, "name", "color")["job"]) == {
        expected["source_location_colors"]["job"]
    }
    texts = ("with text", "two texts")
    assert _some(grouped(zones, "name", "text"), texts) == _some(expected["zone_text"], texts)
    assert not has_values or grouped(zones, "name", "value")["with value"][:2] == [0, 42]
    for zone, functions in expected["call_stacks_contain"].items():
        frame, stack = frames[grouped(zones, "name", "stack_id")[zone][0]], ""
        while frame:
            stack, frame = stack + frame["function"], frames.get(frame["parent_id"])
        assert all(function in stack for function in functions)


def _check_image(path):
    (images,) = stored(path, "images")
    data, colors = images["dxt1"].data, []
    assert (images["width"][0], images["height"][0], images["flipped"][0]) == (32, 16, 0)
    for block in (data[8 * number :][:8] for number in (0, 7, 24, 31)):
        ends = [int.from_bytes(block[place : place + 2], "little") for place in (0, 2)]
        colors.append(ends[block[4] & 1])
    assert colors == [0xF800, 0x07E0, 0x001F, 0xFFFF]


def _check_marks(found, expected):
    lengths = grouped(found["frames"], "set", "dur_ns")
    assert {name: len(each) for name, each in lengths.items()} == {
        "main": 20,
        "physics": 9,
        "audio": 5,
    }
    assert lengths["main"][expected["slow_frame"]["index"]] >= expected["slow_frame"]["min_ns"]
    starts = grouped(found["frames"], "set", "start_ns")["main"]
    assert [row["time_ns"] for row in found["images"]] == [starts[5]]
    assert _some(grouped(found["plots"], "name", "value"), expected["plots"]) == expected["plots"]
    looks = grouped(
        found["plots"],
        "name",
        lambda row: [row[key] for key in ("format", "step", "fill", "color")],
    )
    assert looks["int plot"][0] == ["bytes", True, False, 0xFF8800]
    assert looks["float plot"][0] == ["percent", False, True, 0x0088FF]
    texts = [
        row["text"]
        for row in sorted(found["messages"], key=lambda row: row["time_ns"])
        if row["level"] == "info"
    ]
    first = texts.index(expected["messages"][0])
    assert sorted(texts[first - 3 : first]) == expected["messages_any_order"]
    assert texts[first : first + 8] == expected["messages"]
    colors = {row["text"]: row["color"] for row in found["messages"] if row["color"]}
    assert colors == expected["message_colors"]


def _check_resources(found, expected):
    for pool, memory in expected["memory"].items():
        rows = [row for row in found["allocations"] if row["pool"] == (pool or "default")]
        assert [row["size"] for row in rows] == memory["sizes"]
        leaks = [[row["address"], row["size"]] for row in rows if row["free_ns"] is None]
        assert leaks == memory["leaks"]
    events = {
        name: Counter(each) for name, each in grouped(found["lock_events"], "name", "event").items()
    }
    assert events == {
        lock.get("custom_name", name): lock["events"] for name, lock in expected["locks"].items()
    }
    assert sorted((row["track"], row["name"], row["holder"]) for row in found["waits"]) == [
        ("lock waiter", "queue mutex", "Main thread"),
        ("reader 1", "shared lock", "Main thread"),
        ("reader 2", "shared lock", "Main thread"),
    ]
    durations = expected["gpu"]["pretend gpu"]["durations_ns"]
    assert grouped(found["gpu_zones"], "name", "dur_ns") == durations
    assert {row["context"] for row in found["gpu_zones"]} == {"pretend gpu"}


def check_everything(path, *, has_fibers=True, has_values=True):
    expected, found = (
        json.loads(shared("tracy/captures/expected.json")[0].read_text()),
        tables(path),
    )
    _check_zones(found, expected, has_fibers, has_values)
    _check_marks(found, expected)
    _check_image(path)
    _check_resources(found, expected)
    assert ts.open(path).info()["app_info"] == expected["app_info"]
    return found
