"""Every version and every kind of event, and streams that are damaged or hostile."""

import contextlib
import math
import random
import socket
import struct
import threading
import time

import pytest
from everything import grouped, stored, tables
from hypothesis import given, settings
from hypothesis import strategies as st
from pretend import Pretend, Script, framed
from support import Recorded

from tickscope.collector.tracy import capture as capture_module
from tickscope.collector.tracy import client as client_module
from tickscope.collector.tracy import clients as clients_module
from tickscope.collector.tracy.capture import Capture
from tickscope.formats.tracy_wire.addresses import Address
from tickscope.formats.tracy_wire.protocols import RELEASES, SPLITS_SAMPLES
from tickscope.formats.tracy_wire.reader import Reader
from tickscope.model.channel import Channel
from tickscope.model.tables import COLUMNS
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter
from tickscope.viewer.capture import Capture as Watched


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(capture_module, "_LINGER_SECONDS", 0)


def record(path, *clients):
    path.unlink(missing_ok=True)
    capture = Capture([Address("127.0.0.1", each.port) for each in clients], print)
    with TraceWriter.create(str(path)) as writer:
        capture.record(capture.wait_for_clients(), writer, id, int)
    return Recorded(path)


def script_of(version=82, thread=701):
    script = Script(version)
    script("ThreadContext", thread=thread)
    return script


def picked(rows, *columns):
    return [tuple(row[name] for name in columns) for row in rows]


steps = st.one_of(
    st.integers(0, 300), st.sampled_from([65535, 65536, 2**32 + 65535, 2**32 + 65536])
)
moves = st.lists(st.tuples(st.sampled_from("bbiee012fl"), steps), max_size=200)


@settings(max_examples=32)
@given(st.sampled_from(list(RELEASES)), moves)
def test_zones_keep_their_exact_times_on_threads_and_fibers(tmp_path_factory, version, moves):
    script, now, thread, fibers = script_of(version, 1), 0, 1, {}
    stacks, expected = {}, []
    for move, step in moves:
        now += step
        track = fibers.get(thread, f"T{thread}")
        stack = stacks.setdefault(track, [])
        if move == "b":
            script.zone(name := f"keyed {step % 3}", now)
            stack.append((name, now))
        elif move == "i":
            name = f"inline {step % 3}"
            script("SourceLocationPayload", tail=bytes(8) + b"function\0file.rs\0" + name.encode())
            script("ZoneBeginAllocSrcLoc", time=now)
            stack.append((name, now))
        elif move == "e" and stack:
            script("ZoneEnd", time=now)
            expected.append((track, len(stack) - 1, *stack[-1], now - stack.pop()[1]))
        elif move == "f" and (fiber := f"fiber {step % 2}") not in fibers.values():
            script("FiberEnter", time=now, key=fiber, thread=thread)
            fibers[thread] = fiber
        elif move == "l" and fibers.pop(thread, None):
            script("FiberLeave", time=now, thread=thread)
        elif move.isdigit():
            script("ThreadContext", thread=(thread := int(move) + 1))
    found = record(tmp_path_factory.getbasetemp() / "exact.tick", Pretend(script))
    ended = [row for row in found.rows("zones") if not row["open"]]
    assert picked(ended, "track", "depth", "name", "start_ns", "dur_ns") == expected
    assert found.problems.get("open_zones", 0) == sum(map(len, stacks.values()))
    assert set(found.problems) <= {"open_zones"}


def test_context_switches_that_the_kernel_gave_no_time_are_left_out(work):
    script = script_of()
    for start in (2000, 3000):
        script.zone("work", start, start + 500)
        script("ThreadWakeup", time=0, thread=701)
        script("ContextSwitch", time=0, thread=701)
    found = record(work.output, Pretend(script, start_ticks=1000))
    assert (found.rows("cpu_slices"), found.problems) == ([], {"untimed_samples": 4})


