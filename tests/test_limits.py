"""Input past the limits of docs/limits.md. REAL_LIMITS=1 lowers none, and takes minutes."""

import gzip
import json
import os
import struct
import sys
import zlib

import numpy as np
import pytest
from builders import new_writer
from pretend import Script

import tickscope as ts
from fuzz.targets import tracy_file, tracy_wire
from tickscope.formats import sink, stacks
from tickscope.formats.chrome import lanes, stream
from tickscope.formats.tracy_file import strings
from tickscope.formats.tracy_wire import reader as wire_reader
from tickscope.model.tables import LONGEST_TEXT, Site, Track
from tickscope.store import _kernels, framing, zone_chunks, zone_layout
from tickscope.store.columns import pack_columns
from tickscope.store.compression import zstd
from tickscope.store.reader import TraceReader

CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import tickscope as ts
for path in sys.argv[1:]:
    try:
        trace = ts.open(path)
        print(len(list(trace.table("plots"))), *(row["detail"] for row in trace.stats()["problems"]))
    except ts.TickscopeError as error:
        print(error)
"""


@pytest.fixture
def lowered(monkeypatch):
    """Reaching a real limit takes long."""

    def lower(module, name, value):
        if not os.environ.get("REAL_LIMITS"):
            monkeypatch.setattr(module, name, value)
        return getattr(module, name)

    return lower


def tick(tag, rows, payload):
    frame = framing.Frame(tag, 0, len(payload), rows, zlib.crc32(payload), 0, 0, 0)
    header = framing.FILE_HEADER.pack(framing.FILE_MAGIC, 1, 0, 0)
    return header + framing.pack_header(frame, 0) + payload


def tracy(*fields):
    """A header up to the program's name, and then these."""
    return tracy_file._packed(
        b"tracy\0\15\1" + bytes(66) + struct.pack(f"<{len(fields)}Q", *fields)
    )


