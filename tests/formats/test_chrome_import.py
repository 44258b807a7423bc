"""Chrome's JSON: traces published by others, and small ones for each phase."""

import gzip
import io
import json
import random
from collections import Counter
from decimal import Decimal

import pytest
from builders import new_writer
from hypothesis import given
from hypothesis import strategies as st
from support import shared

import tickscope as ts
from tickscope.formats.chrome import sorter, stream, values
from tickscope.formats.chrome import writer as chrome_writer
from tickscope.formats.sink import Sink
from tickscope.model.tables import COLUMNS, Process, Track
from tickscope.query.explorer import Explorer
from tickscope.store.compression import zstd


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("chrome") / "trace"

    def tables(given):
        path.write_bytes(given if isinstance(given, bytes) else json.dumps(given).encode())
        with ts.open(path) as trace:
            found = {name: list(trace.table(name)) for name in COLUMNS}
            return found | {
                "problems": {row["kind"]: row["count"] for row in found["problems"]},
                "info": trace.info(),
            }

    return tables


def event(phase, name, time, **more):
    return {"ph": phase, "name": name, "ts": time, "pid": 1, "tid": 1} | more


def some(rows, *columns):
    return sorted(tuple(row[name] for name in columns) for row in rows)


def test_every_published_trace_imports_with_nothing_silently_lost(load):
    for path in shared("chrome-traces/*/*.json*"):
        text = (
            gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        ).decode()
        given = json.loads(
            text.rstrip(", \n") + "]" * ("partial" in path.name), parse_float=Decimal
        )
        events = [
            each for each in (given["traceEvents"] if isinstance(given, dict) else given) if each
        ]
        phases, found = Counter(each["ph"] for each in events), load(path.read_bytes())
        assert not {"bad_events", "damaged_input"} & set(found["problems"]), path
        assert len(found["zones"]) == sum(phases[phase] for phase in "XBbS")
        ended = sum(not row["open"] for row in found["zones"]) - sum(
            each["ph"] == "X" and "dur" in each for each in events
        )
        assert ended + found["problems"].get("unmatched_ends", 0) == sum(
            phases[phase] for phase in "EeF"
        )
        whole = Counter(
            (each["name"], round(each["dur"] * 1000))
            for each in events
            if each["ph"] == "X" and "dur" in each
        )
        assert not whole - Counter((row["name"], row["dur_ns"]) for row in found["zones"])
        others = sum(count for phase, count in phases.items() if phase not in "XBEbeSFstfCMP")
        assert others <= len(found["messages"]) <= others + phases["P"]
        assert len(found["plots"]) == sum(len(each["args"]) for each in events if each["ph"] == "C")
        assert 2 * len(found["flows"]) + found["problems"].get("unmatched_flows", 0) >= sum(
            phases[phase] for phase in "stf"
        )
        chunks = [
            each["args"].get("data", {}).get("cpuProfile", {})
            for each in events
            if each.get("name") == "ProfileChunk"
        ]
        listed = len(given.get("samples", [])) if isinstance(given, dict) else 0
        assert len(found["samples"]) >= listed + sum(
            len(chunk.get("samples", [])) for chunk in chunks
        )


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 8)), min_size=1, max_size=14))
def test_spans_keep_their_times_and_nest_where_they_can(load, spans):
    zones = load(
        [event("X", str(number), start, dur=length) for number, (start, length) in enumerate(spans)]
    )["zones"]
    first = min(start for start, _ in spans)
    assert some(zones, "name", "start_ns", "dur_ns") == sorted(
        (str(number), (start - first) * 1000, length * 1000)
        for number, (start, length) in enumerate(spans)
    )
    crosses = any(a < b < a + long < b + short for a, long in spans for b, short in spans)
    assert (len({zone["track"] for zone in zones}) > 1) == crosses


