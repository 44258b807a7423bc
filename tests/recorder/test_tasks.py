"""asyncio's tasks get tracks with no markup, on each kind of loop and task."""

import os
import signal
import sys
from collections import Counter
from itertools import pairwise

import pytest
from support import SANITIZED, holder_of, need_module, wait_until

from tickscope.query.tasks.lanes import LANE_MASK

MS = 1_000_000
LOOPS = {
    "asyncio": "run = asyncio.run",
    "uvloop": "import uvloop; run = uvloop.run",
    "python": "asyncio.tasks.Task = asyncio.tasks._PyTask; run = asyncio.run",
}


@pytest.fixture(params=LOOPS)
def run_tasks(request, work):
    if request.param == "uvloop":
        need_module("uvloop")

    def run(source, *flags, **keywords):
        work.write("loops.py", f"import asyncio\n{LOOPS[request.param]}")
        header = "        import asyncio, time\n        from loops import run"
        return work.run(header + source, *flags, **keywords)

    run.kind = request.param
    return run


def tasks_of(recorded, function):
    rows = [row for row in recorded.rows("tasks") if row["function"] == function]
    return sorted(rows, key=lambda row: row["start_ns"])


def line_of(work, text):
    lines = (work.folder / "app.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_two_tasks_sleep_inside_zones(run_tasks):
    recorded = run_tasks(
        """
        async def nap(ms):
            began = time.perf_counter_ns()
            with ts.zone(f"nap {ms}"):
                inside = time.perf_counter_ns()
                await asyncio.sleep(ms / 1000)
                inside = time.perf_counter_ns() - inside
            print(ms, inside, time.perf_counter_ns() - began)
        async def main():
            await asyncio.gather(*(asyncio.create_task(nap(ms), name=f"t{ms}") for ms in (10, 50)))
        run(main())
        """
    )
    measured = [map(int, line.split()) for line in recorded.process.stdout.splitlines()]
    assert len(measured) == 2
    for ms, inside_ns, around_ns in measured:
        zone = recorded.zone(f"nap {ms}")
        assert (zone["track"], zone["depth"]) == (f"t{ms}", 0)
        assert ms * MS / 2 < inside_ns * 0.99 < zone["dur_ns"] < around_ns * 1.01
        turns = [turn for turn in recorded.rows("turns") if turn["track_id"] == zone["track_id"]]
        assert [turn["thread"] for turn in turns] == ["MainThread"] * 2
        asleep_ns = turns[1]["start_ns"] - turns[0]["start_ns"] - turns[0]["dur_ns"]
        assert ms * MS / 2 < asleep_ns <= zone["dur_ns"] - zone["run_ns"] < zone["dur_ns"]


def test_lives_turns_and_origins_are_exact(run_tasks, work):
    recorded = run_tasks(
        """
        async def child(ns):
            with ts.zone("child"):
                spend(ns)
                await asyncio.sleep(0)
                spend(2 * ns)
        async def main():
            first = asyncio.create_task(child(100), name="first")
            second = asyncio.ensure_future(child(1000))
            second.set_name("second")
            spend(5)
            await first; await second
        run(main())
        """,
        exact=True,
    )
    fields = (
        "name",
        "start_ns",
        "dur_ns",
        "run_ns",
        "turns",
        "longest_ns",
        "longest_at_ns",
        "line",
    )
    assert [tuple(task[key] for key in fields) for task in tasks_of(recorded, "child")] == [
        ("first", 5, 1300, 300, 2, 200, 1105, line_of(work, "create_task")),
        ("second", 105, 3200, 3000, 2, 2000, 1305, line_of(work, "ensure_future")),
    ]
    assert recorded.times("child") == [(1300, 300, 300), (3200, 3000, 3000)]
    turns = [(row["track"], row["start_ns"]) for row in recorded.rows("turns") if row["dur_ns"] > 5]
    assert turns == [("first", 5), ("second", 105), ("first", 1105), ("second", 1305)]
    caused = [row for row in recorded.rows("flows") if row["from_track"] == "Task-1"]
    assert [(row["to_track"], row["to_ns"]) for row in caused] == [("first", 5), ("second", 105)]
    for name, run_ns in (("first", 300), ("second", 3000), ("s", 3300)):
        zones = recorded.trace.stats(track=name, name="child")["zones"]
        assert [zone["run_ns"] for zone in zones] == [run_ns]


def test_the_program_sees_no_difference(run_tasks, work):
    recorded = run_tasks(
        """
        import gc, weakref, contextvars
        seen = contextvars.ContextVar("seen", default=0)
        async def fails(): raise KeyError(seen.get())
        async def main():
            seen.set(3)
            print(asyncio.get_running_loop().get_task_factory())
            stuck = asyncio.create_task(asyncio.sleep(100))
            await asyncio.sleep(0)
            print(stuck.cancel(), stuck.get_name())
            print(await asyncio.gather(stuck, fails(), return_exceptions=True), type(stuck))
            try: asyncio.Task(1)
            except TypeError as error: print(error)
            loop = asyncio.get_running_loop()
            loop.set_exception_handler(lambda loop, context: print(context["message"]))
            async def forgotten(): await loop.create_future()
            gone = weakref.ref(asyncio.create_task(forgotten()))
            await asyncio.sleep(0)
            gc.collect()
            print(gone(), len(asyncio.all_tasks()))
        run(main())
        """
    )
    plain = work.call([sys.executable, "app.py"])
    assert "destroyed but it is pending" in plain.stdout
    assert recorded.process.stdout == plain.stdout
    assert not any(task["open"] for task in tasks_of(recorded, "fails"))


def test_a_call_that_blocks_the_loop_is_named(run_tasks, work):
    recorded = run_tasks(
        """
        def load():
            time.sleep(0.3)
        async def careless():
            await asyncio.sleep(0)
            began = time.perf_counter_ns(); load(); print(time.perf_counter_ns() - began)
        async def patient():
            await asyncio.sleep(0.35)
        async def main():
            await asyncio.gather(patient(), asyncio.create_task(careless(), name="loader"))
        run(main())
        """,
        env={"TICKSCOPE_DISABLE": "scheduler"},
    )
    groups = recorded.trace.task_stats()["tasks"]
    worst = max(groups, key=lambda group: group["longest_ns"])
    line = line_of(work, "time.sleep")
    assert (worst["name"], worst["task"]) == ("careless", "loader")
    assert worst["longest_ns"] == pytest.approx(int(recorded.process.stdout), rel=0.3)
    assert (worst["longest_in"]["name"], worst["longest_in"]["line"]) == ("load", line)
    said = " ".join(work.cli("stats", "--tasks", recorded.path).stdout.split())
    assert "The task loader (careless) held its event loop" in said
    assert f"in load (app.py:{line})." in said
    functions = {row["name"] for row in recorded.trace.sample_stats(track="loader")["functions"]}
    assert "load" in functions


def test_a_task_with_no_code_of_the_program_is_not_blamed_on_the_start_of_its_loop(work):
    work.write("site-packages/library.py", "import time\nasync def serve():\n    time.sleep(0.3)\n")
    recorded = work.run(
        "sys.path.append('site-packages'); import asyncio, library; asyncio.run(library.serve())",
        env={"TICKSCOPE_DISABLE": "scheduler"},
    )
    (task,) = recorded.trace.task_stats(name="serve")["tasks"]
    assert (task["longest_in"]["name"], task["longest_in"]["line"]) == ("serve", 3)


def test_many_short_tasks_share_a_few_lanes(work):
    count = 5000 if SANITIZED else 100_000
    recorded = work.run(
        f"""
        import asyncio
        @ts.zone
        async def short(): await asyncio.sleep(0)
        async def main():
            for _ in range({count} // 4): await asyncio.gather(*(short() for _ in range(4)))
        asyncio.run(main())
        """,
        "--disable=gc,imports",
    )
    assert recorded.counts == {"short": count}
    (group,) = recorded.trace.task_stats(name="short")["tasks"]
    assert (group["count"], group["turns"]) == (count, 2 * count)
    batches = recorded.trace.table("zones").batches()
    track_ids = {key for batch in batches for key in batch["track_id"].tolist() if key > LANE_MASK}
    assert len(track_ids) >= count
    assert len({key & LANE_MASK for key in track_ids}) == 4


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with 3.12")
def test_an_eager_task_runs_inside_its_creator(work):
    recorded = work.run(
        """
        import asyncio
        async def eager(waits):
            with ts.zone("eager"):
                spend(10)
                if waits: await asyncio.sleep(0)
                spend(1)
        async def main():
            asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
            with ts.zone("main"):
                await asyncio.gather(eager(False), eager(True))
                spend(100)
        asyncio.run(main())
        """,
        exact=True,
    )
    assert [(task["run_ns"], task["turns"]) for task in tasks_of(recorded, "eager")] == [
        (11, 1),
        (11, 2),
    ]
    assert [zone["depth"] for zone in recorded.zones("eager")] == [0, 0]
    assert recorded.zone("main")["dur_ns"] == 122


def test_loops_on_many_threads_with_stacks(work):
    recorded = work.run(
        """
        import asyncio, threading
        async def leaf():
            with ts.zone("leaf"): await asyncio.sleep(0)
        def spawn(): return asyncio.create_task(leaf())
        async def main():
            for _ in range(200): await asyncio.gather(spawn(), spawn())
        threads = [threading.Thread(target=asyncio.run, args=(main(),), name=f"loop {n}") for n in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        """,
        "--stacks=2",
    )
    leaves = tasks_of(recorded, "leaf")
    assert Counter(tuple(task["stack"]) for task in leaves) == {("main", "spawn"): 1600}
    assert {task["track_id"] for task in leaves} == {z["track_id"] for z in recorded.zones("leaf")}
    turns = sorted(recorded.rows("turns"), key=lambda turn: (turn["thread"], turn["start_ns"]))
    assert {turn["thread"] for turn in turns} == {f"loop {number}" for number in range(4)}
    for before, after in pairwise(turns):
        is_later = before["start_ns"] + before["dur_ns"] <= after["start_ns"]
        assert is_later or before["thread"] != after["thread"]


def test_recordings_start_and_stop_while_tasks_live(work):
    work.python(
        """
        import asyncio
        async def steady():
            while True:
                with ts.zone("beat"): await asyncio.sleep(0)
        async def main():
            task = asyncio.create_task(steady(), name="steady")
            for name in ("a", "b"):
                await asyncio.sleep(0)
                with ts.record(f"{name}.tick"):
                    for _ in range(10): await asyncio.sleep(0)
            task.cancel()
        asyncio.run(main())
        """
    )
    for name in ("a.tick", "b.tick"):
        recorded = work.read(name)
        (task,) = tasks_of(recorded, "steady")
        assert (task["name"], task["turns"], task["open"]) == ("steady", 10, True)
        assert Counter(zone["track"] for zone in recorded.zones("beat")) == {"steady": 10}


def test_tasks_of_a_killed_program_are_kept(work):
    recorded = work.run(
        """
        import asyncio
        async def waiting():
            with ts.zone("wait"): await asyncio.Event().wait()
        async def main():
            task = asyncio.create_task(waiting(), name="stuck")
            await asyncio.sleep(0)
            spend(70)
            os.kill(os.getpid(), 9)
        asyncio.run(main())
        """,
        exact=True,
        status=-9,
        problems=None,
    )
    assert [(task["name"], task["open"]) for task in tasks_of(recorded, "waiting")] == [
        ("stuck", True)
    ]
    zone = recorded.zone("wait")
    assert (zone["track"], zone["open"], zone["run_ns"]) == ("stuck", True, 0)


def test_disabled_tasks_leave_zones_on_the_thread(work):
    recorded = work.run(
        """
        import asyncio
        @ts.zone
        async def step(): await asyncio.sleep(0)
        asyncio.run(step())
        """,
        "--disable=tasks",
    )
    assert (recorded.zone("step")["track"], recorded.rows("tasks")) == ("MainThread", [])


def test_tasks_carry_on_when_the_collector_is_replaced(work):
    process = work.spawn_run(
        """
        import asyncio
        async def steady():
            for _ in range(2):
                with ts.zone("beat"): spend(1)
                await asyncio.sleep(0)
        async def main():
            task = asyncio.create_task(steady(), name="steady")
            await asyncio.sleep(0)
            print(flush=True); sys.stdin.readline()
            spend(10)
            await asyncio.sleep(0)
            with ts.zone("after"): await task
        asyncio.run(main())
        """,
        env={"TICKSCOPE_CLOCK": "manual"},
    )
    process.stdout.readline()
    (beat,) = wait_until(lambda: work.read().zones("beat"))
    assert beat["track"] == "steady"
    os.kill(holder_of(work.output), signal.SIGKILL)
    wait_until(lambda: "collector_died" in work.read().problems)
    process.communicate("\n")
    recorded = work.read()
    assert (process.returncode, recorded.problems) == (0, {"collector_died": 1})
    assert [(zone["name"], zone["track"], zone["dur_ns"]) for zone in recorded.zones()] == [
        ("beat", "steady", 1),
        ("beat", "steady", 1),
        ("after", "Task-1", 0),
    ]


def test_tasks_with_no_python_function_are_one_group(work):
    recorded = work.run(
        """
        import asyncio
        async def numbers(): yield 1
        async def main(): await asyncio.gather(*(anext(numbers()) for _ in range(3)))
        asyncio.run(main())
        """
    )
    groups = {group["name"]: group["count"] for group in recorded.trace.task_stats()["tasks"]}
    assert groups["(compiled code)"] >= 3
    assert not any(name.startswith("Task-") for name in groups)
