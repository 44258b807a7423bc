"""Kills at any moment, checked against counters that the program keeps in a mapped file.

`KILLS=200 pytest tests/recorder/test_kills.py` is the long form.
"""

import contextlib
import os
import random
import signal
import sys
import time

import numpy as np
import pytest
from support import TICKSCOPE, wait_until

from tickscope.model.problems import PROBLEMS
from tickscope.query import liveness
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

WORKERS, STEPS = 3, 30_000  # so few that shared memory holds them all
PROGRAM = f"""
    import mmap, threading, time
    with open("truth", "r+b") as file: truth = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
    def work(number):
        lock, name = ts.Lock("lock"), f"worker {{number}}"
        with ts.section(name), ts.zone("whole"):
            for step in range({STEPS}):
                with ts.zone(name) as zone, ts.zone("inner"), lock:
                    zone.value(step); ts.plot(name, step); ts.message(f"{{number}} {{step}}")
                    ts.alloc(step + 1, step, pool=name); step and ts.free(step, pool=name)
                ts.frame(name)
                truth[number] = step + 1
                if step % 100 == 0: time.sleep(0.001)
                if truth[{WORKERS}]: break
    if sys.argv[1:]: ts.start("out.tick", buffer_size="64MiB")
    if not (child := os.fork()):
        work(2); os._exit(0)
    truth[{WORKERS} + 1], truth[{WORKERS} + 2] = os.getpid(), child
    thread = threading.Thread(target=work, args=[1]); thread.start()
    work(0); thread.join(); os.wait()
    sys.stdin.read()
    """
# The collector kills itself, in a save that has blocks to give back.
SABOTAGE = """
    import os, sys
    if "collector" in sys.orig_argv[-1] and not os.path.exists({mark!r}):
        from tickscope.collector.checkpoints import Checkpoints
        from tickscope.store.writer import TraceWriter
        def die():
            open({mark!r}, "x"); os.kill(os.getpid(), 9)
        {patch}
    """
PATCHES = {
    "between two frames": """
        TraceWriter._write_zones = lambda self, events, real=TraceWriter._write_zones: (
            die() if self.nesting.next_zone_id() > 2000 else real(self, events))""",
    "with zones written ahead of it": """
        from tickscope.collector import intake, recording
        recording.CHUNK_EVENTS = 8192 + 100
        intake.Intake.write_ahead = lambda self, real=intake.Intake.write_ahead: (
            real(self), self._writer.nesting.next_zone_id() > 2000 and die())""",
    "before the blocks are given back": """
        Checkpoints.commit = lambda self, point, real=Checkpoints.commit: (
            die() if self._number > 1 and len(point.release[1]) > 40 else real(self, point))""",
    "while they are given back": """
        class Half:
            def __init__(self, drain): self.drain = drain
            def release(self, progress, moves, blocks):
                if len(blocks) > 40: self.drain.release(progress, moves, blocks[:20]); die()
                self.drain.release(progress, moves, blocks)
        Checkpoints.__init__ = lambda self, drain, *rest, real=Checkpoints.__init__: real(self, Half(drain), *rest)""",
}


def start(work, *, with_run, env=None):
    truth = np.memmap(work.folder / "truth", np.int64, "w+", shape=WORKERS + 3)
    work.app(PROGRAM)
    command = [*TICKSCOPE, "run", "-o", work.output, "--buffer-size=64MiB", "app.py"]
    process = work.spawn(command if with_run else [sys.executable, "app.py", "api"], env=env)
    wait_until(lambda: truth[:WORKERS].all())
    return process, truth


def collector_of(work):
    return dict(TraceReader(str(work.output)).definitions["notes"].values())["collector_pid"]


def kill(*pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(liveness.is_running, pids)))


