import json
import sys
from collections import Counter

import pytest
from support import TICKSCOPE, need_module

LIBRARY = """
    import time
    def leaf(): pass
    def branch(): leaf(); leaf()
    def items():
        yield 1; yield 2
    TABLE = {"leaf": leaf}
    def outer():
        def nested(): pass
        nested()
    class Shape:
        def area(self): return 1
        @classmethod
        def make(cls): return cls()
    async def fetch(pause):
        await pause
    """


def own(run):
    return Counter(
        zone["name"] for zone in run.zones() if f"/{zone['file']}".endswith(("/app.py", "/lib.py"))
    )


def test_every_call_and_resume_is_one_zone(work):
    work.write("lib.py", LIBRARY)
    run = work.run(
        """
        import lib, threading, _thread
        @ts.zone
        def marked(): lib.branch()
        def fail(): raise KeyError
        marked(); list(lib.items()); lib.Shape.make().area()
        try: fail()
        except KeyError: pass
        thread = threading.Thread(target=lib.leaf, name="side"); thread.start(); thread.join()
        done = _thread.allocate_lock(); done.acquire()
        def raw():
            lib.leaf(); done.release()
        _thread.start_new_thread(raw, ()); done.acquire()
        """,
        "--auto",
        problems=None,
    )
    assert own(run) == {
        "<module>": 2,
        "Shape": 1,
        "marked": 1,
        "branch": 1,
        "leaf": 4,
        "items": 3,
        "fail": 1,
        "Shape.make": 1,
        "Shape.area": 1,
        "raw": 1,
    }
    assert "side" in {zone["track"] for zone in run.zones("leaf")}
    assert run.parent(run.zone("branch")) == "marked"
    assert not [zone for zone in run.zones() if "/tickscope/" in (zone["file"] or "")]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--include", "lib"], {"branch": 1, "leaf": 2, "<module>": 1, "Shape": 1}),
        (["--include", "lib.l*"], {"leaf": 2}),
        (["--include", "app"], {"<module>": 1, "main": 1}),
        (["--include", "./lib.py", "--exclude", "lib.branch,<module>,Shape"], {"leaf": 2}),
        (
            ["--include", "lib,app.main", "--max-depth", "2"],
            {"<module>": 1, "Shape": 1, "main": 1, "branch": 1},
        ),
        (["--auto", "--disable", "auto"], {}),
    ],
)
def test_filters(work, flags, expected):
    work.write("lib.py", LIBRARY)
    run = work.run("import lib\ndef main(): lib.branch()\nmain()", *flags)
    assert run.counts == expected


def test_minimum_duration_keeps_slow_calls_and_all_markup(work):
    run = work.run(
        """
        import time
        def call(cost): spend(cost)
        def holder():
            with ts.zone("tiny"): pass
        def stuck():
            spend(10**9); time.sleep(0.1); os._exit(0)
        for cost in (999, 1000, 5, 2000) * 5000: call(cost)
        holder(); stuck()
        """,
        *("--min-duration", "1us", "--include", "app", "--exclude", "spend"),
        exact=True,
        problems=["open_zones"],
    )
    assert Counter(zone["dur_ns"] for zone in run.zones("call")) == {1000: 5000, 2000: 5000}
    assert run.parent(run.zone("tiny")) == "holder"
    assert run.zone("stuck")["open"]


def test_c_calls(work):
    run = work.run(
        """
        import math
        class Stack(list): pass
        def key(value): return math.sqrt(value)
        Stack().append(1); [].append(1); sorted([1, 4], key=key)
        try: math.sqrt(-1)
        except ValueError: pass
        with ts.zone("marked") as zone: zone.text("a")
        """,
        *("--c-calls", "--include", "app"),
    )
    counts = run.counts
    assert (counts["math.sqrt"], counts["list.append"], counts["sorted"]) == (3, 2, 1)
    assert [run.parent(zone) for zone in run.zones("key")] == ["sorted"] * 2
    assert not [name for name in counts if "zone" in name.lower()]


def test_zone_option_marks_just_the_named_functions(work):
    work.write("pkg/__init__.py", "from pkg.lib import branch as exported")
    work.write("pkg/lib.py", LIBRARY)
    targets = [
        "pkg.lib.leaf",
        "pkg.exported",
        "pkg.lib.Shape.area",
        "pkg.lib:Shape.make",
        "pkg.lib.fetch",
        "math.sqrt",
    ]
    run = work.run(
        """
        import asyncio, inspect, math, pickle
        from pkg import lib
        for _ in range(100):
            lib.TABLE["leaf"](); lib.branch(); lib.Shape.make().area(); lib.outer()
        asyncio.run(lib.fetch(asyncio.sleep(0))); math.sqrt(4)
        assert pickle.loads(pickle.dumps(lib.leaf)) is lib.leaf and inspect.isfunction(lib.leaf)
        """,
        *(f"--zone={target}" for target in [*targets, "pkg.lib.missing"]),
        problems=["zone_not_found"],
    )
    assert run.counts == {
        "leaf": 300,
        "branch": 100,
        "Shape.area": 100,
        "Shape.make": 100,
        "fetch": 1,
        "sqrt": 1,
    }
    assert "pkg.lib.missing" in run.process.stderr


def test_zone_option_on_functions_that_the_recorder_uses_itself(work):
    work.write("target", "")
    (work.folder / "link").symlink_to("target")
    names = [
        "builtins.len",
        "builtins.getattr",
        "builtins.isinstance",
        "os.stat",
        "os.path.splitext",
    ]
    run = work.run(
        """
        import shutil
        assert os.stat in os.supports_dir_fd
        shutil.copy2("link", "copy", follow_symlinks=False)
        with ts.zone("only"): os.path.splitext("a.b")
        """,
        *(f"--zone={name}" for name in names),
    )
    assert [run.parent(zone) for zone in run.zones("splitext")] == ["only"]
    assert run.counts["stat"] > 0


