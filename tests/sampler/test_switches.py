"""What the real scheduler does with real programs, against what those measure themselves."""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import pytest
from support import (
    TICKSCOPE,
    Recorded,
    Workspace,
    unprivileged,
    without_perf_events,
)

from tickscope.sampler import cpus, switch_events

MS = 1_000_000
ON = {"TICKSCOPE_DISABLE": "gil,samples,usage,gc,imports"}
ALLOWED = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []

TOOLS = """
import asyncio, contextlib, hashlib, json, resource, subprocess, threading, time
facts, allowed, data = {}, sorted(os.sched_getaffinity(0)), bytes(500_000)
def counters():
    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return time.thread_time_ns(), usage.ru_nvcsw, usage.ru_nivcsw
@contextlib.contextmanager
def measured(name):
    before = counters()
    yield
    facts[name] = [now - then for now, then in zip(counters(), before)]
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: hashlib.sha256(data)  # which lets go of the GIL
def scene(name, work, *arguments):
    with ts.zone(name), measured(name): work(*arguments)
def together(*threads):
    for thread in threads: thread.start()
    for thread in threads: thread.join()
"""
SCENES = """
def nap():
    for _ in range(20): time.sleep(0.005)
def roam():
    for cpu in [allowed[-1], allowed[0]] * 3: os.sched_setaffinity(0, [cpu]); burn(0.001)
os.sched_setaffinity(0, allowed[:1])
scene("nap", nap)
scene("roam", roam)
together(*(threading.Thread(target=scene, args=(name, burn, 0.06), name=name) for name in "ab"))
async def job(name, seconds):
    with ts.zone(name):
        for _ in range(3): burn(seconds); await asyncio.sleep(0.005)
        time.sleep(0.02)
async def jobs(): await asyncio.gather(job("light", 0.002), job("heavy", 0.01))
asyncio.run(jobs())
if not os.fork():
    scene("forked", burn, 0.005)
    os.execv(sys.executable, [sys.executable, "-c", "import tickscope as ts\\nwith ts.zone('after exec'): sum(range(10**5))"])
os.wait()
print(json.dumps(facts))
"""


def need_switches(found):
    """Not `need`: a container may rightly deny them, and the fallback has its own test."""
    if "coarse_scheduler" in {row["kind"] for row in found.rows("problems")}:
        pytest.skip("needs the right to use perf_event_open")
    assert found.problems == {}


def record(work, source, *flags, wrap=lambda command: command):
    work.app(TOOLS + source)
    process = work.call(wrap([*TICKSCOPE, "run", "-fo", "out.tick", *flags, "app.py"]), env=ON)
    assert process.returncode == 0, process.stderr
    found = Recorded(work.output, process)
    found.facts = json.loads(process.stdout or "{}")
    return found


def slices_in(found, zone):
    """Those of its thread that end within it."""
    rows = [row for row in found.rows("cpu_slices") if row["track_id"] == zone["track_id"]]
    ends = {row["start_ns"] + row["dur_ns"] - zone["start_ns"]: row for row in rows}
    return [ends[end] for end in sorted(ends) if 0 <= end <= zone["dur_ns"]]


