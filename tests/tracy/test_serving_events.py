"""What a server gets from made-up traces, in every version of the protocol."""

import math
import os
import random
import struct
from collections import Counter

import numpy as np
import pytest
from builders import new_writer, random_zones, write_zones
from strict_server import Server, played, serving
from support import wait_until

from tickscope.formats.sink import Sink
from tickscope.formats.stacks import FIRST_STACK_ID, Stacks
from tickscope.formats.tracy_serving import connection, memory, names, packing, playback, zones
from tickscope.formats.tracy_wire.protocols import MAGIC, QUERY, RELEASES
from tickscope.model.tables import (
    FIRST_NATIVE_ID,
    LOCK_EVENTS,
    VALUE_TYPES,
    Process,
    Section,
    Site,
    StackFrame,
    Track,
)
from tickscope.store import framing
from tickscope.store.reader import TraceReader
from tickscope.store.sources import Source
from tickscope.store.zone_layout import BEGIN, END, EVENT, RESUME, SUSPEND

every_version = pytest.mark.parametrize("version", RELEASES)
CHILD_TRACK = 9
BLOCK = bytes([1, 2, 3, 4, 0b11100100, 0, 0xFF, 0b01010101])  # of DXT1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "made.tick"


def new_sink(path):
    sink = Sink(new_writer(path), 1000)
    sink.writer.define("processes", 2, Process(pid=78, name="worker"))
    sink.writer.define("tracks", CHILD_TRACK, Track(2, "track 1"))
    sink.writer.define("stack_frames", 1, StackFrame(0, "outer", "file.py", 1))
    sink.writer.define("stack_frames", 2, StackFrame(1, "inner", "file.py", 2))
    return sink


def add_zones(sink, *events):
    """Each is a time, a track, a code and, for a resume, a zone id."""
    rows = [(time, (*zone_id, 0)[0], track, code) for time, track, code, *zone_id in events]
    sink.hand_over()
    sink.zone_events(np.array(rows, EVENT))
    sink.writer.flush()


def annotate(sink, zone_id, key, value, kind="builtin_key"):
    text, bits = (value, 0) if isinstance(value, str) else ("", value or 0)
    if isinstance(value, float):
        (bits,) = struct.unpack("q", struct.pack("d", value))
    number = VALUE_TYPES.index("none" if value is None else type(value).__name__)
    sink.row("attributes", zone_id, sink.site(Site(kind, key)), 1, number, bits, text)


