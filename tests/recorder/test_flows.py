"""Flows, made by hand and by the standard library's threads, executors, pools and processes."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import need_module

from tickscope.collector._drain import FlowStarts
from tickscope.collector.events.backlog import MARK
from tickscope.collector.events.flows import ONCE, START


def arrows(recorded):
    return sorted(
        (row["kind"], row["from_track"], row["from_ns"], row["to_track"], row["to_ns"])
        for row in recorded.rows("flows")
    )


def test_flows_by_hand(work):
    recorded = work.run(
        """
        import json, subprocess, threading, uuid
        def elsewhere(*ids):
            def arrive():
                for each in ids:
                    spend(1)
                    ts.flow(arrive=each)
            thread = threading.Thread(target=arrive, name="other")
            thread.start(); thread.join()

        spend(10)
        id = ts.flow("request")
        assert type(id) is int and id < 2**53 and id != ts.flow("never arrives")
        elsewhere(json.loads(json.dumps(id)), str(id), b"%d" % id, float(id), None)
        spend(85)
        own = uuid.uuid4()
        assert ts.flow("own", id=own) is own and ts.flow("zero", id=0) == 0
        elsewhere(str(own), "0", "00", id + 10**9)
        spend(96)
        ts.flow("again", id=0, arrive=0)
        elsewhere(0)
        spend(99)
        child = "import tickscope as ts; ts.flow(arrive=input()); print(ts.flow('reply'))"
        question = str(ts.flow("question"))
        reply = subprocess.check_output([sys.executable, "-c", child], input=question, text=True)
        spend(5)
        ts.flow(arrive=int(reply))
        """,
        "--disable=flows",
        exact=True,
        problems=["unmatched_flows"],
    )
    main = "MainThread"
    assert arrows(recorded) == [
        ("again", main, 200, "other", 201),
        ("own", main, 100, "other", 101),
        ("question", main, 300, main, 300),
        ("reply", main, 300, main, 305),
        *[("request", main, 10, "other", time) for time in (11, 12, 13, 14)],
        ("zero", main, 100, main, 200),
        ("zero", main, 100, "other", 102),
    ]
    assert recorded.problems == {"unmatched_flows": 2}


def test_flows_with_no_recording_and_across_recordings(work):
    work.python("""
        import threading
        from concurrent.futures import ThreadPoolExecutor, thread
        from multiprocessing import pool, process
        classes = threading.Thread, thread._WorkItem, pool.ThreadPool, process.BaseProcess
        before = [dict(vars(each)) for each in classes]
        unrecorded = ts.flow("early")
        assert ts.flow(arrive=unrecorded) is None and ts.flow("own", id="a") == "a"
        assert ts.flow(None, id=None, arrive=unrecorded) is None
        for wrong in (lambda: ts.flow(), lambda: ts.flow(unrecorded), lambda: ts.flow(id=1)):
            try: wrong()
            except TypeError as error: assert "flow(arrive=id)" in str(error)
            else: assert False

        executor, threads, gate = ThreadPoolExecutor(1), pool.ThreadPool(1), threading.Event()
        with ts.record("first.tick"):
            ts.flow(arrive=unrecorded)
            stale = ts.flow("stale")
            assert threads.map(abs, [-1, -2], 1) == [1, 2]
            executor.submit(gate.wait), threads.apply_async(gate.wait)
            queued = executor.submit(abs, -3), threads.apply_async(abs, (-4,))
        assert before == [dict(vars(each)) for each in classes]
        with ts.record("second.tick"):
            ts.flow("fresh"), ts.flow(arrive=stale)
            gate.set()
            assert (queued[0].result(), queued[1].get()) == (3, 4)
        threads.terminate()
        """)
    first, second = work.read("first.tick"), work.read("second.tick")
    assert Counter(row["kind"] for row in first.rows("flows"))["pool"] in (2, 3)
    assert not first.problems
    assert not second.rows("flows")
    assert second.problems == {"unmatched_flows": 1}


KEYS = st.sampled_from([0, -1, 1, 2, 3, 2**52, -(2**63)])


@given(st.lists(st.tuples(st.sampled_from([0, 0, START, START | ONCE]), KEYS)), st.integers(1, 7))
def test_an_arrival_gets_the_latest_start_unless_that_was_forgotten(ends, remembered):
    starts, latest = FlowStarts(remembered), {}
    for time, (role, key) in enumerate(ends):
        mark, row, is_unpaired = np.zeros(1, MARK), np.zeros(5, np.int64), np.zeros(1, bool)
        mark[["time_ns", "bits", "type", "track_id", "site_id"]] = (time, key, role, time, 9)
        count, forgotten = starts.pair(mark, row, is_unpaired)
        if role:
            latest[key] = (time, role)
        elif count:
            began, role = latest[key]
            assert row.tolist() == [9, began, began, time, time]
            if role & ONCE:
                del latest[key]
        else:
            assert is_unpaired[0]
            assert key not in latest or (forgotten and time - latest[key][0] > remembered)


def causes(recorded):
    """For each zone named `work`: its text, the kind of the flow that led to it, and its cause."""
    flows = sorted(recorded.rows("flows"), key=lambda row: row["to_ns"])
    zones, found = recorded.zones(), Counter()
    for work in recorded.zones("work"):
        *_, flow = (
            row
            for row in flows
            if row["to_track_id"] == work["track_id"] and row["to_ns"] <= work["start_ns"]
        )
        (cause,) = (
            zone["name"]
            for zone in zones
            if zone["track_id"] == flow["from_track_id"]
            and 0 <= flow["from_ns"] - zone["start_ns"] <= zone["dur_ns"]
        )
        found[work["text"], flow["kind"], cause] += 1
    return found


SUBMITTING = """
    import asyncio, multiprocessing, subprocess, threading
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.pool import ThreadPool

    def work(cause, fn=None, self=None):
        with ts.zone("work") as zone:
            zone.text(cause)
        return fn, self

    def use_executor(name, executor):
        with executor:
            futures = []
            for label in (name + " 1", name + " 2"):
                with ts.zone(label):
                    futures.append(executor.submit(work, label, fn=1, self=2))
            with ts.zone(name + " map"):
                list(executor.map(work, [name + " map"] * 2))
            assert [future.result() for future in futures] == [(1, 2)] * 2

    def use_pool(name, pool):
        calls = {
            "apply": lambda label: [pool.apply(work, (label,)) for _ in "ab"],
            "map": lambda label: pool.map(work, [label] * 2, 1),
            "map_async": lambda label: pool.map_async(work, [label] * 2).get(),
            "starmap": lambda label: pool.starmap(work, [(label,)] * 2),
            "imap": lambda label: list(pool.imap(work, [label] * 2)),
            "unordered": lambda label: list(pool.imap_unordered(work, [label] * 2, 2)),
        }
        with pool:
            for call, run in calls.items():
                with ts.zone(f"{name} {call}"):
                    assert run(f"{name} {call}") == [(None, None)] * 2

    def use(name, kind):
        with ts.zone(name):
            worker = kind(target=work, args=(name,))
            worker.start()
        worker.join()
