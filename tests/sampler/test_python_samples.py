"""Samples of real programs: their shares, lines, states and threads."""

import dis
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import pytest
from support import TICKSCOPE, need, need_module, unprivileged, wait_until

from tickscope.sampler import python_code, python_sampler
from tickscope.sampler.python_layout import find_layout
from tickscope.sampler.python_sampler import PythonSampler

ON = {"TICKSCOPE_DISABLE": ""}

# Shares are judged against the program's own clock.
SPLIT = """
import time, json
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass
def heavy(): spin(0.0021)
def light(): LIGHT
spent, end = {"heavy": 0, "light": 0}, time.process_time() + 1
while time.process_time() < end:
    for function in (heavy, light):
        start = time.perf_counter(); function(); spent[function.__name__] += time.perf_counter() - start
print(spent["heavy"] / sum(spent.values()))
"""


def weights(found, key, state="running"):
    totals = Counter()
    for row in found.rows("samples"):
        if row["state"] == state:
            totals[key(row)] += row["weight_ns"]
    return totals


def error_of_share(work, command, light):
    """On a loaded machine one run has few independent samples, so runs are pooled until their
    mean is known to well within the bound."""
    work.app(SPLIT.replace("LIGHT", light))
    errors = []
    while len(errors) < 4 or (len(errors) < 16 and stdev(errors) / len(errors) ** 0.5 > 0.006):
        process = work.call(command, ON)
        assert process.returncode == 0, process.stderr
        totals = weights(work.read(), lambda row: frozenset(row["stack"]) & {"heavy", "light"})
        heavy, rest = totals[frozenset({"heavy"})], totals[frozenset({"light"})]
        errors.append(heavy / (heavy + rest) - float(process.stdout))
    return abs(mean(errors))


RUN = [*TICKSCOPE, "run", "--sample-hz=5000", "-fo", "out.tick", "app.py"]


@pytest.mark.parametrize(
    "light",
    ["spin(0.0007)", pytest.param("sum(range(40_000))", marks=pytest.mark.once)],
    ids=["python", "c"],
)
def test_a_known_split_is_read_within_three_points(work, light):
    assert error_of_share(work, RUN, light) <= 0.03


@pytest.mark.once
def test_it_needs_no_privileges(work):
    assert error_of_share(work, unprivileged(RUN, work.folder), "spin(0.0007)") <= 0.03


def test_every_thread_has_its_name_its_lines_and_its_state(work):
    source = """
import threading, time
class Zażółć:
    def __init__(self):
        end = time.thread_time() + 0.3
        while time.thread_time() < end:
            for _ in range(9999): pass  # hot
def 眠る(): done.wait()
def items():
    yield Zażółć()
done = threading.Event()
sleeper = threading.Thread(target=眠る, name="sleeper"); sleeper.start()
worker = threading.Thread(target=lambda: list(items()), name="worker"); worker.start(); worker.join()
done.set()
"""
    found = work.run(source, "--disable=native-stacks", env=ON)
    frames = {row["stack_id"]: row for row in found.rows("stack_frames")}
    lines = (work.folder / "app.py").read_text().splitlines()
    running = weights(
        found, lambda row: (row["track"], *row["stack"][-3:], frames[row["stack_id"]]["line"])
    )
    ((*stack, line), weight), *_ = running.most_common()
    assert stack == ["worker", "<lambda>", "items", "Zażółć.__init__"]
    assert lines[line - 1].endswith("# hot")
    assert weight > 0.2e9
    waiting = weights(found, lambda row: (row["track"], "眠る" in row["stack"]), "waiting")
    assert min(waiting["sleeper", True], waiting["MainThread", False]) > 0.2e9
    states = Counter(row["state"] for row in found.rows("samples") if row["track"] == "sleeper")
    assert states["waiting"] < 50  # it may also be ready for a while, on a loaded machine
    assert found.trace._reader.source(str(work.folder / "app.py"))