@pytest.mark.parametrize("version", [63, 82])
def test_context_switches_samples_and_stacks(work, version):
    script = script_of(version)
    script("ThreadWakeup", time=90, thread=701)
    script("ContextSwitch", time=100, thread=701, cpu=1)
    script("ContextSwitch", time=150, old=701, thread=901, cpu=1, reason=100, state=104)
    script("ContextSwitch", time=180, old=901, thread=702, cpu=1)
    script("ContextSwitch", time=200, old=702, cpu=1)
    for name, when, stack in [
        ("CallstackSample", 110, [0xA0]),
        ("CallstackSample", 110, [0xB0]),
        ("CallstackSampleContextSwitch", 150, [0xB0]),
    ]:
        script.stack(*stack)
        script(name, time=when, thread=701)
    script("HwSampleCacheMiss", time=120, address=2**63 + 5)
    script.stack(0xB0)
    script("CallstackAllocPayload", tail=b"\1" + struct.pack("<IH3sH5s", 9, 3, b"lua", 5, b"a.lua"))
    script("CallstackAlloc")
    script("MessageLiteralCallstack", time=130, key="said", meta=0x30)
    found = record(work.output, Pretend(script, sampling_period_ns=25, flags=SPLITS_SAMPLES))

    assert picked(found.rows("cpu_slices"), "cpu", "track", "pid", "start_ns", "dur_ns") == [
        (1, "T701", 7, 100, 50),
        (1, "daemon: other", 0, 150, 30),
        (1, "T702", 7, 180, 20),
    ]
    (slices,) = stored(work.output, "cpu_slices")
    assert (slices["ready_ns"][0], slices["state"][0]) == (10, 104)
    assert picked(found.rows("samples"), "time_ns", "weight_ns", "state", "stack") == [
        (110, 25, "running", ["real b0", "inlined b0", "real a0", "inlined a0"]),
        (150, 0, "waiting", ["real b0", "inlined b0"]),
    ]
    assert picked(found.rows("hardware_samples"), "event", "address") == [("cache_miss", 2**63 + 5)]
    (message,) = found.rows("messages")
    assert (message["text"], message["level"]) == ("said", "info" if version == 63 else "warning")
    frames = {row["stack_id"]: row for row in found.rows("stack_frames")}
    innermost = frames[message["stack_id"]]
    assert picked([innermost, frames[innermost["parent_id"]]], "function", "file") == [
        ("lua", "a.lua"),
        ("inlined b0", "file.c"),
    ]


def test_a_deadlock_names_the_places_of_the_lock_marks(work):
    script = script_of()
    for number, name in enumerate("ab"):
        script("LockAnnounce", id=number, time=1, location=(name, "mutex", "file.c", 1))
        script("LockWait", id=number, thread=701 + number, time=10)
        script("LockObtain", id=number, thread=701 + number, time=10)
        script("LockMark", id=number, thread=701 + number, location=("", name, "m.c", 5 + number))
    for number in range(2):
        script("LockWait", id=1 - number, thread=701 + number, time=20)
    script.zone("last", 30, 50)
    found = record(work.output, Pretend(script))
    holds = picked(found.rows("holds"), "name", "track", "dur_ns", "line", "open")
    assert holds == [("a", "T701", 40, 5, True), ("b", "T702", 40, 6, True)]
    waits = picked(found.rows("waits"), "track", "holder", "holder_line", "dur_ns", "open")
    assert waits == [("T702", "T701", 5, 30, True), ("T701", "T702", 6, 30, True)]
    detail = (
        'in pretend (pid 7), T701 waits for "b", which T702 took at m.c:6 (b); '
        'T702 waits for "a", which T701 took at m.c:5 (a)'
    )
    assert picked(found.rows("problems"), "kind", "detail") == [("deadlock", detail)]
    assert work.cli("convert", work.output, "out.tracy").returncode == 0
    assert work.read("out.tracy").rows("problems") == found.rows("problems")