def test_begins_and_ends_in_any_order(load):
    events = [
        event("E", "", 9, args={"late": True}),
        event("B", "outer", 1, args={"loc": "a.py:7", "n": 3, "x": 0.5, "deep": {"a": [1]}}),
        event("B", "inner", 1),
        event("E", "inner", 9, pid=1.0, tid=1.0),
        event("E", "surplus", 0),
        event("B", "unended", 2, tid="text"),
        {"ph": "M", "name": "thread_name", "pid": "1", "tid": "1", "args": {"name": "main"}},
        {"ph": "X", "name": "no time"},
    ]
    events.append(events.pop(0))
    found = load(events)
    assert some(found["zones"], "name", "track", "depth", "dur_ns", "open") == [
        ("inner", "main", 1, 8000, False),
        ("outer", "main", 0, 8000, False),
        ("unended", "text", 0, 7000, True),
    ]
    assert {row["key"]: row["value"] for row in found["attributes"]} == {
        "n": 3,
        "x": 0.5,
        "deep": '{"a": [1]}',
        "late": True,
    }
    assert [(row["file"], row["line"]) for row in found["zones"] if row["file"]] == [("a.py", 7)]
    assert found["problems"] == {"unmatched_ends": 1, "open_zones": 1, "bad_events": 1}


def test_ties_and_missing_lengths(load):
    found = load(
        [
            event("B", "a", 0),
            event("E", "b", 2),
            event("B", "b", 2),
            event("X", "c", 3),
            event("E", "a", 5),
            event("i", "later", 9),
        ]
    )
    assert some(found["zones"], "name", "depth", "dur_ns", "open") == [
        ("a", 0, 5000, False),
        ("b", 1, 0, False),
        ("c", 1, 2000, True),
    ]


def test_odd_ids_twins_and_a_unit_that_is_only_for_display(load):
    ids = {"pid": "renderer", "tid": 0}
    events = [event("X", name, 1, dur=dur, **ids) for name, dur in (("c", 1), ("a", 2), ("b", 2))]
    found = load({"displayTimeUnit": "ns", "traceEvents": events})
    assert some(found["zones"], "name", "depth", "dur_ns") == [
        ("a", 0, 2000),
        ("b", 1, 2000),
        ("c", 2, 1000),
    ]
    assert (some(found["processes"], "name"), found["problems"]) == ([("renderer",)], {})


def test_nanoseconds_since_1970_are_exact(load):
    data = b'[{"ph":"X","name":"a","ts":1712170298123456.789,"dur":0.003},{"ph":"X","name":"b","ts":"1712170298123456.790","dur":1.0e-3}'
    assert some(load(data)["zones"], "name", "start_ns", "dur_ns", "depth") == [
        ("a", 0, 3, 0),
        ("b", 1, 1, 1),
    ]


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,20})\.[0-9]{1,5}([eE]-?[0-9])?", fullmatch=True))
def test_the_short_cut_for_times_agrees_with_decimals(spelling):
    assert values.nanoseconds(spelling.encode()) == values.nanoseconds(spelling)


def test_async_spans_nest_by_id_and_share_lanes(load):
    steps = [
        ("b", "get", 0, 1),
        ("b", "get", 1, 2),
        ("b", "dns", 2, 1),
        ("e", "dns", 3, 1),
        ("e", "get", 4, 2),
        ("e", "get", 5, 1),
        ("b", "get", 6, 3),
        ("e", "get", 7, 3),
    ]
    zones = load([event(phase, name, time, id=key, tid=time) for phase, name, time, key in steps])[
        "zones"
    ]
    assert some(zones, "start_ns", "dur_ns", "track", "depth") == [
        (0, 5000, "get", 0),
        (1000, 3000, "get (2)", 0),
        (2000, 1000, "get", 1),
        (6000, 1000, "get", 0),
    ]


