import math

import pytest

import tickscope as ts
from tickscope.model import channel
from tickscope.recorder import _native


def test_python_mirrors_the_c_layout():
    assert tuple(_native.HEADER_FIELDS.split()) == channel.HEADER_FIELDS
    assert tuple(_native.SITE_KINDS.lower().split()) == channel.SITE_KINDS


def test_zones_nest_with_exact_times_and_places(work):
    run = work.run(
        """
        def update():
            with ts.zone("outer", color=0xFF8800):
                spend(10)
                for _ in range(2):
                    with ts.zone("inner"):
                        spend(7)
                with ts.zone("off", active=False) as zone, ts.zone():
                    zone.text("ignored")
                    spend(1)
        spend(100)
        update()
        """,
        exact=True,
    )
    outer = run.zone("outer")
    assert (outer["start_ns"], outer["depth"], outer["color"]) == (100, 0, 0xFF8800)
    assert (outer["function"], outer["track"], outer["open"]) == ("update", "MainThread", False)
    assert (
        'ts.zone("outer"'
        in (work.folder / outer["file"]).read_text().splitlines()[outer["line"] - 1]
    )
    assert run.times("outer") == [(25, 25, 10)]
    assert run.times("inner") == [(7, 7, 7)] * 2
    assert [(zone["depth"], run.parent(zone)) for zone in run.zones("inner")] == [(1, "outer")] * 2
    assert run.counts == {"outer": 1, "inner": 2, "update": 1}


def test_real_clocks_agree_with_the_program(work):
    for clock in ("", "monotonic"):
        run = work.run(
            """
            import time
            for pause in (0.001, 0.3):
                before = time.monotonic_ns()
                with ts.zone("nap") as zone:
                    start = time.monotonic_ns()
                    time.sleep(pause)
                    zone.value(time.monotonic_ns() - start)
                print(time.monotonic_ns() - before)
            """,
            env={"TICKSCOPE_CLOCK": clock},
        )
        for zone, outside in zip(run.zones("nap"), run.process.stdout.split(), strict=True):
            assert zone["value"] * 0.998 <= zone["dur_ns"] <= int(outside) * 1.002


def test_text_value_label_colour_and_typed_attributes(work):
    run = work.run(
        """
        import enum, numpy
        class Mode(enum.Enum): FAST = 1
        class Hostile:
            def __repr__(self): os._exit(9)
            def __str__(self): raise ValueError
        with ts.zone("job") as zone:
            with ts.zone("child"):
                zone.text("one"); zone.text(2); zone.text(Hostile())
            zone.value(1); zone.value(-2**62); zone.label("first"); zone.label("this one")
            zone.color(0x336699)
            zone.set(batch=32, rate=0.5, ok=True, none=None, text="t", big=2**70)
            zone.set(mode=Mode.FAST, scalar=numpy.float32(1.5), thing=Hostile(), items=[1, "a"])
        zone.text("after the end")
        """
    )
    job = run.zone("job")
    assert job["text"] == "one\n2\n<Hostile>"
    assert (job["value"], job["label"], job["color"]) == (-(2**62), "this one", 0x336699)
    assert run.zone("child")["text"] is None
    attributes = run.attributes(job)
    assert attributes == {
        "batch": 32,
        "rate": 0.5,
        "ok": True,
        "none": None,
        "text": "t",
        "big": str(2**70),
        "mode": "Mode.FAST",
        "scalar": 1.5,
        "thing": "<Hostile>",
        "items": "[1, 'a']",
    }
    assert [type(attributes[key]) for key in ("batch", "ok")] == [int, bool]


def test_exceptions_and_recursion(work):
    run = work.run(
        """
        @ts.zone
        def descend(depth):
            spend(1)
            if not depth:
                raise KeyError
            descend(depth - 1)
        try:
            with ts.zone("top"):
                descend(3)
        except KeyError:
            spend(50)
        with ts.zone("after"): pass
        """,
        exact=True,
    )
    assert run.times("descend") == [(4, 4, 1), (3, 3, 1), (2, 2, 1), (1, 1, 1)]
    assert run.zone("after")["depth"] == 0
    (row,) = run.trace.stats(name="descend")["zones"]
    assert (row["total_ns"], row["nonrecursive_ns"], row["self_ns"]) == (10, 4, 4)


