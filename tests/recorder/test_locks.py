"""The locks behave like the standard ones, and their waits name the right holder."""

import json
import os
import signal
import sys
from collections import Counter

import pytest
from locking import line_of, picked, program
from support import holder_of, need_module, wait_until

MS = 1_000_000

BEHAVIOUR = """
    import copy, contextlib, pickle, signal, weakref, _thread
    def outcome(call, *arguments, **keywords):
        try: return call(*arguments, **keywords)
        except Exception as error: return type(error), str(error).replace("tickscope", "")[:13]
    def elsewhere(call, *arguments, **keywords):
        found = []
        started("other", lambda: found.append(outcome(call, *arguments, **keywords))).join()
        return found[0]
    def interrupt(thread):
        await_block(thread)
        signal.pthread_kill(thread.ident, signal.SIGINT)
    def hold_until(lock, taken, done):
        with lock: taken.set(); done.wait()
    def notify(condition):
        with condition: condition.notify()

    def behaviour(make):
        lock = make()
        yield outcome(lock.release), weakref.ref(lock)() is lock, repr(lock)[:9]
        yield outcome(pickle.dumps, lock), outcome(copy.copy, lock)
        for arguments in [(False, 1), (True, -2), (True, 1e100), (1, "1"), (1, float("nan"))]:
            yield outcome(lock.acquire, *arguments)
        yield outcome(lock.acquire, wait=True)[0]
        with lock as entered:
            yield entered, repr(lock)[:7], elsewhere(lock.acquire, False)
            yield elsewhere(lock.acquire, timeout=0.001), elsewhere(lock.acquire, 1, 0)
            yield (again := lock.acquire(blocking=False)), again and lock.release()
        yield lock.acquire(2, True), elsewhere(lock.release), outcome(lock.release)
        lock.acquire(); lock._at_fork_reinit()
        with contextlib.ExitStack() as stack: yield stack.enter_context(lock)
        condition = threading.Condition(lock)
        yield outcome(condition.wait, 0)
        with condition:
            thread = started("notifier", notify, condition)
            yield condition.wait(), condition.wait(0)
        thread.join()
        taken, done = threading.Event(), threading.Event()
        holder = started("holder", hold_until, lock, taken, done)
        taken.wait()
        started("interrupter", interrupt, threading.main_thread())
        try:
            with lock: pass  # blocks
        except KeyboardInterrupt: done.set()
        holder.join()
        yield lock.acquire(False), lock.release()

    makers = (threading.Lock, threading.RLock)
    expected, early = [list(behaviour(make)) for make in makers], ts.Lock("early")
    def check(*makers): assert [list(behaviour(make)) for make in makers] == expected
    check(ts.Lock, ts.RLock)
    standard, method = threading.Lock(), threading.Lock().acquire
    early.acquire(); standard.acquire()
    with ts.record("out.tick", locks=True):
        early.release(); standard.release()
        with early, standard: method()
        check(ts.Lock, ts.RLock); check(*makers)
        assert type(threading.Lock()) is _thread.LockType
    check(*makers)

    class Mine(ts.RLock):
        def __init__(self, size): super().__init__(f"size {size}")
    with Mine(3) as _, (mine := Mine(4)): assert mine.locked() and "'size 4'" in repr(mine)
    assert not mine.locked() and not early.locked()
    assert outcome(ts.Lock, 3)[0] is TypeError
    """


def test_locks_behave_like_the_standard_ones_with_and_without_a_recording(work):
    source = program(BEHAVIOUR)
    work.python(source)
    run = work.read()
    assert run.problems == {}
    first_use = f"Lock at app.py:{line_of(source, 'with early, standard')}"
    holds = Counter(picked(run.rows("holds"), "name open"))
    assert (holds["early", False], holds[first_use, False], holds[first_use, True]) == (1, 1, 1)
    # For each of four locks, a timeout and an interruption. Failed tries are no waits.
    waits = Counter(picked(run.rows("waits"), "track holder"))
    assert (waits["other", "MainThread"], waits["MainThread", "holder"]) == (4, 4)
    assert not any(row["open"] for row in run.rows("waits"))


