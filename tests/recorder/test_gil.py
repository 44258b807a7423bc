"""Waits for the GIL in real programs, judged against the programs' own zones and clocks."""

import platform
import signal
import sysconfig
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from support import need

IS_FREE = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
with_gil = pytest.mark.skipif(IS_FREE, reason="there is no GIL")
ON = {"TICKSCOPE_DISABLE": "samples,scheduler,usage"}
MS = 1_000_000
ALLOW, KILL = 0x7FFF0000, 0x80000000  # seccomp's verdicts

# `crunch` is one operation, after which the interpreter returns without looking at the GIL.
# `doze` keeps the GIL without using a CPU. No hog lets go unasked, so `suffer` is sure to wait.
HOG = """
import ctypes, threading, time
def crunch(power=300_000): return 7 ** power
def doze(us=30_000, usleep=ctypes.PyDLL(None).usleep): usleep(us)
def repeat(work):
    global rounds
    while not done: work(); rounds += 1
def suffer(times=3):
    for _ in range(times):
        seen = rounds
        while rounds == seen: time.sleep(0.0001)
def start(work, name="hog"):
    thread = threading.Thread(target=repeat, args=[work], name=name, daemon=True)
    thread.start()
    return thread
done, rounds = False, 0
"""


def gil_waits(found, track=None):
    rows = [row for row in found.rows("waits") if row["kind"] == "gil"]
    return sorted((row for row in rows if track in (None, row["track"])), key=start_of)


def start_of(row):
    return row["start_ns"]


def end_of(row):
    return row["start_ns"] + row["dur_ns"]


def overlap(one, other):
    return max(min(end_of(one), end_of(other)) - max(start_of(one), start_of(other)), 0)


def longest(rows):
    return max(rows, key=lambda row: row["dur_ns"])


def assert_no_thread_waits_twice_at_once(found):
    rows = sorted(gil_waits(found), key=lambda row: row["track_id"])
    for first, second in pairwise(rows):
        assert first["track_id"] != second["track_id"] or end_of(first) <= start_of(second)


@with_gil
@pytest.mark.parametrize("disabled", ["samples", ""], ids=["no samples", "defaults"])
def test_a_hog_with_no_markup_is_named_as_the_cause_of_a_slow_sort(work, disabled):
    source = """
import numpy as np
def cost():
    began = time.thread_time_ns(); crunch(); return time.thread_time_ns() - began
def rank(numbers): np.sort(numbers)
print(min(cost(), cost()))
numbers = np.random.default_rng(0).random(200_000)
hog = start(crunch)
while rounds < 10:
    with ts.zone("sort"): rank(numbers)
done = True; hog.join()
"""
    found = work.run(HOG + source, env={"TICKSCOPE_DISABLE": disabled}, problems=None)
    crunch_ns = int(found.process.stdout)
    waits = [row for row in gil_waits(found, "MainThread") if row["stack"][1:3] == ["rank", "sort"]]
    # A hog that is preempted elsewhere can cause the longest wait, but not most of the waiting.
    blamed = [row for row in waits if row["holder_function"] == "crunch"]
    assert 2 * sum(row["dur_ns"] for row in blamed) > sum(row["dur_ns"] for row in waits)
    wait = longest(blamed)
    assert (wait["name"], wait["holder"], wait["open"]) == ("GIL", "hog", False)
    assert wait["holder_stack"][-3:] == ["Thread.run", "repeat", "crunch"]
    line = (work.folder / "app.py").read_text().splitlines()[wait["holder_line"] - 1]
    assert line.startswith("def crunch")
    assert wait["dur_ns"] > crunch_ns / 2
    assert start_of(wait) <= wait["held_ns"] <= end_of(wait)
    assert any(overlap(wait, zone) == wait["dur_ns"] for zone in found.zones("sort"))
    assert_no_thread_waits_twice_at_once(found)
    assert "inexact_gil" not in found.problems