def assert_apart(slices, key):
    lanes = defaultdict(list)
    for row in slices:
        lanes[row[key]].append((row["start_ns"], row["start_ns"] + row["dur_ns"]))
    for lane in lanes.values():
        assert [pair for pair in pairwise(sorted(lane)) if pair[0][1] > pair[1][0]] == []


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Recorded without root."""
    work = Workspace(tmp_path_factory.mktemp("switches"))
    found = record(work, SCENES, wrap=lambda command: unprivileged(command, work.folder))
    need_switches(found)
    return found


@pytest.mark.parametrize("name", ["nap", "a", "b"])
def test_reasons_and_running_time_agree_with_the_kernels_counters(plain, name):
    zone, (cpu_ns, blocked, preempted) = plain.zone(name), plain.facts[name]
    reasons = [row["reason"] for row in slices_in(plain, zone)]
    # The counters are read a little inside the zone.
    assert blocked - 2 <= reasons.count("blocked") <= blocked + 4
    assert preempted - 2 <= reasons.count("preempted") <= preempted + 4
    assert 0.5 * cpu_ns <= zone["cpu_ns"] < zone["dur_ns"]


def test_a_sleeper_and_two_rivals_lack_the_time_that_they_should(plain):
    nap, a, b = map(plain.zone, ("nap", "a", "b"))
    assert nap["dur_ns"] - nap["cpu_ns"] > 50 * MS
    both_ns = max(each["start_ns"] + each["dur_ns"] for each in (a, b)) - min(
        a["start_ns"], b["start_ns"]
    )
    assert 115 * MS < a["cpu_ns"] + b["cpu_ns"] <= both_ns
    assert {row["cpu"] for each in (a, b) for row in slices_in(plain, each)} == {ALLOWED[0]}
    assert_apart(plain.rows("cpu_slices"), "cpu")
    assert_apart(plain.rows("cpu_slices"), "track_id")


def test_migrations_name_both_cpus(plain):
    if len(ALLOWED) < 2:
        pytest.skip("needs two CPUs")
    zone, there = plain.zone("roam"), (ALLOWED[0], ALLOWED[-1])
    moves = [
        (row["from_cpu"], row["cpu"])
        for row in sorted(plain.rows("cpu_slices"), key=lambda row: row["start_ns"])
        if row["track_id"] == zone["track_id"]
        and row["start_ns"] > zone["start_ns"]
        and row["from_cpu"] is not None
    ]
    assert moves == [there, there[::-1]] * 3


def test_a_thread_is_seen_from_its_birth_to_its_end(plain):
    rows = [row for row in plain.rows("cpu_slices") if row["track"] == "a"]
    first, *_, last = sorted(rows, key=lambda row: row["start_ns"])
    assert (first["woken_by"], first["waker"], last["reason"]) == ("thread", "MainThread", "exited")
    assert first["ready_ns"] > 0


def test_children_are_followed_through_fork_and_exec(plain):
    forked, later = plain.zone("forked"), plain.zone("after exec")
    assert forked["pid"] == later["pid"] != plain.zone("nap")["pid"]
    assert forked["cpu_ns"] > 4 * MS
    assert later["cpu_ns"] > 0
    assert "external" not in {row["kind"] for row in plain.rows("tracks")}


def test_a_tasks_zone_gets_only_the_time_of_its_own_turns(plain):
    light, heavy = plain.zone("light"), plain.zone("heavy")
    assert light["track"] != heavy["track"]
    for zone, burnt_ns in (light, 6 * MS), (heavy, 30 * MS):
        assert 0.9 * burnt_ns < zone["cpu_ns"] < zone["run_ns"] - 10 * MS


def test_the_topology_is_the_machines(plain):
    listed = subprocess.run(["lscpu", "-p=CPU,CORE"], capture_output=True, text=True).stdout
    cores = dict(line.split(",") for line in listed.splitlines() if line[0] != "#")
    found = plain.trace.info()["topology"]
    assert [str(row["cpu"]) for row in found] == list(cores)
    assert sum(row["thread"] == 0 for row in found) == len(set(cores.values()))


def test_threads_from_before_the_recording_are_covered(work):
    source = """
stop = threading.Event()
os.sched_setaffinity(0, allowed[:1])
def early(): stop.wait(); scene("woken", burn, 0.005)
(thread := threading.Thread(target=early, name="early")).start()
for name in "first", "out":
    with ts.record(name + ".tick"):
        scene("busy", burn, 0.03)
        if name == "out": stop.set(); thread.join()
"""
    work.python(TOOLS + source, env=ON)
    need_switches(found := work.read())
    assert found.zone("busy")["cpu_ns"] > 25 * MS
    assert found.zone("woken")["cpu_ns"] > 4 * MS
    assert work.read("first.tick").zone("busy")["cpu_ns"] > 25 * MS


def test_the_whole_machine_has_other_programs_and_wake_ups(work):
    try:
        switch_events.check_whole_machine()
    except OSError:
        pytest.skip("needs the right to watch the whole machine")
    echo = work.spawn(["cat"])
    source = f"""
