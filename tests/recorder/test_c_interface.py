import random
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import need

import tickscope as ts

SOURCE = Path(__file__).parent / "programs/marked.c"
STRICT = ["-O2", "-Wall", "-Wextra", "-Wshadow", "-Wpedantic", "-Werror", "-pthread"]


def build(output, *flags, compiler="cc", include=None):
    need(shutil.which(compiler), compiler)
    command = [compiler, *STRICT, "-shared", "-fPIC", f"-I{include or ts.get_include()}", *flags]
    subprocess.run([*command, SOURCE, "-o", output], check=True)
    return output


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("c") / "marked.so", "-std=c99")


def using(library, source):
    return (
        f"import ctypes\nc = ctypes.CDLL({str(library)!r})\n"
        "callback, address, size = ctypes.CFUNCTYPE(None), ctypes.c_void_p, ctypes.c_size_t\n"
    ) + textwrap.dedent(source)


def test_the_example(work):
    need(shutil.which("cc"), "cc")
    recorded = work.example("native_zones.py")
    assert recorded.counts == {"count": 3, "step": 3, "sieve": 6}
    assert {(zone["track"], recorded.parent(zone)) for zone in recorded.zones("sieve")} == {
        ("MainThread", "step"),
        ("helper", None),
    }
    assert {recorded.parent(zone) for zone in recorded.zones("step")} == {"count"}
    assert [row["value"] for row in recorded.rows("plots")] == [9592, 17984, 33860]
    assert len(recorded.rows("frames")) == 2
    assert [bool(row["free_ns"]) for row in recorded.rows("allocations")] == [True] * 6


def test_every_kind_of_event(work, library):
    source = """
    @callback
    def inside():
        with ts.zone("python inside"):
            spend(5)
        spend(2)
    with ts.zone("python outside"):
        spend(1)
        c.around(inside)
    c.returns_early(1), c.returns_early(0)
    c.frame(None), c.frame(b"input"), c.begin_frame(b"load")
    with ts.frame_span("python's"):
        spend(10)
        ts.frame(), c.frame(b"input"), c.end_frame(), c.end_frame()
        spend(1)
    c.plot(b"queue", ctypes.c_double(2.5)), ts.plot("queue", 3), c.plot(b"queue", ctypes.c_double(-4))
    c.say("grüße".encode())
    c.allocate(address(64), size(100), None), c.allocate(address(64), size(7), b"gpu")
    spend(1)
    ts.free(64), c.allocate(None, size(1), None), c.release(None, None)
    assert c.is_recording()
    """
    recorded = work.run(using(library, source), exact=True)
    zone = recorded.zone("native")
    assert recorded.times("native") == [(7, 7, 2)]
    assert recorded.parent(zone) == "python outside"
    assert recorded.parent(recorded.zone("python inside")) == "native"
    assert (zone["text"], zone["label"], zone["value"]) == ("one\ntwo", "this one", 3)
    assert (zone["function"], zone["file"], zone["color"]) == ("around", str(SOURCE), 0x336699)
    assert '"native"' in SOURCE.read_text().splitlines()[zone["line"] - 1]
    assert (recorded.counts["returns_early"], recorded.counts["late"]) == (2, 1)
    frames = {row["set"]: row["dur_ns"] for row in recorded.rows("frames")}
    assert frames == {"main": 10, "input": 10, "load": 10, "python's": 11}
    assert [row["value"] for row in recorded.rows("plots")] == [2.5, 3, -4]
    assert [(row["level"], row["text"]) for row in recorded.rows("messages")] == [
        ("warning", "grüße")
    ]
    memory = {row["pool"]: (row["size"], row["free_ns"]) for row in recorded.rows("allocations")}
    assert memory == {"default": (100, 20), "gpu": (7, None)}


def test_bad_input(work, library):
    source = r"""
    c.say(None), c.say(b"\xff\xfe"), c.say("é".encode() * 200_000)
    c.begin(0, None), c.end(0), c.end(0), c.label(0, b"too late"), c.end(1)
    c.begin(0, b"\xff" * 10_000), c.label(0, b"\x80"), c.end(0)
    c.plot(None, ctypes.c_double(float("inf"))), c.allocate(address(8), size(-1), None)
    """
    recorded = work.run(using(library, source), problems=["cut_texts", "bad_values"])
    texts = [row["text"] for row in recorded.rows("messages")]
    assert texts == ["", r"\xff\xfe", "é" * 131_072]
    unnamed, garbled = recorded.zones()
    assert (unnamed["name"], unnamed["label"]) == ("unnamed", None)
    assert (garbled["name"][:8], garbled["label"]) == (r"\xff\xff", r"\x80")
    for name in ("out.json", "out.tracy"):
        assert work.cli("convert", work.output, name).returncode == 0