def test_one_zone_object_is_reentrant_and_works_in_an_exit_stack(work):
    run = work.run(
        """
        import contextlib
        shared = ts.zone("shared")
        def descend(depth):
            with shared:
                spend(1)
                if depth: descend(depth - 1)
                shared.value(depth)
        descend(2)
        def stacked():
            with contextlib.ExitStack() as stack:
                stack.enter_context(ts.zone("stacked"))
                spend(5)
        stacked()
        """,
        exact=True,
    )
    assert [(zone["dur_ns"], zone["value"]) for zone in run.zones("shared")] == [
        (3, 2),
        (2, 1),
        (1, 0),
    ]
    assert (run.zone("stacked")["function"], run.zone("stacked")["dur_ns"]) == ("stacked", 5)


def test_frames_and_sections(work):
    run = work.run(
        """
        with ts.section("level 1"):
            for length in (5, 7, 9):
                ts.frame(); ts.frame("input")
                spend(length)
            ts.frame()
            for length in (2, 3):
                with ts.frame_span("load"): spend(length)
                spend(100)
        ts.section("never left").__enter__()
        spend(4)
        """,
        exact=True,
    )
    frames = sorted(
        (row["set"], row["index"], row["start_ns"], row["dur_ns"]) for row in run.rows("frames")
    )
    assert frames == [
        *[("input", 0, 0, 5), ("input", 1, 5, 7), ("load", 0, 21, 2), ("load", 1, 123, 3)],
        *[("main", 0, 0, 5), ("main", 1, 5, 7), ("main", 2, 12, 9)],
    ]
    sections = [(row["name"], row["dur_ns"], row["open"]) for row in run.rows("sections")]
    assert sections == [("level 1", 226, False), ("never left", 4, True)]
    main = run.trace.stats()["frames"][0]
    assert (main["set"], main["count"], main["p50_ns"], main["max_ns"]) == ("main", 3, 7, 9)


def test_plots_messages_and_app_info(work):
    run = work.run(
        """
        import fractions
        ts.plot("memory", 1, format="bytes", step=True, fill=True, color=0x00FF00)
        ts.plot("memory", 2)
        for value in (float("nan"), float("-inf"), 10**30, fractions.Fraction(1, 2), True, "x", None):
            ts.plot("odd", value)
        ts.plot("load", 50, format="percent")
        ts.message("hello")
        ts.message(ValueError("bad"), level="warning", color=0)
        ts.app_info("build 7"); ts.app_info("build 7")
        """,
        problems=["bad_values"],
    )
    points = run.rows("plots")
    styles = {
        row["name"]: (row["format"], row["step"], row["fill"], row["color"]) for row in points
    }
    assert styles["memory"] == ("bytes", True, True, 0x00FF00)
    assert (styles["odd"], styles["load"][0]) == (("number", False, False, None), "percent")
    odd = [row["value"] for row in points if row["name"] == "odd"]
    assert math.isnan(odd[0])
    assert odd[1:] == [-math.inf, 1e30, 0.5, 1]
    assert run.problems["bad_values"] == 2
    messages = [
        (row["text"], row["level"], row["color"], row["track"]) for row in run.rows("messages")
    ]
    assert messages == [("hello", "info", None, "MainThread"), ("bad", "warning", 0, "MainThread")]
    assert run.trace.info()["app_info"] == ["build 7"]