def test_flows_counters_instants_frames_and_the_rest(load):
    found = load(
        {
            "otherData": {"version": "9"},
            "traceEvents": [
                *(
                    event(phase, "job", time, id=7, tid=time, bp="e")
                    for time, phase in enumerate("stfsf")
                ),
                event("X", "send", 5, dur=1, bind_id="0x1", flow_out=True),
                event("X", "take", 7, dur=1, bind_id="0x1", flow_in=True, tid=2),
                event("C", "heap", 1, args={"used_bytes": "12", "cats": 1.5, "odd": "many"}),
                event("i", "BeginFrame", 2, args={"n": 1}),
                *(event("i", "frame", time) for time in (0, 3, 8)),
                event("O", "Layer", 3, args={"snapshot": {}}),
            ],
        }
    )
    assert some(found["flows"], "from_ns", "to_ns", "to_track") == [
        (0, 1000, "thread 1"),
        (1000, 2000, "thread 2"),
        (3000, 4000, "thread 4"),
        (5000, 7000, "thread 2"),
    ]
    assert some(found["plots"], "name", "value", "format") == [
        ("heap cats", 1.5, "number"),
        ("heap used_bytes", 12, "bytes"),
    ]
    assert some(found["messages"], "text", "level") == [
        ('BeginFrame {"n": 1}', "info"),
        ('[O] Layer {"snapshot": {}}', "trace"),
    ]
    assert some(found["frames"], "index", "dur_ns") == [(0, 3000), (1, 5000)]
    assert (found["problems"], found["info"]["app_info"]) == (
        {"bad_values": 1},
        ['otherData: {"version": "9"}'],
    )


def test_async_spans_may_end_in_another_process(load):
    steps = [("b", 0, 1), ("b", 1, 2), ("e", 2, 1), ("e", 4, 2), ("b", 5, 1), ("e", 9, 3)]
    events = [event(phase, "get", time, id=1, pid=pid) for phase, time, pid in steps]
    events += [
        event("b", "own", 10, id2={"local": 1}),
        event("e", "own", 11, id2={"local": 1}, pid=2),
    ]
    events += [event("S", "old", 10, id=1, cat="a"), event("F", "old", 12, id=1, cat="b")]
    found = load(events)
    assert some(found["zones"], "start_ns", "name", "pid", "dur_ns", "open") == [
        (0, "get", 1, 2000, False),
        (1000, "get", 2, 3000, False),
        (5000, "get", 1, 4000, False),
        (10_000, "old", 1, 2000, False),
        (10_000, "own", 1, 2000, True),
    ]
    assert found["problems"] == {"open_zones": 1, "unmatched_ends": 1}


def test_flows_go_by_name_fan_out_and_bind_to_the_next_span(load):
    found = load(
        [
            *(event("s", name, time, id=1) for time, name in enumerate("abc")),
            event("f", "a", 3, id=1, tid=2),
            event("f", "b", 4, id=1, tid=2, bp="e"),
            event("f", "c", 9, id=1, tid=2),
            event("X", "around", 2, dur=8, tid=2),
            event("X", "next", 6, dur=1, tid=2),
            event("X", "elsewhere", 20, dur=1, tid=3),
            event("X", "send", 10, bind_id=5, flow_out=True),
            *(event("X", "take", time, dur=1, bind_id=5, flow_in=True, tid=3) for time in (11, 13)),
            event("f", "stray", 14, id=1),
        ]
    )
    assert some(found["flows"], "kind", "from_ns", "to_ns", "to_track") == [
        ("a", 0, 6000, "thread 2"),
        ("b", 1000, 4000, "thread 2"),
        ("c", 2000, 9000, "thread 2"),
        ("send", 10_000, 11_000, "thread 3"),
        ("send", 10_000, 13_000, "thread 3"),
    ]
    assert found["problems"] == {"open_zones": 1, "unmatched_flows": 1}


def test_thread_times_missing_tids_and_items_that_are_no_events(load):
    begin = {"ph": "B", "name": "a", "ts": 0, "pid": 7, "tts": 100}
    found = load([begin, event("E", "a", 9, pid=7, tid=7, tts=102.5), 5, "text", {}])
    assert some(found["zones"], "track", "dur_ns") == [("thread 7", 9000)]
    assert some(found["attributes"], "key", "value") == [("thread_time_ns", 2500)]
    assert found["problems"] == {"bad_events": 2}