def write_everything(path):
    sink = new_sink(path)
    writer, site = sink.writer, sink.site
    writer.note("app_info", "build 7")
    writer.add_source(Source("file.py", "print('é')\n"))
    writer.report("dropped_zones", 3)
    for key, value in [("label", "this one"), ("color", 0x336699), ("text", "a"), ("stack_id", 2)]:
        annotate(sink, 0, key, value)
    annotate(sink, 1, "value", 42)
    annotate(sink, 2, "value", -1.5)
    add_zones(
        sink,
        *[(10, 1, BEGIN + 1), (20, 1, BEGIN + 2), (30, 1, END), (40, 1, SUSPEND)],
        *[(15, CHILD_TRACK, BEGIN + 3), (16, CHILD_TRACK, END)],
    )
    annotate(sink, 0, "text", "b\0c")
    for key, value in {"batch": 32, "cached": True, "owner": None}.items():
        annotate(sink, 0, key, value, "key")
    add_zones(sink, (50, 2, RESUME, 0), (60, 2, END), (70, 2, BEGIN + 4))

    main, load = site(Site("frame", "main")), site(Site("frame", "load"))
    for process_id, site_id, start, length in [
        *[(1, main, 100, 10), (1, main, 110, 20), (2, main, 105, 7)],
        *[(1, load, 20, 5), (1, load, 10, 30), (1, load, 50, 1)],
    ]:
        sink.row("frames", site_id, process_id, 0, start, length, 0)
    for process_id, time in [(2, 101), (1, 112), (1, 113), (1, 131), (1, 100)]:
        sink.row("images", process_id, time, 4, 4, 1, BLOCK)
    writer.define("sections", 1, Section(1, "level 1", 5, 90, False))
    writer.define("sections", 2, Section(2, "never left", 95))

    heap = site(Site("plot", "heap", color=0x33AA66, format="bytes", step=True))
    for track, time, value in [(1, 9, 1.5), (1, 2**40, math.nan), (2, 7, 2), (CHILD_TRACK, 8, 3)]:
        sink.row("plots", heap, track, min(time, 150), value)
    sink.row("messages", site(Site("message", level="error")), 1, 11, 0, "é" * 40_000)
    sink.row("messages", site(Site("message", level="debug", color=0xAB)), 2, 12, 2, "x" * 256)
    sink.row("messages", site(Site("message")), 2, 13, 0, "")
    for row in [(1, 100_000, 50, 1, 1), (1, 21, 50, 0, 2), (2, 5, 50, 0, 0), (2, 2**34, 50, 0, 1)]:
        sink.row("samples", *row)

    default, pool = site(Site("pool", "default")), site(Site("pool", "arena"))
    sink.row("frees", 1, 20, 2, 1)
    sink.row("allocations", 1, default, 1, 4096, 64, 10, 2, 0)
    sink.row("allocations", 2, default, 1, 4096, 32, 20, 0, 0)
    sink.row("allocations", 3, default, CHILD_TRACK, 4096, 16, 5, 0, 0)
    sink.row("allocations", 4, pool, 1, 0, 2**60, 6, 1, 0)
    lock = site(Site("lock", "queue"))
    steps = ["release", "obtain", "wait_shared", "release", "obtain_shared", "release_shared"]
    for time, step in enumerate(steps):
        sink.row("lock_events", lock, 1 + ("shared" in step), time, LOCK_EVENTS.index(step), 0)
    sink.end_ns = 2**34
    sink.close()
    return path


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return write_everything(tmp_path_factory.mktemp("served") / "everything.tick")


@pytest.fixture(scope="module", params=RELEASES)
def server(request, everything):
    return played(everything, request.param)


def test_zones_carry_what_was_said_about_them(server):
    first, last = server.named("site 1")
    assert server.place_of(first) == ("site 1", "function", "file.py", 1, 0)
    assert [(zone["start"], zone["end"], server.thread_of(zone)) for zone in (first, last)] == [
        (10, 40, "track 1"),
        (50, 60, "track 2"),
    ]
    for zone in (first, last):
        assert (zone["label"], zone["color"]) == ("this one", 0x336699)
        assert server.functions(zone["stack"]) == ["outer", "inner"]
    assert "text" not in first
    assert last["text"] == "a\nb\\0c\nbatch: 32\ncached: True\nowner: None"
    assert server.named("site 2")[0]["value"] == 42
    (in_child,) = server.named("site 3")
    assert (in_child["text"], server.thread_of(in_child)) == ("-1.5", "worker 78: track 1")
    assert server.named("site 4")[0]["end"] == 2**34


def test_frames_images_and_sections(server):
    assert server.by_name("frame_name", server.frames) == {
        None: [100, 110, 130],
        "worker 78: main": [105, 112],
        "load": [20, 25, 50, 51],
        "load (2)": [10, 40],
    }
    image = (4, 4, 1, bytes([1, 2, 3, 4, 0b01100011, 0xFF, 0b01010101, 0]))
    assert server.images == {1: image, 2: image, 3: image}
    sections = {1: ("level 1", 5, 90), 2: ("worker 78: never left", 95, 2**34 + 50)}
    assert server.sections == (sections if server.protocol.version >= 82 else {})


def test_plots_messages_and_application_info(server):
    plots = {"heap": [(9, 1.5), (7, 2)], "worker 78: heap": [(8, 3)]}
    assert server.by_name("plot_name", server.plots) == plots
    assert set(server.styles.values()) == {(1, 1, 0, 0x33AA66)}
    texts, times, _, colors, metas, stacks = zip(*server.messages, strict=True)
    assert (texts, times) == (("é" * 32_767, "x" * 256, ""), (11, 12, 13))
    assert server.functions(stacks[1]) == ["outer", "inner"]
    if server.protocol.version >= 82:
        assert (colors, metas) == ((None, 0xAB, None), (0x40, 0x10, 0x20))
    else:
        assert colors == (0xFF5555, 0xAB, None)
    assert server.app_info[0] == "build 7"
    assert "zones were dropped" in server.app_info[1]
    assert (server.welcome.pid, server.welcome.program.rstrip(b"\0")) == (77, b"made up")