"""


def expected(executor, pool, worker, kind):
    calls = ("apply", "map", "map_async", "starmap", "imap", "unordered")
    counts = {(f"{executor} {part}", "executor"): 1 for part in "12"}
    counts |= {(f"{executor} map", "executor"): 2, (worker, kind): 1}
    counts |= {(f"{pool} {call}", "pool"): 2 for call in calls}
    return {(name, flow, name): count for (name, flow), count in counts.items()}


def test_work_for_threads_points_back_at_its_submission(work):
    recorded = work.run(f"""{SUBMITTING}
    use_executor("executor", ThreadPoolExecutor(2))
    use_pool("pool", ThreadPool(2))
    use("thread", threading.Thread)
    async def main():
        with ts.zone("to_thread"):
            await asyncio.to_thread(work, "to_thread")
    asyncio.run(main())
    with ThreadPoolExecutor(1) as executor:
        gate = threading.Event()
        executor.submit(gate.wait)
        assert executor.submit(work, "cancelled").cancel()
        gate.set()
    """)
    wanted = expected("executor", "pool", "thread", "thread")
    assert causes(recorded) == wanted | {("to_thread", "executor", "to_thread"): 1}
    flows = recorded.rows("flows")
    assert sum(row["kind"] == "executor" for row in flows) == 6
    assert any(row["to_track"].startswith("ThreadPoolExecutor") for row in flows)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_work_for_processes_points_back_at_its_submission(work, method):
    recorded = work.run(
        f"""{SUBMITTING}
    if __name__ == "__main__":
        context = multiprocessing.get_context("{method}")
        use("process", context.Process)
        use_executor("executor", ProcessPoolExecutor(1, context))
        use_pool("pool", context.Pool(1))
    """,
        problems=None,
    )
    assert causes(recorded) == expected("executor", "pool", "process", "process")
    assert "unmatched_flows" not in recorded.problems


def test_programs_that_are_started_point_back(work):
    recorded = work.run("""
        import subprocess
        child = "import tickscope as ts\\nwith ts.zone('work') as zone: zone.text('{}')"
        with ts.zone("run"):
            subprocess.run(["true"])
            subprocess.run([sys.executable, "-c", child.format("run")])
        with ts.zone("fork"):
            if not (pid := os.fork()):
                exec(child.format("fork"))
                os._exit(0)
        os.waitpid(pid, 0)
        """)
    assert causes(recorded) == {("run", "process", "run"): 1, ("fork", "process", "fork"): 1}
    assert len(recorded.rows("flows")) == 2


def test_hooks_change_no_behaviour(work):
    source = """
        import multiprocessing, re, threading, traceback, weakref
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        from multiprocessing.pool import ThreadPool

        class Thing:
            def __call__(self): pass
        class Own(ThreadPoolExecutor):
            def submit(self, fn, *args): return super().submit(fn, *args)
        def fail():
            print([frame.name for frame in traceback.extract_stack()][-4:], flush=True)
            raise KeyError("planted")
        def show(call):
            try:
                print(call(), flush=True)
            except Exception:
                print(re.sub("0x[0-9a-f]+", "", traceback.format_exc()), flush=True)

        fork = multiprocessing.get_context("fork")
        for executor in (ProcessPoolExecutor(1, fork), Own(1)):
            with executor:
                for function in (fail, lambda: 1, None):
                    (future := executor.submit(function)).exception()
                    show(future.result)
            show(lambda: executor.submit(fail))
        for make in (fork.Pool, ThreadPool):
            with make(1) as pool:
                for function in (fail, lambda: 1, None):
                    show(lambda: pool.apply(function))
                show(lambda: pool.apply(fail, 3))
                show(lambda: list(pool.imap(abs, (1 // n for n in (1, 0)))))
            show(lambda: pool.map(abs, [1]))
        for kind in (fork.Process, threading.Thread):
            worker = kind(target=int)
            worker.start(); worker.join()
            show(worker.start)
            print(sorted(vars(worker)))
        with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
            thing = Thing()
            gone = weakref.ref(thing)
            executor.submit(thing), pool.apply(thing)
            del thing
            executor.submit(int).result(), pool.apply(int)
            print(gone())
        inner = vars(threading.Thread)["_bootstrap_inner"]
        threading.Thread._bootstrap_inner = lambda thread: inner(thread)
        threading.Thread(target=print, args=("patched",)).start()
        """
    recorded = work.run(source, problems=None)
    assert recorded.process.stdout == work.python(source).stdout
    assert "planted" in recorded.process.stdout
    kinds = {row["kind"] for row in recorded.rows("flows")}
    assert kinds == {"thread", "executor", "pool", "process"}


def test_workers_that_are_not_recorded_still_work(work):
    recorded = work.run(
        """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        if __name__ == "__main__":
            os.environ["TICKSCOPE"] = "off"
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                assert executor.submit(ts.is_recording).result() is False
        """,
        problems=None,
    )
    assert {row["kind"] for row in recorded.rows("flows")} == {"thread"}
    assert "unmatched_flows" not in recorded.problems


def test_threads_that_are_greenlets(work):
    need_module("gevent")
    recorded = work.run("""
        from gevent import monkey; monkey.patch_all()
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as executor:
            assert list(executor.map(abs, [-1, -2, -3])) == [1, 2, 3]
        """)
    assert sum(row["kind"] == "executor" for row in recorded.rows("flows")) == 3
    assert "MainThread" in {row["name"] for row in recorded.rows("tracks")}