@pytest.mark.parametrize(
    ("lock", "flags"), [("ts.Lock('db')", ()), ("threading.RLock()", ("--locks", "--stacks=2"))]
)
def test_a_convoy_names_its_culprit_and_where_that_took_the_lock(work, lock, flags):
    source = program(f"""
        lock, spent = {lock}, {{}}
        def query(name, cost):
            asked = _now[0]
            with lock:  # blocks
                spent[name] = _now[0] - asked
                spend(cost)
        def hog(count, own_ns, cost):
            with lock:  # the culprit
                names = [f"{{count}}/{{number}}" for number in range(count)]
                threads = [spend(10) or started(name, query, name, cost, blocks="# blocks") for name in names]
                spend(own_ns)
            for thread in threads: thread.join()
        hog(70, 30_000_000, 1000)
        hog(2, 100, 5_000_000)
        print(__import__("json").dumps(spent))
        """)
    run = work.run(source, *flags, exact=True)
    spent = json.loads(run.process.stdout)
    name = "db" if not flags else f"RLock at app.py:{line_of(source, 'lock, spent =')}"
    waits = [row for row in run.rows("waits") if row["name"] == name]
    assert dict(picked(waits, "track dur_ns")) == spent
    assert all(row["dur_ns"] >= 30 * MS for row in waits[:70])
    blamed = picked(waits, "holder holder_function holder_line")
    assert blamed[:71] == [("MainThread", "hog", line_of(source, "# the culprit"))] * 71
    # The last waited for two holders, and the second kept it longer.
    assert blamed[71] == (waits[70]["track"], "query", line_of(source, "with lock:  # blocks"))
    assert waits[0]["holder_stack"] == ["<module>", "hog"][-1 - bool(flags) :]
    holds = [row for row in run.rows("holds") if row["name"] == name]
    assert [row["dur_ns"] for row in holds] == [30 * MS + 700, *[1000] * 70, 120, 5 * MS, 5 * MS]
    events = Counter(row["event"] for row in run.rows("lock_events") if row["name"] == name)
    assert events == {"wait": 72, "obtain": 74, "release": 74}


def test_shared_locks_conditions_and_locks_of_ones_own(work):
    source = program("""
        shared, order = ts.SharedLock("table"), []
        def write():
            with shared: order.append("write"); spend(1000)
        def read():
            with shared.shared(): order.append("read"); spend(1)
        with shared.shared():
            started("early reader", read).join()
            threads = [started("writer", write, blocks="signal.acquire(True")]
            threads += [started("late reader", read, blocks="signal.acquire(True")]
            assert shared.acquire_shared(False) and not shared.acquire(False)
            assert not shared.acquire(timeout=0.001)
            shared.release_shared(); spend(50)
        for thread in threads: thread.join()
        assert order == ["read", "write", "read"] and not shared.locked()
        for misuse in (shared.release, shared.release_shared, lambda: shared.acquire(False, 1)):
            try: misuse()
            except (RuntimeError, ValueError): pass
            else: raise AssertionError

        class Mine(ts.Condition): pass
        ready = Mine("ready")
        assert isinstance(ready, threading.Condition)
        def sleep():
            with ready:
                with ready: ready.wait()
                spend(3)
        sleeper = started("sleeper", sleep, blocks="waiter.acquire()")
        while not ready._waiters or not ready.acquire(False): time.sleep(0.001)
        ready.release(); spend(10_000)
        with ready:
            ready.notify(); await_block(sleeper, "_acquire_restore"); spend(20)
        sleeper.join()

        marks = ts.LockMarks("own")
        marks.wait(); marks.obtain(); spend(5)
        def impatient(): marks.wait(shared=True); spend(7); marks.give_up()
        started("impatient", impatient).join()
        marks.release(); marks.release(); marks.give_up()
        kept, dropped = (ts.Lock() for _ in "ab")
        kept.acquire(); dropped.acquire(); spend(2); del dropped; spend(4)
        """)
    run = work.run(source, exact=True)
    assert picked(run.rows("waits"), "name track holder dur_ns") == [
        ("table", "MainThread", "MainThread", 0),
        ("table", "writer", "MainThread", 50),
        ("table", "late reader", "writer", 1050),
        ("ready", "sleeper", "MainThread", 20),
        ("own", "impatient", "MainThread", 7),
    ]
    unnamed = f"Lock at app.py:{line_of(source, 'kept, dropped')}"
    holds = [row for row in run.rows("holds") if row["dur_ns"]]
    assert picked(holds, "name track dur_ns shared open") == [
        ("table", "early reader", 1, True, False),
        ("table", "MainThread", 51, True, False),
        ("table", "writer", 1000, False, False),
        ("table", "late reader", 1, True, False),
        ("ready", "MainThread", 20, False, False),
        ("ready", "sleeper", 3, False, False),
        ("own", "MainThread", 12, False, False),
        (unnamed, "MainThread", 2, False, True),
        (unnamed, "MainThread", 6, False, True),
    ]
    assert holds[-1]["lock_id"] != holds[-2]["lock_id"]
    assert {row["file"] for row in holds} == {str(work.folder / "app.py")}


