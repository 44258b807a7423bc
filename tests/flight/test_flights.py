"""Real programs under the flight recorder."""

import os
import signal
import sys
import time

import pytest
from pretend import Pretend, Script
from support import TICKSCOPE, Recorded, Workspace, wait_until, with_small_mount

import tickscope as ts
from tickscope.model.system.locks import is_in_use
from tickscope.store.reader import TraceReader

MS = 10**6

# It goes on only when the collector has done what the test is about.
WAITING = """
import glob, time
def until(condition, step=lambda: None):
    deadline = time.monotonic() + 100
    while not condition() and time.monotonic() < deadline:
        step()
        time.sleep(0.005)
def saved(count):
    return lambda: len(glob.glob("out-snapshot-*")) >= count
def until_trimmed(step=lambda: None):
    with open("out.tick") as held:
        until(lambda: not os.fstat(held.fileno()).st_nlink, step)
"""

GAME = """
import threading
@ts.zone
def physics(ms): spend(ms * 10**6)
def play(ms=10):
    physics(ms)
    ts.frame()
speed = ts.parameter("speed", 3)
ts.alloc(0x1000, 64, pool="old")
ts.alloc(0x2000, 32, pool="old")
ts.free(0x2000, pool="old")
ts.message("long ago")
with ts.zone("session") as session, ts.section("level 1"):
    session.text("from the start")
    for _ in range(3):
        until_trimmed(play)
    for ms in [10] * 120 + [70] + [10] * 8:
        play(ms)
    until(saved(1))
    ts.snapshot("<b>level done")
    until(saved(2))
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    until(saved(3))
    os.kill(os.getpid(), 9)
"""


def snapshots(work):
    return [Recorded(path) for path in sorted(work.folder.glob("out-snapshot-*"))]


def triggers(recorded):
    return [(each["kind"], each["text"]) for each in recorded.trace.info()["triggers"]]


def notes(path):
    return dict(TraceReader(str(path)).definitions["notes"].values())


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("game"))
    flags = ["--keep", "1s", "--budget", "50ms", "--disable", "gc,imports"]
    work.last = work.run(WAITING + GAME, *flags, exact=True, status=-9, problems=None)
    return work


def test_each_trigger_saves_a_snapshot_that_names_it(game):
    (frame,), call, exception, (crash,) = map(triggers, snapshots(game))
    assert frame[0] == "frame"
    assert frame[1].endswith("of main took 70.0 ms, over its budget of 50.0 ms")
    assert call == [("call", "<b>level done")]
    assert exception == [("exception", "uncaught ZeroDivisionError: division by zero")]
    assert (crash[0], crash[1][-21:]) == ("crash", "was killed by SIGKILL")
    assert "out-snapshot-0004.tick: app.py (pid" in game.last.process.stderr
    assert [path.name for path in game.folder.glob(".*")] == []


def test_a_snapshot_is_a_whole_trace_of_the_recent_past(game):
    first = snapshots(game)[0]
    assert first.trace.info(verify=True)["duration_ns"] == 1000 * MS
    assert set(first.problems) == {"cropped_zones"}
    session = first.zone("session")
    assert (session["dur_ns"], session["text"], session["open"]) == (1000 * MS, "from the start", 1)
    assert [row["name"] for row in first.rows("sections")] == ["level 1"]
    assert [row["address"] for row in first.rows("allocations")] == [0x1000]
    assert [row["value"] for row in first.rows("plots")] == [3]
    assert [row["text"][:15] for row in first.rows("messages")] == ["snapshot: frame"]
    assert "def physics" in first.trace._reader.source(session["file"]).text
    (slow,) = first.trace.explain()["frames"]
    assert f"frame {slow['index']} of" in triggers(first)[0][1]
    assert [(each["name"], each["excess_ns"]) for each in slow["causes"]] == [("physics", 60 * MS)]


def test_the_output_ends_up_as_the_last_stretch(game):
    assert game.last.trace.info()["duration_ns"] == 1000 * MS
    assert set(game.last.problems) == {"cropped_zones", "open_zones", "process_killed"}


def test_triggers_survive_convert(game):
    assert game.cli("convert", "out-snapshot-0002.tick", "copy.tick").returncode == 0
    assert triggers(game.read("copy.tick")) == [("call", "<b>level done")]


def test_a_hang_is_saved_while_it_lasts(work):
    source = """
import logging, threading
lock = ts.Lock("stuck")
def handle():
    with ts.zone("request"), lock: pass
with ts.record("out.tick", keep="200ms", budget={"req*": "1ms"}, trigger_level="error"):
    with lock:
        thread = threading.Thread(target=handle, name="handler")
        thread.start()
        until(saved(1))
    thread.join()
    logging.getLogger("app").warning("harmless")
    logging.getLogger("app").error("caught")
ts.snapshot("nobody listens")
"""
    process = work.python(WAITING + source, env={"TICKSCOPE_DISABLE": "native-stacks"})
    hang, *later = snapshots(work)
    assert triggers(hang)[0][1].startswith("request is still running after")
    (wait,) = [row for row in hang.rows("waits") if row["kind"] == "lock"]
    assert (wait["track"], wait["holder"], wait["open"]) == ("handler", "MainThread", True)
    assert any("handle" in row["stack"] for row in hang.rows("samples"))
    found = [each for snapshot in later for each in triggers(snapshot)]
    assert (sorted(kind for kind, _ in found), dict(found)["message"]) == (
        ["message", "zone"],
        "app: caught",
    )
    assert "out-snapshot-000" in process.stderr


