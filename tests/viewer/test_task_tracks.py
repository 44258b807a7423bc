"""Tasks and fibers in the browser, of our own traces and of Tracy's."""

import pytest
from browsing import MS, exactly, shown
from support import Workspace, shared

TASKS = """
import asyncio
MS = 1_000_000
async def fetch():
    with ts.zone("request"):
        spend(10 * MS)
        await asyncio.sleep(0)
        spend(10 * MS)
async def hog(): spend(60 * MS)
async def idle(): await asyncio.sleep(0)
async def main():
    first = asyncio.create_task(fetch(), name="<b>fetcher")
    await asyncio.gather(first, hog(), *(idle() for _ in range(20)))
spend(10 * MS)
asyncio.run(main())
spend(10 * MS)
"""
THREAD, LANE = "MainThread", "MainThread tasks 2"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("tasks"))
    return work.run(TASKS, "--disable=gc,imports,flows", exact=True)


def test_from_a_turn_to_its_task_and_its_suspended_zone(recorded, serve, visit):
    screen = visit(serve(recorded.path).url)
    screen.go(view=(0, 100 * MS))
    assert screen.rows[-2] == "MainThread tasks 6"
    assert screen.rows[-1].endswith(" more lanes")
    bottom = screen.label(THREAD).bounding_box()["height"] - 10
    tip = screen.hover(screen.at(50 * MS, THREAD, bottom))
    assert ("hog" in tip["title"], tip["This turn"]) == (True, exactly(60 * MS))

    screen.click(screen.at(15 * MS, THREAD, bottom))
    facts = screen.facts()
    assert "<b>fetcher" in screen.panel.locator("strong").first.text_content()
    assert facts["Life"] == exactly(80 * MS)
    assert facts["Running"] == "20.0 ms (25.0%, in 2 turns)"
    assert facts["Created at"].startswith("app.py:")

    assert screen.hover(screen.at(50 * MS, LANE))["Life"] == exactly(80 * MS)
    screen.click(screen.at(50 * MS, LANE, 28))
    assert screen.link["panel"] == "zone"
    assert exactly(80 * MS) in screen.facts().values()

    screen.push("Tasks", "tab")
    worst = screen.table("Tasks")[0]
    assert (worst["Function"], worst["Longest turn"]) == ("hog", "60.0 ms")
    screen.pick("Tasks", 0)
    start_ns, end_ns = screen.view
    assert (start_ns + end_ns) / 2 == pytest.approx(50 * MS, rel=0.01)


def test_tracys_fibers_have_turns_too(work, serve, visit):
    (capture,) = shared("tracy/captures/0.13.1/everything.tracy")
    assert work.cli("convert", capture, work.output).returncode == 0
    turns = work.read().rows("turns")
    turn = max(turns, key=lambda row: row["dur_ns"])
    screen = visit(serve(work.output).url)
    screen.go(view=(turn["start_ns"] - turn["dur_ns"], turn["start_ns"] + 2 * turn["dur_ns"]))
    screen.type("Filter tracks", turn["track"])
    tip = screen.hover(screen.at(turn["start_ns"] + turn["dur_ns"] // 2, turn["track"]))
    assert (tip["title"], tip["Thread"]) == (turn["track"], turn["thread"])
    assert tip["This turn"] == exactly(turn["dur_ns"])
    screen.push("Tasks", "tab")
    (listed,) = [row for row in screen.table("Tasks") if row["Function"] == turn["track"]]
    own = [row["dur_ns"] for row in turns if row["track_id"] == turn["track_id"]]
    assert (listed["Turns"], listed["Running"]) == (str(len(own)), shown(sum(own)))