def test_gpu_clocks_are_calibrated_and_may_wrap(work):
    script = script_of()

    def zone(context, when, query, first, last):
        script(
            "GpuZoneBegin",
            time=when,
            thread=701,
            query=query,
            context=context,
            location=("draw", "f", "g", 1),
        )
        script("GpuZoneEnd", time=when + 1, thread=701 * context, query=query + 1, context=context)
        script("GpuTime", time=first, query=query, context=context)
        script("GpuTime", time=last, query=query + 1, context=context)

    script("GpuNewContext", time=1000, gpu=2**36 - 100, thread=701, real=2.0, type=1)
    zone(0, 1010, 0, 2**36 - 50, 25)
    script("GpuNewContext", time=2000, gpu=500, real=1.0, context=1, flags=1, type=2)
    script("GpuCalibration", time=4000, gpu=1500, elapsed=2000, context=1)
    zone(1, 4010, 8, 1510, 1530)
    script("GpuAnnotationName", "waves", id=4, context=1)
    script("GpuZoneAnnotation", id=4, real=1.5, query=8, context=1)
    found = record(work.output, Pretend(script))
    assert picked(found.rows("gpu_zones"), "context", "cpu_start_ns", "start_ns", "dur_ns") == [
        ("OpenGL context 0", 1010, 1100, 150),
        ("Vulkan context 1", 4010, 4020, 40),
    ]
    assert picked(found.rows("plots"), "name", "time_ns", "value") == [
        ("Vulkan context 1: waves", 4010, 1.5)
    ]


def test_sections_frames_plots_and_facts(work):
    script = script_of()
    script("SectionSetup", category=1)  # an on-demand client repeats it without its text
    script("SectionSetup", "level", category=1)
    script("SectionLeave", time=50, id=1)
    script("SectionEnter", "one", time=10, id=1, category=1)
    script("SectionEnter", "x" * 300, time=60, id=2)
    script("PlotDataDouble", time=70, key="p", real=math.nan)
    script.keys.append("p")
    script("PlotDataInt", time=80, key=len(script.keys) - 1, whole=-3)
    for when in (100, 1100):
        script("SysPowerReport", time=when, whole=5, key="package")
        script("FrameVsync", time=when, id=2)
    script("FrameMarkMsgStart", time=200, key="load")
    script("MemNamePayload", key="pool")
    script("MemAllocNamed", time=300, thread=701, address=16, size=2**40)
    script("MemDiscard", time=400, thread=701, key="pool")
    script("ParamSetup", id=3, key="speed", type=1, value=-1)
    script("CpuTopology", package=0, die=0, core=4, cpu=9)
    script("FrameImageData", tail=bytes([1, 2, 3, 4, 0b11100100, 0, 0, 0]))
    script("FrameImage", width=4, height=4)
    found = record(work.output, Pretend(script))

    assert picked(found.rows("sections"), "name", "start_ns", "dur_ns", "open") == [
        ("level: one", 10, 40, False),
        ("x" * 300, 60, 1040, True),
    ]
    plots = grouped(found.rows("plots"), "name", lambda row: (row["time_ns"], str(row["value"])))
    assert plots == {
        "p": [(70, "nan"), (80, "-3.0")],
        "package (W)": [(1100, "5.0")],
        "parameter speed": [(0, "1.0")],
    }
    assert sum(site.name == "p" for site in found.trace._reader.definitions["sites"].values()) == 1
    assert picked(found.rows("frames"), "set", "dur_ns", "open") == [
        ("vsync 2", 1000, False),
        ("load", 900, True),
    ]
    assert picked(found.rows("allocations"), "pool", "size", "free_ns") == [("pool", 2**40, 400)]
    notes = dict(found.trace._reader.definitions["notes"].values())
    assert '"name": "speed", "type": "boolean", "value": 1' in notes["parameter"]
    assert notes["topology"] == "[[9, 0, 0, 4]]"
    assert stored(work.output, "images")[0]["dxt1"].data[4:6] == bytes([0b00101101, 0b01010101])
    assert found.problems == {}


