"""Call stacks on demand, and those of uncaught exceptions and crashes."""

import os
import signal

import pytest
from support import SANITIZED, holder_of, wait_until

import tickscope as ts

CRASH = """
    import ctypes, resource, signal, threading
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    def crash():
        {}
    """
own_handlers = pytest.mark.skipif(SANITIZED, reason="the sanitizer handles these signals")


def stacks(run, fields=("function",)):
    """Every stack by its id, outermost first."""
    found = {None: []}
    for row in sorted(run.rows("stack_frames"), key=lambda row: row["stack_id"]):
        frame = tuple(row[field] for field in fields)
        found[row["stack_id"]] = [*found[row["parent_id"]], frame if frame[1:] else frame[0]]
    return found


def messages(run):
    known = stacks(run)
    return [(row["level"], row["text"], known[row["stack_id"]]) for row in run.rows("messages")]


def test_markup_takes_the_frames_that_it_asks_for(work):
    run = work.run(
        """
        from tickscope import tracy_client
        @ts.zone("decorated", stack=2)
        def decorated(): pass
        @ts.zone("generator", stack=1)
        def generator():
            with ts.zone("suspended", stack=1): yield
        class Größe:
            def inner(self):
                with ts.zone("with", stack=1000), ts.zone("none"): decorated(); list(generator())
                with tracy_client.ScopedZone("scoped", depth=1): pass
                tracy_client.ScopedZoneDecorator("tracy", depth=2)(int.__call__)()
                ts.message("deep", stack=True); ts.message("none")
                ts.alloc(1, 1, stack=2); ts.alloc(2, 1); tracy_client.alloc(3, 1, depth=1)
        def outer(): Größe().inner()
        outer()
        """
    )
    whole, known = ["<module>", "outer", "Größe.inner"], stacks(run)
    assert {zone["name"]: known[zone["stack_id"]] for zone in run.zones()} == {
        "with": whole,
        "none": [],
        "decorated": whole[1:],
        "generator": whole[2:],
        "suspended": ["generator"],
        "scoped": whole[2:],
        "tracy": whole[1:],
    }
    assert messages(run) == [("info", "deep", whole), ("info", "none", [])]
    assert [row["stack"] or [] for row in run.rows("allocations")] == [whole[1:], [], whole[2:]]


def test_forced_stacks_have_the_lines_of_tracebacks_and_keep_nothing(work):
    run = work.run(
        """
        import gc, traceback, weakref, threading
        def note():
            ts.message([(frame.name, frame.lineno) for frame in traceback.extract_stack()][-3:])
        def define(number):
            gap = "\\n" * number * 7
            exec(f"def f{number % 9}(a):\\n {gap}\\n for _ in a: (\\n note\\n)(\\n)", globals(), made := {})
            (function,) = made.values()
            function("ab")
            return weakref.ref(function.__code__)
        for number in range(40):  # each takes the address of the one before
            code = define(number); gc.collect(); assert code() is None
        threads = [threading.Thread(target=define, args=(1,)) for _ in range(4)]
        for thread in threads: thread.start()
        with ts.zone("own", stack=1), ts.zone("forced"): ts.alloc(1, 1)
        """,
        *("--stacks", "3"),
    )
    known, rows = stacks(run, ("function", "line")), run.rows("messages")
    assert len(rows) == 88
    assert [str(known[row["stack_id"]]) for row in rows] == [row["text"] for row in rows]
    assert len({row["stack_id"] for row in rows}) == 40
    assert run.zone("forced")["stack_id"] == run.rows("allocations")[0]["stack_id"] is not None


def test_stacks_outlast_their_collector(work):
    # The clock stands still, so the first allocation waits behind the watermark.
    source = """
        def make(address): ts.alloc(address, 1, stack=1)
        spend(1); make(1); ts.message("saved")
        print(flush=True); sys.stdin.readline()
        ts.alloc(2, 1, stack=1); make(3)
        """
    process = work.spawn_run(source, env={"TICKSCOPE_CLOCK": "manual", "TMPDIR": str(work.folder)})
    process.stdout.readline()
    wait_until(lambda: work.read().rows("messages"))
    os.kill(holder_of(work.output), signal.SIGKILL)
    process.communicate("\n")
    assert [row["stack"] for row in work.read().rows("allocations")] == [
        ["make"],
        ["<module>"],
        ["make"],
    ]
    assert work.read().problems == {"collector_died": 1}