def test_zone_option_follows_reloads_and_modules_loaded_by_hand(work):
    work.write("lib.py", "def leaf(): yield\nlist(leaf())")
    work.write("by_hand.py", "def leaf(): pass")
    run = work.run(
        """
        import importlib.util, lib
        list(lib.leaf()); importlib.reload(lib); list(lib.leaf())
        spec = importlib.util.spec_from_file_location("by_hand", "by_hand.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        module.leaf()
        """,
        *("--zone=lib.leaf", "--zone=by_hand.leaf"),
        *(["--include=nothing.else"] if sys.version_info < (3, 12) else []),
        problems=None,
    )
    assert run.counts == {"leaf": 9}


def test_an_include_that_matches_nothing_is_named(work):
    assert (
        "matched no function"
        in work.run("", "--include=typo", problems=["zone_not_found"]).process.stderr
    )
    assert work.run("", "--include=.").counts == {"<module>": 1}


def test_zone_option_finds_nested_functions_and_those_of_the_script(work):
    work.write("lib.py", LIBRARY)
    run = work.run(
        """
        import lib, multiprocessing
        def step(): lib.outer()
        def other(): pass
        if __name__ == "__main__":
            step(); other()
            child = multiprocessing.get_context("spawn").Process(target=step)
            child.start(); child.join()
        """,
        *("--zone", "app.step", "--zone", "lib.outer.<locals>.nested"),
    )
    assert run.counts == {"step": 2, "outer.<locals>.nested": 2}


@pytest.mark.parametrize("core", ["ctrace", "sysmon"][: 1 + (sys.version_info >= (3, 12))])
def test_it_works_beside_coverage(work, core):
    need_module("coverage")
    work.write("lib.py", "def leaf():\n    return 1\ndef unused():\n    return 2\nleaf(); leaf()\n")
    command = ["-m", "coverage", "run", "lib.py"]
    assert (
        work.cli(
            "run", "-o", work.output, "--auto", *command, env={"COVERAGE_CORE": core}
        ).returncode
        == 0
    )
    assert own(work.read())["leaf"] == 2
    report = work.call([sys.executable, "-m", "coverage", "report", "-m"]).stdout
    assert "tickscope" not in report
    assert report.splitlines()[2].split() == ["lib.py", "5", "1", "80%", "4"]


def test_it_works_beside_a_debugger(work):
    work.write("lib.py", "def leaf():\n    return 41\nbreakpoint()\nleaf(); leaf()\n")
    process = work.cli(
        "run", "-o", work.output, "--auto", "lib.py", input="b leaf\nc\np 6 * 7\ncl 1\nc\n"
    )
    assert "42" in process.stdout
    assert own(work.read())["leaf"] == 2


def test_a_taken_hook_is_left_alone_and_named(work):
    process = work.python(
        """
        def theirs(*args): pass
        if sys.version_info >= (3, 12):
            for tool in (3, 4): sys.monitoring.use_tool_id(tool, "other")
        else:
            sys.setprofile(theirs)
        with ts.record("out.tick", auto=True), ts.zone("marked"): pass
        assert sys.getprofile() is theirs or sys.monitoring.get_tool(4) == "other"
        """
    )
    assert work.read().problems.keys() == {"hook_unavailable"}
    assert work.read().counts == {"marked": 1}
    assert "automatic zones" in process.stderr


def test_the_recursion_limit_is_unchanged(work):
    source = """
        def descend(depth):
            try: return descend(depth + 1)
            except RecursionError:
                return depth
        print(descend(0))
        """
    assert work.run(source, "--auto").process.stdout == work.python(source).stdout


@pytest.mark.parametrize(
    ("program", "package"),
    [
        (["pip", "list"], "/pip/"),
        (["pytest", "-q", "-p", "no:cacheprovider", "test_it.py"], "/_pytest/"),
    ],
    ids=["pip", "pytest"],
)
@pytest.mark.once
def test_call_counts_of_real_programs_equal_cprofiles(work, program, package):
    need_module(program[0])
    work.write(
        "test_it.py",
        "import pytest\n@pytest.mark.parametrize('n', range(20))\ndef test_n(n): assert n < 20",
    )
    # cProfile's own command would change sys.path and __main__, and with them what is called.
    work.write(
        "driver.py",
        f"""
        import cProfile, gc, runpy, sys
        gc.disable()
        profile = cProfile.Profile()
        if sys.argv.pop() == "profile": profile.enable()
        sys.argv = {program!r}
        try: runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        finally:
            profile.disable()
            import collections, json, os
            counts = collections.Counter()
            for entry in profile.getstats():
                if not isinstance(code := entry.code, str):
                    counts[f"{{code.co_filename}}:{{code.co_firstlineno}}:{{code.co_qualname}}"] += entry.callcount
            json.dump(counts, open("counts.json", "w"))
            sys.stdout.flush(); os._exit(0)
        """,
    )
    env = {
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    (work.folder / "counts.json").touch()
    work.output.touch()
    assert (
        work.call(
            [*TICKSCOPE, "run", "-fo", work.output, "--auto", "driver.py", "plain"], env
        ).returncode
        == 0
    )
    assert work.call([sys.executable, "driver.py", "profile"], env).returncode == 0

    theirs = json.loads((work.folder / "counts.json").read_text())
    theirs = {place: count for place, count in theirs.items() if package in place}
    zones = work.read().trace.stats()["zones"]
    ours = {
        f"{row['file']}:{row['line']}:{row['name']}": row["count"]
        for row in zones
        if package in (row["file"] or "")
    }
    assert len(theirs) > 500
    assert ours == theirs