def test_samples_may_come_before_what_explains_them(load):
    def chunk(time, step):
        profile = {"nodes": [{"id": 1, "callFrame": {"functionName": "js"}}], "samples": [1]}
        data = {"cpuProfile": profile, "timeDeltas": [step]}
        return event("P", "ProfileChunk", time, id=1, tid=9, args={"data": data})

    head = event("P", "Profile", 0, id=1, args={"data": {"startTime": 10}})
    events = [chunk(60, 4), chunk(50, 1), head, event("P", "named", 5, tid=3)]
    found = load({"samples": [{"tid": 3, "ts": 7, "stack": ["f"]}], "traceEvents": events})
    assert some(found["samples"], "time_ns", "pid", "track", "stack") == [
        (5000, 1, "thread 3", ["named"]),
        (7000, 1, "thread 3", ["f"]),
        (11_000, 1, "thread 1", ["js"]),
        (15_000, 1, "thread 1", ["js"]),
    ]


def test_an_export_brings_back_its_samples_and_has_ids_of_32_bits(load, tmp_path):
    with new_writer(tmp_path / "it.tick") as writer:
        writer.define("processes", 1, Process(pid=2**40))
        writer.define("tracks", 1, Track(1, "odd", tid=-5))
        (sink := Sink(writer)).row("samples", 1, 0, 70, 1, 0)
        sink.row("samples", 1, 500, 9, 0, 0)
        sink.close()
    with Explorer(str(tmp_path / "it.tick")) as trace:
        chrome_writer.write(trace, text := io.StringIO())
    events = json.loads(text.getvalue())["traceEvents"]
    assert all(0 <= each.get(key, 0) < 2**31 for each in events for key in ("pid", "tid"))
    assert some(load(text.getvalue().encode())["samples"], "state", "weight_ns", "track") == [
        ("running", 9, "odd"),
        ("waiting", 70, "odd"),
    ]


def test_samples_in_all_three_forms(load):
    nodes = [
        {"id": 1, "callFrame": {"functionName": "root"}},
        {"id": 2, "parent": 1, "callFrame": {"functionName": "js"}},
    ]
    found = load(
        {
            "traceEvents": [
                event("P", "tick", 0, stack=["outer", "inner"], tid=3),
                event("P", "Profile", 0, id=1, args={"data": {"startTime": 10}}),
                event(
                    "P",
                    "ProfileChunk",
                    50,
                    id=1,
                    tid=9,
                    args={
                        "data": {
                            "cpuProfile": {"nodes": nodes, "samples": [2, 1]},
                            "timeDeltas": [1, 4],
                        }
                    },
                ),
            ],
            "samples": [{"tid": 3, "ts": "2", "sf": 6}],
            "stackFrames": {
                "5": {"name": "main", "parent": "6"},
                "6": {"name": "leaf", "parent": 7},
                "7": {"name": "top"},
            },
        }
    )
    assert some(found["samples"], "time_ns", "weight_ns", "track", "stack") == [
        (0, 2000, "thread 3", ["outer", "inner"]),
        (2000, 2000, "thread 3", ["top", "leaf"]),
        (11000, 4000, "thread 1", ["root", "js"]),
        (15000, 4000, "thread 1", ["root"]),
    ]


def test_every_spelling_of_a_file_reads_the_same_wherever_its_pieces_break(load, monkeypatch):
    events = [
        event(
            "X", f'é\\"{number}\U0001f600', number * 10, dur=1.25e0, args={"ok": True, "none": None}
        )
        for number in range(9)
    ]
    lines, text = (
        [json.dumps(each) for each in events],
        json.dumps({"n": 12345, "traceEvents": events}, indent=1, ensure_ascii=False),
    )
    spellings = [
        text.encode(),
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        text.replace("\n", "\r\n").encode(),
        gzip.compress(text.encode()),
        zstd.compress(text.encode()),
    ]
    spellings += [
        "\n".join(lines).encode(),
        f"[{','.join(lines)},\n".encode(),
        f"[{','.join(lines)},{{}}]".encode(),
    ]
    for size in (5, 7, 64, 1 << 20):
        monkeypatch.setattr(stream, "_READ_BYTES", size)
        for data in spellings:
            found = load(data)
            assert (some(found["zones"], "name", "dur_ns"), found["problems"]) == (
                [(each["name"], 1250) for each in events],
                {},
            )