def endless(start, filler, mebibytes):
    """Zstandard frames may follow each other."""
    return zstd.compress(start) + zstd.compress(filler * ((1 << 20) // len(filler))) * mebibytes


def bombs():
    damaged, pack = "0 the trace was cut off", framing.Packer().pack
    yield endless(b"[", b"{},", 10_000), "unpacks to over 300 times its size"
    yield gzip.compress(b"[") + gzip.compress(b" " * (1 << 20)) * 100, "over 300 times its size"
    yield b'[{"args":' + b"[" * 10**6, "too deeply nested"
    yield b'[{"ts":' + b"1" * 10**6, "too long"
    yield b'[{"args":[' + b"0," * 9_000_000, "over 2,000,000 commas and brackets"
    block = zstd.compress(bytes(1 << 16))
    blocks = (len(block).to_bytes(4, "little") + block) * 100_000
    yield b"tr\xfdP\1\1" + blocks, "unpacks to over 1,000 times its size"
    yield tracy(2**40), "a string claims to have 1,099,511,627,776 bytes"
    yield tracy(0, 0, 0, 0, 0, 2**40), "a table claims to have 1,099,511,627,776 entries"
    yield tick(b"PLOT", 1 << 24, pack({})), damaged
    yield tick(b"PLOT", 1, zstd.compress(bytes(framing.LARGEST_PAYLOAD + 1), -9)), damaged
    yield tick(b"DEFS", 0, pack({"sites": b"[" + b"[]," * (12 << 20) + b"0]"})), damaged
    records = {"open": (2**32 - 1).to_bytes(4, "little"), **pack_columns({"a": np.arange(9)})}
    yield tick(b"OPEN", 0, pack(records)), damaged


@pytest.mark.once
def test_bombs_get_one_line_within_a_gibibyte_and_a_minute(work):
    paths, expected = [], []
    for number, (data, words) in enumerate(bombs()):
        paths.append(work.folder / str(number))
        paths[-1].write_bytes(data)
        expected.append(words)
    process = work.call([sys.executable, "-c", CAPPED, *paths])
    assert (process.returncode, process.stderr) == (0, "")
    for line, words in zip(process.stdout.splitlines(), expected, strict=True):
        assert words in line
        assert "cut off" not in words or "parts of the file are damaged" in line


def from_json(tmp_path, events):
    (path := tmp_path / "it.json").write_text(json.dumps(list(events)))
    return ts.open(path)


def problems(trace):
    return {row["kind"]: row["count"] for row in trace.table("problems")}


def test_json_with_too_much_is_refused(tmp_path, lowered):
    most = lowered(sink, "MOST_TRACKS", 50)
    for key in ("tid", "pid"):
        with pytest.raises(ts.TickscopeError, match=f"over {most:,} tracks or processes"):
            from_json(tmp_path, ({"ph": "i", "ts": 0, key: number} for number in range(most + 1)))
    deepest = lowered(lanes, "_DEEPEST", 50)
    assert problems(from_json(tmp_path, [{"ph": "B", "ts": 0}] * deepest)) == {
        "open_zones": deepest
    }
    with pytest.raises(ts.TickscopeError, match=f"nested over {deepest:,} deep"):
        from_json(tmp_path, [{"ph": "B", "ts": 0}] * (deepest + 1))
    longest = lowered(stream, "_LONGEST_VALUE", 5000)
    with pytest.raises(ts.TickscopeError, match=f"over {longest:,} characters"):
        from_json(tmp_path, [{"ph": "i", "ts": 0, "name": "a" * longest}])


def test_stack_frames_may_be_more_than_any_one_value(tmp_path, lowered):
    count = lowered(stream, "_MOST_PARTS", 2500)
    frames = {number: {"name": "f", "parent": 0} for number in range(1, count)} | {0: {"name": "g"}}
    samples = [{"ts": 0, "tid": 1, "sf": count - 1}]
    (path := tmp_path / "it.json").write_text(
        json.dumps({"stackFrames": frames, "samples": samples})
    )
    assert [row["stack"] for row in ts.open(path).table("samples")] == [["g", "f"]]


def test_names_texts_and_stacks_beyond_theirs_are_cut_and_counted(tmp_path, lowered):
    most = lowered(sink, "MOST_SITES", 50)
    events = [{"ph": "X", "ts": 0, "dur": 0, "name": "a" * (LONGEST_TEXT + 1)}]
    events += [{"ph": "X", "ts": number, "dur": 0, "name": number} for number in range(1, most + 2)]
    events.append({"ph": "P", "ts": 0, "stack": ["outer"] + ["f"] * stacks.DEEPEST})
    trace = from_json(tmp_path, events)
    assert problems(trace) == {"too_many_sites": 2, "cut_texts": 1, "too_many_stacks": 1}
    counts = {row["name"]: row["count"] for row in trace.stats()["zones"]}
    assert (counts["<too many names>"], counts["a" * LONGEST_TEXT]) == (2, 1)
    assert [row["stack"] for row in trace.table("samples")] == [["f"] * stacks.DEEPEST]


def test_long_names_are_spread_over_frames_that_can_be_read(tmp_path):
    writer, site_ids = new_writer(tmp_path / "it.tick"), range(100, 250)
    for site_id in site_ids:
        writer.define_late("sites", site_id, Site("zone", "a" * LONGEST_TEXT))
    writer.close(0)
    reader = TraceReader(str(tmp_path / "it.tick"))
    assert (list(reader.definitions["sites"]), reader.damaged) == (list(site_ids), set())


def test_a_definition_with_an_id_out_of_range_costs_only_itself(tmp_path):
    writer = new_writer(tmp_path / "it.tick")
    for track_id, process_id in ((0, 1), (2**31, 1), (7, 2**31), (8, -1)):
        writer.define("tracks", track_id, Track(process_id))
    writer.close(0)
    trace = ts.open(tmp_path / "it.tick")
    assert [row["track_id"] for row in trace.table("tracks")] == [1, 2, 3, 4]
    assert problems(trace) == {"damaged_chunks": 1}


def test_a_capture_cannot_repeat_a_long_text_without_end(work, monkeypatch):
    from_json(work.folder, [{"ph": "i", "ts": 0, "name": "a" * 5000}]).close()
    assert work.cli("convert", "it.json", "it.tracy").returncode == 0
    path = work.folder / "it.tracy"
    assert [len(row["text"]) for row in ts.open(path).table("messages")] == [5000]
    monkeypatch.setattr(strings, "_MOST_REPEATED_BYTES", -(10**6))
    trace = ts.open(path)
    assert [len(row["text"]) for row in trace.table("messages")] == [strings.SHORT_BYTES]
    assert problems(trace) == {"cut_texts": 1}


def from_client(tmp_path, frames):
    """The client sends these without waiting, and never answers."""
    welcome = tracy_wire.seeds(tmp_path)[0][: tracy_wire._HEAD.size]
    return ts.open(tracy_wire.make_file(welcome + tracy_wire._NEXT_FRAME.join(frames), tmp_path))


@pytest.mark.parametrize(
    ("module", "limit", "event", "field", "words"),
    [
        (sink, "MOST_TRACKS", "LockWait", "thread", "tracks or processes"),
        (wire_reader, "_MOST_UNANSWERED", "HwSampleCpuCycle", "address", "questions unanswered"),
        (wire_reader, "MOST_SITES", "LockRelease", "id", "places, locks and pools"),
    ],
)
def test_a_client_that_floods_is_let_go(tmp_path, lowered, module, limit, event, field, words):
    script, most = Script(82), lowered(module, limit, 50) * (2 if limit == "MOST_SITES" else 1)
    step = min(most // 2, 10_000)
    frames = [
        b"".join(script.encode(event, time=1, **{field: first + each}) for each in range(step))
        for first in range(1, most + 3 * step, step)
    ]
    details = {
        row["kind"]: row["detail"] for row in from_client(tmp_path, frames).table("problems")
    }
    assert f"over {most:,} {words}" in details["damaged_input"]


def test_a_repeated_literal_is_written_in_pieces(tmp_path, monkeypatch):
    script, sizes, batch = Script(82), [], sink.Sink.batch

    def measured(self, table, columns):
        batch(self, table, columns)
        sizes.append(sum(len(each["text"].data) for each in self.writer._batches.get(table, ())))

    monkeypatch.setattr(sink.Sink, "batch", measured)
    for _ in range(1000):
        script("MessageLiteral", time=1, key="a" * 60_000)
    trace = from_client(tmp_path, [script.data, script.answer("string", 1)])
    assert trace.info()["counts"]["messages"] == 1000
    assert 0 < max(sizes) < 40_000_000


def test_recursion_is_found_at_any_depth_without_a_search():
    """A search of the stack for each would take minutes, and so pass the time limit."""
    depth = 1 << 19
    events = np.zeros(2 * depth + 6, zone_layout.EVENT)
    events["track_id"], events["code"] = 1, zone_layout.END
    events["code"][: depth + 2] = zone_layout.BEGIN + np.append(np.arange(1, depth + 1), [3, depth])
    events["code"][depth + 5] = zone_layout.BEGIN + depth  # which has just ended
    rows = zone_chunks.apply_events(_kernels.Nesting(b"", 0), events, rows=True).rows
    is_recursive = rows["flags"] & zone_layout.FLAG_RECURSIVE != 0
    assert (len(rows), rows["zone_id"][is_recursive].tolist()) == (depth + 3, [depth + 1, depth])
