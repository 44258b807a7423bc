"""The rows of locks, the marks of waits, the Waits panel, and the split in the Zone panel."""

import pytest
from browsing import exactly
from locking import program
from support import shared, wait_until
from waiting import DATABASE, HOSTILE, MS, ODD, wait, write_chain, write_waits

import tickscope
from tickscope.store.zone_layout import BEGIN, END

GREEN, AMBER, RED, PURPLE = "#45b083", "#e8ac40", "#f2655f", "#c296f5"
HOLDS, BLOCKED = 10, 23  # how far down the row of a lock
TALL = {"viewport": {"width": 1440, "height": 1200}}


def column(rows, *titles):
    return [tuple(row[title] for title in titles) for row in rows]


def split(screen):
    group = screen.panel.get_by_role("group", name="Time split")
    return [text.rsplit(" ", 1)[0] for text in group.locator("li").all_text_contents()]


def facts(screen, *terms):
    found = screen.facts()
    return tuple(found.get(term) for term in terms)


def colors(screen, row, down, *times_ms):
    """What was painted last at these times."""
    origin, boxes = screen.canvas().bounding_box(), screen.drawn("boxes")[::-1]
    points = [screen.at(ms * MS, row, down) for ms in times_ms]
    return [
        next(
            box["color"]
            for box in boxes
            if 0 <= x - origin["x"] - box["x"] < box["width"]
            and 0 <= y - origin["y"] - box["y"] < box["height"]
        )
        for x, y in points
    ]


def marks_of(screen, thread):
    """How far down its row they are, above the strip of its states."""
    return screen.label(thread).bounding_box()["height"] - 14


@pytest.fixture
def served(work, serve):
    return serve(write_chain(work.output))


def test_from_a_wait_to_its_holder_and_on(served, visit):
    screen = visit(served.url, **TALL)
    assert colors(screen, "Lock: database", HOLDS, 14, 40, 65) == [GREEN, AMBER, GREEN]
    assert colors(screen, "Lock: database", BLOCKED, 40) == [RED]
    assert colors(screen, "GIL", BLOCKED, 40) == [PURPLE]
    assert colors(screen, "track 1", marks_of(screen, "track 1"), 40, 74) == [RED, PURPLE]
    assert screen.hover(screen.at(40 * MS, "GIL"))["title"] == "Held by track 3"

    mark = screen.at(40 * MS, "track 1", marks_of(screen, "track 1"))
    tip = screen.hover(mark)
    assert (tip["title"], tip["Time"]) == ("Wait for database", exactly(40 * MS))
    assert (tip["Held by"], tip["Holder in"]) == ("track 2", "commit at app.py:11")
    screen.click(mark)
    assert facts(screen, "Waiting in", "Held by", "Taken in", "Holder's zone") == (
        "query at app.py:15",
        "track 2",
        "commit at app.py:11",
        "site 3",
    )
    assert screen.numbers("zone")[1:] == (2, 12 * MS)
    assert split(screen) == ["Running 10.0 ms", "Waiting for the GIL 20.0 ms", "Blocked 10.0 ms"]
    assert column(screen.table("Waiter's stack"), "Function") == [("query",), ("main",)]
    assert column(screen.table("Holder's stack"), "Function")[1] == ("commit",)
    assert RED in [outline["color"] for outline in screen.drawn("outlines")]

    screen.pick("The holder's waits", 0)
    screen.page.reload()
    assert facts(screen.settle(), "Held by", "Holder in") == ("track 3", "crunch at app.py:6")

    # Unfolded, each thread has a lane. A click on a narrow wait also zooms in.
    screen.go(view=(0, 120 * MS), toggled=f"l1.{ODD}")
    assert colors(screen, f"Lock: {HOSTILE}", 56, 99) == [RED]
    screen.click(screen.at(99 * MS, f"Lock: {HOSTILE}", 56))
    assert facts(screen, "Waiter", "Time") == ("track 4", f"{exactly(2 * MS)}; it has not ended")
    assert screen.view == (97 * MS, 101 * MS)

    screen.go(panel="waits", wait="1,5,1.21")
    assert "no such wait" in screen.panel.inner_text()
    screen.go(panel="waits", wait="1,x", lock="99999999999.1", lockOrder="x")
    assert len(screen.table("Contention")) == 3


