"""`tickscope.tracy_client`: what it records, and that it answers as Tracy's package does."""

import json
import sys

from peers import peer
from support import PRELUDE

IMPORT = "from tickscope.tracy_client import *"
FIRST_LINE = PRELUDE.count("\n") + 2

# Each is evaluated in turn, under both packages. The real one crashes on a zone never entered.
EXPRESSIONS = """
    sorted(star("")); sorted(star(".tracy")); sorted(star(".scoped") - {"sys", "wraps"})
    sorted(star(".TracyClientBindings") - {"MEMBERS"})
    [parameters(getattr(t, name)) for name in dir(t) if name.startswith(("Scoped", "plot_c"))]
    sorted(name for name in dir(t.ScopedZone) if name[0] != "_")
    sorted((name, int(value), value.name) for name, value in C.__members__.items())
    dict(P.__members__); C.Red; str(C.Red); f"{P.Memory}"; C.Red.value; C.Red == 0xFF0000; hash(C.Red)
    C(255); C(12345); [0, 1][P.Memory]; pickle.loads(pickle.dumps(C.Tan)); B.Tan; B.Memory
    isinstance(C.Red, t.Color); isinstance(1, t.PlotType); t.is_enabled()
    (z := t.ScopedZone("a")).enter(); z.is_active; z.exit(); z.is_active
    z.text("x"); z.name("b"); z.color(1); z.exit(); z.enter()
    z.text("x"); z.text(3); z.text(text=b"x"); z.name(name="c"); z.name(3); z.color(color=C.Red)
    z.color(0xFF00FF00); z.exit(); z.text("x"); z.__enter__() is z; z.__exit__()
    setattr(z, "own", 1); vars(z); weakref.ref(z)() is z
    (z := t.ScopedZone(None, C.Red, 3, False)).__enter__().is_active; z.text("x"); z.name("x")
    z.__exit__(None, None, None); Own().__enter__().text("x")
    (f := t.ScopedZoneDecorator("n", class_name="K")(double))(2); f.__name__; f.__doc__
    f.__wrapped__ is double; (f := t.ScopedFrameDecorator("n")(double))(2); f.__name__; f.__doc__
    (s := t.ScopedFrame("a")).__enter__() is s; s.__exit__(None, None, None)
    t.frame_mark(); t.frame_mark("a"); type(i := t.frame_mark_start(name="a"))
    t.frame_mark_start("a") != i; t.frame_mark_end(name=i); t.frame_mark_end(999)
    type(i := t.plot_config("p", P.Memory, True, flip=True, color=C.Red)); t.plot_config("p")
    t.plot(i, 1); t.plot(id=i, value=1.5); t.plot(i, 2**70); t.plot(999, 1)
    type(t.plot_config("q", 7)); t.message("a"); t.message(b"a", C.Red)
    t.message(message="a", color=0xFFFFFFFF); t.app_info(text="a"); t.app_info(3)
    t.program_name(name="a"); t.program_name(3); t.thread_name(name="a"); t.thread_name(3)
    t.alloc(1, 2); type(i := t.alloc(ptr=2, size=2, name="pool")); t.alloc(3, 2, id=i)
    t.alloc(4, 2, "pool", i); t.alloc(5, 2, id=999); t.alloc(z, 2, depth=3); t.alloc(6)
    t.alloc(object=f, size=2); t.alloc(7, 2, name=3); t.free(1); t.free(ptr=2, id=i); t.free(z)
    t.free(object=f, depth=3); t.free(5, 999); t.free()
    t.frame_image(bytes(64), 4, 4); t.frame_image(data=bytes(64), width=4, height=4, flip=True)
    t.frame_image(bytes(64), 4, 4, offset=1); t.frame_image("x" * 64, 4, 4)
"""