def test_ends_in_any_order_and_on_any_thread(work, library):
    generator, steps, began, expected = random.Random(7), [], {}, {}
    for now in range(300):
        slot = generator.randrange(6)
        if slot in began:
            start = began.pop(slot)
            expected[f"zone {start}"] = now - start
            steps.append((slot, None, generator.random() < 0.3))
        elif now < 250:
            began[slot] = now
            steps.append((slot, f"zone {now}".encode(), False))
        else:
            steps.append((63, None, False))
    source = f"""
    import threading
    def finish(slot):
        c.label(slot, b"ended"), c.end(slot)
    for slot, name, is_elsewhere in {steps}:
        if name:
            c.begin(slot, name)
        elif is_elsewhere:
            (thread := threading.Thread(target=finish, args=[slot])).start(), thread.join()
        else:
            finish(slot)
        spend(1)
    """
    zones = work.run(using(library, source), exact=True).zones()
    assert {zone["name"]: zone["dur_ns"] for zone in zones} == expected
    assert {zone["label"] for zone in zones} == {"ended"}


def test_threads_that_python_did_not_start(work, library):
    recorded = work.run(using(library, "c.flood_on_threads()"))
    tracks = [zone["track"] for zone in recorded.zones("inner")]
    assert sorted(name.rstrip("0123456789") for name in set(tracks)) == [
        "by the system",
        "given",
        "thread ",
    ]
    assert {tracks.count(name) for name in set(tracks)} == {1000}


@pytest.mark.parametrize(
    ("rules", "is_wanted"), [("info", False), ("off,engine=debug,engine.co=off", True)]
)
def test_filters(work, library, rules, is_wanted):
    recorded = work.run(using(library, "c.faint()"), "--filter", rules)
    assert recorded.counts["faint"] == is_wanted
    assert [row["text"] for row in recorded.rows("messages")] == ["faint"] * is_wanted + ["loud"]


def test_a_full_arena_drops_whole_zones_and_counts_them(work, library):
    source = using(library, "c.flood(ctypes.c_long(500_000))")
    recorded = work.run(source, "--buffer-size", "256KiB", "--disable=gc,imports", problems=None)
    assert set(recorded.problems) <= {"dropped_zones", "dropped_events"}
    assert recorded.counts.total() + recorded.problems["dropped_zones"] == 1_000_000


def test_a_library_that_is_loaded_before_tickscope_or_without_it(work, library):
    source = """
    c.flood(10), c.begin(0, b"before"), c.begin_frame(b"before")
    assert not c.is_recording()
    import sys
    assert "tickscope" not in sys.modules
    import tickscope as ts
    c.flood(10), c.begin(1, b"idle")
    for number in (1, 2):
        with ts.record(f"{number}.tick"):
            c.end(0), c.end(1), c.end(2), c.end_frame(), c.flood(number)
            c.begin(2, b"across")
        assert not c.is_recording()
    """
    process = work.call([sys.executable, work.write("early.py", using(library, source))])
    assert process.returncode == 0, process.stderr
    for number in (1, 2):
        recorded = work.read(f"{number}.tick")
        assert [zone["name"] for zone in recorded.zones()] == ["outer", "inner"] * number + [
            "across"
        ]
        assert recorded.problems == {"open_zones": 1}


def test_stops_forks_and_the_exit_under_busy_threads(work, library):
    source = """
    import time, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    def let_it_work():
        goal = c.count_rounds() + 10
        while c.count_rounds() < goal:
            time.sleep(0.001)
    c.start_churn(), c.start_churn()
    for number in range(3):
        ts.start(f"{number}.tick")
        let_it_work()
        if number < 2:
            ts.stop()
    c.begin(0, b"forks")
    for _ in range(5):
        if (pid := os.fork()) == 0:
            c.end(0), c.returns_early(1)
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    c.end(0)
    """
    work.python(using(library, source))
    for number in range(3):
        recorded = work.read(f"{number}.tick")
        assert set(recorded.problems) <= {"open_zones"}
        assert recorded.counts["brief thread"] >= 5
        assert {zone["track"] for zone in recorded.zones("round")} == {"churn"}
    children = {zone["pid"] for zone in recorded.zones("returns_early")}
    assert len(children - {recorded.zone("forks")["pid"]}) == 5


@pytest.mark.once
def test_cplusplus_with_exceptions_and_initialisers(work):
    library = build(work.folder / "marked.so", "-std=c++11", "-xc++", compiler="c++")
    recorded = work.run(using(library, "c.catches(callback(lambda: spend(4)))"), exact=True)
    assert [(zone["name"], zone["depth"], zone["dur_ns"]) for zone in recorded.zones()] == [
        ("returns_early", 0, 0),
        ("catches", 0, 4),
        ("throws", 1, 0),
    ]


@pytest.mark.once
def test_compiled_out(work):
    library = build(work.folder / "marked.so", "-DTICKSCOPE_OFF")
    assert b"tickscope_interface_of" not in library.read_bytes()
    assert work.run(using(library, "c.flood(10)")).counts == {}


@pytest.mark.once
def test_a_newer_header_is_refused_and_named(work):
    header = Path(ts.get_include(), "tickscope.h").read_text()
    work.write("tickscope.h", header.replace("TICKSCOPE_VERSION 1", "TICKSCOPE_VERSION 2"))
    library = build(work.folder / "marked.so", include=work.folder)
    recorded = work.run(using(library, "c.flood(10)"), problems=["newer_header"])
    assert recorded.counts == {}
    assert any("version 2 of tickscope.h" in row["detail"] for row in recorded.rows("problems"))
