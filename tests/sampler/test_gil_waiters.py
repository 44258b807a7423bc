"""What sampling alone makes of threads that wait for the GIL."""

import signal
import sys
import sysconfig
from collections import Counter
from statistics import median

import pytest
from support import TICKSCOPE, wait_until

pytestmark = pytest.mark.skipif(bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="no GIL")
ON = {"TICKSCOPE_DISABLE": "native-stacks,scheduler"}

STRANGER = """
import _thread, ctypes, os, socket, sys, threading, time
lock, (near, far) = _thread.allocate_lock(), socket.socketpair()
lock.acquire()
def start(work):
    thread = threading.Thread(target=work, daemon=True); thread.start()
    return thread.native_id
idlers = [start(lambda: time.sleep(999)), start(lambda: near.recv(1)), start(lock.acquire)]
for _ in range(3):  # with the GIL free, a thread that sleeps has got to its call
    while any(") S" not in open(f"/proc/self/task/{tid}/stat").read() for tid in idlers): pass
    time.sleep(0.01)
def doze(): ctypes.PyDLL(None).usleep(40_000)  # keeps the GIL
def hog():
    while True: doze()
def victim():
    while True: time.sleep(0.002)
print(start(victim), start(hog), flush=True)
sys.stdin.read()
"""


def test_a_program_with_no_recorder_has_its_waits_with_holder_and_stack(work):
    program = work.spawn([sys.executable, work.write("stranger.py", STRANGER)])
    victim, hog = map(int, program.stdout.readline().split())
    attach = work.spawn([*TICKSCOPE, "attach", str(program.pid), "-o", work.output], ON)
    assert "1 only sampled" in attach.stderr.readline()
    wait_until(lambda: len(work.read().rows("waits")) >= 12)
    attach.send_signal(signal.SIGINT)
    assert attach.wait(30) == 0

    found = work.read()
    tids = {row["track_id"]: row["tid"] for row in found.rows("tracks")}
    waits = found.rows("waits")
    assert {row["kind"] for row in waits} == {"gil"}
    assert {tids[row["track_id"]] for row in waits} <= {victim, hog, program.pid}
    causes = Counter()
    for row in (own := [row for row in waits if tids[row["track_id"]] == victim]):
        causes[row["stack"][-1], tids.get(row["holder_id"]), row["holder_function"]] += 1
    assert causes.most_common(1)[0][0] == ("victim", hog, "doze")
    assert median(row["dur_ns"] for row in own) > 20e6
    assert found.problems["inexact_gil"] == 1


def test_samples_stand_in_where_the_recorder_cannot_intercept(work):
    source = """
import ctypes, threading, time
from tickscope.recorder import _native
_native.watch_gil = lambda _: False
def hog():
    for _ in range(20): ctypes.PyDLL(None).usleep(30_000)
with ts.record("out.tick"):
    thread = threading.Thread(target=hog, name="hog"); thread.start()
    while thread.is_alive(): time.sleep(0.001)
"""
    work.python(source, env=ON)
    found = work.read()
    causes = Counter()
    for row in found.rows("waits"):
        causes[row["track"], row["holder"], row["holder_function"]] += row["dur_ns"]
    assert causes.most_common(1)[0][0] == ("MainThread", "hog", "hog")
    assert found.problems == {"inexact_gil": 1}


def test_a_waiter_that_is_ready_for_a_cpu_is_still_waiting(work):
    source = """
import threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # so one that wakes finds the CPU busy
def spin():
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    while time.thread_time() < 0.25: sum(range(1_500_000))
threads = [threading.Thread(target=spin) for _ in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""
    found, states = work.run(source, env=ON), Counter()
    waits = found.rows("waits")
    for sample in found.rows("samples"):
        start_ns, end_ns = sample["time_ns"], sample["time_ns"] + sample["weight_ns"]
        for wait in waits:
            shared_ns = min(end_ns, wait["start_ns"] + wait["dur_ns"]) - max(
                start_ns, wait["start_ns"]
            )
            if wait["track_id"] == sample["track_id"] and shared_ns > 0:
                states[sample["state"]] += shared_ns
    assert states["running"] < 0.1 * states.total()
