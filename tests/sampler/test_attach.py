"""`attach`, with a program that listens and with one that has never heard of tickscope."""

import os
import signal
import sys

import pytest
from support import TICKSCOPE, unprivileged, wait_until

from tickscope.cli.invitations import find_listeners
from tickscope.model.channel import invitation_path
from tickscope.model.system.processes import children_of
from tickscope.store.reader import TraceReader

ON = {"TICKSCOPE_DISABLE": ""}
SERVER = """
import gc, select, threading, time
@ts.zone
def request(): sum(range(20_000))
def serve():
    while not select.select([sys.stdin], [], [], 0.002)[0]: request()
LISTEN
thread = threading.Thread(target=serve, name="acceptor"); thread.start()
print(os.getpid(), flush=True)
thread.join()
while ts.is_recording() or gc.callbacks: time.sleep(0.01)
"""
STRANGER = """
import select, sys
def crunch(): sum(range(200_000))
print(flush=True)
while not select.select([sys.stdin], [], [], 0)[0]: crunch()
"""


def started(work, command, env=None):
    program = work.spawn(command, env)
    assert program.stdout.readline()
    return program


@pytest.mark.parametrize("how", ["call", "variable"])
def test_a_listening_program_is_recorded_each_time_and_only_then(work, how):
    work.app(SERVER.replace("LISTEN", "ts.listen()" * (how == "call")))
    program = started(
        work, [sys.executable, "app.py"], {"TICKSCOPE": "listen" * (how == "variable")}
    )
    for name in ("first.tick", "second.tick"):
        wait_until(lambda: find_listeners([program.pid]))
        attach = work.spawn([*TICKSCOPE, "attach", str(program.pid), "-o", name], ON)
        assert "1 recorded fully" in attach.stderr.readline()
        wait_until(lambda: work.read(name).counts["request"] > 20)  # noqa: B023
        attach.send_signal(signal.SIGINT if name == "first.tick" else signal.SIGKILL)
        assert attach.wait(30) == (0 if name == "first.tick" else -signal.SIGKILL)
        found = work.read(name)
        assert {row["track"] for row in found.zones("request")} == {"acceptor"}
        assert any("serve" in row["stack"] for row in found.rows("samples"))
    assert program.communicate("", 30) == ("", "")
    assert (program.returncode, os.path.lexists(invitation_path(program.pid))) == (0, False)


def test_workers_that_are_forked_listen_too_and_python_gives_no_warning(work):
    source = """
import select
ts.listen()
child = os.fork()
if child: print(flush=True)
while not select.select([sys.stdin], [], [], 0.002)[0]:
    with ts.zone("parent" if child else "worker"): pass
if child: os.wait()
"""
    work.app(source)
    program = started(work, [sys.executable, "-W", "always", "app.py"])
    (child,) = children_of(program.pid)
    wait_until(lambda: len(find_listeners([program.pid, child])) == 2)
    assert work.cli("attach", program.pid, "-o", work.output, "--duration=1s").returncode == 0
    assert set(work.read().counts) == {"parent", "worker"}
    said = program.communicate("", 30)
    if said[1].count("\n") == 2 and "multi-threaded" in said[1] and sys.version_info[:2] == (3, 13):
        pytest.xfail("this 3.13 counts threads after the listener has come back")
    assert said == ("", "")


def test_a_listener_takes_no_descriptor_and_leaves_the_environment_whole(work):
    source = """
import select, time
ts.listen(); time.sleep(0.05)
assert os.dup2(1, 3) == 3 and os.open(os.devnull, 0) == 4
print(flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    for name in os.environ: time.sleep(0.001); os.environ[name]
"""
    work.app(source)
    program = started(work, [sys.executable, "app.py"])
    for _ in range(2):
        attach = work.cli("attach", program.pid, "-fo", work.output, "--duration=400ms")
        assert "1 recorded fully" in attach.stderr
    assert program.communicate("", 30) == ("", "")


def test_a_listener_that_is_being_recorded_is_only_sampled(work):
    work.app(
        SERVER.replace("LISTEN", "ts.listen(); ts.start('own.tick')").replace(
            "while ts.is_recording() or gc.callbacks: time.sleep(0.01)", ""
        )
    )
    program = started(work, [sys.executable, "app.py"], ON)
    wait_until(lambda: not find_listeners([program.pid]))
    attach = work.spawn(
        [*TICKSCOPE, "attach", str(program.pid), "-o", work.output, "--disable=children"], ON
    )
    assert "1 only sampled" in attach.stderr.readline()
    wait_until(lambda: any("serve" in row["stack"] for row in work.read().rows("samples")))
    program.communicate("", 30)
    assert (attach.wait(30), work.read("own.tick").counts["request"] > 0) == (0, True)


def test_any_other_python_is_sampled_until_it_ends(work):
    work.write("stranger.py", STRANGER)
    program = started(work, [sys.executable, "-S", "stranger.py"])
    attach = work.spawn([*TICKSCOPE, "attach", str(program.pid), "-o", work.output], ON)
    assert "1 only sampled" in attach.stderr.readline()
    wait_until(lambda: sum("crunch" in row["stack"] for row in work.read().rows("samples")) > 20)
    program.communicate("", 30)
    assert attach.wait(30) == 0
    found = work.read()
    assert [(row["name"], row["pid"]) for row in found.rows("processes")] == [
        ("stranger.py", program.pid)
    ]
    assert {row["track"] for row in found.rows("samples")} == {"MainThread"}


def test_what_cannot_be_attached_to_is_named(work):
    work.app(SERVER.replace("LISTEN", "ts.listen()"))
    ours, shell = (
        started(work, [sys.executable, "app.py"]),
        started(work, ["sh", "-c", "echo; read line"]),
    )
    for command, words in [
        (
            unprivileged([*TICKSCOPE, "attach", str(ours.pid)], work.folder, must_change=True),
            "another user; run as that user, or with CAP_SYS_PTRACE",
        ),
        ([*TICKSCOPE, "attach", str(shell.pid)], "not CPython"),
        ([*TICKSCOPE, "attach", "4194305"], "no process"),
    ]:
        process = work.call(command, ON)
        assert (process.returncode > 0, len(process.stderr.splitlines())) == (True, 1)
        assert words in process.stderr
    assert not list(work.folder.glob("*.tick"))
    ours.communicate("", 30)


def test_the_trace_ends_before_the_wait_for_native_names(work):
    hook = """
    import pathlib, sys, time
    if "tickscope.collector" in " ".join(sys.orig_argv):
        from tickscope.collector.sampling.sampling import Sampling
        finish = Sampling.finish
        def noted(self):
            pathlib.Path(__file__).with_name("began").write_text(str(time.monotonic_ns()))
            finish(self)
        Sampling.finish = noted
    """
    hooks = work.write("hooks/sitecustomize.py", hook).parent
    work.write("stranger.py", STRANGER)
    program = started(work, [sys.executable, "-S", "stranger.py"])
    flags = "-o", work.output, "--duration=50ms"
    assert work.cli("attach", program.pid, *flags, env=ON | {"PYTHONPATH": hooks}).returncode == 0
    notes = dict(TraceReader(str(work.output)).definitions["notes"].values())
    end_ns = notes["monotonic_origin_ns"] + work.read().rows("processes")[0]["end_ns"]
    assert end_ns < int((hooks / "began").read_text()) + 1_000_000  # the clocks differ a little