def test_unchanged_code_shows_its_locks_and_not_its_signals(work):
    source = program("""
        import logging, multiprocessing, queue, signal, subprocess
        jobs, log = queue.Queue(), logging.getLogger("log")
        class Slow(logging.Handler):
            def emit(self, record):
                if record.msg == "slow":
                    self.other = started("second", log_quickly, blocks="self.lock"); spend(900)
        def log_quickly(): log.error("quick")
        def use():
            with threading.Lock(): pass
        log.addHandler(handler := Slow())
        log.error("slow")
        handler.other.join()
        (child := multiprocessing.get_context("fork").Process(target=use)).start(); child.join()
        subprocess.run([sys.executable, "-c", "import threading; threading.RLock().acquire()"])
        started("consumer", lambda: jobs.get(), blocks="waiter.acquire()")
        sleeper = started("sleeper", threading.Event().wait, blocks="waiter.acquire()")
        started("counter", threading.Semaphore(0).acquire, blocks="waiter.acquire()")
        started("joiner", sleeper.join, blocks=".join(" if sys.version_info >= (3, 13) else ".acquire(")
        # A lock that another thread has released once is the program's own signal.
        (wake := threading.Lock()).acquire()
        started("waker", wake.release).join()
        def doze():
            wake.acquire()
            wake.acquire()  # blocks
        started("dozer", doze, blocks="# blocks")
        os.kill(os.getpid(), signal.SIGKILL)
        """)
    run = work.run(source, "--locks", exact=True, status=-9, problems=["process_killed"])
    waits = picked(run.rows("waits"), "track holder dur_ns holder_line open")
    assert waits == [
        ("second", "MainThread", 900, line_of(source, 'log.error("slow")'), False),
        ("dozer", "dozer", 0, line_of(source, "wake.acquire()  # blocks") - 1, True),
    ]
    holds = run.rows("holds")
    assert f"Queue at app.py:{line_of(source, 'queue.Queue()')}" in {row["name"] for row in holds}
    assert not {"sleeper", "counter", "joiner"} & {row["track"] for row in holds}
    in_children = {row["name"] for row in holds if row["process_id"] != 1}
    assert {f"Lock at app.py:{line_of(source, 'with threading.Lock()')}"} < in_children
    assert "RLock at <string>:1" in in_children


DEADLOCK = program("""
    accounts, audit, both = ts.Lock("accounts"), ts.RLock("audit"), threading.Barrier(2)
    def transfer():
        with accounts:  # first
            both.wait()
            with audit: pass  # blocks, third
    def watch():
        await_block(worker); await_block(threading.main_thread())
        spend(2_000_000_000); print(os.getpid(), flush=True)
    worker = started("worker", transfer)
    started("watcher", watch)
    with audit:  # second
        both.wait()
        with accounts: pass  # blocks, fourth
    """)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGINT"])
