import sys

import pytest
from support import need_module

import tickscope as ts


def test_many_recordings_in_one_process(work):
    work.python(
        """
        import threading, queue
        requests, replies = queue.Queue(), queue.Queue()
        @ts.zone
        def step(): pass
        def old_thread():
            while requests.get(): step(); replies.put(1)
        threading.Thread(target=old_thread, name="old").start()
        with ts.zone("before"):
            for count in (1, 2, 3):
                assert not ts.is_recording()
                step()
                with ts.record() as recording, ts.zone("whole"):
                    assert ts.is_recording()
                    for _ in range(count): requests.put(1); replies.get()
                assert len(ts.open(recording.path).table("zones")) > count
        requests.put(0)
        ts.stop()
        """
    )
    for count, name in enumerate(["trace.tick", "trace-2.tick", "trace-3.tick"], 1):
        run = work.read(name)
        assert (run.counts, run.problems) == ({"step": count, "whole": 1}, {})
        assert {zone["track"] for zone in run.zones("step")} == {"old"}


def test_stop_leaves_nothing_behind(work):
    work.python(
        """
        import gc, json, threading, weakref
        def state():
            tools = [sys.monitoring.get_tool(i) for i in range(6)] if sys.version_info >= (3, 12) else []
            return (
                list(gc.callbacks), dict(os.environ), sorted(os.listdir("/proc/self/fd")), tools,
                vars(sys.modules["_frozen_importlib"])["_find_and_load_unlocked"],
                threading.Thread.name, type(json.dumps), len(os.listdir("/proc/self/task")),
                "tickscope-" in open("/proc/self/maps").read().replace(sys.prefix, ""),
            )
        before = state()
        class Data: pass
        def holder(data):
            with ts.zone("held"): yield
        with ts.record("out.tick", auto=True, zone="json.dumps"):
            assert state()[2] == before[2] and state()[7] == before[7]
            data = Data(); alive = weakref.ref(data)
            list(holder(data)); ts.zone(lambda data=data: 0)()
            del data; gc.collect()
            assert alive() is None
            try: os.wait()
            except ChildProcessError: pass
        assert state() == before
        """
    )
    assert work.read().counts["held"] == 1


def test_import_and_idle_markup_load_and_keep_nothing(work):
    work.write(
        "bare.py",
        """
        import importlib.util, os, sys
        importlib.util.find_spec("tickscope")  # an editable install's finder has imports of its own
        before = set(sys.modules)
        import tickscope as ts
        print(*sorted(name for name in set(sys.modules) - before if not name.startswith("tickscope")))
        import tracemalloc
        tracemalloc.start()
        for index in range(20_000):
            with ts.zone(f"zone {index}") as zone, ts.section(f"part {index}"):
                zone.text("text"); ts.plot(f"plot {index}", 1); ts.message("m"); ts.frame(); ts.app_info("a")
        assert tracemalloc.get_traced_memory()[0] < 10_000
        """,
    )
    process = work.call([sys.executable, "bare.py"])
    assert process.returncode == 0, process.stderr
    assert set(process.stdout.split()) <= {"__future__"}


def test_a_recording_that_is_never_stopped_ends_with_the_program(work):
    work.python(
        """
        import threading, time
        os.mkdir("elsewhere")
        ts.start("out.tick")
        os.chdir("elsewhere")
        def late():
            time.sleep(0.1)
            with ts.zone("late"): pass
        threading.Thread(target=late).start()
        """
    )
    assert (work.read().counts, work.read().problems) == ({"late": 1}, {})


def test_a_daemon_or_a_finalizer_may_stop_the_recording_during_the_exit(work):
    process = work.python(
        """
        import atexit, gc, threading, time
        def stop_late():
            with ts.zone("daemon"): ready.set()
            is_exiting.wait()
            while True: ts.stop(); time.sleep(0.001)
        class Last:
            def __del__(self, ts=ts, write=os.write):
                ts.stop(); write(1, b"%r" % ts.start("never.tick"))
        last, ready, is_exiting = Last(), threading.Event(), threading.Event()
        ts.start("out.tick", auto=True)
        gc.disable(); last.itself = last; del last  # for the interpreter's last collection
        atexit.register(is_exiting.set)
        threading.Thread(target=stop_late, daemon=True).start(); ready.wait()
        """
    )
    assert (process.stdout, process.stderr) == ("None", "")
    assert work.read().counts["daemon"] == 1
    assert set(work.read().problems) <= {"open_zones"}


def test_an_exception_that_ends_the_block_is_stored(work):
    work.python("with ts.record('out.tick'), ts.zone('last'): sys.exit(3)", status=3)
    assert work.read().rows("processes")[0]["cause"] == "left the recording with SystemExit: 3"
    assert not work.read().zone("last")["open"]


