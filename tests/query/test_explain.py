"""Explanations of real programs whose clock is manual, so that every figure is exact."""

import json
import random
import re

import numpy as np
import pytest
from builders import new_writer, random_zones
from support import Workspace, shared

import tickscope
from tickscope.formats.sink import Sink
from tickscope.model import thread_states
from tickscope.model.tables import Process, Site, StackFrame, Track
from tickscope.query.explaining.cause import Cause
from tickscope.query.explaining.sampled import Samples
from tickscope.store import zone_layout

MS = 1_000_000
GAME = """
import gc, threading, time
MS = 1_000_000
def stage(name, ms):
    with ts.zone(name): spend(int(ms * MS))
gc.disable()
gc.callbacks.append(lambda phase, info: spend(25 * MS) if phase == "start" else None)
lock, is_held = ts.Lock("world"), threading.Event()
main_id = threading.get_ident()
def take():
    with lock: pass
def save():
    with lock, ts.zone("save"):
        is_held.set()
        while sys._current_frames()[main_id].f_code.co_name != "take": time.sleep(0.01)
        time.sleep(0.05)
        spend(45 * MS)
with ts.zone("main"):
    ts.frame()
    for n in range(60):
        began = _now[0]
        with ts.zone("update"):
            with ts.zone("world"):
                stage("move", 1)
                stage("collide", {10: 31, 11: 21, 12: 41}.get(n, 1))
            for _ in range(202 if n == 15 else 2): stage("spawn", 0.1)
            with ts.zone("systems"):
                for k in range(40): stage(f"system {k}", 0.52 if n == 20 else 0.02)
            if n == 25: gc.collect()
            if n == 30: import heavy
        if n in (12, 35): stage("<autosave>\\x1b", 20)
        if n == 40:
            threading.Thread(target=save, name="saver").start()
            is_held.wait()
            take()
        if n == 45: spend(22 * MS)
        stage("render", 3)
        ts.frame()
"""


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("hitches"))
    work.write("heavy.py", "import __main__; __main__.spend(18_000_000)")
    work.run(GAME, exact=True)
    return work


def causes_by_frame(found):
    return {
        frame["index"]: [(c["kind"], c["name"], c["excess_ns"] / MS) for c in frame["causes"]]
        for frame in found["frames"]
    }


EXPECTED = {
    10: [("zone", "collide", 30)],
    11: [("zone", "collide", 20)],
    12: [("zone", "collide", 40), ("zone", "<autosave>\x1b", 20)],
    15: [("zone", "spawn", 20)],
    20: [("zone", "systems", 20)],
    25: [("gc", "gc", 25)],
    30: [("import", "heavy", 18)],
    35: [("zone", "<autosave>\x1b", 20)],
    40: [("lock", "world", 45)],
    45: [("unmarked", "code with no zone", 22)],
}


def test_each_slow_frame_gets_its_causes(game):
    found = json.loads(game.cli("explain", "--json", "out.tick").stdout)
    assert causes_by_frame(found) == EXPECTED
    assert [frame["index"] for frame in found["frames"][:3]] == [12, 40, 10]
    assert (found["sets"][0]["typical_ns"], found["sets"][0]["slow"]) == (6 * MS, 10)
    assert found["problems"] == []
    top = found["findings"][0]
    assert (top["name"], top["count"], top["excess_ns"]) == ("collide", 3, 90 * MS)
    texts = {frame["index"]: frame["causes"][0]["text"] for frame in found["frames"]}
    assert texts[15].startswith(
        "spawn ran 202 times instead of 2, and took 20.2 ms instead of 200 us"
    )
    assert texts[25] == "Garbage collection took 25.0 ms in update."
    assert re.match(
        r"It waited 45.0 ms for the lock world \(app.py:\d+\), held by saver in save", texts[40]
    )


def test_the_text_and_the_options(game):
    text = game.cli("explain", "out.tick").stdout
    assert "main: 10 of 60 frames took over 9.00 ms; the typical one took 6.00 ms." in text
    assert "3 frames lost 90.0 ms (frames 12, 10, 11)" in text
    assert "<autosave>\\x1b" in text
    assert "no slower than the typical frame" in game.cli("explain", "--frame=3", "out.tick").stdout
    trace = tickscope.open(game.output)
    assert set(causes_by_frame(trace.explain(budget="35ms"))) == {10, 12, 40}
    assert set(causes_by_frame(trace.explain(limit=2))) == {12, 40}
    assert set(causes_by_frame(trace.explain(end="200ms"))) == {10, 11, 12}
    calls = causes_by_frame(trace.explain(zone="update"))
    assert calls == {n: causes[:1] for n, causes in EXPECTED.items() if n <= 30}
    for flags, complaint in [
        (["--zone", "updat"], "did you mean update"),
        (["--set", "input"], "no frame set named 'input'"),
        (["--frame", "60"], "no frame 60"),
        (["--budget", "soon"], "must be a time"),
    ]:
        process = game.cli("explain", *flags, "out.tick")
        assert (process.returncode, process.stderr.count("\n")) == (2, 1)
        assert complaint in process.stderr