@with_gil
def test_sleep_input_and_locks_are_no_waits_for_the_gil(work):
    source = """
import select, _thread
lock = _thread.allocate_lock(); lock.acquire()
def idle():
    for block in (time.sleep, lambda s: select.select([], [], [], s), lambda s: lock.acquire(True, s)):
        with ts.zone("idle"): crunch(200_000), block(0.04)  # by now it has been asked to let go
idle()
ts.message("no longer alone")
hog = start(lambda: doze(3000))
idle()
done = True; hog.join()
"""
    found = work.run(HOG + source, env=ON)
    waits = gil_waits(found, "MainThread")
    assert start_of(gil_waits(found)[0]) > found.rows("messages")[0]["time_ns"]
    assert len(found.zones("idle")) == 6
    for zone in found.zones("idle"):
        assert sum(overlap(zone, wait) for wait in waits) <= zone["dur_ns"] - 39 * MS


@with_gil
def test_a_wait_behind_several_holders_names_the_one_that_held_it_longest(work):
    source = """
import random
sys.setswitchinterval(100)  # so a thread has the GIL for the whole of each zone
def hold(chance):
    for _ in range(120):
        with ts.zone("hold"): doze(chance.choice([0, 0, 100, 300, 1500]))
        time.sleep(0)
threads = [threading.Thread(target=hold, args=[random.Random(n)]) for n in range(5)]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""
    found = work.run(HOG + source, env=ON)
    holds, judged = found.zones("hold"), Counter()
    for wait in gil_waits(found):
        shares = Counter()
        for hold in holds:
            if shared_ns := overlap(hold, wait):
                shares[hold["track_id"]] += shared_ns
        assert wait["track_id"] not in shares
        (first, most), (_, second), *_ = [*shares.most_common(2), (None, 0), (None, 0)]
        if most > second + wait["dur_ns"] - shares.total():
            assert wait["holder_id"] == first
            judged[len(shares) > 1] += 1
    assert judged[True]
    assert_no_thread_waits_twice_at_once(found)


TURNS = """
sys.setswitchinterval(100)  # so nobody is ever asked to let go
def take_turns():
    for _ in range(8): doze(), time.sleep(0.0001)
other = threading.Thread(target=take_turns); other.start()
take_turns(); other.join()
"""


def most_blamed(found):
    waits = [row for row in gil_waits(found) if row["dur_ns"] > 20 * MS]
    return Counter(row["holder_function"] for row in waits).most_common(1)[0][0]


@with_gil
def test_the_holder_is_blamed_for_what_it_ran_and_not_for_where_it_let_go(work):
    assert most_blamed(work.run(HOG + TURNS, env=ON)) == "doze"


@with_gil
def test_a_wait_that_never_ends_is_open_and_has_its_holder(work):
    source = '''
def stuck():
    go.wait()
    # A child that shares no GIL ends it, once the other thread has woken in vain a few times.
    ctypes.PyDLL(None).system(f"""
        sleeps() {{ awk '/^voluntary/ {{ print $2 }}' /proc/{os.getpid()}/status; }}
        enough=$(($(sleeps) + 12)); until [ $(sleeps) -gt $enough ]; do sleep 0.02; done
        kill -9 {os.getpid()}""".encode())
def poll():
    go.set()
    while True: time.sleep(0.001)
go = threading.Event()
start(stuck)
poll()
'''
    found = work.run(HOG + source, env=ON, status=-signal.SIGKILL, problems=["process_killed"])
    (wait,) = [row for row in gil_waits(found) if row["open"]]
    assert (wait["track"], wait["holder"], wait["holder_function"]) == (
        "MainThread",
        "hog",
        "stuck",
    )
    assert "poll" in wait["stack"]
    assert end_of(wait) == found.rows("processes")[0]["end_ns"]


@with_gil
def test_it_survives_forks_restarts_freed_code_and_daemons_at_exit(work):
    source = """