def test_gevent_can_patch_everything_in_mid_run(work):
    need_module("gevent")
    work.python(
        """
        import threading
        with ts.record("first.tick", auto=True):
            import gevent.monkey; gevent.monkey.patch_all()
        import time
        @ts.zone
        def nap(): time.sleep(0.01)
        with ts.record("out.tick", auto=True):
            threads = [threading.Thread(target=nap) for _ in range(20)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        """
    )
    naps = work.read().zones("nap")
    assert [zone["dur_ns"] > 5_000_000 for zone in naps] == [True] * 20


def test_zones_that_straddle_start_and_stop(work):
    work.python(
        """
        def produce():
            with ts.zone("suspended"): yield
        with ts.zone("begun before"):
            ts.start("out.tick")
        items = produce(); next(items)
        with ts.zone("ended after"):
            ts.stop()
            ts.start("second.tick")
        list(items)
        ts.stop()
        """
    )
    first = {zone["name"]: zone["open"] for zone in work.read().zones()}
    assert first == {"suspended": True, "ended after": True}
    assert (work.read("second.tick").counts, work.read("second.tick").problems) == ({}, {})


def test_a_recording_inside_run_takes_its_part(work):
    run = work.run(
        """
        with ts.zone("before"): pass
        with ts.record("inner.tick"), ts.zone("inside"): pass
        with ts.zone("after"): pass
        """,
        problems=["nested_recording"],
    )
    assert run.counts == {"before": 1, "after": 1}
    assert work.read("inner.tick").counts == {"inside": 1}


def test_a_helper_that_is_slow_to_start_is_no_unfollowed_child(work):
    work.write("slow/sitecustomize.py", "import time; time.sleep(0.5)")
    source = """
        os.environ["PYTHONPATH"] = "slow"
        with ts.record("inner.tick"): pass
    """
    assert work.run(source, problems=None).problems == {"nested_recording": 1}


def test_refusals_are_clear_and_start_nothing(tmp_path):
    existing = tmp_path / "kept.tick"
    existing.write_text("precious")
    for arguments, keywords, error, words in [
        ([existing], {}, FileExistsError, "force=True"),
        ([tmp_path / "no" / "x.tick"], {}, ts.TickscopeError, "cannot write"),
        ([tmp_path], {"force": True}, ts.TickscopeError, "not a file"),
        ([], {"disable": "wind"}, ValueError, "the sources are"),
        ([], {"max_size": "lots"}, ValueError, "such as"),
        ([], {"filter": "loud"}, ValueError, "MODULE=LEVEL"),
        ([], {"automatic": True}, TypeError, "automatic"),
    ]:
        with pytest.raises(error, match=words):
            ts.start(*arguments, **keywords)
        assert not ts.is_recording()
    assert existing.read_text() == "precious"
    with (
        ts.record(existing, force=True),
        pytest.raises(ts.TickscopeError, match="already recording"),
    ):
        ts.start(tmp_path / "other.tick")
    assert list(tmp_path.iterdir()) == [existing]


def test_start_and_stop_under_busy_threads(work):
    work.python(
        """
        import threading
        running = True
        shared = ts.zone("shared")
        @ts.zone
        def produce():
            with ts.zone("across"): yield 1; yield 2
        def churn(number):
            while running:
                with shared, ts.zone(f"name {number}") as zone, ts.frame_span("span"):
                    zone.value(sum(produce())); ts.plot("p", 1); ts.frame()
        threads = [threading.Thread(target=churn, args=(n,)) for n in range(3)]
        sys.setswitchinterval(1e-5)
        for thread in threads: thread.start()
        for index in range(6):
            with ts.record(f"{index}.tick", auto=index % 2, wait=True, buffer_size="4MiB"):
                for _ in range(20):
                    brief = threading.Thread(target=lambda: list(produce())); brief.start(); brief.join()
        running = False
        """
    )
    for index in range(6):
        run = work.read(f"{index}.tick")
        assert run.counts["produce"] >= 60
        assert set(run.problems) <= {"open_zones", "late_frames", "waited"}


def test_notebook_cells(work):
    need_module("IPython")
    work.python(
        """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in [
            "import tickscope as ts, asyncio\\n@ts.zone\\ndef step(): pass",
            "ts.start('out.tick')", "step()",
            "with ts.zone('top level'):\\n    await asyncio.sleep(0)", "ts.stop()",
            "with ts.record('second.tick'): step(); step()",
        ]:
            shell.run_cell(cell).raise_error()
        """,
        env={"IPYTHONDIR": str(work.folder)},
    )
    assert work.read().counts == {"step": 1, "top level": 1}
    assert work.read("second.tick").counts == {"step": 2}