@given(st.lists(st.integers(0, 30), max_size=400), st.sampled_from([600, 9000, 70_000]))
def test_the_sorter_merges_its_runs(keys, run_bytes):
    rows = [(key, turn, b"x" * key) for turn, key in enumerate(keys)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorter, "_RUN_BYTES", run_bytes)
        patch.setattr(sorter, "_BLOCKS_IN_RUN", 4)
        under_test = sorter.Sorter(2)
        for row in rows:
            under_test.add(row, len(row[2]))
        assert list(under_test.drain()) == sorted(rows)


def test_batches_and_runs_change_nothing_whatever_looks_like_a_seam(load, monkeypatch):
    generator, lookalike = random.Random(0), [{"ph": "X"}, {"ts": 1}]
    arguments = [{}, {"list": lookalike}, {"text": json.dumps(lookalike)}, {"loc": "a.py:1"}]
    events = [
        event(
            generator.choice("BEXbesfiC"),
            generator.choice(["a", "b", 1, True]),
            generator.randrange(40),
            dur=generator.randrange(9),
            tid=generator.choice([1, True, "1", 1.0]),
            id=generator.randrange(2),
            args=generator.choice(arguments),
        )
        for _ in range(300)
    ]
    file = {"traceEvents": events, "after": lookalike * 20}
    whole = load(file)
    assert {row["name"] for row in whole["zones"]} == {"a", "b", "1", "true"}
    assert {"thread 1", "true"} <= {row["name"] for row in whole["tracks"]}
    monkeypatch.setattr(sorter, "_RUN_BYTES", 3000)
    for characters in (90, 400, 1500):
        monkeypatch.setattr(stream, "_BATCH_CHARACTERS", characters)
        found = load(file)
        assert all(found[table] == whole[table] for table in COLUMNS)
        assert found["info"]["app_info"] == whole["info"]["app_info"]


def test_damage_is_named_and_what_came_before_is_kept(load):
    text = json.dumps(
        {
            "traceEvents": [
                event("X", f"zone {number * 7919}", number, dur=1) for number in range(3000)
            ]
        },
        indent=0,
    )
    for data, words in (
        (text[:-900].encode(), "ends too soon"),
        (text.replace('"ts": 2900', '"ts": x').encode(), "line 23,206 is not valid"),
        (gzip.compress(text.encode())[:-900], "compression is cut"),
    ):
        found = load(data)
        assert 2500 < len(found["zones"]) < 3000
        assert words in found["info"]["problems"][0]["detail"]
    for data, words in (
        (b'{"name": "package"}', "holds no events"),
        (b'[{"a": 1}]', "holds no events"),
        (b'[{"a":' + b"[" * 10**5, "too deeply"),
    ):
        with pytest.raises(ts.TickscopeError, match=words):
            load(data)
    assert load([])["zones"] == []


def test_values_of_the_wrong_type_never_crash(load):
    odd = [
        None,
        True,
        -1,
        0,
        2**70,
        10**400,
        1e308,
        float("nan"),
        "",
        "x",
        "NaN",
        "sNaN",
        "1e999999999",
        "\ud800",
        [],
        [[]],
        {},
        {"data": {"cpuProfile": 1}, "name": [], "loc": 3, "tickscope.color": "red"},
        {"local": []},
    ]
    keys = [
        "name",
        "ts",
        "dur",
        "tdur",
        "pid",
        "tid",
        "id",
        "id2",
        "cat",
        "args",
        "sf",
        "stack",
        "bind_id",
        "flow_in",
        "scope",
    ]
    generator = random.Random(0)
    for _ in range(12):
        events = [
            event(
                generator.choice([*"BEXbenSTFstfCPiMO(", "", "BE"]),
                generator.choice(["a", "Profile", "thread_name"]),
                generator.randrange(9),
                dur=1,
            )
            | {key: generator.choice(odd) for key in generator.sample(keys, 3)}
            for _ in range(200)
        ]
        assert load(
            {"traceEvents": [*events, *odd], "samples": odd, "stackFrames": dict(enumerate(odd))}
        )["zones"]