CHURN = """
import asyncio, threading
@ts.zone
def inherited(): pass
async def task(): inherited()
def churn():
    threading.Thread(target=lambda: asyncio.run(task()), name="brief").start()
    if not (pid := os.fork()):
        with ts.zone("in a child", stack=3): os._exit(0)
    os.waitpid(pid, 0)
    time.sleep(0.02)
def idle():
    ts.message("idle")
    input()
    inherited()
    ts.snapshot()
idler = threading.Thread(target=idle, name="idler")
idler.start()
if not os.fork():  # a daemon, with a site that its parent defined
    def late():
        with ts.zone("of the parent"): pass
    late()
    if not os.fork():
        until(lambda: os.path.exists("go"))
        late()
        ts.snapshot()
        open("gone", "x")
    os._exit(0)
for _ in range(40): churn()
print("churned", flush=True)
idler.join()
until(lambda: os.path.exists("gone"))
"""


def test_what_has_ended_is_forgotten_and_another_collector_goes_on(work):
    flags = ["--keep", "1s", "--disable", "gc,imports,source"]
    env = {"TMPDIR": str(work.folder), "TICKSCOPE_DISABLE": "native-stacks"}
    run = work.spawn_run(WAITING + CHURN, *flags, env=env)
    assert run.stdout.readline() == "churned\n"
    (journal,) = work.folder.glob("*.sites")

    def is_forgotten():
        time.sleep(0.1)
        rows = TraceReader(str(work.output)).definitions
        is_alone = all(track.name != "brief" for track in rows["tracks"].values())
        return is_alone and len(rows["processes"]) == 2 and rows

    rows = wait_until(is_forgotten, 90)
    assert {"idler", "MainThread"} <= {track.name for track in rows["tracks"].values()}
    assert len(rows["tracks"]) < 8
    wait_until(lambda: journal.read_bytes().count(b"in a child") < 10, 90)
    assert is_in_use(work.output)

    os.kill(first := notes(work.output)["collector_pid"], signal.SIGKILL)
    wait_until(lambda: notes(work.output)["collector_pid"] != first)
    asked = work.cli("snapshot", "out.tick", "--reason", "by hand")
    assert asked.stdout == "out-snapshot-0001.tick\n", asked.stderr
    assert triggers(snapshots(work)[0]) == [("request", "by hand")]
    (work.folder / "go").touch()
    run.communicate("\n")
    zones = {(row["name"], row["track"]) for each in snapshots(work) for row in each.zones()}
    assert zones == {("of the parent", "MainThread"), ("inherited", "idler")}
    assert "is not being recorded" in work.cli("snapshot", "out.tick").stderr


def test_a_storm_is_limited(work):
    source = """
began = time.monotonic()
until(lambda: glob.glob("*-0003.tick"), lambda: [ts.snapshot() for _ in range(20)])
print(time.monotonic() - began)
"""
    last = work.run(WAITING + source, "--keep", "100ms", "--max-snapshots", "2", problems=None)
    kept = snapshots(work)
    assert len(kept) == 2
    assert int(kept[-1].path.stem[-4:]) <= 4 + float(last.process.stdout)
    assert len(triggers(kept[0])) == 5
    assert kept[0].problems["unnamed_triggers"] > 0
    assert last.problems["removed_snapshots"] > 0


def test_a_full_disk_harms_no_one(work):
    source = """
import shutil, subprocess
def fill(left):
    with open("disk/filler", "ab") as file:
        file.write(bytes(max(shutil.disk_usage("disk").free - left, 0)))
ts.start("disk/out.tick", keep="1h", disable="imports")
ts.message(os.urandom(150_000).hex()[:250_000])
until(lambda: os.path.getsize("disk/out.tick") > 100_000)
fill(300_000)
subprocess.run([sys.executable, "-m", "tickscope", "snapshot", "disk/out.tick"], env={})
print(ts.is_recording())
fill(0)
until(lambda: not ts.is_recording(), lambda: ts.message(os.urandom(5000).hex()))
ts.snapshot()
ts.stop()
print(sorted(os.listdir("disk")), len(list(ts.open("disk/out.tick").table("messages"))) > 0)
"""
    (work.folder / "disk").mkdir()
    work.app(WAITING + source)
    process = work.call(with_small_mount(work.folder / "disk", "4m", [sys.executable, "app.py"]))
    assert process.stdout == "True\n['filler', 'out.tick'] True\n", process.stderr
    assert "a snapshot could not be saved: the disk is nearly full" in process.stderr
    assert "recording stopped early because the disk was nearly full" in process.stderr


def test_attach_keeps_and_saves(work):
    program = work.spawn([sys.executable, "-c", "def busy():\n print(flush=True); input()\nbusy()"])
    program.stdout.readline()
    command = [*TICKSCOPE, "attach", str(program.pid), "-o", "out.tick", "--keep", "5s"]
    attach = work.spawn(command, {"TICKSCOPE_DISABLE": "native-stacks"})
    assert "attached" in attach.stderr.readline()
    wait_until(lambda: ts.open(work.output).info()["counts"]["samples"])
    assert work.cli("snapshot", "out.tick").returncode == 0
    assert "out-snapshot-0001.tick: asked for from outside" in attach.stderr.readline()
    assert any("busy" in row["stack"] for row in snapshots(work)[0].rows("samples"))


def test_capture_saves_when_a_client_is_cut_off(work):
    script = Script(76)
    script("ThreadContext", thread=1)
    script.zone("quick", 1000, 2000)
    client = Pretend(script, ending="cut")
    process = work.cli("capture", "-o", "out.tick", "-p", client.port, "--keep", "1min")
    assert process.returncode == 0, process.stderr
    (snapshot,) = snapshots(work)
    assert triggers(snapshot) == [("crash", "pretend (pid 7) lost its connection")]
    assert snapshot.counts == {"quick": 1}