@pytest.mark.parametrize(("depth", "error"), [(-1, ValueError), ("3", TypeError)])
def test_a_bad_depth_raises_without_a_recording(depth, error):
    for markup in (ts.zone, ts.message, ts.free):
        with pytest.raises(error, match="number of frames"):
            markup("x", stack=depth)


def test_uncaught_exceptions_leave_their_stacks_and_the_hooks_alone(work):
    source = """
        import threading
        assert sys.excepthook is sys.__excepthook__
        assert threading.excepthook is threading.__excepthook__
        def fail(error): raise error
        def work(error): fail(error)
        for error in (KeyError("first"), SystemExit(), OSError("hooked")):
            thread = threading.Thread(target=work, args=(error,)); thread.start(); thread.join()
            threading.excepthook = lambda details: print(details.exc_type)
        fail(ValueError("last"))
        """
    run = work.run(source, status=1, problems=["uncaught_exception"])
    plain = work.python(source, status=1)
    assert (run.process.stdout, run.process.stderr) == (plain.stdout, plain.stderr)
    assert sorted((level, text, stack[-2:]) for level, text, stack in messages(run)) == [
        ("error", "uncaught KeyError: first", ["work", "fail"]),
        ("error", "uncaught OSError: hooked", ["work", "fail"]),
        ("fatal", "uncaught ValueError: last", ["<module>", "fail"]),
    ]


def test_an_exception_that_ends_a_recording_leaves_its_stack(work):
    work.python("def fail(): raise KeyError('k')\nwith ts.record('out.tick'): fail()", status=1)
    assert messages(work.read()) == [("fatal", "uncaught KeyError: k", ["<module>", "fail"])]


@own_handlers
@pytest.mark.parametrize(
    ("name", "fault", "ending"),
    [
        ("SIGSEGV", "ctypes.CDLL(None).strlen(1)", "threading.Thread(target=crash).start()"),
        ("SIGABRT", "os.abort()", "assert signal.getsignal(6) is signal.SIG_DFL; crash()"),
        ("SIGFPE", "signal.raise_signal(8)", "import faulthandler; faulthandler.enable(); crash()"),
    ],
)
def test_a_crash_leaves_its_stack_and_stays_fatal(work, name, fault, ending):
    source = CRASH.format(fault) + ending
    run = work.run(source, status=-signal.Signals[name], problems=["process_killed"])
    ((level, text, stack),) = messages(run)
    assert (level, text, stack[-1]) == ("fatal", f"crashed with {name}", "crash")
    assert run.rows("messages")[0]["line"] == 11
    assert any(row["detail"].endswith("app.py:11") for row in run.rows("problems"))
    assert run.process.stderr.count("Fatal Python error") == ("faulthandler" in ending)


@own_handlers
def test_earlier_handlers_still_work_and_come_back(work):
    source = CRASH.format("ctypes.CDLL(None).strlen(1)") + """
    import faulthandler
    def caught(): return [line for line in open("/proc/self/status") if "SigCgt" in line]
    with ts.record("first.tick"): pass
    assert not int(caught()[0].split()[1], 16) >> signal.SIGSEGV - 1 & 1
    faulthandler.enable()
    signal.signal(signal.SIGBUS, lambda *_: print("handled", flush=True))
    ts.start("out.tick")
    signal.raise_signal(signal.SIGBUS)
    crash()
    """  # fmt: skip
    process = work.python(source, status=-signal.SIGSEGV)
    assert process.stdout == "handled\n"
    assert process.stderr.count("Fatal Python error") == 1
    assert messages(work.read()) == [("fatal", "crashed with SIGSEGV", ["<module>", "crash"])]


@own_handlers
def test_an_overflow_of_the_c_stack_is_seen(work):
    fault = "chain = iter(()); [chain := map(int, chain) for _ in range(300_000)]; list(chain)"
    limit = "resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20)); crash()"
    run = work.run(CRASH.format(fault) + limit, status=-signal.SIGSEGV, problems=None)
    assert messages(run) == [("fatal", "crashed with SIGSEGV", ["<module>", "crash"])]


@own_handlers
def test_damaged_frames_do_not_change_the_signal(work):
    fault = (
        "code = crash.__code__; words = (ctypes.c_size_t * 24).from_address(id(code)); "
        "words[[*words].index(id(code.co_linetable))] = 8; os.abort()"
    )
    run = work.run(
        CRASH.format(fault) + "crash()", status=-signal.SIGABRT, problems=["process_killed"]
    )
    assert not run.rows("messages")