import warnings; warnings.simplefilter("ignore")
sys.setswitchinterval(1e-5)
def dive(depth): return dive(depth - 1) if depth else sum(n for n in range(9))
def churn(): exec("def brief(): dive(400)\\nbrief()", {"dive": dive})
start(churn), start(churn)
for name in ("first", "second"):
    with ts.record(name + ".tick"):
        suffer(40)
        if not (pid := os.fork()):
            start(doze, "forked hog")
            suffer()
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    suffer(10)
ts.start("last.tick"); suffer(10)
"""
    assert work.python(HOG + source, env=ON).stderr == ""
    for name in ("first.tick", "second.tick"):
        found = work.read(name)
        pids = {row["track_id"]: row["pid"] for row in found.rows("tracks")}
        waits = [row for row in gil_waits(found) if row["holder_id"]]
        assert all(pids[row["holder_id"]] == row["pid"] for row in waits)
        causes = {(row["holder"], row["holder_function"]) for row in waits}
        assert ("forked hog", "doze") in causes
        assert causes & {("hog", "dive"), ("hog", "churn")}
        assert not {"unknown_sites", "damaged_streams"} & set(found.problems)


@with_gil
def test_a_full_arena_drops_waits_and_counts_them(work):
    source = """
import signal
from tickscope.model.channel import Channel
with Channel(os.environ["TICKSCOPE_SESSION"]) as channel: collector = channel["collector_pid"]
hog = start(lambda: doze(1000))
os.kill(collector, signal.SIGSTOP)
for _ in range(100_000):
    with ts.zone("flood"): pass
suffer(20)
os.kill(collector, signal.SIGCONT)
done = True; hog.join()
"""
    found = work.run(HOG + source, "--buffer-size=1M", env=ON, problems=None)
    assert set(found.problems) == {"dropped_zones", "dropped_events"}
    assert not any(row["open"] for row in gil_waits(found))


def seccomp_filter(verdict):
    """Source that gives `process_vm_readv` this fate."""
    need(platform.machine() == "x86_64", "x86-64, for the number of the system call")
    return f"""
import struct
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 310), (6, 0, 0, {verdict}), (6, 0, 0, {ALLOW})]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc, zero = ctypes.CDLL(None), ctypes.c_long(0)
assert libc.prctl(38, ctypes.c_long(1), zero, zero, zero) == 0
assert libc.prctl(22, ctypes.c_long(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0
"""


@with_gil
def test_a_deadly_seccomp_filter_that_comes_during_the_recording_kills_nobody(work):
    if "\nSeccomp:\t0" not in Path("/proc/self/status").read_text():
        pytest.skip("needs a start without a filter, since a second one cannot be noticed")
    source = seccomp_filter(KILL) + "hog = start(doze); suffer(); done = True; hog.join()"
    found = work.run(HOG + source, env={"TICKSCOPE_DISABLE": "native-stacks,scheduler"})
    assert ("hog", "doze") in {(row["holder"], row["holder_function"]) for row in gil_waits(found)}


@with_gil
@pytest.mark.parametrize(("verdict", "blamed"), [(ALLOW, "doze"), (KILL, "take_turns")])
def test_an_inherited_seccomp_filter_is_tried_before_a_holder_is_looked_at(work, verdict, blamed):
    source = seccomp_filter(verdict) + 'ts.start("out.tick")' + TURNS
    assert work.python(HOG + source, env=ON).stderr == ""
    assert most_blamed(work.read()) == blamed


@pytest.mark.parametrize("how", ["-Xgil=0", "-Xgil=1"] if IS_FREE else ["--disable=gil"])
def test_there_are_no_rows_and_no_complaint_without_a_gil_or_when_it_is_off(work, how):
    flags, env = ([], {"PYTHON_GIL": how[-1]}) if IS_FREE else ([how], {})
    source = HOG + "hog = start(doze); suffer(1); done = True; hog.join()"
    assert not gil_waits(work.run(source, *flags, env={"TICKSCOPE_DISABLE": "scheduler"} | env))
