"""What `compare` calls a change, and what it does not."""

import json
import math
import shutil

import numpy as np
import pytest
from runs import MS, write_run, write_runs
from support import shared

import tickscope as ts
from tickscope.query.comparing import noise
from tickscope.query.comparing.comparison import CHANGED
from tickscope.query.comparing.matching import Matcher
from tickscope.query.comparing.profiles import Place

STAGES = {
    "update/physics": 3 * MS,
    "update/ai": 2 * MS,
    "draw": 4 * MS,
    "audio": MS,
    "net": MS,
    "sleep": MS,
}


def slowed(**factors):
    return [(name, ns * factors.get(name.rpartition("/")[2], 1)) for name, ns in STAGES.items()]


def changed(found, table="zones"):
    return [(row["name"], row["verdict"]) for row in found[table] if row["verdict"] in CHANGED]


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sides")
    write_runs(folder / "a", slowed(), 1)
    write_runs(folder / "b", slowed(physics=1.3), 2, file="/elsewhere/ci/game.py", line=40)
    return folder / "a", folder / "b"


@pytest.mark.parametrize(
    ("degrees", "risk", "bound"),
    [(1, 0.05, 12.706), (4, 0.01, 4.604), (8, 0.001, 5.041), (120, 0.05, 1.980)],
)
def test_students_t_agrees_with_the_tables(degrees, risk, bound):
    assert noise.student(np.array([risk]), degrees)[0] == pytest.approx(bound, rel=2e-3)


def test_intervals_hold_the_truth_as_often_as_they_say():
    generator, is_b = np.random.default_rng(1), np.arange(10) >= 5
    pace = generator.normal(0, 0.2, (10, 4000))
    logs = pace + generator.normal(0, 0.02, pace.shape) + 0.1 * is_b[:, None]
    for found in (noise.between_runs(logs, is_b, 0), noise.at_equal_pace(logs, is_b, pace, 0)):
        is_held = np.abs(found.shift - 0.1) <= found.reach(np.full(4000, 0.1))
        assert is_held.mean() == pytest.approx(0.9, abs=0.02)


def test_the_culprit_comes_first_though_its_file_and_line_have_moved(sides):
    found = ts.compare(*sides, fail_above="10%")
    assert changed(found) == [("physics", "slower"), ("update", "slower")]
    first = found["zones"][0]
    assert first["low"] < 0.3 < first["high"]
    assert (first["file"], first["line"]) == ("/elsewhere/ci/game.py", 40)
    assert first["delta_ns"] == pytest.approx(40 * 0.945 * MS, rel=0.1)
    assert (found["verdict"], found["is_noise_known"], found["notes"], found["problems"]) == (
        "slower",
        True,
        [],
        [],
    )
    assert [row["name"] for row in found["failures"]] == ["physics", "update"]
    assert changed(found, "frames") == [("main", "slower")]
    assert not ts.compare(*sides, fail_above=0.4)["failures"]
    assert not ts.compare(*sides, fail_above="10%", name="draw")["failures"]
    assert ts.compare(*sides[::-1], fail_above=0)["verdict"] == "faster"


@pytest.mark.parametrize("seed", range(3))
def test_a_machine_that_shifts_neither_hides_a_change_nor_makes_one(tmp_path, seed):
    a, same, b = (
        write_runs(tmp_path / str(side), stages, 10 * seed + side, machine=1.8, frames=20)
        for side, stages in enumerate([slowed(), slowed(), slowed(draw=1.15)])
    )
    assert ts.compare(a, same)["verdict"] == "same"
    found = ts.compare(a, b)
    assert (changed(found), found["zones"][0]["adjusted"]) == ([("draw", "slower")], True)


def test_a_change_of_everything_is_not_put_down_to_the_machine(sides, tmp_path):
    found = ts.compare(sides[0], write_runs(tmp_path, [(n, 1.15 * ns) for n, ns in slowed()], 3))
    assert found["together"]["verdict"] == "slower"
    assert len(changed(found)) == len(STAGES) + 1