def test_an_on_demand_client_is_called_again(work, monkeypatch):
    monkeypatch.setattr(capture_module, "_LINGER_SECONDS", 20)
    scripts = [script_of(), script_of()]
    for script, now in zip(scripts, (10**9, 2 * 10**9), strict=True):
        script("MessageAppInfo", "version 1")
        script.zone("work", now + 10, now + 20)
        script("FrameMarkMsg", time=now + 30)
    found = record(work.output, Pretend(*scripts, ticks_now=(10**9, 2 * 10**9)))
    assert (
        picked(found.zones(), "name", "dur_ns", "track_id", "process_id")
        == [("work", 10, 1, 1)] * 2
    )
    assert picked(found.rows("frames"), "index", "dur_ns") == [(0, 30), (1, 30)]
    assert picked(found.rows("processes"), "cause") == [("exited",)]
    assert found.trace.info()["app_info"] == ["version 1"]


def test_what_an_on_demand_client_repeats_from_before_keeps_its_time(work):
    script = script_of()
    script("GpuNewContext", time=1000, gpu=0, real=1.0)
    script.zone("before", 4000, 4500)
    script.zone("across", 4600)
    script("ZoneText", "early")
    script("Message", "before", time=4700)
    script("SectionEnter", "over", time=4710, id=1)
    script("SectionLeave", time=4720, id=1)
    script.stack(1)
    script("CallstackSample", time=4730, thread=701)
    for frame, when in enumerate((4800, 5002, 5005), 1):
        script("FrameMarkMsg", time=when)
        script("FrameImageData", tail=bytes(8))
        script("FrameImage", frame=frame, width=4, height=4)
    script("GpuZoneBegin", time=5010, location=("draw", "f", "g", 1))
    script("GpuZoneEnd", time=5011, query=1)
    script("GpuTime", time=4100)
    script("GpuTime", time=4150, query=1)
    script("ZoneEnd", time=5020)
    found = record(work.output, Pretend(script, ticks_now=[5000]))
    assert picked(found.rows("gpu_zones"), "start_ns", "dur_ns") == [(100, 50)]
    assert picked(found.zones(), "name", "start_ns", "dur_ns") == [("across", 0, 20)]
    assert picked(found.rows("frames"), "start_ns", "dur_ns") == [(2, 3)]
    assert picked(found.rows("images"), "time_ns") == [(2,), (5,)]
    assert found.problems == {"early_events": 6}


def test_clients_of_other_machines_say_how_exactly_they_are_placed(work):
    scripts, now = [script_of() for _ in range(3)], int(time.time())
    for script in scripts:
        script.zone("work", 5, 6)
    clients = [
        Pretend(scripts[0], started=now - 100, program=b"old"),
        Pretend(scripts[1], ticks_now=[0], program=b"on demand"),
        Pretend(scripts[2], started=1, program=b"no battery"),
    ]
    found = record(work.output, *clients)
    starts = {row["name"]: row["start_ns"] / 1e9 for row in found.rows("processes")}
    assert starts == pytest.approx({"old": 0, "on demand": 100, "no battery": 100}, abs=5)
    details = sorted(row["detail"] for row in found.rows("problems"))
    assert [each.split(" is placed ")[1][:6] for each in details] == ["as if ", "within", "within"]
    assert "within 0.5 s" in details[1]


def test_a_client_older_than_this_machine_and_problems_of_two_clients(work):
    scripts, started = [script_of(), script_of()], int(time.time() - time.monotonic()) - 1000
    scripts[0].stack(2**63)
    scripts[0]("CallstackSample", time=5, thread=701)
    scripts[1]("SectionLeave", time=5, id=1)
    found = record(
        work.output, Pretend(scripts[0], ending=b"", started=started), Pretend(scripts[1], pid=8)
    )
    assert found.problems == {"inexact_clock": 2, "connection_lost": 1, "unmatched_ends": 1}
    assert picked(found.rows("samples"), "stack") == [(["0x8000000000000000"],)]


def test_a_backlog_of_small_frames_is_read_many_at_a_time_up_to_its_damage(work, monkeypatch):
    reads, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *given: (reads.append(1), read(*given)))
    script = script_of()
    small = framed(script.encode("KeepAlive")) * 1000
    start = len(script.data)
    script.zone("last", 5)
    last, script.data = script.data[start:], script.data[:start]
    found = record(work.output, Pretend(script, ending=small + framed(last) + b"\xff" * 4))
    assert (len(found.rows("zones")), len(reads) < 100) == (1, True)


