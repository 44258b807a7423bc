"""`run` and `record` pick up the Tracy clients of the program."""

import os
import signal
from collections import Counter

import pytest
from everything import check_everything
from support import holder_of

pytestmark = pytest.mark.usefixtures("network")

QUIET = {"TRACY_NO_SYS_TRACE": "1"}
LOAD = """
import ctypes, socket, threading, time
library = ctypes.CDLL(os.environ["LIBRARY"])
@ctypes.CFUNCTYPE(None)
def callback():
    with ts.zone("callback") as zone: zone.text("python")
"""
SETTLE = "time.sleep(0.1)\n"  # a client's very first zones can come before it is noticed


@pytest.fixture
def env(built):
    return QUIET | {"LIBRARY": str(built("probe.so"))}


def tree(found):
    names = {row["zone_id"]: row["name"] for row in found.rows("zones")}
    return Counter(
        (row["track"], names.get(row["parent_id"]), row["name"], row["text"])
        for row in found.zones()
    )


def test_a_native_command_is_recorded(work, built):
    process = work.cli(
        "run", "-o", work.output, "--", "sh", "-c", f"{built('everything')}; exit 3", env=QUIET
    )
    assert (process.returncode, process.stderr) == (3, "")
    found = check_everything(work.output, has_fibers=False)
    assert [row["command"] for row in found["processes"]] == [str(built("everything"))]
    assert found["problems"] == []


def test_tracys_variables_do_not_keep_a_native_command_waiting(work, built):
    env = QUIET | {"TRACY_PORT": "8087", "TRACY_NO_EXIT": "1"}
    assert (
        work.cli("run", "-o", work.output, "--", built("probe"), "names", 3, env=env).returncode
        == 0
    )
    assert work.read().counts == {"span 0": 1, "span 1": 1, "span 2": 1}


def test_python_and_its_extension_nest_on_each_thread(work, env):
    source = """
def work():
    for _ in range(2000):
        with ts.zone("outer"): library.solve(callback, 2)
thread = threading.Thread(target=work, name="second")
thread.start(); work(); thread.join()
library.solve_on_a_thread()
"""
    found = work.run(LOAD + SETTLE + source, "--disable=gc", env=env)
    expected = {("solver", None, "solve", "native"): 1, ("solver", "solve", "round", None): 1}
    for track in ("MainThread", "second"):
        expected |= {
            (track, None, "outer", None): 2000,
            (track, "outer", "solve", "native"): 2000,
            (track, "solve", "round", None): 4000,
            (track, "round", "callback", "python"): 4000,
        }
    assert tree(found) == expected
    assert all(row["run_ns"] == row["dur_ns"] for row in found.zones())
    assert Counter(row["value"] for row in found.zones("round")) == {0: 4001, 1: 4000}
    assert Counter(row["track"] for row in found.rows("messages")) == {
        "MainThread": 2000,
        "second": 2000,
        "solver": 1,
    }
    assert len(found.rows("processes")) == 1


@pytest.mark.once
def test_threads_still_nest_after_the_collector_has_stalled(work, env):
    """It meets a thread by its native zones, and that thread's sites lie behind the horizon."""
    source = """
def work(count, solve=library.solve):
    for _ in range(count):
        with ts.zone("outer"): solve(callback, 0)
print("ready", flush=True); input()
work(1, lambda *_: None)
thread = threading.Thread(target=work, args=(50_000,), name="second")
thread.start(); thread.join()
work(10)
time.sleep(2.1)
print("done", flush=True); input()
"""
    process = work.spawn_run(LOAD + "time.sleep(1)" + source, "--disable=gc", env=env)
    assert process.stdout.readline() == "ready\n"
    os.kill(collector := holder_of(work.output), signal.SIGSTOP)
    try:
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"
    finally:
        os.kill(collector, signal.SIGCONT)
    process.communicate("\n", timeout=100)
    assert tree(work.read()) == {
        ("MainThread", None, "outer", None): 11,
        ("MainThread", "outer", "solve", "native"): 10,
        ("second", None, "outer", None): 50_000,
        ("second", "outer", "solve", "native"): 50_000,
    }


# On one CPU and as a batch job, the client's threads have not run yet when the program ends.
STARVE = """
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
"""


@pytest.mark.parametrize("start", ["", STARVE], ids=["plain", "starved"])
def test_a_program_that_exits_at_once_keeps_its_native_zones(work, env, start):
    found = work.run(start + LOAD + "library.solve(callback, 1)", env=env)
    assert found.counts == {"solve": 1, "round": 1, "callback": 1}


def test_a_recorded_block_has_only_its_own_native_zones(work, env):
    source = """
library.solve(callback, 1)
with ts.record("out.tick"):
    time.sleep(0.3)
    with ts.zone("outer"): library.solve(callback, 1)
library.solve(callback, 1)
"""
    work.python(LOAD + source, env=env)
    found = work.read()
    assert tree(found) >= Counter([("MainThread", "outer", "solve", "native")])
    assert found.counts["solve"] == 1
    assert set(found.problems) == {"early_events"}


def test_a_stop_takes_the_whole_backlog_and_python_loses_nothing_to_it(work, env):
    source = """
with ts.record("out.tick", buffer_size="8MiB"):
    time.sleep(0.3)
    thread = threading.Thread(target=library.churn, args=(150_000,))
    thread.start()
    for _ in range(300):
        for _ in range(1000):
            with ts.zone("python"): pass
        time.sleep(0.001)
    thread.join()
"""
    work.python(LOAD + source, env=env)
    found = work.read()
    assert found.trace.info()["counts"]["allocations"] == 150_000
    assert found.counts == {"python": 300_000}
    assert [(row["set"], row["open"]) for row in found.rows("frames")] == [("unended", True)]
    assert len(found.trace._reader.definitions["sites"]) < 1000


def test_a_killed_program_keeps_both_kinds_of_open_zone(work, env):
    source = """
@ctypes.CFUNCTYPE(None)
def die():
    with ts.zone("dying"):
        while "solved" not in [row["text"] for row in ts.open("out.tick").table("messages")]: time.sleep(0.02)
        os.kill(os.getpid(), 9)
@ctypes.CFUNCTYPE(None)
def descend():
    library.solve(callback, 0); die()
with ts.zone("outer"): library.solve(descend, 1)
"""
    problems = ("open_zones", "process_killed", "connection_lost")
    found = work.run(LOAD + SETTLE + source, env=env, status=-9, problems=problems)
    assert [row["name"] for row in found.zones() if row["open"]] == [
        "outer",
        "solve",
        "round",
        "dying",
    ]


@pytest.mark.parametrize("flags", [[], ["--disable=tracy"]])
def test_the_programs_own_sockets_are_left_alone(work, env, flags):
    source = (
        """
import socket
own = [socket.create_server(("127.0.0.1", 8086)), socket.create_server(("127.0.0.1", 9000), backlog=4)]
"""
        + LOAD
        + """
library.solve(callback, 1); time.sleep(0.5)
import select
assert not select.select(own, [], [], 0)[0]
"""
    )
    assert ("solve" in work.run(source, *flags, env=env).counts) == (not flags)