def test_samples_memory_and_locks(server):
    assert [(kind, time, server.functions(stack)) for kind, time, stack in server.samples] == [
        ("sample", 21, ["outer", "inner"]),
        ("wait_sample", 100_000, ["outer"]),
        ("sample", 2**34, ["outer"]),
    ]
    assert server.welcome.sampling_period_ns == 50
    assert [
        (server.texts.get(("string", pool)), size, stack and len(stack), *times)
        for pool, _, size, stack, *times in server.allocations
    ] == [
        ("worker 78: default", 16, None, 5, None),
        ("arena", 2**47 - 1, 1, 6, None),
        (None, 64, 2, 10, 20),
        (None, 32, None, 20, None),
    ]
    (lock,) = server.locks.values()
    steps = ["obtain", "wait_shared", "release", "obtain_shared", "release_shared"]
    # A server asserts that a wait comes before each obtain.
    events = [("wait", 1), *zip(steps, range(1, 6), strict=True)]
    assert (lock.name, lock.events) == ("queue", events)


def slices_of(server):
    return Counter(
        (
            zone["start"],
            zone["end"],
            server.thread_of(zone),
            server.place_of(zone)[0],
            zone["depth"],
        )
        for zone in server.zones
    )


@every_version
def test_random_zones_arrive_as_their_slices(path, version):
    boundaries = (0, 100, 2**16 - 2, 2**32 + 2**16 - 2)
    events, rows = random_zones(version, 1500, boundaries)
    write_zones(path, events, batch=200)
    assert slices_of(played(path, version)) == Counter(
        (start, end, f"track {track}", stack[-1], len(stack) - 1)
        for row in rows
        for start, end, track, stack in row["slices"]
    )


def test_zones_stay_balanced_around_damage_and_in_a_cut_file(path):
    events, _ = random_zones(5, 1500)
    write_zones(path, events, batch=100)
    whole = slices_of(played(path, 76))
    chunks, data = TraceReader(str(path)).frames(framing.ZONES), bytearray(path.read_bytes())
    data[chunks[3].end - 5] ^= 0xFF
    path.write_bytes(data[: chunks[12].end - 1])
    server = played(path, 76)
    begins = {(start, name) for start, _, _, name, _ in whole}
    known = [each for each in slices_of(server) if each[3] != "<unknown>"]
    assert {(start, name) for start, _, _, name, _ in known} < begins
    for chunk in (chunks[0], chunks[11]):
        inside = [each for each in whole if chunk.low < each[0] and each[1] < chunk.high]
        assert {each[:4] for each in inside} <= {each[:4] for each in known}


def test_a_native_clients_stacks_are_served_even_if_their_frames_come_late(path):
    sink = new_sink(path)
    annotate(sink, 0, "stack_id", FIRST_STACK_ID)
    add_zones(sink, (1, 1, BEGIN + 1), (2, 1, END))
    with serving(path, os.getpid()) as (peer, _):
        server = Server(peer, 76)
        server.read_until(lambda: server.zones)
        frames = [StackFrame(0, "draw"), StackFrame(0, "main")]
        Stacks(sink.writer, FIRST_NATIVE_ID).define(FIRST_STACK_ID, frames)
        sink.row("samples", 1, 3, 50, 0, FIRST_STACK_ID)
        sink.close()
        server.finish()
    assert [server.functions(stack) for _, _, stack in server.samples] == [["main", "draw"]]


def test_a_live_name_is_awaited_but_not_for_ever(path, monkeypatch):
    monkeypatch.setattr(playback, "NAME_SECONDS", 0.05)
    sink = new_sink(path)
    add_zones(sink, (1, 1, BEGIN + 500), (2, 1, END))
    with serving(path, os.getpid()) as (peer, _):
        server = Server(peer, 76)
        server.read_until(lambda: server.zones)
        monkeypatch.setattr(playback, "NAME_SECONDS", 30)
        sink.row("messages", 1, 1, 3, 0, "saved just before the zone")
        add_zones(sink, (3, 1, BEGIN + 501), (4, 1, END))
        server.read_until(lambda: server.messages)
        sink.writer.define("sites", 501, Site("zone", "late"))
        sink.writer.definitions.require("sites", [501])
        sink.close()
        server.finish()
    assert [server.place_of(zone)[0] for zone in server.zones] == ["<unknown>", "late"]


