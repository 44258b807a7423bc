"""Deaths, full disks and sizes: the program is unharmed, and the trace says what happened."""

import os
import signal
import sys

import pytest
from support import TICKSCOPE, holder_of, wait_until, with_small_mount

DEATHS = {
    "kill": ("os.kill(os.getpid(), 9)", -9, "killed by SIGKILL"),
    "segfault": ("import ctypes; ctypes.string_at(8)", -11, "killed by SIGSEGV"),
    "term": ("os.kill(os.getpid(), 15)", -15, "killed by SIGTERM"),
    "_exit": ("os._exit(7)", 7, "exited with code 7"),
    "exit": ("sys.exit(3)", 3, "exited with code 3"),
    "exception": ("raise KeyError('why')", 1, "uncaught KeyError: why"),
}
DYING = """
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    {start}
    for index in range(100_000):
        with ts.zone("done"): pass
    with ts.zone("outer"), ts.frame_span("frame"), ts.zone("inner") as zone:
        zone.text("last words"); ts.message("bye")
        {death}
    """
FLOOD = """
    for _ in range({count}):
        with ts.zone("outer"), ts.zone("inner"): pass
    print("finished")
    """


def check_death(run, name):
    unwinds = name in ("exit", "exception")
    assert run.counts == {"done": 100_000, "outer": 1, "inner": 1}
    assert (run.zone("inner")["text"], run.rows("messages")[0]["text"]) == ("last words", "bye")
    assert run.zone("inner")["open"] == run.zone("outer")["open"] == (not unwinds)
    assert run.rows("frames")[0]["open"] == (not unwinds)
    assert run.problems.get("open_zones", 0) == (0 if unwinds else 2)
    assert run.rows("processes")[0]["cause"] == DEATHS[name][2]


@pytest.mark.parametrize("name", DEATHS)
def test_everything_before_a_death_is_kept(work, name):
    death, status, _ = DEATHS[name]
    check_death(work.run(DYING.format(start="", death=death), status=status, problems=None), name)


@pytest.mark.parametrize("name", ["kill", "segfault", "_exit"])
@pytest.mark.once
def test_the_same_without_run(work, name):
    death, status, _ = DEATHS[name]
    work.app(DYING.format(start="ts.start('out.tick')", death=death))
    process = work.spawn([sys.executable, "app.py"])
    # Left uncollected for now: before Linux 6.15, only a zombie tells others how it ended.
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    check_death(work.read(), name)
    assert process.wait() == status


PACED = """
    {start}
    with ts.section("all"), ts.zone("whole") as whole:
        for batch in range(3):
            for _ in range(50_000):
                with ts.zone("step"): pass
            ts.frame()
            print(os.getpid(), flush=True); sys.stdin.readline()
        whole.text("made it")
    """


def saved_steps(work):
    return work.read().counts["step"]