PROBE = f"""
import importlib, inspect, json, os, pickle, sys, weakref
t = importlib.import_module(sys.argv[1])
B, C, P = t.TracyClientBindings, t.ColorType, t.PlotFormatType
def star(submodule):
    exec(f"from {{sys.argv[1]}}{{submodule}} import *", found := {{}})
    return set(found)
def parameters(function):
    return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]
def double(x):
    "Twice."
    return 2 * x
class Own(t.ScopedZone):
    def __init__(self):
        super().__init__("own", active=True)
answers = []
for expression in filter(str.strip, {EXPRESSIONS!r}.replace("\\n", ";").split(";")):
    try:
        answers.append((expression, repr(eval(expression.strip()))))
    except TypeError:
        answers.append((expression, "TypeError"))
print(json.dumps(answers), flush=True)
os._exit(0)
"""


def test_it_answers_as_the_real_package_does_recording_or_not(work, network):
    work.write("probe.py", PROBE)
    real = work.call([peer("tracy-0.13.1") / "bin/python", "probe.py", "tracy_client"])
    idle = work.call([sys.executable, "probe.py", "tickscope.tracy_client"])
    assert [path.name for path in work.folder.iterdir()] == ["probe.py"]
    recorded = work.cli("run", "-o", work.output, "probe.py", "tickscope.tracy_client")
    assert (real.returncode, idle.stderr, recorded.returncode) == (0, "", 0), real.stderr
    assert len(json.loads(real.stdout)) > 90
    assert json.loads(idle.stdout) == json.loads(real.stdout)
    assert json.loads(recorded.stdout) == json.loads(real.stdout)


def test_zones_belong_to_their_caller(work):
    source = f"""
        {IMPORT}
        @ScopedZoneDecorator(color=ColorType.Red, class_name="Body")
        def step():
            with ScopedZone(depth=5) as zone:
                zone.text(b"one"); zone.text(2); zone.name("this"); zone.color(0xFF0000FF); spend(3)
                message("x" * 70_000, ColorType.Tan)
        step()
        early = ScopedZone("first"); early.name("renamed"); early.color(7)
        def begin(): early.enter()
        begin(); spend(5); early.exit()
        with ScopedZone("off", active=False): ScopedZoneDecorator(active=False)(spend)(1)
        class Own(ScopedZone):
            def __init__(self):
                super().__init__("own"); self.cycle = self
        with Own(): spend(7)
        dropped = ScopedZone("dropped"); dropped.enter(); spend(9); del dropped; spend(1)
        """
    run = work.run(source, exact=True)
    names = ("name", "label", "text", "color", "dur_ns")
    assert [
        (*(zone[name] for name in names), zone["line"] - FIRST_LINE) for zone in run.zones()
    ] == [
        ("Body:step", None, None, 0xFF0000, 3, 1),
        ("step", "this", "one\n2", 0x0000FF, 3, 3),
        ("renamed", None, None, 7, 5, 8),
        ("own", None, None, None, 7, 14),
        ("dropped", None, None, None, 9, 15),
    ]
    (said,) = run.rows("messages")
    assert (len(said["text"]), said["color"], said["line"]) == (70_000, 0xD2B48C, FIRST_LINE + 5)
    assert {row["file"] for row in (said, *run.zones())} == {str(work.folder / "app.py")}


