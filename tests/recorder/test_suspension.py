"""Zones across `yield` and `await`. `times` gives (dur_ns, run_ns, self_ns)."""

import pytest
from support import need_module

BOTH = pytest.mark.parametrize("flags", [(), ("--auto",)], ids=["marked", "auto"])

PAUSE = """
        import types
        @types.coroutine
        def pause(): yield
        def step(task):
            try: task.send(None)
            except StopIteration: pass
"""


@BOTH
def test_a_decorated_generator_is_not_charged_for_its_consumer(work, flags):
    run = work.run(
        """
        @ts.zone
        def produce():
            try:
                spend(1); yield
                spend(2); yield
            except KeyError:
                spend(3); yield
            finally:
                spend(4)
        items = produce()
        next(items); spend(100); next(items); spend(100)
        items.throw(KeyError); spend(100)
        items.close()
        produce().close()
        """,
        *flags,
        exact=True,
    )
    assert [zone["dur_ns"] for zone in run.zones("produce") if zone["dur_ns"]] == [1, 2, 3, 4]


@BOTH
def test_a_block_across_yield_keeps_running_time_apart(work, flags):
    run = work.run(
        """
        def produce():
            with ts.zone("open"):
                spend(1); yield
                with ts.zone("child"): spend(2)
                yield
                spend(4)
        with ts.zone("consumer"):
            for _ in produce():
                with ts.zone("body"): spend(100)
        """,
        *flags,
        "--exclude=spend" if flags else "--disable=gc",
        exact=True,
    )
    assert run.times("open") == [(207, 7, 5)]
    assert run.times("consumer") == [(207, 207, 0)]
    assert [run.parent(zone) for zone in run.zones("body")] == ["consumer"] * 2
    assert run.parent(run.zone("child")) == "open"


@pytest.mark.parametrize("decorator", ["", "@ts.zone"])
def test_interleaved_tasks_keep_their_own_durations(work, decorator):
    run = work.run(
        PAUSE
        + f"""
        {decorator}
        async def task(name, cost):
            with ts.zone(name):
                spend(cost); await pause()
                with ts.zone(name + " tail"): spend(cost)
        short, long = task("short", 1), task("long", 10)
        step(short); step(long); spend(1000); step(short); spend(5000); step(long)
        """,
        exact=True,
    )
    assert (run.times("short"), run.times("long")) == ([(1012, 2, 1)], [(6021, 20, 10)])
    assert run.zone("short")["depth"] == run.zone("long")["depth"] == (1 if decorator else 0)
    assert run.parent(run.zone("short tail")) == "short"
    assert run.times("task") == ([(1012, 2, 0), (6021, 20, 0)] if decorator else [])


@BOTH
def test_asyncio_sleeps_and_cancellation(work, flags):
    run = work.run(
        """
        import asyncio
        async def inner():
            with ts.zone("inner"):
                try: await asyncio.sleep(3600)
                finally:
                    with ts.zone("clean up"): spend(3)
        async def outer():
            with ts.zone("outer"):
                spend(1); await inner()
        @ts.zone
        async def marked(): await asyncio.sleep(3600)
        async def main():
            tasks = [asyncio.create_task(outer()), asyncio.create_task(marked())]
            await asyncio.sleep(0)
            with ts.zone("other"): spend(100)
            for task in tasks: task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        asyncio.run(main())
        """,
        *flags,
        exact=True,
    )
    by_hand = {zone["name"]: zone for zone in run.zones() if zone["kind"] == "zone"}
    times = {name: (zone["dur_ns"], zone["run_ns"]) for name, zone in by_hand.items()}
    assert times == {
        "outer": (104, 4),
        "inner": (103, 3),
        "clean up": (3, 3),
        "marked": (103, 0),
        "other": (100, 100),
    }
    assert by_hand["clean up"]["parent_id"] == by_hand["inner"]["zone_id"]
    assert run.parent(by_hand["other"]) == ("main" if flags else None)


def test_an_async_generator_has_a_zone_for_each_item(work):
    run = work.run(
        PAUSE
        + """
        @ts.zone
        async def produce():
            with ts.zone("whole"):
                for cost in (1, 2):
                    spend(cost); await pause(); yield
        async def consume():
            async for _ in produce(): spend(100)
        task = consume()
        for _ in range(3): step(task); spend(10)
        """,
        exact=True,
    )
    assert [times[:2] for times in run.times("produce")] == [(11, 1), (12, 2), (0, 0)]
    assert run.times("whole") == [(223, 3, 3)]


@BOTH
def test_a_context_manager_hands_its_zone_to_the_caller(work, flags):
    run = work.run(
        PAUSE
        + """
        import contextlib
        @contextlib.contextmanager
        def phase(name):
            with ts.zone(name): yield
        @contextlib.asynccontextmanager
        async def async_phase(name):
            with ts.zone(name): yield
        with phase("plain"), ts.zone("body"): spend(5)
        async def task():
            async with async_phase("async"):
                with phase("nested"):
                    spend(1); await pause(); spend(2)
        running = task()
        step(running); spend(100); step(running)
        """,
        *flags,
        exact=True,
    )
    assert (run.times("plain"), run.parent(run.zone("body"))) == ([(5, 5, 0)], "plain")
    assert run.times("async")[0][:2] == run.times("nested")[0][:2] == (103, 3)