def test_a_holder_that_is_partly_in_sight_is_shown_whole(work, serve, visit):
    # Ten levels each. Those of the holder end before the wait, so only its first lane is asked for.
    events = [(5, BEGIN + 1), (15, END)]
    zones = [(ms * MS, 0, track, code) for ms, code in events for track in (1, 2) * 10]
    write_waits(work.output, {"waits": [wait(DATABASE, 1, 20, 60, 2)]}, zones)
    screen = visit(serve(work.output).url, viewport={"width": 1440, "height": 740})

    def cut_off():
        row, canvas = screen.label("track 2").bounding_box(), screen.canvas().bounding_box()
        return row["y"] + row["height"] - canvas["y"] - canvas["height"]

    assert 0 < cut_off() < 100
    screen.click(screen.at(40 * MS, "Lock: database", BLOCKED))
    assert cut_off() <= 0


def test_the_table_follows_the_selection_and_a_zone_is_split(served, visit):
    screen = visit(served.url + "#panel=waits")
    assert column(screen.table("Contention"), "Lock", "Waits", "Waited", "Contended") == [
        ("database app.py:21", "1", "40.0 ms", "50.0%"),
        ("GIL", "2", "25.0 ms", ""),
        (f"{HOSTILE} app.py:23", "1", "2.00 ms", "100.0%"),
    ]
    screen.pick("Contention", 0)
    assert "held for 100.0% of that" in screen.page.get_by_role("status", name="Waits").inner_text()
    assert column(screen.table("Who waited for whom"), "Waiter", "Held by", "Holder in") == [
        ("track 1", "track 2", "commit at app.py:11")
    ]
    with screen.page.expect_download() as saved:
        screen.push("Save CSV")
    assert '"database","lock","app.py",21,77,1,40000000' in saved.value.path().read_text()

    screen.go(panel="waits", range=(55 * MS, 80 * MS), tracks=1, lockOrder="name")
    assert column(screen.table("Contention"), "Lock", "Waited") == [
        ("GIL", "5.00 ms"),
        ("database app.py:21", "5.00 ms"),
    ]
    screen.type("Filter locks", "gil")
    screen.pick("Who waited for whom", 0)
    assert facts(screen, "Time", "Held by") == (exactly(5 * MS), "track 3")

    screen.go(panel="zone", zone=(1, 1, 10 * MS))
    assert split(screen) == [
        "Running 26.0 ms",
        "Waiting for the GIL 5.00 ms",
        "Waiting for a lock 40.0 ms",
        "Blocked 6.00 ms",
        "Preempted 3.00 ms",
    ]
    screen.pick("Waits in the call", 0)
    assert facts(screen, "Held by") == ("track 2",)


def test_a_tracy_capture(serve, visit):
    (path,) = shared("tracy/captures/0.13.1/everything.tracy")
    with tickscope.open(path) as trace:
        (waited,) = (row for row in trace.table("waits") if row["name"] == "queue mutex")
    screen = visit(serve(path).url, **TALL)
    assert {"Lock: queue mutex", "Lock: shared lock"} <= set(screen.rows)
    screen.click(screen.at(waited["start_ns"] + waited["dur_ns"] / 2, "Lock: queue mutex", HOLDS))
    assert facts(screen, "Time", "Waiter", "Held by", "Taken in") == (
        exactly(waited["dur_ns"]),
        "lock waiter",
        "Main thread",
        "locks at everything.cpp:186",
    )


LIVE = """
lock = ts.Lock("gate")
def enter():
    with lock: pass  # blocks
print(flush=True)
while input():
    with lock: thread = started("visitor", enter, blocks="# blocks")
    thread.join()
"""


def test_waits_appear_while_it_runs(work, serve, visit):
    process = work.spawn_run(program(LIVE))
    process.stdout.readline()
    screen = visit(serve(work.output).url + "#panel=waits", wait=False)
    screen.page.get_by_text("This trace has no waits").wait_for()
    for count in "12":
        print("again", file=process.stdin, flush=True)
        wait_until(lambda: column(screen.table("Contention"), "Waits") == [(count,)])  # noqa: B023
    wait_until(lambda: "Lock: gate" in screen.rows)
    screen.page.get_by_role("cell", name="visitor").first.click()
    wait_until(lambda: facts(screen, "Waiter", "Held by") == ("visitor", "MainThread"))
    process.communicate("\n")