os.sched_setaffinity(0, allowed[:1])
there, back = os.open("/proc/{echo.pid}/fd/0", os.O_WRONLY), os.open("/proc/{echo.pid}/fd/1", os.O_RDONLY)
def chat():
    for _ in range(50): os.write(there, b"x"); os.read(back, 1); time.sleep(0.001)
scene("chat", chat)
"""
    found = record(work, source, "--whole-machine")
    (cat,) = [row for row in found.rows("tracks") if row["tid"] == echo.pid]
    assert (cat["name"], cat["kind"]) == (f"cat: pid {echo.pid}", "external")
    theirs = [row for row in found.rows("cpu_slices") if row["track_id"] == cat["track_id"]]
    assert sum(row["reason"] == "blocked" for row in theirs) >= 10
    assert_apart(found.rows("cpu_slices"), "cpu")
    if switch_events._waking()[0]:
        assert sum(row["waker"] == "MainThread" and row["ready_ns"] > 0 for row in theirs) >= 10
        assert "interrupt" in {row["woken_by"] for row in slices_in(found, found.zone("chat"))}


def test_the_whole_machine_is_refused_without_the_right(work):
    work.app("open('ran', 'w')")
    command = [*TICKSCOPE, "run", "-o", "out.tick", "--whole-machine", "app.py"]
    process = work.call(without_perf_events(command), env=ON)
    (line,) = process.stderr.splitlines()
    assert process.returncode
    assert "needs root" in line
    assert not work.output.exists()
    assert not (work.folder / "ran").exists()
    assert "disabled" in work.call(command).stderr


def test_without_perf_events_times_are_coarse_and_a_problem_says_so(work):
    source = """
scene("brief", burn, 0.001)
time.sleep(0.1)
scene("busy", burn, 0.2)
scene("nap", time.sleep, 0.25)
print(json.dumps(facts))
"""
    found = record(work, source, wrap=without_perf_events)
    (problem,) = [row for row in found.rows("problems") if row["kind"] == "coarse_scheduler"]
    assert any(each in problem["detail"] for each in ("CAP_PERFMON", "paranoid"))
    assert problem["detail"] in " ".join(work.cli("info", work.output).stdout.split())
    assert found.rows("cpu_slices") == []
    if cpus.times_of(os.getpid(), os.getpid()) is None:
        return
    rows, brief, busy, nap = found.rows("cpu_times"), *found.zones()
    assert_apart(rows, "track_id")
    assert all(row["run_ns"] + row["ready_ns"] <= row["dur_ns"] for row in rows)
    assert sum(row["run_ns"] for row in rows) > 0.5 * found.facts["busy"][0]
    assert brief["cpu_ns"] is None or brief["dur_ns"] > 100 * MS
    # A collector that was starved has missed the start.
    assert busy["cpu_ns"] is None or busy["cpu_ns"] / busy["dur_ns"] > nap["cpu_ns"] / nap["dur_ns"]


def test_it_can_be_switched_off(work):
    found = work.run("with ts.zone('z'): pass", "--disable=scheduler", env=ON)
    assert found.rows("cpu_slices") + found.rows("cpu_times") == []
    assert found.zone("z")["cpu_ns"] is None


@pytest.mark.once
def test_a_time_namespace_gets_coarse_times_rather_than_wrong_ones(work):
    shifted = ["unshare", "--time", "--fork", "--monotonic=1000"]
    if not shutil.which("unshare") or work.call([*shifted, "true"]).returncode:
        pytest.skip("needs the right to make a time namespace")
    found = record(work, "print('{}')", wrap=lambda command: [*shifted, *command])
    (problem,) = [row for row in found.rows("problems") if row["kind"] == "coarse_scheduler"]
    assert "time namespace" in problem["detail"]