def test_children_are_sampled_and_each_process_has_its_usage(work):
    source = """
import multiprocessing, time
def burn():
    ballast, end = b"x" * 100_000_000, time.process_time() + 0.4
    while time.process_time() < end: pass
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=burn); child.start(); child.join()
"""
    found = work.run(source, env=ON, problems=None)
    burning = weights(found, lambda row: row["pid"] if "burn" in row["stack"] else None)
    pids = burning.keys() - {None}
    assert [burning[pid] > 0.3e9 for pid in pids] == [True, True]
    for pid in pids:
        points = [row for row in found.rows("plots") if row["pid"] == pid]
        assert max(row["value"] for row in points if row["name"] == "resident memory") > 1e8
        assert 5 < max(row["value"] for row in points if row["name"] == "CPU use") < 150


def test_no_system_call_is_interrupted_and_churn_is_survived(work):
    source = """
import ctypes, threading
def dive(depth): return dive(depth - 1) if depth else exec(compile("sum(n for n in range(50))", "made", "exec"))
def churn():
    for _ in range(300):
        thread = threading.Thread(target=dive, args=(300,)); thread.start(); thread.join()
churner = threading.Thread(target=churn); churner.start()
libc = ctypes.CDLL(None)
while churner.is_alive(): assert libc.usleep(500) == 0 and libc.poll(None, 0, 1) == 0
"""
    found = work.run(source, "--sample-hz=10000", env=ON)
    stacks = {tuple(row["stack"]) for row in found.rows("samples") if "dive" in row["stack"]}
    assert {stack[0] for stack in stacks} == {"Thread._bootstrap"}


def test_a_call_that_never_lets_go_of_the_gil_is_sampled_throughout(work):
    source = """
while not os.path.exists("enough"):
    with ts.zone("one call"): sum(range(2_000_000))
"""
    process = work.spawn_run(source, "--disable=native-stacks", env=ON)

    def most_in_one_call():
        found = work.read()
        times = found.trace.table("samples")["time_ns"]
        spans = [(zone["start_ns"], zone["dur_ns"]) for zone in found.zones()]
        return max((((times > at) & (times < at + dur)).sum() for at, dur in spans), default=0)

    wait_until(lambda: work.output.exists() and work.output.stat().st_size)
    wait_until(lambda: time.sleep(0.1) or most_in_one_call() >= 5)
    (work.folder / "enough").touch()
    assert process.wait() == 0


def test_code_that_takes_the_place_of_other_code_has_its_own_file(work):
    source = """
import time
for number in range(10):
    text = "end = time.thread_time() + 0.04\\nwhile time.thread_time() < end: pass"
    exec(compile(text, f"made{number}", "exec"))
"""
    found = work.run(source, "--disable=native-stacks", env=ON)
    files = {row["stack_id"]: row["file"] for row in found.rows("stack_frames")}
    assert {f"made{n}" for n in range(10)} <= set(
        weights(found, lambda row: files[row["stack_id"]])
    )


@pytest.mark.parametrize(
    ("limit", "source", "words"),
    [
        (1000, "time.sleep(0.5); ctypes.CDLL(None).prctl(4, 0); time.sleep(0.3)", "undumpable"),
        (
            150,
            "[_thread.start_new_thread(time.sleep, (99,)) for _ in range(90)]; time.sleep(1)",
            "ulimit",
        ),
    ],
)
def test_samples_that_cannot_be_taken_are_reported(work, limit, source, words):
    work.app("import _thread, ctypes, time\n" + source)
    run = [*TICKSCOPE, "run", "--disable=native-stacks", "-o", work.output, "app.py"]
    limited = ["sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh", *unprivileged(run, work.folder)]
    process = work.call(limited, ON)
    assert (process.returncode, words in process.stderr) == (0, True), process.stderr
    assert "not_sampled" in work.read().problems


def test_a_thread_that_is_sampled_before_its_first_zone_has_one_track(work):
    source = """
import threading, time
def late():
    while not os.path.exists("out.tick") or not len([*ts.open("out.tick").table("samples")]): time.sleep(0.05)
    with ts.zone("late"): time.sleep(0.05)
thread = threading.Thread(target=lambda: (started.wait(), late()), name="idler")
started = threading.Event(); thread.start()
with ts.record("out.tick", disable="gc,imports"): started.set(); thread.join()
"""
    work.python(source, env=ON)
    found = work.read()
    tracks = {row["track_id"] for row in found.rows("samples") if "late" in row["stack"]}
    assert tracks == {found.zone("late")["track_id"]}


