"""Samples on the timeline and in the panels."""

from pathlib import Path

import sampled
from sampled import MS
from support import shared


def test_a_planted_hot_line_is_found(tmp_path, serve, visit):
    screen = visit(serve(sampled.game(tmp_path / "game.tick")).url)
    screen.push("Samples", "tab")
    rows = screen.table("Sample statistics")
    assert [(row["Function"], row["Self"]) for row in rows[:2]] == [
        ("collide", "600 ms"),
        ("dgemm <b>", "200 ms"),
    ]
    screen.choose("Image", "blas.so")
    assert len(screen.table("Sample statistics")) == 1
    screen.choose("Image", "All images")
    screen.panel.get_by_label("Frames", exact=True).select_option(label="Python only")
    assert screen.settle().table("Sample statistics")[1]["Function"] == "draw"
    with screen.page.expect_download() as download:
        screen.push("Save CSV")
    saved = Path(download.value.path()).read_text().splitlines()
    assert saved[3] == '"\'=worker","/app/worker.py","","",100000000,100000000'

    screen.push("game.py:10")
    marked = screen.panel.locator(".line.selected")
    assert marked.text_content().endswith("# planted")
    assert marked.locator(".cost").all_text_contents() == ["55.6%", "55.6%"]

    screen.go(panel="find", find=1)
    screen.push("Samples")
    assert screen.table("Sample statistics")[0]["Self share"] == "100.0%"
    screen.push("Flame graph")
    screen.choose("Kind of flame graph", "Inverted")
    assert screen.texts("Flame graph") == [
        f"{name}  600 ms" for name in ("all", "collide", "update", "main")
    ]

    screen.go(panel="samples")
    screen.push("Wait stacks")
    assert [row["Self"] for row in screen.table("Sample statistics")] == ["1.00 s", "200 ms"]
    assert [row["Function"] for row in screen.table("Sampled stack")] == ["select", "serve"]


def test_a_real_program_without_markup_shows_its_hot_line_and_its_leak(work, serve, visit):
    source = """
import time
kept = []
def remember(): kept.append(bytes(300_000))
def crunch():
    for _ in range(40): sum(range(5000))  # planted
end = time.process_time() + 0.6
while time.process_time() < end or len(kept) < 30: crunch(); remember(); bytes(500_000)
"""
    work.run(source, "--memory", env={"TICKSCOPE_DISABLE": ""})
    screen = visit(serve(work.output).url + "#panel=samples")
    hottest = screen.table("Sample statistics")[0]
    assert hottest["Function"] == "crunch"
    screen.push("Memory", "tab")
    screen.choose("Which allocations", "Leaks")
    assert screen.table("Allocations by stack")[0]["Allocated in"] == "remember"
    line = 1 + (work.folder / "app.py").read_text().splitlines().index(source.splitlines()[5])
    report = work.cli("stats", "--samples", work.output).stdout
    assert report.partition("hot line")[2].splitlines()[1].startswith(f"app.py:{line} ")


def test_marks_ghosts_and_the_crash(tmp_path, serve, visit):
    url = serve(sampled.game(tmp_path / "game.tick", frames=2)).url
    screen = visit(url, permissions=["clipboard-read", "clipboard-write"])
    assert screen.rows == ["made up", "track 1", "track 2"]
    tip = screen.hover(screen.at(10.2 * MS, "track 1", 15))
    assert (tip["title"], tip["game.py:10"], tip["game.py:3"]) == (
        "Sample, running",
        "collide",
        "main",
    )
    assert screen.hover(screen.at(45 * MS, "track 1", 15))["title"] == "Sample, waiting"
    assert screen.hover(screen.at_text("collide"))["Time"] == "about 30.0 ms"

    screen.click(screen.at_text("SIGSEGV in <i>draw"))
    assert [row["Function"] for row in screen.table("Call stack")] == ["dgemm <b>", "draw", "main"]
    screen.push("Hide libraries")
    screen.push("Copy")
    screen.page.get_by_role("button", name="Copied").wait_for()
    copied = screen.page.evaluate("navigator.clipboard.readText()")
    assert copied == "draw at /app/game.py:12\nmain at /app/game.py:4"
    screen.pick("Call stack", 0)
    assert "numpy.dot" in screen.panel.locator(".line.selected").text_content()

    screen.push("Settings")
    screen.choose("Ghost zones from samples", "hidden")
    assert "collide" not in screen.texts()
    assert "update  30.0 ms" in screen.texts()


def test_a_trace_without_markup_opens_on_its_samples(tmp_path, serve, visit):
    trace = sampled.Sampled(tmp_path / "plain.tick")
    trace.add(1, 0, sampled.COLLIDE, count=9)
    screen = visit(serve(trace.close()).url)
    assert screen.table("Sample statistics")[0]["Self"] == "9.00 ms"
    assert {"main", "update"} <= set(screen.texts())


def test_tracys_samples_show_the_known_split(serve, visit):
    (capture,) = shared("tracy/captures/0.13.1/everything-sampled.tracy")
    screen = visit(f"{serve(capture).url}#panel=samples&function=burn_")
    shares = {
        row["Function"]: float(row["Self share"][:-1]) for row in screen.table("Sample statistics")
    }
    assert 2.7 < shares["burn_hot()"] / shares["burn_warm()"] < 3.3