def test_levels_follow_the_longest_module_rule(work):
    marked = """
        import tickscope as ts
        @ts.zone(__name__ + " call", level="debug")
        def call():
            pass
        def go():
            call()
            for level in ("trace", "info", "error"):
                with ts.zone(f"{__name__} {level}", level=level):
                    ts.message(f"{__name__} {level}", level=level)
        """
    for module in ("__init__", "io", "iox", "mute"):
        work.write(f"mypkg/{module}.py", marked)
    run = work.run(
        """
        import mypkg.io, mypkg.iox, mypkg.mute
        mypkg.io.go(); mypkg.iox.go(); mypkg.mute.go()
        """,
        env={"TICKSCOPE_FILTER": "info, mypkg.io=trace,mypkg.mute=off"},
    )
    expected = {
        "mypkg.io trace",
        "mypkg.io info",
        "mypkg.io error",
        "mypkg.iox info",
        "mypkg.iox error",
    }
    assert set(run.counts) == expected | {"mypkg.io call"}
    assert {row["text"] for row in run.rows("messages")} == expected


def test_threads_are_named_and_renamed(work):
    run = work.run(
        """
        import threading
        mark = ts.zone("work")(lambda: None)
        def rename():
            mark()
            threading.current_thread().name = "renamed"
        for name, target in [("twin", mark), ("twin", mark), ("before", rename)]:
            thread = threading.Thread(target=target, name=name)
            thread.start(); thread.join()
        """
    )
    zones = run.zones("work")
    assert [zone["track"] for zone in zones] == ["twin", "twin", "renamed"]
    assert len({zone["track_id"] for zone in zones}) == 3


def test_any_characters_survive(work):
    name = "a,\"b'\n\x00\x1b[31m</script>é\U0001f600"
    run = work.run(
        f"""
        import threading
        name = {name!a}
        threading.current_thread().name = name
        with ts.zone(name) as zone, ts.zone("bad \\udc80"), ts.zone(""):
            zone.text(name); zone.set(**{{name: name}})
            ts.plot(name, 1); ts.message(name)
            ts.message("é" * 100_000); ts.message("é" * 200_000)
        """,
        problems=["cut_texts"],
    )
    zone = run.zone(name)
    assert (zone["track"], zone["text"], run.attributes(zone)) == (name, name, {name: name})
    assert set(run.counts) == {name, "bad \\udc80", ""}
    assert run.rows("plots")[0]["name"] == name
    assert [row["text"] for row in run.rows("messages")] == [name, "é" * 100_000, "é" * 131_072]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ts.zone(3), TypeError),
        (lambda: ts.zone(int), TypeError),
        (lambda: ts.zone("a", "b"), TypeError),
        (lambda: ts.zone("a", colour=1), TypeError),
        (lambda: ts.zone("a", color=-1), ValueError),
        (lambda: ts.zone("a", color="red"), TypeError),
        (lambda: ts.zone("a", level="loud"), ValueError),
        (lambda: ts.zone("a").set(1), TypeError),
        (lambda: ts.zone(args=True, skip=["pasword"])(lambda password: 0), ValueError),
        (lambda: ts.plot("a"), TypeError),
        (lambda: ts.plot("a", 1, format="miles"), ValueError),
        (lambda: ts.frame(3), TypeError),
        (lambda: ts.section(), TypeError),
        (lambda: ts.message("a", level=3), ValueError),
    ],
)
def test_mistakes_in_markup_show_without_a_recording(call, error):
    with pytest.raises(error):
        call()


def test_gc_and_imports_are_zones_unless_disabled(work):
    work.write("outer_module.py", "import inner_module")
    work.write("inner_module.py", "")
    source = """
        import gc
        with ts.zone("load"):
            import outer_module, outer_module
            gc.collect()
        """
    run = work.run(source)
    zones = run.rows("zones")
    (inner,) = [zone for zone in zones if zone["name"] == "import inner_module"]
    assert (inner["kind"], run.parent(inner)) == ("import", "import outer_module")
    full = [
        zone for zone in zones if zone["kind"] == "gc" and run.attributes(zone)["generation"] == 2
    ]
    assert "load" in map(run.parent, full)

    run = work.run(source, "--disable", "gc", env={"TICKSCOPE_DISABLE": "imports"})
    assert [zone["name"] for zone in run.rows("zones")] == ["load"]