def advance(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


@pytest.mark.parametrize("start", ["", "ts.start('out.tick')"], ids=["run", "api"])
def test_a_killed_collector_is_replaced_and_nothing_is_lost(work, start):
    work.app(PACED.format(start=start))
    process = (
        work.spawn([sys.executable, "app.py"]) if start else work.spawn_run(PACED.format(start=""))
    )
    process.stdout.readline()
    wait_until(lambda: saved_steps(work) == 50_000)
    assert work.read().problems == {"still_recording": 1}
    os.kill(holder_of(work.output), signal.SIGKILL)
    process.communicate("\n\n\n")

    run = work.read()
    assert (process.returncode, run.problems) == (0, {"collector_died": 1})
    assert run.counts == {"step": 150_000, "whole": 1}
    assert (run.zone("whole")["open"], run.zone("whole")["text"]) == (False, "made it")
    assert set(run.trace.table("zones")["zone_id"]) == set(range(len(run.trace.table("zones"))))
    assert [row["open"] for row in run.rows("sections")] == [False]


def test_a_replacement_knows_which_open_zone_is_which(work):
    source = """
        def task(name, wait):
            with ts.zone(name):
                spend(1); yield
                if wait:
                    with ts.zone("step"): pass
                    with ts.zone("inner"): print(flush=True); sys.stdin.readline(); outer.value(7)
        with ts.zone("outer") as outer:
            parked, running = task("parked", False), task("running", True)
            next(parked); next(running); spend(10); next(running, 0); spend(100); next(parked, 0)
            spend(1000)
        """
    process = work.spawn_run(source, env={"TICKSCOPE_CLOCK": "manual"})
    process.stdout.readline()
    wait_until(lambda: saved_steps(work))
    os.kill(holder_of(work.output), signal.SIGKILL)
    process.communicate("\n")
    zones = {zone["name"]: zone["open"] or zone["dur_ns"] for zone in work.read().zones()}
    assert zones == {"outer": 1112, "parked": 112, "running": 11, "step": 0, "inner": 0}
    assert [zone["name"] for zone in work.read().zones() if zone["value"] == 7] == ["outer"]


def test_when_both_are_killed_the_file_opens_and_the_rest_can_be_recovered(work):
    work.app(PACED.format(start="ts.start('out.tick')"))
    process = work.spawn([sys.executable, "app.py"])
    process.stdout.readline()
    wait_until(lambda: saved_steps(work) == 50_000)
    assert "still running" in work.cli("recover", work.output).stderr
    os.kill(holder_of(work.output), signal.SIGKILL)
    advance(process)
    process.kill()
    process.wait()

    assert work.read().problems == {"truncated": 1, "open_zones": 1}
    assert work.read().counts == {"step": 50_000, "whole": 1}
    assert work.cli("recover", work.output).returncode == 0
    assert work.read().problems == {"collector_died": 1, "open_zones": 1}
    assert work.read().counts == {"step": 100_000, "whole": 1}


def test_the_exit_does_not_wait_for_ever_for_a_silent_collector(work):
    work.app(
        """
        ts.start("out.tick")
        print(flush=True); sys.stdin.readline()
        sys.modules["tickscope.recorder.launcher"]._SILENT_SECONDS = 0.1
        with ts.zone("last"): pass
        """
    )
    process = work.spawn([sys.executable, "app.py"])
    process.stdout.readline()
    os.kill(collector := holder_of(work.output), signal.SIGSTOP)
    try:
        assert "does not answer" in process.communicate("\n")[1]
    finally:
        os.kill(collector, signal.SIGCONT)
    wait_until(lambda: holder_of(work.output) is None)
    assert (process.returncode, work.read().counts) == (0, {"last": 1})


def test_the_program_and_its_trace_outlive_run(work):
    process = work.spawn_run(PACED.format(start=""))
    process.stdout.readline()
    process.kill()
    process.communicate("\n\n\n")
    wait_until(lambda: holder_of(work.output) is None)
    assert (work.read().counts["step"], work.read().problems) == (150_000, {})


@pytest.mark.parametrize("flags", [(), ("--wait",)], ids=["drop", "wait"])
def test_full_shared_memory_drops_whole_zones_and_counts_them(work, flags):
    source = """
        def descend(depth):
            with ts.zone("deep"):
                if depth: descend(depth - 1)
                else:
                    print(flush=True); sys.stdin.readline()
                    for _ in range(100_000):
                        with ts.zone("step"): ts.plot("p", 1)
        descend(499)
        print(flush=True); sys.stdin.readline()
        """
    process = work.spawn_run(source, "--buffer-size=256KiB", "--disable=gc,imports", *flags)
    process.stdout.readline()
    collector = holder_of(work.output)
    os.kill(collector, signal.SIGSTOP)
    try:
        advance(process)  # even with --wait, a silent collector is given up on
    finally:
        os.kill(collector, signal.SIGCONT)
    assert "dropped" in process.communicate("\n")[1]

    run = work.read()
    assert run.counts["deep"] == 500
    assert 0 < run.problems["dropped_zones"] == 100_000 - run.counts["step"]
    assert 0 < run.problems["dropped_events"] == 100_000 - len(run.trace.table("plots"))
    assert set(run.problems) <= {"dropped_zones", "dropped_events", "waited"}


def test_waiting_loses_nothing_in_a_tiny_buffer(work):
    run = work.run(FLOOD.format(count=500_000), "--buffer-size=256KiB", "--wait", problems=None)
    assert run.counts == {"outer": 500_000, "inner": 500_000}
    assert set(run.problems) <= {"waited"}


@pytest.mark.parametrize(("size", "taken"), [("64m", "40"), ("100k", "0")])
def test_it_works_in_little_shared_memory(work, size, taken):
    filling = f"open('/dev/shm/theirs', 'wb').write(bytes({taken} << 20))"
    work.app(f"    {filling}" + FLOOD.format(count=200_000))
    command = [*TICKSCOPE, "run", "-o", str(work.output), "app.py"]
    process = work.call(with_small_mount("/dev/shm", size, command))
    assert (process.returncode, process.stdout, process.stderr) == (0, "finished\n", "")
    assert work.read().counts == {"outer": 200_000, "inner": 200_000}


@pytest.mark.parametrize("filler", ["", "suddenly"])
@pytest.mark.once
def test_a_full_disk_stops_the_recording_and_not_the_program(work, filler):
    (work.folder / "disk").mkdir()
    work.app(
        f"""
        import contextlib, time
        with ts.zone("whole"):
            ts.message("early")
            while not len(ts.open("disk/out.tick").table("messages")): time.sleep(0.05)
            with contextlib.suppress(OSError), open("disk/theirs", "wb", 0) as file:
                while {filler!r}: file.write(bytes(4096))
            while ts.is_recording(): ts.message(os.urandom(100).hex()); time.sleep(1e-5)
        print("finished")
        """
    )
    script = '"$@"; status=$?; cp disk/out.tick .; exit $status'
    command = ["sh", "-c", script, "sh", *TICKSCOPE, "run", "-o", "disk/out.tick", "app.py"]
    process = work.call(with_small_mount(work.folder / "disk", "1m", command))
    assert (process.returncode, process.stdout) == (0, "finished\n")
    assert "disk was nearly full" in process.stderr
    run = work.read()
    assert set(run.problems) == {"disk_full", "open_zones"}
    assert (run.zone("whole")["open"], run.rows("messages")[0]["text"]) == (True, "early")


@pytest.mark.parametrize("api", [False, True], ids=["run", "api"])
@pytest.mark.once
def test_recording_stops_at_the_maximum_size(work, api):
    source = """
        with ts.zone("whole"):
            while ts.is_recording():
                with ts.zone("step"): pass
        """
    if api:
        process = work.python("        ts.start('out.tick', max_size='100kB')" + source)
    else:
        process = work.run(source, "--max-size=100kB", problems=None).process
    assert process.stderr.count("--max-size") == 1
    assert 80_000 < work.output.stat().st_size <= 100_000
    assert set(work.read().problems) - {"dropped_zones"} == {"max_size", "open_zones"}
    assert work.read().zone("whole")["open"]


def test_scribbled_shared_memory_is_named_and_harms_no_one(work):
    run = work.run(
        """
        import random, time
        with ts.zone("before"): pass
        while not len(ts.open("out.tick").table("zones")): time.sleep(0.05)
        generator = random.Random(1)
        with open(os.environ["TICKSCOPE_SESSION"], "r+b", 0) as arena:
            for _ in range(300):
                for _ in range(200):
                    with ts.zone("step") as zone: zone.text("text")
                for block in range(16, 400):
                    arena.seek(block * 4096 + generator.randrange(40, 4000))
                    arena.write(generator.randbytes(16))
        """,
        problems=None,
    )
    assert run.counts["before"] == 1
    assert "damaged_streams" in run.problems
    assert "truncated" not in run.problems


@pytest.mark.once
def test_two_hundred_thousand_sites(work):
    run = work.run(
        """
        for index in range(300_000):
            with ts.zone(f"site {index}"): pass
        with ts.zone("site 0"): pass
        """
    )
    assert run.counts == {f"site {index}": 1 + (index == 0) for index in range(300_000)}


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "at once"])
def test_two_thousand_threads(work, together):
    run = work.run(
        f"""
        import threading
        threading.stack_size(1 << 19)
        gate = threading.Event()
        def job():
            with ts.zone("job"): {together} and gate.wait()
        threads = [threading.Thread(target=job, name=f"t{{index}}") for index in range(2000)]
        for thread in threads:
            thread.start(); {together} or thread.join()
        gate.set()
        """,
        "--buffer-size=16MiB",
    )
    assert sorted(zone["track"] for zone in run.zones("job")) == sorted(
        f"t{index}" for index in range(2000)
    )


def test_a_zone_of_thirty_days_is_exact(work):
    month = 30 * 86400 * 10**9
    run = work.run(
        f"""
        with ts.zone("month"):
            spend({month})
            with ts.zone("blink"): spend(1)
        """,
        exact=True,
    )
    assert run.times("month") == [(month + 1, month + 1, month)]
    assert (run.zone("blink")["start_ns"], run.zone("blink")["dur_ns"]) == (month, 1)
    assert run.trace.stats(name="month")["zones"][0]["p99_ns"] == month + 1