@pytest.mark.once
def test_more_names_than_a_server_has_locations(path):
    sink, count = new_sink(path), 66_000
    events = np.zeros(2 * count, EVENT)
    events["time_ns"], events["track_id"] = np.arange(2 * count), 1
    events["code"][::2] = [BEGIN + sink.site(Site("zone", f"n{each}")) for each in range(count)]
    sink.zone_events(events)
    sink.close()
    server = played(path, 82)
    shown = [zone.get("label") or server.place_of(zone)[0] for zone in server.zones]
    assert shown == [f"n{each}" for each in range(count)]
    assert sum("label" in zone for zone in server.zones) < 700


def test_tracks_beyond_the_limit_take_turns_on_shared_threads(path, monkeypatch):
    monkeypatch.setattr(names, "_OWN_THREADS", 1)
    monkeypatch.setattr(zones, "SHARED_THREADS", 2)
    sink = new_sink(path)
    begins = [(10 + track, track, BEGIN + track) for track in (1, 2, 3, 4)]
    add_zones(
        sink,
        *begins,
        (15, 4, BEGIN + 5),
        (16, 4, END),
        *[(20, track, END) for track in (1, 2, 3, 4)],
    )
    add_zones(sink, (30, 4, BEGIN + 6), (31, 4, END))
    sink.close()
    assert set(slices_of(played(path, 74))) == {
        (11, 20, "track 1", "site 1", 0),
        (12, 20, "other tracks 1", "site 2", 0),
        (13, 20, "other tracks 2", "site 3", 0),
        (30, 31, "other tracks 1", "site 6", 0),
    }


def test_long_texts_fit_frames_and_late_ones_are_forgotten(path, monkeypatch):
    monkeypatch.setattr(zones, "_FEWEST_TO_PRUNE", 0)
    sink = new_sink(path)
    annotate(sink, 0, "text", "kept")
    add_zones(sink, (0, 2, BEGIN + 2))
    for number in range(1, 9):
        annotate(sink, number, "label", "l" * 70_000)
        annotate(sink, number, "text", "t" * 70_000)
    add_zones(sink, *[(time, 1, END if time % 2 else BEGIN + 1) for time in range(16)])
    for number in range(1, 9):
        annotate(sink, number, "text", "late")
    add_zones(sink, (20, 2, END))
    sink.close()
    server = played(path, 82)
    assert [(len(zone["label"]), len(zone["text"])) for zone in server.named("site 1")] == [
        (65_535, 65_535)
    ] * 8
    assert server.named("site 2")[0]["text"] == "kept"


def test_limits_on_texts_lock_threads_and_time(path, monkeypatch):
    monkeypatch.setattr(packing, "_MOST_TEXTS", 3)
    sink = new_sink(path)
    for time, text in enumerate("aabcd"):
        sink.row("messages", 1, 1, time, 0, text)
    for track in range(100, 170):
        sink.writer.define("tracks", track, Track(1, "one of many"))
        sink.row("lock_events", 1, track, track, LOCK_EVENTS.index("obtain"), 0)
        sink.row("lock_events", 1, 1, track, LOCK_EVENTS.index("release"), 0)
    add_zones(sink, (1, 1, BEGIN + 1), (2, 1, BEGIN + 2))
    add_zones(sink, (2**47, 1, END))
    sink.close()
    server = played(path, 69)
    assert [message[0] for message in server.messages] == [*"aabc", "<too many texts for Tracy>"]
    assert [len(lock.events) for lock in server.locks.values()] == [3 * 64, 3 * 6]
    assert [zone["end"] for zone in server.zones] == [2, 2]