def steps_found(trace):
    """Of each worker and each kind of event, the steps that it was recorded in."""
    zones, plots, heap, frames = map(trace.table, ("zones", "plots", "allocations", "frames"))
    texts = [text.split() for text in trace.table("messages")["text"]]
    for number in range(WORKERS):
        name = f"worker {number}"
        values = zones["value"][zones["name"] == name]
        yield number, "zones", [value for value in values.tolist() if value is not None]
        yield number, "plots", plots["value"][plots["name"] == name].tolist()
        yield number, "allocations", heap["size"][heap["pool"] == name].tolist()
        yield number, "messages", [int(step) for who, step in texts if who == str(number)]
        # The first mark only begins a frame.
        yield number, "frames", [0, *(frames["index"][frames["set"] == name] + 1).tolist()]


def check(work, truth, expected):
    run = work.read()
    for number, kind, steps in steps_found(run.trace):
        assert sorted(steps) == list(range(len(steps))), (number, kind)
        assert len(steps) - truth[number] in (0, 1), (number, kind)
    done = truth[:WORKERS].sum()
    assert 0 <= run.counts["inner"] - done <= WORKERS
    assert 0 <= len(run.trace.table("holds")) - done <= WORKERS
    assert (run.counts["whole"], len(run.rows("sections"))) == (WORKERS, WORKERS)
    # A new collector reads the clock anew, and does not know where flows started.
    assert set(run.problems) - {"repaired_times", "unmatched_flows"} <= expected
    zones = run.trace.table("zones")
    assert set(zones["depth"][zones["name"] == "inner"].tolist()) == {2}
    return run


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILLS", 1))))
@pytest.mark.once
def test_a_kill_at_a_random_moment_loses_and_repeats_nothing(work, seed):
    chance, victim = random.Random(seed), ("both", "collector", "program")[seed % 3]
    everything = {"TICKSCOPE_DISABLE": "gc"} if seed % 2 else None
    process, truth = start(work, with_run=victim != "both" and seed % 4 > 1, env=everything)
    collector, program = collector_of(work), truth[WORKERS + 1 :].tolist()
    goal = chance.random() ** 2 * STEPS * (1 if "KILLS" in os.environ else 0.2)
    wait_until(lambda: truth[0] >= goal)
    time.sleep(chance.random() * 0.01)
    if victim == "collector":
        kill(collector)
        time.sleep(chance.random() * 0.1)
        truth[WORKERS] = 1
    elif victim == "program":
        kill(*program)
    else:
        kill(*chance.sample([collector, *program], 3))
        for number, kind, steps in steps_found(work.read().trace):
            assert len(set(steps)) == len(steps) <= truth[number] + 1, kind
        assert work.cli("recover", work.output).returncode == 0
    process.communicate()
    wait_until(lambda: not liveness.is_running(collector_of(work)))
    expected = {"collector_died"} if victim != "program" else set()
    check(
        work,
        truth,
        expected | ({"open_zones", "process_killed"} if victim != "collector" else set()),
    )


@pytest.mark.parametrize("moment", PATCHES)
@pytest.mark.once
def test_a_save_is_all_or_nothing(work, moment):
    mark = work.folder / "killed"
    work.write("evil/sitecustomize.py", SABOTAGE.format(mark=str(mark), patch=PATCHES[moment]))
    process, truth = start(work, with_run=False, env={"PYTHONPATH": str(work.folder / "evil")})
    wait_until(mark.exists)
    truth[WORKERS] = 1
    assert process.communicate() == (
        "",
        f"tickscope: {work.output}: {PROBLEMS['collector_died']}\n",
    )
    assert not any(check(work, truth, {"collector_died"}).trace.table("sections")["open"])


def test_a_reader_notices_that_its_last_frames_were_taken_back(tmp_path):
    writer = TraceWriter.create(path := str(tmp_path / "out.tick"))
    writer.note("kept", 1), writer.flush()
    size = writer.size
    writer.note("taken back", 2), writer.flush()
    reader = TraceReader(path)
    assert not liveness.is_trimmed(reader, path)
    os.truncate(path, size)
    with TraceWriter.resume(TraceReader(path)) as successor:
        successor.note("in its place", "x" * 100), successor.flush()
    assert (reader.refresh(), liveness.is_trimmed(reader, path)) == (False, True)