def test_exceptions_recursion_threads_and_await_keep_their_times(work):
    source = f"""
        {IMPORT}
        import asyncio, threading
        @ScopedFrameDecorator("falls")
        @ScopedZoneDecorator()
        def fall(levels):
            spend(1)
            fall(levels - 1) if levels else 1 / 0
        try: fall(2)
        except ZeroDivisionError: spend(100)

        inside, leave = threading.Event(), threading.Event()
        @ScopedZoneDecorator("shared")
        def shared(action): action()
        thread = threading.Thread(target=shared, args=[lambda: (inside.set(), leave.wait())])
        thread.start(); inside.wait(); spend(10)
        shared(lambda: (spend(20), leave.set(), thread.join(), spend(40)))

        @ScopedFrameDecorator("tasks")
        async def task(name, ns):
            with ScopedZone(name):
                spend(ns); await asyncio.sleep(0); spend(ns)
        async def both(): await asyncio.gather(task("a", 1), task("b", 10))
        asyncio.run(both())

        @ScopedFrameDecorator("items")
        def items():
            spend((yield)); return "done"
        next(generator := items())
        try: generator.send(6)
        except StopIteration as stop: assert stop.value == "done"
        """
    run = work.run(source, exact=True)
    assert run.times("fall") == [(3, 3, 1), (2, 2, 1), (1, 1, 1)]
    assert [zone["dur_ns"] for zone in run.zones("shared")] == [30, 60]
    assert run.times("a") + run.times("b") == [(12, 2, 2), (21, 20, 20)]
    assert sorted((row["set"], row["dur_ns"]) for row in run.rows("frames")) == [
        ("falls", 1), ("falls", 2), ("falls", 3), ("items", 6), ("tasks", 12), ("tasks", 21),
    ]  # fmt: skip


def test_what_is_set_up_before_a_recording_holds_and_names_never_run_out(work):
    source = f"""
        {IMPORT}
        import array, threading
        from tickscope.tracy_client import Red, Percentage
        program_name("game"); thread_name("render")
        load = plot_config("load", Percentage, True, True, Red)
        with ts.record("out.tick"):
            app_info("build 7"); plot(load, 50)
            for number in range(300):
                plot(plot_config(f"plot {{number}}", PlotFormatType.Number), number)
                frame_mark_end(frame_mark_start("load"))
            first = frame_mark_start("overlap"); spend(1); second = frame_mark_start("overlap")
            spend(2); frame_mark_end(first); spend(4); frame_mark_end(second)
            frame_mark()
            with ScopedFrame("scoped"): spend(8)
            frame_mark()
            thread = threading.Thread(target=lambda: (thread_name("helper"), message("hello")))
            thread.start(); thread.join()
            block = array.array("B", bytes(128))
            pool = alloc(block, 128, "blocks"); alloc(16, 1, id=pool); alloc(16, 2); spend(1)
            free(object=block, id=pool); free(16)
            assert frame_image(memoryview(block)[::2], 4, 4, flip=True)
        print(id(block))
        """
    address = int(work.python(source, env={"TICKSCOPE_CLOCK": "manual"}).stdout)
    run = work.read()
    assert run.problems == {}
    assert [row["name"] for row in run.rows("processes")] == ["game"]
    assert [row["name"] for row in run.rows("tracks")] == ["render", "helper"]
    load, *others = run.rows("plots")
    style = [load[name] for name in ("name", "value", "format", "step", "fill", "color")]
    assert style == ["load", 50, "percent", True, True, 0xFF0000]
    assert [(row["name"], row["value"]) for row in others] == [(f"plot {n}", n) for n in range(300)]
    frames = sorted((row["set"], row["dur_ns"]) for row in run.rows("frames"))
    assert frames == [("load", 0)] * 300 + [
        ("main", 8),
        ("overlap", 3),
        ("overlap", 6),
        ("scoped", 8),
    ]
    assert [(row["pool"], row["address"], row["free_ns"]) for row in run.rows("allocations")] == [
        ("blocks", address, 16), ("blocks", 16, None), ("default", 16, 16),
    ]  # fmt: skip
    assert [row["flipped"] for row in run.rows("images")] == [True]


def test_tracy_port_starts_a_recording_unless_there_is_one(work):
    source = """
        def start():
            print("started"); raise ts.TickscopeError("the port is taken")
        ts.start, os.environ["TRACY_PORT"] = start, "8086"
        import tickscope.tracy_client
        """
    alone = work.python(source)
    assert alone.stdout == "started\n"
    assert alone.stderr == "tickscope: not recording for TRACY_PORT: the port is taken\n"
    assert work.run(source).process.stdout == ""