@pytest.mark.parametrize("most_waiting", [8, 10_000])
def test_allocations_stay_valid_in_whatever_order_they_were_saved(path, monkeypatch, most_waiting):
    monkeypatch.setattr(memory, "_MOST_WAITING", most_waiting)
    sink, generator, live, truth = new_sink(path), random.Random(3), {}, []
    pool = sink.site(Site("pool", "default"))
    for time in range(600):
        address = generator.randrange(1, 6)
        if address in live:
            sink.row("frees", number := live.pop(address), time // 2, 1, 0)
            truth[number][-1] = time // 2
        else:
            sink.row(
                "allocations",
                live.setdefault(address, len(truth)),
                pool,
                1,
                address,
                8,
                time // 2,
                0,
                0,
            )
            truth.append([address, time // 2, None])
        if generator.random() < 0.05:
            sink.hand_over()
            sink.writer.flush()
    sink.close()
    got = [[address, *times] for _, address, _, _, *times in played(path, 76).allocations]
    assert got == truth if most_waiting > 600 else len(got) == len(truth)


@every_version
def test_every_query_gets_one_answer_whatever_its_key(everything, version):
    with serving(everything) as (peer, outcomes):
        server = Server(peer, version)
        for query in (
            "string",
            "thread_name",
            "plot_name",
            "frame_name",
            "fiber_name",
            "location",
            "stack_frame",
        ):
            server.want(query, 2**64 - 1)
        for query in ("symbol", "machine_code", "parameter", "external_name", "upload"):
            server.ask(query, 2**64 - 1, 2**32 - 1)
        for request, file in enumerate(["file.py", __file__, "x" * 9000]):
            server.ask_for_source(request, file)
        server.finish()
    assert server.protocol.gives_sources(server.welcome)
    assert server.sources == {0: "print('é')\n", 1: None, 2: None}
    assert {text for (_, key), text in server.texts.items() if key == 2**64 - 1} == {"???"}
    assert outcomes == [True]


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    """More than a socket holds, all inside one zone."""
    sink = new_sink(path := tmp_path_factory.mktemp("served") / "long.tick")
    events = np.zeros(600_001, EVENT)
    events["time_ns"] = np.cumsum(np.random.default_rng(1).integers(1, 60_000, len(events)))
    events["track_id"], events["code"][0], events["code"][1::2] = 1, BEGIN + 1, BEGIN + 2
    sink.zone_events(events)
    sink.close()
    return path


def test_a_server_that_asks_to_stop_gets_a_clean_end(long_trace):
    with serving(long_trace) as (peer, outcomes):
        server = Server(peer, 76)
        server.read_until(lambda: server.zones)
        peer.sendall(QUERY.pack(server.protocol.queries.index("disconnect"), 0, 0))
        server.finish()
    assert server.place_of(server.zones[-1])[0] == "site 1"
    assert len(server.zones) < 300_000
    assert outcomes == [False]


@pytest.mark.parametrize(
    ("sent", "outcome"),
    [
        (b"", TimeoutError),
        (b"GET / HTTP/1.1\r\n", None),
        (MAGIC + struct.pack("<I", 76), TimeoutError),  # and then it reads nothing
        (MAGIC + struct.pack("<I", 76) + b"\xff" * 13, ConnectionError),
        (MAGIC + struct.pack("<I", 76) + QUERY.pack(0, 0, 0), False),
    ],
)
def test_other_peers_are_let_go(long_trace, monkeypatch, sent, outcome):
    monkeypatch.setattr(connection, "HANDSHAKE_SECONDS", 0.05)
    monkeypatch.setattr(connection, "SILENT_SECONDS", 0.1)
    with serving(long_trace) as (peer, outcomes):
        peer.sendall(sent)
        assert wait_until(lambda: outcomes) == [outcome]


def test_a_server_that_never_leaves_is_let_go(everything, monkeypatch):
    with serving(everything) as (peer, outcomes):
        Server(peer, 82).read_all()
        monkeypatch.setattr(connection, "SILENT_SECONDS", 0.5)  # longer than between keep-alives
        assert wait_until(lambda: outcomes) == [TimeoutError]


def test_an_unknown_version_is_told_so(everything):
    with serving(everything) as (peer, _):
        peer.sendall(MAGIC + struct.pack("<I", 83))
        assert (peer.recv(9), peer.recv(9)) == (b"\2", b"")