def test_a_deadlock_is_shown_while_it_lasts_and_after_the_kill(work, name):
    process = work.spawn_run(DEADLOCK, env={"TICKSCOPE_CLOCK": "manual"})
    pid = int(process.stdout.readline())
    first, second, third, fourth = (
        f"app.py:{line_of(DEADLOCK, word)}" for word in ("# first", "# second", "third", "fourth")
    )
    detail = (
        f'in app.py (pid {pid}), MainThread waits at {fourth} (<module>) for "accounts", which '
        f'worker took at {first} (transfer); worker waits at {third} (transfer) for "audit", '
        f"which MainThread took at {second} (<module>)"
    )
    problem = {"kind": "deadlock", "count": 1, "detail": detail}
    wait_until(lambda: problem in work.read().rows("problems"))
    if name == "SIGTERM":
        os.kill(holder_of(work.output), signal.SIGKILL)
        wait_until(lambda: "collector_died" in work.read().problems)
    os.kill(pid, signal.Signals[name])
    assert f"tickscope: deadlock {detail}\n" in process.communicate()[1]

    run = work.read()
    assert [row for row in run.rows("problems") if row["kind"] == "deadlock"] == [problem]
    is_open = name != "SIGINT"
    waits = sorted(picked(run.rows("waits"), "track holder dur_ns open"))
    assert waits[0] == ("MainThread", "worker", 2000 * MS, is_open)
    assert waits[1][:3] == ("worker", "MainThread", 2000 * MS)
    if name == "SIGKILL":
        assert picked(run.rows("holds"), "dur_ns open") == [(2000 * MS, True)] * 2
        assert detail in work.cli("info", work.output).stdout
        assert problem in json.loads(work.cli("stats", "--json", work.output).stdout)["problems"]


def test_a_full_arena_drops_whole_holds(work):
    source = """
        outer, inner = ts.Lock("outer"), ts.Lock("inner")
        with outer:
            print(flush=True); sys.stdin.readline()
            for _ in range(20_000):
                with inner: pass
        print(flush=True); sys.stdin.readline()
        """
    process = work.spawn_run(source, "--buffer-size=256KiB", "--disable=gc,imports")
    process.stdout.readline()
    os.kill(collector := holder_of(work.output), signal.SIGSTOP)
    try:
        print(file=process.stdin, flush=True)
        process.stdout.readline()
    finally:
        os.kill(collector, signal.SIGCONT)
    wait_until(lambda: work.read().rows("holds"))
    process.communicate("\n")
    run = work.read()
    holds = Counter(picked(run.rows("holds"), "name open"))
    assert set(holds) == {("outer", False), ("inner", False)}
    assert 0 < 20_000 - holds["inner", False] <= run.problems["dropped_events"]
    assert len(run.trace.table("lock_events")) == 2 * holds.total()


def test_the_locks_import_their_modules_only_when_they_are_made(work):
    source = """
        import sys, tickscope as ts
        with ts.Lock(), ts.RLock(), ts.SharedLock().shared(): pass
        assert not {"threading", "asyncio"} & (set(sys.modules) - before)
        ts.Condition(), ts.AsyncLock()
        import asyncio
        assert isinstance(ts.AsyncLock(), asyncio.Lock)
        """
    start = "import importlib.util, sys; importlib.util.find_spec('tickscope'); before = set(sys.modules)"
    process = work.call([sys.executable, work.write("bare.py", f"\n        {start}{source}")])
    assert process.returncode == 0, process.stderr


def test_locks_work_in_copies_under_no_frame_and_in_the_last_finalizers(work):
    source = """
        import _thread, copy, pickle, time
        lock = pickle.loads(pickle.dumps(copy.deepcopy({"guard": ts.AsyncLock("copied")})))["guard"]
        steps = lock.acquire().__await__()
        _thread.start_new_thread(next, (steps, None))
        while not lock.locked() or _thread._count(): time.sleep(0.001)
        class Late:
            def __del__(self, makers=(ts.Lock, ts.RLock), write=os.write):
                for make in makers:
                    with make(): write(1, b"locked ")
        sys.late = Late()
        """
    run = work.run(source)
    assert run.process.stdout == "locked locked "
    assert "copied" in {row["name"] for row in run.rows("holds")}


TASKS = """
    import asyncio, signal
    async def settle():
        for _ in range(5): await asyncio.sleep(0)
    async def spawn(name, coroutine):
        spend(1)
        task = asyncio.create_task(coroutine, name=name)
        await settle()
        return task
    async def cross(first, second, both):
        async with first:  # outer
            await both.wait()
            async with second: pass  # inner
    async def deadlock(prefix):
        a, b, both = ts.AsyncLock("a"), ts.AsyncLock("b"), asyncio.Event()
        tasks = [await spawn(f"{prefix} ab", cross(a, b, both))]
        tasks += [await spawn(f"{prefix} ba", cross(b, a, both))]
        both.set(); await settle()
        return tasks
    """