@pytest.mark.parametrize("name", ["out.tracy", "out.json"])
def test_other_formats_get_the_same_zones(game, name):
    assert game.cli("convert", "out.tick", name).returncode == 0
    frames = tickscope.open(game.folder / name).explain()["frames"]
    firsts = sorted((frame["causes"][0]["name"], frame["dur_ns"] // MS) for frame in frames)
    expected = [("collide", 26), ("collide", 36), ("collide", 66), ("spawn", 26), ("systems", 26)]
    assert [each for each in firsts if each in expected] == expected


def test_deeper_recursion_is_more_calls(work):
    source = """
    @ts.zone
    def divide(depth):
        spend(1_000_000)
        if depth: divide(depth - 1)
    for n in range(9):
        with ts.frame_span("step"): divide(21 if n == 4 else 1)
    """
    (finding,) = work.run(source, exact=True).trace.explain()["findings"]
    assert finding["text"].startswith("divide ran 22 times instead of 2, and took 22.0 ms")


def test_a_slower_cpu_blames_no_code_and_a_steady_program_nothing(work):
    source = """
    for name, speed in [("steady", lambda n: 1), ("shifting", lambda n: 1.8 if n in (7, 8) else 1)]:
        ts.frame(name)
        for n in range(30):
            for zone in "ab":
                with ts.zone(zone): spend(int((4_000_000 + n % 5 * 100_000) * speed(n)))
            ts.frame(name)
    with ts.frame_span("once"): spend(10**9)
    """
    trace = work.run(source, exact=True).trace
    assert [(each["set"], each["kind"]) for each in trace.explain()["findings"]] == [
        ("shifting", "unknown")
    ]
    text = work.cli("explain", "out.tick").stdout
    assert "steady: none of 30 frames took over" in text
    assert "once: with 1 frame, nothing is typical yet." in text
    assert "Cannot tell" in text


def test_a_request_is_slowed_by_its_own_await_or_by_another_task(work):
    source = """
    import asyncio
    async def hog():
        with ts.zone("resize"): spend(50_000_000)
    async def main():
        loop = asyncio.get_running_loop()
        for n in range(20):
            with ts.frame_span("requests"):
                with ts.zone("parse"): spend(1_000_000)
                if n == 5: task = asyncio.create_task(hog(), name="thumbnail")
                loop.call_soon(spend, 30_000_000 if n == 9 else 0)
                with ts.zone("query"): await asyncio.sleep(0)
    asyncio.run(main())
    """
    found = work.run(source, exact=True).trace.explain()
    assert causes_by_frame(found) == {
        5: [("zone", "resize", 50)],
        9: [("blocked", "query", 30)],
    }
    cause = found["frames"][0]["causes"][0]
    assert cause["text"] == "It waited 50.0 ms for the event loop, held by thumbnail in resize."


def test_an_await_on_a_real_clock_is_in_its_zone_and_the_request_is_named(work):
    source = """
    import asyncio
    async def main():
        for n in range(30):
            with ts.frame_span("requests"), ts.zone("request") as zone:
                zone.label("GET /pay" if n % 10 == 9 else "GET /item")
                with ts.zone("bank"): await asyncio.sleep(0.15 if n % 10 == 9 else 0)
    asyncio.run(main())
    """
    found = work.run(source).trace.explain(budget="140ms")
    assert ("blocked", "bank", "GET /pay") in {
        (each["kind"], each["name"], each["label"]) for each in found["findings"]
    }
    assert ": GET /pay\n" in work.cli("explain", "--frame=9", "out.tick").stdout


def test_a_wait_is_blamed_on_who_made_what_came_and_not_on_who_passed_it_on(tmp_path):
    writer = new_writer(tmp_path / "made.tick")
    sink, now = Sink(writer, first_site_id=100), 0
    writer.define("processes", 2, Process(78, name="loader 0"))
    writer.define("tracks", 9, Track(2, "MainThread"))
    stacks = [
        (0, "main", "train.py"),
        (1, "poll", "/usr/lib/python3.11/x.py"),
        (0, "read", "io.py"),
    ]
    for key, frame in enumerate(stacks, 1):
        writer.define("stack_frames", key, StackFrame(*frame, key))
    for n in range(9):
        wait = (50 if n == 3 else 1) * MS
        events = [(now, 0, 1, zone_layout.BEGIN + 1), (now + wait + MS, 0, 1, zone_layout.END)]
        sink.zone_events(np.array(events, zone_layout.EVENT))
        sink.row("off_cpu", 1, now, wait, thread_states.BLOCKED)
        sink.columns("cpu_slices", track_id=1, start_ns=[now + wait], dur_ns=4 * MS, waker_id=2)
        if n == 3:
            sink.row("samples", 1, now, wait, True, 2)
            sink.row("samples", 9, now, wait, True, 3)
            sent, arrived = now + wait - MS, now + wait + MS // 2
            sink.row("flows", sink.site(Site("flow", "batch")), 9, sent, 1, arrived)
        sink.row("frames", sink.site(Site("frame", "main")), 1, n, now, wait + 4 * MS, 0, 1)
        now += wait + 4 * MS
    sink.close()
    (finding,) = tickscope.open(tmp_path / "made.tick").explain()["findings"]
    assert finding["text"] == (
        "It was blocked for 50.0 ms instead of 1.00 ms in site 1, at main (train.py:1), "
        "waiting for loader 0 in read (io.py:3)."
    )


def test_samples_the_scheduler_the_gil_and_the_gpu(tmp_path):
    writer = new_writer(tmp_path / "made.tick")
    sink = Sink(writer, first_site_id=100)
    main, gil, shadows = (
        sink.site(Site(*s)) for s in [("frame", "main"), ("gil", "GIL"), ("zone", "shadows")]
    )
    writer.define("tracks", 9, Track(1, "queue 0", "gpu"))
    functions = [(0, "main"), (1, "step"), (2, "spin"), (1, "rebuild"), (4, "spin"), (1, "load")]
    for key, (parent, name) in enumerate(functions, 1):
        writer.define("stack_frames", key, StackFrame(parent, name, "game.py", 10 * key))
    now = 0

    def spend(ms, stack_id, state):
        nonlocal now
        stretch = {"track_id": 1, "start_ns": [now], "dur_ns": ms * MS}
        if state == thread_states.RUNNING:
            sink.columns("cpu_slices", **stretch)
        else:
            sink.columns("off_cpu", state=state, **stretch)
        sink.row("samples", 1, now, ms * MS, state == thread_states.BLOCKED, stack_id)
        now += ms * MS

    for n in range(30):
        began = now
        spend(4, 3, thread_states.RUNNING)
        if n == 5:
            spend(30, 5, thread_states.RUNNING)
        elif n == 10:
            sink.columns("cpu_slices", track_id=2, start_ns=[now], dur_ns=20 * MS)
            spend(20, 3, thread_states.PREEMPTED)
        elif n in (15, 20, 25):
            if n == 20:
                sink.row("waits", gil, 1, 3, now, 25 * MS, now, 3, 4)
            if n == 25:
                sink.row("gpu_zones", 0, shadows, 9, now - 1000, 500, 0, 1)
                sink.row("gpu_times", 0, now + MS, 24 * MS)
            spend(25, 6, thread_states.BLOCKED)
        sink.row("frames", main, 1, n, began, now - began, 0, 1)
    sink.close()
    found = tickscope.open(tmp_path / "made.tick").explain()
    assert {frame["index"]: [c["text"] for c in frame["causes"]] for frame in found["frames"]} == {
        5: ["rebuild, which has no zone, took 30.0 ms, mostly in spin (game.py:50)."],
        10: ["It waited 20.0 ms for a CPU, which track 2 had."],
        15: ["It was blocked for 25.0 ms in load (game.py:60)."],
        20: [
            "It waited 25.0 ms for the GIL (game.py:30), held by track 3 in rebuild (game.py:40)."
        ],
        25: ["It waited 25.0 ms for the GPU (game.py:60), which ran shadows."],
    }


def test_a_task_that_is_preempted_on_the_loop_is_not_blamed(tmp_path):
    writer = new_writer(tmp_path / "made.tick")
    sink, now = Sink(writer, first_site_id=100), 0
    for lane_id in (8, 9):
        writer.define("tracks", lane_id, Track(1, "lane", "lane"))
    for n in range(9):
        length = (23 if n == 3 else 3) * MS
        for lane_id, start, end in (8, 0, MS), (9, MS, length - MS), (8, length - MS, length):
            sink.row("turns", lane_id, 1, now + start, end - start)
        if n == 3:
            sink.row("off_cpu", 1, now + MS, 20 * MS, thread_states.PREEMPTED)
        sink.row("frames", sink.site(Site("frame", "main")), 1, n, now, length, 0, 8)
        now += length
    sink.close()
    found = tickscope.open(tmp_path / "made.tick").explain()
    assert causes_by_frame(found) == {3: [("cpu", "preempted", 20)]}


def test_a_sample_that_reaches_into_the_next_frame_does_not_make_its_function_usual(tmp_path):
    writer = new_writer(tmp_path / "made.tick")
    sink, now = Sink(writer, first_site_id=100), 0
    for key, (parent, name) in enumerate([(0, "main"), (1, "step"), (1, "save"), (3, "encode")], 1):
        writer.define("stack_frames", key, StackFrame(parent, name, "game.py", key))
    for n in range(9):
        length = (34 if n == 3 else 4) * MS
        sink.row("samples", 1, now + MS, 4 * MS, 0, 2)
        for start, weight, stack_id in [(5, 29, 4), (34, 1, 3)] if n == 3 else ():
            sink.row("samples", 1, now + start * MS - 1, weight * MS, 0, stack_id)
        sink.row("frames", sink.site(Site("frame", "main")), 1, n, now, length, 0, 1)
        now += length
    sink.close()
    (finding,) = tickscope.open(tmp_path / "made.tick").explain()["findings"]
    assert (finding["kind"], finding["name"]) == ("unmarked", "save")


@pytest.mark.parametrize("seed", range(4))
def test_any_zones_in_any_chunks_give_the_same_sound_answer(tmp_path, seed):
    events, _ = random_zones(seed, 3000, gaps=(0, 1, 1000, 50_000, 50_000, 2 * MS), deepest=6)
    end_ns = int(events["time_ns"].max())
    marks = sorted(random.Random(seed).sample(range(end_ns), 40))
    answers = []
    for batch in (37, len(events)):
        writer = new_writer(tmp_path / f"{batch}.tick")
        sink = Sink(writer, first_site_id=100)
        site_id = sink.site(Site("frame", "main"))
        for start in range(0, len(events), batch):
            writer.add_zone_events(events[start : start + batch].view(zone_layout.EVENT))
            writer.flush()
        frames = {"index": np.arange(39), "start_ns": marks[:-1], "dur_ns": np.diff(marks)}
        sink.columns("frames", site_id=site_id, process_id=1, marker_id=1, **frames)
        sink.end_ns = end_ns
        sink.close()
        trace = tickscope.open(tmp_path / f"{batch}.tick")
        answers.append([trace.explain(budget=end_ns // 30), trace.explain(zone="site 3", limit=9)])
    assert [*map(causes_by_frame, answers[0])] == [*map(causes_by_frame, answers[1])]
    for frame in answers[0][0]["frames"] + answers[0][1]["frames"]:
        excesses = [cause["excess_ns"] for cause in frame["causes"]]
        assert excesses == sorted(excesses, reverse=True)
        assert frame["excess_ns"] / 2 <= sum(excesses) <= frame["excess_ns"]


def test_the_traces_of_others_are_explained_without_error():
    for path in shared("tracy/captures/*/*.tracy")[::2]:
        found = tickscope.open(path).explain(budget=1, limit=3)
        assert len(found["frames"]) == 3
        assert all(frame["causes"] and frame["track"] for frame in found["frames"])


def test_a_library_goes_by_the_function_that_the_program_called():
    library = "/usr/lib/python3.11/json/encoder.py"
    places = [("<module>", "game.py"), ("save", "game.py"), ("dumps", library), ("_walk", library)]
    frames = {n + 1: StackFrame(n, *place, line=n + 1) for n, place in enumerate(places)}
    blamed = Samples(frames).blame({4: 50 * MS}, {}, {1: MS})
    assert (blamed.function, blamed.innermost, blamed.place_id) == ("save", "dumps", 2)


@pytest.mark.parametrize(
    ("usual", "text"), [(0.25, "0.25"), (12.34, "12.3"), (999.7, "1,000"), (1234.0, "1,234")]
)
def test_usual_calls_are_written_as_plain_numbers(usual, text):
    cause = Cause("zone", "step", MS, 2 * MS, MS, calls=5000, typical_calls=usual)
    assert cause.sentence().startswith(f"step ran 5,000 times instead of {text}, and took")
