"""Fibers by hand, and greenlets."""

import random
import sys
from collections import Counter

import pytest
from support import need_module


def test_a_fiber_moves_between_threads_with_its_zone_open(work):
    recorded = work.run(
        """
        import threading
        def job():
            with ts.zone("job"):
                for ns in (1, 20, 300):
                    spend(ns)
                    yield
        steps = ts.fiber("mover", job())
        for name in "abca":
            thread = threading.Thread(target=next, args=(steps, None), name=name)
            thread.start(); thread.join()
            spend(1000)
        """,
        exact=True,
    )
    assert (recorded.zone("job")["track"], recorded.times("job")) == ("mover", [(3321, 321, 321)])
    turns = sorted(recorded.rows("turns"), key=lambda turn: turn["start_ns"])
    assert [(turn["thread"], turn["dur_ns"]) for turn in turns] == [
        ("a", 1),
        ("b", 20),
        ("c", 300),
        ("a", 0),
    ]


def test_each_way_to_name_a_fiber(work):
    recorded = work.run(
        """
        import asyncio, pickle
        def step(name):
            with ts.zone(name): spend(1)
        @ts.fiber("decorated")
        def plain(value):
            step("plain")
            return value
        async def awaited():
            await asyncio.sleep(0)
            step("awaited")
            return 7
        async def main(): return await ts.fiber("future", awaited())
        for _ in range(2):
            with ts.fiber("block"):
                step("outer")
                with ts.fiber("inner"): step("inner")
        step("none")
        print(plain(5), asyncio.run(main()), pickle.loads(pickle.dumps(plain)) is plain)
        for wrong in ((1,), ("name", 1)):
            try: ts.fiber(*wrong)
            except TypeError as error: print(error)
        """,
        exact=True,
    )
    assert recorded.process.stdout.splitlines() == [
        "5 7 True",
        "the name must be a str, not int",
        "fiber() wraps a function, a generator or an awaitable, not 1",
    ]
    assert {zone["name"]: zone["track"] for zone in recorded.zones()} == {
        "outer": "block",
        "inner": "inner",
        "none": "MainThread",
        "plain": "decorated",
        "awaited": "future",
    }
    assert len({zone["track_id"] for zone in recorded.zones("outer")}) == 1


@pytest.mark.parametrize("seed", [1, 2])
def test_any_schedule_on_any_threads_adds_up(work, seed):
    generator = random.Random(seed)
    plan = [
        (generator.randrange(30), generator.randrange(3), generator.randrange(1, 99))
        for _ in range(600)
    ]
    recorded = work.run(
        f"""
        from concurrent.futures import ThreadPoolExecutor
        def job():
            ns = yield
            with ts.zone("job"):
                while ns:
                    with ts.zone("step"): spend(ns)
                    ns = yield
        pools = [ThreadPoolExecutor(1, f"pool {{n}}") for n in range(3)]
        jobs = [ts.fiber(f"job {{n}}", job()) for n in range(30)]
        for each in jobs: next(each)
        for number, pool, ns in {plan}: pools[pool].submit(jobs[number].send, ns).result()
        for each in jobs: each.close()
        """,
        exact=True,
    )
    ran, began, now = Counter(), {}, 0
    for number, _, ns in plan:
        began.setdefault(f"job {number}", now)
        ran[f"job {number}"] += ns
        now += ns
    fields = ("dur_ns", "run_ns", "self_ns")
    assert {zone["track"]: tuple(map(zone.get, fields)) for zone in recorded.zones("job")} == {
        name: (now - began[name], ran[name], 0) for name in ran
    }
    turns = sorted((t for t in recorded.rows("turns") if t["dur_ns"]), key=lambda t: t["start_ns"])
    assert [(turn["track"], turn["thread"], turn["dur_ns"]) for turn in turns] == [
        (f"job {number}", f"pool {pool}_0", ns) for number, pool, ns in plan
    ]


def test_greenlets_keep_their_own_zones_and_the_programs_tracer(work):
    need_module("greenlet")
    recorded = work.run(
        """
        import greenlet
        print(greenlet.gettrace())
        events = []
        print(greenlet.settrace(lambda event, pair: events.append(event)))
        def ping():
            with ts.zone("ping"):
                spend(1); second.switch(); spend(2)
        def pong():
            with ts.zone("pong"):
                spend(10); first.switch(); spend(20)
        first, second = greenlet.greenlet(ping), greenlet.greenlet(pong)
        with ts.zone("main"):
            spend(100); first.switch(); spend(200); second.switch()
        print(events)
        """,
        exact=True,
    )
    assert recorded.process.stdout == work.call([sys.executable, "app.py"]).stdout
    assert [(zone["track"], zone["dur_ns"], zone["run_ns"]) for zone in recorded.zones()] == [
        ("MainThread", 333, 300),
        ("ping", 13, 3),
        ("pong", 232, 30),
    ]
    assert [(task["name"], task["kind"], task["turns"]) for task in recorded.rows("tasks")] == [
        ("ping", "greenlet", 2),
        ("pong", "greenlet", 2),
    ]


def test_gevent(work):
    need_module("gevent")
    recorded = work.run(
        """
        from gevent import monkey; monkey.patch_all()
        import gevent, time
        def serve(ns):
            with ts.zone("serve"):
                spend(ns); time.sleep(0.001); spend(ns)
        gevent.joinall([gevent.spawn(serve, ns) for ns in (1, 10, 100)])
        """,
        exact=True,
    )
    zones = recorded.zones("serve")
    assert [(zone["track"], zone["run_ns"]) for zone in zones] == [
        ("serve", n) for n in (2, 20, 200)
    ]
    assert len({zone["track_id"] for zone in zones}) == 3