def cycles(run):
    rows = [row for row in run.rows("problems") if row["kind"] == "deadlock"]
    return [row["detail"].partition("), ")[2] for row in rows]


def test_tasks_are_named_as_waiters_and_holders_and_in_a_cycle_that_is_cancelled(work):
    source = program(f"""{TASKS}
    async def use(lock, done):
        async with lock: await done.wait()  # uses
    async def main():
        lock = ts.AsyncLock("db")
        for turn in "12":  # on the same lanes
            done = asyncio.Event()
            tasks = [await spawn(name + turn, use(lock, done)) for name in ("slow", "hasty", "late")]
            spend(100); tasks[1].cancel(); await settle()
            spend(1000); done.set(); await asyncio.wait(tasks)
        for prefix, lasts_ns in (("brief", 1000), ("long", 2_000_000_000)):
            tasks = await deadlock(prefix)
            spend(lasts_ns); tasks[0].cancel(); await asyncio.wait(tasks)
    asyncio.run(main())
    """)
    run = work.run(source, exact=True, problems=["deadlock"])
    line = line_of(source, "# uses")
    assert picked(run.rows("waits"), "track holder dur_ns holder_line")[:4] == [
        (waiter + turn, "slow" + turn, dur_ns, line)
        for turn in "12"
        for waiter, dur_ns in (("hasty", 101), ("late", 1100))
    ]
    outer, inner = (f"app.py:{line_of(source, word)} (cross)" for word in ("# outer", "# inner"))
    assert cycles(run) == [
        f'long ab waits at {inner} for "b", which long ba took at {outer}; '
        f'long ba waits at {inner} for "a", which long ab took at {outer}'
    ]


def test_a_threads_lock_that_is_held_across_await_is_a_deadlock_and_a_lanes_past_is_none(work):
    source = program(f"""{TASKS}
    async def across(lock):
        with lock: await asyncio.Event().wait()  # blocks
    def kill():
        await_block(threading.main_thread()); os.kill(os.getpid(), signal.SIGKILL)
    async def main():
        leaked, guard = ts.AsyncLock("leaked"), ts.Lock("guard")
        await spawn("leaker", leaked.acquire())
        tasks = [await spawn("heir", leaked.acquire()), await spawn("first", across(guard))]
        started("killer", kill)
        await spawn("second", across(guard))
    asyncio.run(main())
    """)
    run = work.run(source, exact=True, status=-9, problems=["deadlock", "process_killed"])
    waits = sorted(picked(run.rows("waits"), "track holder open"))
    assert waits == [("heir", "leaker", True), ("second", "first", True)]
    place = f"app.py:{line_of(source, 'Event().wait()  # blocks')} (across)"
    assert cycles(run) == [
        f'second waits at {place} for "guard", which first took at {place}; '
        "first cannot run, since second blocks its thread"
    ]


def test_under_gevent_a_lock_blocks_only_its_greenlet(work):
    need_module("gevent")
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, signal
        def use(lock, done):
            with lock: done.wait()
        def contend(lock):
            done = gevent.event.Event()
            both = [gevent.spawn(use, lock, done) for _ in "ab"]
            gevent.idle()
            return done, both
        for make in (ts.Lock, ts.RLock, ts.SharedLock):
            done, both = contend(make(make.__name__))
            spend(50); done.set(); gevent.joinall(both, raise_error=True); spend(1)
        left = contend(ts.Lock("left")), contend(ts.SharedLock("left"))
        spend(7); os.kill(os.getpid(), signal.SIGKILL)
        """
    run = work.run(source, exact=True, status=-9, problems=["process_killed"])
    waits = run.rows("waits")
    expected = [("Lock", 50), ("RLock", 50), ("SharedLock", 50), ("left", 7), ("left", 7)]
    assert picked(waits, "name dur_ns") == expected
    assert all(row["holder_id"] not in (None, row["track_id"]) for row in waits)
