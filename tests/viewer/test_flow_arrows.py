"""Arrows on the timeline and the flows in a zone's details, in a real browser."""

import pytest
from browsing import MS, exactly, moment

MAIN, ODD = "MainThread", "<img src=x onerror=alert(1)>"
PLAIN, MARKED = 1, 1.5  # the widths of arrows

# A job goes from `send`, at 12 ms, to `work`, at 30 ms. A flood follows from 100 ms on.
PROGRAM = f"""
from concurrent.futures import ThreadPoolExecutor
MS = 1_000_000
def work(id):
    spend(8 * MS); ts.flow(arrive=id); spend(1000)
    with ts.zone("work"):
        spend(5 * MS)
        with ts.zone("detail"): spend(5 * MS)
with ThreadPoolExecutor(1, "worker") as executor:
    with ts.zone("frame"):
        spend(10 * MS)
        with ts.zone("send"):
            spend(2 * MS); id = ts.flow({ODD!r}); spend(10 * MS)
    executor.submit(work, id).result()
    spend(100 * MS - _now[0])
    with ts.zone("flood"):
        ids = [(spend(25_000), ts.flow("flood"))[1] for _ in range(2000)]
        spend(1)
    executor.submit(lambda: [(spend(25_000), ts.flow(arrive=id)) for id in ids]).result()
"""


def arrows(screen, width=PLAIN):
    """Each as its start, middle and end on the page."""
    box, found = screen.canvas().bounding_box(), []
    for curve in screen.drawn("curves"):
        xs, ys = ([box[name] + each for each in curve["xy"][n::2]] for n, name in enumerate("xy"))
        middle = tuple((a + 3 * b + 3 * c + d) / 8 for a, b, c, d in (xs, ys))
        if curve["width"] == width:
            found.append([(xs[0], ys[0]), middle, (xs[3], ys[3])])
    return found


def near(point):
    return pytest.approx(point, abs=3)


def selected(screen, recorded):
    zone_id = screen.numbers("zone")[0]
    return next(zone["name"] for zone in recorded.zones() if zone["zone_id"] == zone_id)


def listed(screen):
    lines = screen.page.get_by_role("group", name="Flows").locator("div").all_text_contents()
    return [line.replace("\u2068", "").replace("\u2069", "") for line in lines]


def test_arrows_lead_from_cause_to_effect(work, serve, visit):
    recorded = work.run(PROGRAM, "--disable=flows,gc,imports", "--wait", exact=True)
    screen, view = visit(serve(recorded.path).url), (0, 50 * MS)
    screen.go(view=view)
    ((start, middle, end),) = arrows(screen)
    assert start == near(screen.at(12 * MS, MAIN, 29))  # on the innermost zone
    assert end == near(screen.at(30 * MS, "worker_0", 11))
    tip = screen.hover(middle)
    assert (tip["title"], tip["Delay"]) == (f"Flow: {ODD}", exactly(18 * MS))
    assert tip["From"].endswith(f" at {moment(12 * MS)}")
    assert len(arrows(screen, MARKED)) == 1
    screen.press(".")
    assert selected(screen, recorded) == "work"
    assert screen.hover(start)["title"] == "send"

    screen.click(start)
    assert listed(screen) == [f"→ {ODD} to worker_0, 18.0 ms later"]
    screen.page.get_by_role("group", name="Flows").get_by_text("worker_0").click()
    assert listed(screen.settle()) == [f"← {ODD} from {MAIN}, 18.0 ms earlier"]
    screen.press("ArrowDown")
    assert listed(screen) == [f"← {ODD} from {MAIN}, which arrived before this zone"]
    screen.press(",")
    assert selected(screen, recorded) == "send"

    # An end that is out of sight, or whose row is, is reached by a click.
    screen.go(view=(0, 16 * MS))
    screen.click(arrows(screen)[0][1])
    assert selected(screen, recorded) == "work"
    assert screen.view[0] < 30 * MS < screen.view[1]
    screen.go(view=view, hidden=f"t{recorded.zone('send')['track_id']}")
    ((stub, _, end),) = arrows(screen)
    assert end == near(screen.at(30 * MS, "worker_0", 11))
    assert 0 < end[0] - stub[0] < 20
    screen.click(stub)
    assert (selected(screen, recorded), MAIN in screen.rows) == ("send", True)

    screen.go(view=view, toggled=f"t{recorded.zone('send')['track_id']}")
    assert arrows(screen)[0][0] == near(screen.at(12 * MS, MAIN, 11))
    screen.go(view=view, toggled=f"p{recorded.zone('send')['process_id']}")
    assert arrows(screen)[0][2] == near(screen.at(30 * MS, "app.py", 11))

    flood = recorded.zone("flood")
    place = (flood["zone_id"], flood["track_id"], flood["start_ns"])
    screen.go(view=(90 * MS, 210 * MS), zone=place, panel="zone")
    assert 20 < len(arrows(screen)) <= 240
    assert f"{len(arrows(screen))} of 2,000 flows" in screen.texts()
    assert listed(screen)[50:] == ["and 1,950 more"]
    screen.press("x")
    assert screen.drawn("curves") == []