def test_a_capture_that_cannot_keep_up_tells_its_viewer_by_how_much(work, monkeypatch):
    monkeypatch.setattr(clients_module, "_TURN_SECONDS", -1)
    monkeypatch.setattr(Channel, "save_seconds", lambda _: 0)
    script, seen = script_of(), []
    script.zone("old", 5)
    client = Pretend(script, started=int(time.time()) - 100)
    capture = Capture([Address("127.0.0.1", client.port)], print)

    def look():
        with contextlib.closing(Watched.of(TraceReader(str(work.output)))) as watched:
            seen.append(watched.status("out.tick")["behind_ns"])

    with TraceWriter.create(str(work.output)) as writer:
        capture.record(capture.wait_for_clients(), writer, id, look)
    assert 99e9 < max(seen) < 200e9


def test_a_client_that_never_answers_is_let_go(work, monkeypatch):
    monkeypatch.setattr(client_module, "_PATIENCE_AT_EXIT", 0.1)
    script = script_of()
    script.zone("work", 5)
    script("MessageLiteral", time=6, key="lost")
    found = record(work.output, client := Pretend(script, answers=False))
    client.join(30)
    assert client.asked[-1] == "end"
    assert picked(found.rows("messages"), "text", "track") == [("???", "thread 701")]
    assert set(found.problems) == {"unanswered", "open_zones"}


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (b"\xff\xff\xff\x7f", "a frame of 2,147,483,647 bytes"),
        (b"\4\0\0\0\xff\xff\xff\xff", "cannot be decompressed"),
        (framed(bytes(300_000)), "cannot be decompressed"),
        (framed(b"\xfe"), "unknown event 254"),
        (framed(Script(82).encode("SourceCode", bytes(9))[:-1]), "cut off"),
        (b"\x09\0\0\0abc", "lost its connection"),
    ],
    ids=range(6),
)
def test_a_damaged_stream_is_kept_up_to_the_damage(work, ending, words):
    script = script_of()
    script("Message", "kept", time=5)
    found = record(work.output, Pretend(script, ending=ending))
    assert picked(found.rows("messages"), "text") == [("kept",)]
    (problem,) = found.rows("problems")
    assert words in problem["detail"]


@pytest.mark.parametrize("seed", range(8))
def test_any_events_in_any_order_give_a_trace_that_reads(work, seed):
    chance = random.Random(seed)
    script = Script(list(RELEASES)[seed])
    events = [each for each in script.protocol.events.values() if each.kind != "terminate"]
    for event in chance.choices(events, k=2500):
        data = bytes([event.id])
        for field in event.fields:
            value = chance.choice([0, 1, 1, 2, 4, -1, 2**63, chance.getrandbits(64)])
            data += (value % 256**field.size).to_bytes(field.size, "little")
        length = chance.choice([0, 1, 8, 20]) if event.tail_bytes else 0
        script.data += (
            data
            + length.to_bytes(event.tail_bytes, "little")
            + chance.randbytes(length + event.tail_bias)
        )
    found = record(work.output, Pretend(script, ending=b"", flags=seed * 2 % 16, built=1))
    assert "damaged_input" not in found.problems
    assert set(tables(work.output)) == set(COLUMNS)
    assert found.trace.stats()["zones"]
    assert "damaged_chunks" not in {
        row["kind"] for row in found.trace.info(verify=True)["problems"]
    }


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (b"\2", 1, "speaks none of the protocols 63, 64"),
        (b"HTTP/1.1 400", 3, "not a Tracy client"),
        (b"\1\0", 3, "dropped"),
    ],
)
def test_a_foreign_peer_gets_a_clear_error(work, reply, status, words):
    def answer():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.recv(12)
                    connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        process = work.cli("capture", "-o", work.output, "-p", listener.getsockname()[1])
    assert (process.returncode, words in process.stderr, work.output.exists()) == (
        status,
        True,
        False,
    )