def test_it_can_be_switched_off(work):
    found = work.run("import time; time.sleep(0.15)", "--no-sample", "--disable=usage", env=ON)
    assert found.rows("samples") == found.rows("plots") == []
    assert "from 1 to 10,000" in work.cli("run", "--sample-hz=20000", "app.py").stderr


def test_short_calls_of_c_go_under_the_lines_that_made_them(work):
    need_module("numpy")
    source = """
import numpy as np, time
numbers = np.random.default_rng(0).random(20_000)
def sorting(): numbers.copy().sort()
def sines(): np.sin(numbers)
end = time.process_time() + 1
while time.process_time() < end: sorting(); sines()
"""
    found = work.run(source, env=ON)
    need(
        "no_native_stacks" not in {row["kind"] for row in found.rows("problems")}, "perf_event_open"
    )

    def caller_and_callee(row):
        for caller in {"sorting", "sines"} & {*row["stack"]}:
            below = " ".join(row["stack"][row["stack"].index(caller) + 1 :]).lower()
            return caller, "sort" if "sort" in below else "ufunc" if "ufunc" in below else None
        return None

    totals = weights(found, caller_and_callee)
    assert totals["sorting", "sort"] > 0.5 * totals["sorting", None]
    assert totals["sines", "ufunc"] > 0.5 * totals["sines", None]
    assert totals["sorting", "ufunc"] + totals["sines", "sort"] < 0.03 * totals.total()


def test_lines_are_those_that_python_gives():
    codes = [compile(Path(dis.__file__).read_text(), "dis", "exec")]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, type(code))]
        lines = python_code._lines(code.co_linetable, code.co_firstlineno)
        for start, end, line in code.co_lines():
            assert line is None or set(lines[start // 2 : end // 2]) == {line}
    assert len(codes) > 30


def test_the_same_code_in_another_process_takes_no_more_memory(work):
    source = "def wait_\u00e9(): print(flush=True); input()\ndef wait_\u0416(): wait_\u00e9()\nwait_\u0416()"
    sampler, nodes = PythonSampler(1000), set()
    for seed in (1, 2):
        process = work.spawn([sys.executable, "-Sc", source], env={"PYTHONHASHSEED": str(seed)})
        process.stdout.readline()
        wait_until(lambda pid=process.pid: Path(f"/proc/{pid}/stat").read_text().split()[2] == "S")
        while not len(samples := sampler.take()[0]):
            sampler.watch(seed, process.pid, find_layout(process.pid))
            time.sleep(0.02)
            sampler.forget(seed)
        nodes.add(int(samples["node"][-1]))
    (node,) = nodes
    assert sampler.node(node).frame.function == "wait_\u00e9"


def test_an_endless_recording_lets_go_of_its_old_stacks(work, monkeypatch):
    monkeypatch.setattr(python_sampler, "_FEW_NODES", 0)
    source = "def outer(name): exec(f'def {name}(): print(flush=True); return input()', globals()); return eval(name)()\nname = 'f0'\nwhile True: name = outer(name)"
    process, sampler, earlier = work.spawn([sys.executable, "-Sc", source]), PythonSampler(1000), []
    process.stdout.readline()
    sampler.watch(1, process.pid, find_layout(process.pid))

    def names(node):
        return (
            [*names(each.parent), each.frame.function]
            if node and (each := sampler.node(node))
            else []
        )

    def sampled_in(name):
        sampler.forget_stacks(np.array([], np.uint32))
        nodes = sampler.take()[0]["node"].tolist()
        return [node for node in nodes if names(node) == ["<module>", "outer", name]]

    for index in range(4):
        node = wait_until(lambda index=index: sampled_in(f"f{index}"))[0]
        sampler.forget_stacks(np.array([node], np.uint32))  # which keeps it readable
        sampler.take()
        earlier.append(names(node)[-1])
        print(f"f{index + 1}", file=process.stdin, flush=True)
        process.stdout.readline()
    assert earlier == ["f0", "f1", "f2", "f3"]
    wait_until(lambda: sampled_in("f4"))
    assert not {"f0", "f1", "f2"} & {
        code.function for tree in sampler._trees for code in tree.codes
    }
