"""`run` must not be told apart from `python`."""

import os
import signal
import sys

import pytest
from support import TICKSCOPE

PROBE = """
    import atexit, os, pickle, signal, sys, threading, warnings
    class Mine: pass
    assert type(pickle.loads(pickle.dumps(Mine()))) is Mine
    print(sys.argv, sys.path, __name__, globals().get("__file__"), __spec__ and __spec__.name, sys.flags)
    print(sorted(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")), sys._getframe().f_back is None)
    masks = dict(line.split() for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn", "SigCgt")))
    crashes = sum(1 << number - 1 for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT))
    print(masks["SigBlk:"], masks["SigIgn:"], int(masks["SigCgt:"], 16) & ~crashes, [*map(signal.getsignal, range(1, 32))])
    print(sorted(name for name in os.environ if name != "TICKSCOPE_SESSION"), sys.stdin.read())
    atexit.register(print, "at exit")
    import broken
    """


@pytest.mark.parametrize(
    "program",
    [
        ["sub/probe.py", "-o", "--", "-f", "--help", ""],
        ["-m", "sub.probe", "--auto", "-m"],
        ["sub"],
        ["-c", "exec(open('sub/probe.py').read())", "x"],
    ],
    ids=["script", "module", "folder", "code"],
)
def test_the_program_sees_the_same_world(work, program):
    for name in ("sub/probe.py", "sub/__main__.py"):
        work.write(name, PROBE)
    for name in ("broken.py", "sub/broken.py"):
        work.write(name, "import warnings\nwarnings.warn('old', stacklevel=2)\n1 / 0")
    plain = work.call([sys.executable, *program], input="typed")
    recorded = work.cli("run", "-o", work.output, *program, input="typed")
    assert "ZeroDivisionError" in plain.stderr
    assert recorded.stdout.splitlines() == plain.stdout.splitlines()
    assert (recorded.returncode, recorded.stderr) == (1, plain.stderr)


def test_timers_and_the_working_folder_are_the_programs_own(work):
    work.app(
        """
        import signal, time
        timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
        assert set(map(signal.getitimer, timers)) == {(0, 0)}
        os.mkdir("elsewhere"); os.chdir("elsewhere")
        rung = []
        signal.signal(signal.SIGALRM, lambda *_: rung.append(ts.message("rang")))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        while not rung: time.sleep(0.01)
        """
    )
    process = work.cli("run", "-o", "out.tick", "app.py", env={"TICKSCOPE_DISABLE": ""})
    assert process.returncode == 0, process.stderr
    assert [row["text"] for row in work.read().rows("messages")] == ["rang"]


def test_exit_handlers_and_late_threads_are_recorded(work):
    run = work.run(
        """
        import atexit, threading, time
        atexit.register(ts.zone("handler")(lambda: None))
        threading.Thread(target=ts.zone("late")(lambda: time.sleep(0.1))).start()
        def forever():
            while True: ts.zone("daemon")(len)("")
        threading.Thread(target=forever, daemon=True).start()
        class Last:
            def __del__(self, zone=ts.zone):
                with zone("during shutdown"): pass
        last = Last()
        """,
        "--auto",
        problems=None,
    )
    assert (run.counts["handler"], run.counts["late"], run.process.stderr) == (1, 1, "")
    assert set(run.problems) <= {"open_zones"}


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to run", "to the group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_exactly_once(work, send, number):
    process = work.spawn_run(
        f"""
        import signal
        numbers = [{int(number)}, signal.SIGUSR2]
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        print(flush=True)
        while (number := signal.sigwait(numbers)) != signal.SIGUSR2: print("got", flush=True)
        """
    )
    process.stdout.readline()
    for _ in range(2):
        send(process.pid, number)
        assert process.stdout.readline() == "got\n"
        if send is os.killpg:
            break
    os.kill(process.pid, signal.SIGUSR2)
    assert (process.communicate()[0], process.returncode) == ("", 0)


def test_ctrl_c_ends_the_program_and_keeps_the_trace(work):
    process = work.spawn_run(
        """
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with ts.zone("waiting"):
            print(flush=True)
            while True: time.sleep(0.01)
        """
    )
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[1].count("KeyboardInterrupt") == 1
    assert process.returncode == -signal.SIGINT
    assert not work.read().zone("waiting")["open"]


def test_finalizers_and_odd_exceptions_at_exit(work):
    run = work.run(
        """
        class Last:
            @ts.zone
            def __del__(self): pass
        last = Last()
        class Odd(Exception): args = None
        raise Odd(5)
        """,
        status=1,
        problems=["uncaught_exception"],
    )
    assert (run.counts, run.rows("processes")[0]["cause"]) == (
        {"Last.__del__": 1},
        "uncaught Odd: 5",
    )
    assert run.process.stderr.count("Traceback") == 1


def test_a_trace_that_is_being_recorded_is_not_overwritten(work):
    process = work.spawn_run("print(flush=True); sys.stdin.readline()")
    process.stdout.readline()
    assert "being recorded" in work.cli("run", "-fo", work.output, "-c", "pass").stderr


def test_closing_stdout_ends_the_pipe(work):
    process = work.spawn_run(
        "print('all', flush=True); os.close(1); sys.stdin.readline(); os._exit(0)"
    )
    assert process.stdout.read() == "all\n"
    assert process.poll() is None


def test_outputs_are_never_overwritten_unasked(work):
    work.write("app.py", "open('ran', 'a').write('x')")
    for name in ("trace.tick", "trace-2.tick"):
        assert work.cli("run", "app.py").stderr == f"tickscope: wrote {name}\n"
    first = (work.folder / "trace.tick").read_bytes()
    for arguments in (["app.py"], ["-f", "missing.py"], ["-f", "--", "no-such-command"]):
        process = work.cli("run", "-o", "trace.tick", *arguments)
        assert (process.returncode != 0, process.stderr.count("\n")) == (True, 1)
    for program in (["app.py"], ["--", sys.executable, "app.py"]):
        assert "script itself" in work.cli("run", "-fo", "app.py", *program).stderr
    assert ((work.folder / "trace.tick").read_bytes(), (work.folder / "ran").read_text()) == (
        first,
        "xx",
    )
    assert work.call([*TICKSCOPE, "run", "-f", "-o", "trace.tick", "app.py"]).returncode == 0
    assert (work.folder / "trace.tick").read_bytes() != first