def test_a_generator_can_move_between_threads(work):
    run = work.run(
        """
        from concurrent.futures import ThreadPoolExecutor
        def produce():
            with ts.zone("moving"):
                for _ in range(300):
                    with ts.zone("item"): spend(1)
                    yield
        items = produce()
        pools = [ThreadPoolExecutor(1) for _ in range(3)]
        for index in range(301):
            pools[index % 3].submit(next, items, None).result()
            spend(10)
        """,
        exact=True,
    )
    assert run.times("moving") == [(3300, 300, 0)]
    assert {zone["parent_id"] for zone in run.zones("item")} == {run.zone("moving")["zone_id"]}
    assert len({zone["track_id"] for zone in run.zones("item")}) == 3


def test_another_thread_can_annotate_a_zone(work):
    run = work.run(
        """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(2)
        for index in range(2000):
            with ts.zone("job") as zone: pool.submit(zone.value, index).result()
        """
    )
    assert [zone["value"] for zone in run.zones("job")] == list(range(2000))


def test_shared_objects_tell_their_users_apart(work):
    run = work.run(
        PAUSE
        + """
        import contextlib
        direct, stacked, phase = ts.zone("direct"), ts.zone("stacked"), ts.section("phase")
        async def task():
            with direct, phase, contextlib.ExitStack() as stack:
                stack.enter_context(stacked)
                await pause()
        tasks = [task() for _ in range(50)]
        for each in tasks * 2: step(each); spend(1)
        """,
        exact=True,
    )
    for rows in (run.zones("direct"), run.zones("stacked"), run.rows("sections")):
        assert [row["dur_ns"] for row in rows] == [50] * 50


def test_an_exit_from_before_the_recording_ends_no_other_zone(work):
    work.python(
        """
        import threading
        shared, entered, finish = ts.zone("shared"), threading.Event(), threading.Event()
        def other():
            with shared: entered.set(); finish.wait()
        with shared:
            ts.start("out.tick")
            (thread := threading.Thread(target=other)).start(); entered.wait(); spend(5)
        spend(30); finish.set(); thread.join()
        """,
        env={"TICKSCOPE_CLOCK": "manual"},
    )
    assert work.read().zone("shared")["dur_ns"] == 35


def test_ends_out_of_order_and_on_other_threads(work):
    run = work.run(
        """
        import threading
        first, second, third = ts.zone("first"), ts.zone("second"), ts.zone("third")
        first.__enter__(); spend(1); second.__enter__(); spend(2)
        first.__exit__(None, None, None); spend(4)
        thread = threading.Thread(target=lambda: (second.__exit__(None, None, None), third.__enter__()))
        thread.start(); thread.join()
        spend(8); third.__exit__(None, None, None)
        first.__exit__(None, None, None)
        """,
        exact=True,
    )
    assert [zone["dur_ns"] for zone in run.zones()] == [3, 6, 8]


@BOTH
def test_greenlets_keep_their_own_durations(work, flags):
    need_module("greenlet")
    run = work.run(
        """
        from greenlet import getcurrent, greenlet
        main = getcurrent()
        def job(name):
            with ts.zone(name): main.switch()
        jobs = [greenlet(job) for _ in range(300)]
        for index, each in enumerate(jobs):
            each.switch(str(index)); spend(1)
        for each in jobs:
            each.switch(); spend(2)
        """,
        *flags,
        exact=True,
    )
    durations = {zone["name"]: zone["dur_ns"] for zone in run.zones() if zone["kind"] == "zone"}
    assert durations == {str(index): 300 + index for index in range(300)}
    assert [zone["dur_ns"] for zone in run.zones("job")] == list(range(300, 600) if flags else ())


@pytest.mark.parametrize("seed", range(3))
def test_random_schedules_match_the_programs_own_books(work, seed):
    run = work.run(
        PAUSE
        + f"""
        import random
        generator = random.Random({seed})
        async def job(depth):
            with ts.zone("job") as zone:
                start, running = _now[0], 0
                for _ in range(generator.randrange(4)):
                    choice = generator.random()
                    if choice < 0.4:
                        await pause()
                    elif choice < 0.7 and depth:
                        running += await generator.choice([job, marked])(depth - 1)
                    else:
                        spend(cost := generator.randrange(50)); running += cost
                zone.text(f"{{_now[0] - start}} {{running}}")
            return running
        marked = ts.zone("marked")(job)
        tasks = [job(5) for _ in range(200)]
        while tasks := [task for task in tasks if task.cr_frame]:
            step(generator.choice(tasks)); spend(1)
        """,
        exact=True,
    )
    jobs = run.zones("job")
    assert len(jobs) > 200
    assert [f"{zone['dur_ns']} {zone['run_ns']}" for zone in jobs] == [
        zone["text"] for zone in jobs
    ]