def test_runs_at_half_speed_are_set_aside(tmp_path):
    def side(name, stages, paces):
        for run, pace in enumerate(paces):
            uneven = [(n, ns * pace ** (1 + 0.3 * ((run + len(n)) % 3))) for n, ns in stages]
            write_run(tmp_path / name / f"{run}.tick", [uneven] * 10)
        return tmp_path / name

    a, paces = side("a", slowed(), (1, 1.8, 1.01, 1.5, 1.02)), (1.7, 1.01, 1.8, 1, 1.3)
    assert ts.compare(a, side("same", slowed(), paces))["verdict"] == "same"
    assert changed(ts.compare(a, side("one", slowed(draw=1.15), paces))) == [("draw", "slower")]
    everything = side("all", [(name, 1.15 * ns) for name, ns in slowed()], paces)
    assert ts.compare(a, everything)["together"]["change"] == pytest.approx(0.15, abs=0.02)
    assert (
        ts.compare(a, side("busy", slowed(), (1.5, 1.52, 1.8, 1.9, 1.55)))["together"]["verdict"]
        == "same"
    )


def test_many_noisy_zones_raise_no_alarm(tmp_path):
    stages = [(f"zone {n}", MS) for n in range(300)]
    a, b = (write_runs(tmp_path / str(n), stages, n, frames=2, noise=0.1) for n in range(2))
    found = ts.compare(a, b)
    assert max(row["change"] for row in found["zones"]) > 0.15
    assert found["verdict"] == "same"


def test_counts_hitches_and_new_zones(tmp_path):
    base = [("read", MS), ("batch", MS), ("batch", MS), ("old", MS)]
    after = [("read", MS), ("read", MS), ("batch", 2 * MS), ("fresh", MS)]
    for run in range(5):
        write_run(tmp_path / f"a/{run}.tick", [[*base, ("save", MS + run)]] * 20)
        # Twice as long a run is no change by itself.
        frames = [[*after, ("save", MS + 30 * MS * (n % 10 == 0))] for n in range(40)]
        write_run(tmp_path / f"b/{run}.tick", frames)
    rows = {row["name"]: row for row in ts.compare(tmp_path / "a", tmp_path / "b")["zones"]}
    assert {
        name: (row["verdict"], row["measure"]) for name, row in rows.items() if row["change"]
    } == {
        "read": ("slower", "calls"),
        "save": ("slower", "mean"),
        "batch": ("slower", "fastest"),
    }
    assert (rows["old"]["verdict"], rows["fresh"]["verdict"]) == ("gone", "new")
    assert rows["read"]["change"] == pytest.approx(1)
    for run in range(5):
        write_run(tmp_path / f"c/{run}.tick", [after] * 20)
    (batch,) = ts.compare(tmp_path / "a", tmp_path / "c", name="batch")["zones"]
    assert (batch["verdict"], batch["measure"]) == ("same", "total")


def test_sampled_functions(tmp_path):
    stages = [(name.rpartition("/")[2], 5 * ns) for name, ns in STAGES.items()]
    a = write_runs(tmp_path / "a", stages, 1, sampled=True)
    more = [(name, ns * (1.5 if name == "ai" else 1)) for name, ns in stages]
    b = write_runs(tmp_path / "b", [*more, ("log", 3 * MS)], 2, sampled=True, file="/b/game.py")
    assert changed(ts.compare(a, b), "functions") == [("ai", "slower"), ("log", "new")]


def test_one_run_a_side_says_that_noise_is_unknown(sides, tmp_path):
    found = ts.compare(sides[0] / "0.tick", [sides[1] / "0.tick"])
    assert not found["is_noise_known"]
    assert "noise between runs is unknown" in found["notes"][0]
    assert found["zones"][0]["name"] == "physics"
    a, b = (
        write_run(tmp_path / f"{n}.tick", [[("all", n * 1000 * MS), ("bit", n * MS)]])
        for n in (1, 2)
    )
    found = ts.compare(a, b, fail_above="10%")
    assert (found["verdict"], found["zones"][0]["low"]) == ("unknown", None)
    assert {row["name"] for row in found["failures"]} == {"all", "main"}


