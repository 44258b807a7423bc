"""`convert`, and what comes back from a trip through another format."""

import csv
import gzip
import io
import json
import os
from collections import Counter

import pytest
from support import TICKSCOPE, shared, with_small_mount

import tickscope as ts

PROGRAM = """
import asyncio, threading
@ts.zone
async def task(): spend(3); await asyncio.sleep(0); spend(4)
async def both(): await asyncio.gather(task(), task())
def work():
    with ts.zone("outer"), ts.zone('"inner"\\n\\ud800', color=0x123456) as zone:
        zone.text("a"); zone.label("b"); zone.value(2.5); zone.set(n=2**62 + 1, ok=True, nothing=None)
        spend(30 * 86400 * 10**9 + 1)
ts.frame()
with ts.section("phase"):
    thread = threading.Thread(target=work, name="helper"); thread.start(); thread.join()
    asyncio.run(both())
ts.frame(); ts.message("frame", level="error"); ts.plot("level", -0.1); ts.plot("level", float("nan"))
with ts.zone("last"): spend(9); ts.message("end"); os._exit(0)
"""
KEPT = {
    "zones": "name start_ns dur_ns text label value color file line open pid",
    "attributes": "key type value",
    "frames": "set index start_ns dur_ns pid",
    "sections": "name start_ns dur_ns",
    "messages": "text level track time_ns",
}


def rows(path, table, columns):
    with ts.open(path) as trace:
        kept = (
            row for row in trace.table(table) if not row.get("track", "").startswith("tasks on")
        )
        return Counter(str([row[name] for name in columns.split()]) for row in kept)


@pytest.mark.parametrize("name", ["trip.json", "trip.json.gz", "trip.JSON.zst"])
def test_a_trip_through_chrome_json_is_exact(work, name):
    work.run(PROGRAM, "--disable=gc,imports", exact=True, problems=None)
    process = work.cli("convert", work.output, name)
    assert (process.returncode, "plot values that are not finite (1)" in process.stderr) == (
        0,
        True,
    )
    assert work.cli("convert", name, "back.tick").returncode == 0
    for table, columns in KEPT.items():
        assert rows(work.folder / "back.tick", table, columns) == rows(work.output, table, columns)
    back = work.read("back.tick")
    assert back.parent(back.zone('"inner"\n\\ud800')) == "outer"
    assert [(turn["track"], turn["dur_ns"]) for turn in back.zones("Task-2")] == [
        ("tasks on MainThread", ns) for ns in (3, 4)
    ]
    assert [row["value"] for row in back.rows("plots")] == [-0.1]


def test_a_tracy_capture_goes_to_every_format(work):
    (capture,) = shared("tracy/captures/0.13.1/everything-sampled.tracy")
    said = [
        work.cli("convert", capture, name).stderr
        for name in ("it.tick", "it.json.gz", "it.speedscope.json")
    ]
    assert "no place for allocations (16)" in said[1]
    assert rows(work.folder / "it.tick", "zones", "name dur_ns stack_id") == rows(
        capture, "zones", "name dur_ns stack_id"
    )
    assert rows(work.folder / "it.json.gz", "samples", "track stack") == rows(
        capture, "samples", "track stack"
    )
    events = json.loads(gzip.decompress((work.folder / "it.json.gz").read_bytes()))["traceEvents"]
    assert Counter(each["name"] for each in events if each.get("cat") == "gpu")["gpu draw"] == 4

    file, truth = json.loads((work.folder / "it.speedscope.json").read_text()), Counter()
    for row in ts.open(capture).table("samples"):
        truth[row["track"], tuple(row["stack"])] += row["weight_ns"]
    names = [frame["name"] for frame in file["shared"]["frames"]]
    found = {
        (profile["name"].split(" (pid")[0], tuple(names[index] for index in stack)): weight
        for profile in file["profiles"]
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True)
    }
    assert found == truth


def test_names_of_threads_and_files_survive_in_an_ascii_locale(work):
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    source = r"""
        import threading
        threading.current_thread().name = name = 'a "\\\n\u4e2d'
        exec(compile("with ts.zone(name): pass", name + os.fsdecode(b"\xff.py"), "exec"))
        """
    work.run(source, "--disable=gc,imports", env=plain)
    assert work.cli("convert", work.output, "it.json", env=plain).returncode == 0
    assert json.loads((work.folder / "it.json").read_bytes().decode("utf-8"))["traceEvents"]
    (row,) = csv.DictReader(io.StringIO(work.cli("table", "it.json", "zones", env=plain).stdout))
    name = 'a "\\\n\u4e2d'
    assert (row["name"], row["track"], row["file"]) == (name, name, name + "\\udcff.py")


def test_it_never_destroys_its_input_or_leaves_half_an_output(work):
    work.run("for _ in range(20000):\n    with ts.zone('a'): pass")
    before = work.output.read_bytes()
    os.link(work.output, work.folder / "link.tick")
    (work.folder / "small").mkdir()
    work.write("old.json", "old")
    for arguments, words in [
        (["out.tick", "-f", "link.tick"], "is the input"),
        (["out.tick", "old.json"], "overwrite it with -f"),
        (["app.py", "-f", "old.json"], "not a tickscope trace"),
        (["out.tick", "new.speedscope.json"], "has no samples"),
        (["out.tick", "new.txt"], "must end in one of"),
        (["out.tick", "nowhere/new.json"], "cannot write"),
    ]:
        process = work.cli("convert", *arguments)
        assert (process.returncode > 0, process.stderr.count("\n"), words in process.stderr) == (
            True,
            1,
            True,
        )
    command = [
        "sh",
        "-c",
        '"$@"; ls -A small',
        "sh",
        *TICKSCOPE,
        "convert",
        "out.tick",
        "small/new.json",
    ]
    process = work.call(with_small_mount(work.folder / "small", "64k", command))
    assert (process.stdout, "No space left" in process.stderr) == ("", True)
    assert (work.output.read_bytes(), (work.folder / "old.json").read_text()) == (before, "old")
    assert {path.name for path in work.folder.iterdir()} == {
        "app.py",
        "out.tick",
        "link.tick",
        "old.json",
        "small",
    }


def test_tasks_are_named_on_their_lanes_and_a_crop_counts_only_their_turns_inside(work):
    source = """
    import asyncio
    async def job():
        for ns in (100, 20, 30, 400):
            spend(ns)
            asyncio.get_running_loop().call_soon(spend, 10)
            await asyncio.sleep(0)
    async def main(): await asyncio.create_task(job(), name="job")
    asyncio.run(main())
    """
    work.run(source, "--disable=gc,imports", exact=True)
    assert (
        work.cli("convert", "out.tick", "cut.tick", "--start=95ns", "--end=175ns").returncode == 0
    )
    (job,) = (row for row in work.read("cut.tick").rows("tasks") if row["name"] == "job")
    figures = [job[key] for key in ("run_ns", "turns", "longest_ns", "longest_at_ns", "open")]
    assert figures == [55, 3, 30, 45, True]
    assert work.cli("convert", "out.tick", "out.json").returncode == 0
    events = json.loads((work.folder / "out.json").read_text())["traceEvents"]
    assert next(each["dur"] for each in events if each["name"] == "job") == 0.59