def test_what_is_taken_for_the_same_thing():
    def places(root, library, line, *more):
        return [
            Place("<module>", f"{root}/util.py"),
            Place("<module>", f"{root}/net/util.py"),
            Place("<module>", f"{library}/site-packages/numpy/__init__.py"),
            Place("load", f"{root}/a.py", "Level.open", line),
            Place("load", f"{root}/a.py", "Level.open", line + 5),
            Place("load", f"{root}/a.py", "Sound.open", line + 9),
            *more,
        ]

    matcher = Matcher()
    pandas, scipy = (
        Place("<module>", f"/v/site-packages/{n}/__init__.py") for n in ("pandas", "scipy")
    )
    a = matcher.number(places("/ci/1", "/v", 10, Place("draw", "/ci/1/a.py", "f"), pandas))
    b = matcher.number(
        places("C:\\work\\x", "/w", 77, Place("draw", "C:\\gfx.py", "g"), scipy)[::-1]
    )[::-1]
    assert a[:-1].tolist() == b[:-1].tolist()
    assert (len(set(a)), a[3], a[-1] == b[-1]) == (7, a[4], False)


def test_other_formats_against_our_own(work):
    (capture,) = shared("tracy/captures/0.14.0/everything.tracy")
    assert work.cli("convert", capture, "same.json").returncode == 0
    found = ts.compare(capture, work.folder / "same.json")
    assert found["verdict"] == "same"
    assert [row["change"] for row in found["zones"] if row["name"] == "frame work"] == [0]
    json.dumps(found, allow_nan=False)


def test_the_command(work, sides):
    process = work.cli("compare", *sides, "--fail-above", "10%")
    assert process.returncode == 1
    assert "B is slower: physics +" in process.stdout
    assert "slower by over 10%: physics" in process.stderr
    shutil.copytree(sides[1], work.folder / "b")
    work.write("b/broken.tick", "no trace")
    process = work.cli("compare", sides[0], "b", "--json", "--fail-above", "50%")
    found = json.loads(process.stdout)
    assert (process.returncode, found["b"]["runs"]) == (0, 5)
    assert [(row["kind"], row["traces"]) for row in found["problems"]] == [
        ("unreadable_trace", ["b/broken.tick"])
    ]


def test_names_stay_text_in_markdown(work):
    name = "a|b\\|`` @all <img>\n# c"
    for side in (1, 2):
        write_run(work.folder / f"{side}.tick", [[(name, side * MS)]] * 20)
    lines = work.cli("compare", "1.tick", "2.tick", "--markdown", "--fail-above=5%").stdout.split(
        "\n"
    )
    assert lines[0] == "### B looks slower."
    assert any(
        line.startswith("| ``` a\\|b\\\\\\|`` @all <img>\\n# c ``` | **slower** | +100.0% |")
        for line in lines
    )
    assert all("```" in line for line in lines if "@all" in line)


def test_what_cannot_be_compared(sides, tmp_path):
    for given in ("10", "-1%", "nan%", "%", True, math.inf):
        with pytest.raises(ts.TickscopeError, match="must be like 10%"):
            ts.compare(*sides, fail_above=given)
    with pytest.raises(ts.TickscopeError, match="no traces in it"):
        ts.compare(sides[0], tmp_path)
    with pytest.raises(ts.TickscopeError, match="there is no file"):
        ts.compare(sides[0], tmp_path / "none.tick")
    empty = write_run(tmp_path / "empty.tick", [])
    assert ts.compare(empty, empty)["verdict"] == "unknown"
    with pytest.raises(ts.TickscopeError, match="in common"):
        ts.compare(sides[0], empty, fail_above="5%")
