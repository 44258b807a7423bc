"""What keeps a page readable when a real program brings too much of something."""

import numpy as np
from browsing import MS
from builders import new_writer

from tickscope.formats.sink import Sink
from tickscope.model.tables import LISTENER_THREAD, Process, Site, StackFrame, Track
from tickscope.store import zone_layout
from tickscope.store.columns import Texts


def crowded(path):
    """A hitching loop with imports, plots and no zones, and five workers of a second each."""
    writer = new_writer(path)
    sink, now = Sink(writer, first_site_id=100), 0
    writer.define("stack_frames", 1, StackFrame(0, "main", "game.py", 1))
    writer.define("tracks", 2, Track(1, LISTENER_THREAD))
    for n in range(8):
        begin = zone_layout.BEGIN + sink.site(Site("import", f"import part{n}"))
        events = [(n * MS, 0, 1, begin), ((n + 1) * MS, 0, 1, zone_layout.END)]
        sink.zone_events(np.array(events, zone_layout.EVENT))
    for n in range(200):
        length = (1000 if n % 100 == 50 else 16) * MS
        sink.row("frames", sink.site(Site("frame", "main")), 1, n, now, length, 0, 1)
        sink.columns("samples", track_id=[1, 2], time_ns=[now] * 2, weight_ns=length, stack_id=1)
        now += length
    site_id = sink.site(Site("message", "", level="info"))
    sink.columns("messages", site_id=site_id, track_id=1, time_ns=[0], text=Texts.of(["hello"]))
    for n in range(30):
        sink.row("plots", sink.site(Site("plot", f"joint {n}")), 1, 0, 1.0)
    for n in range(2, 7):
        life = {"start_ns": (n - 2) * 1000 * MS, "end_ns": (n - 1) * 1000 * MS}
        writer.define("processes", n, Process(n, name=f"worker {n}", **life))
        sink.row("frames", sink.site(Site("frame", "jobs")), n, 0, life["start_ns"], MS)
    sink.end_ns = now
    sink.close()
    return path


def test_imports_plots_workers_and_hitches_do_not_crowd_out_the_rest(work, serve, visit):
    screen = visit(serve(crowded(work.output)).url, viewport={"width": 1280, "height": 1200})
    assert screen.link["panel"] == "samples"  # a message is no markup
    assert screen.page.get_by_label("Budget", exact=True).input_value() == "16.7 ms"
    assert screen.page.get_by_role("option", name="jobs (worker 3)").count() == 1
    assert LISTENER_THREAD not in screen.rows
    tabs, chip = screen.page.get_by_role("tablist"), screen.page.get_by_text("Whole trace")
    assert chip.bounding_box()["y"] < tabs.bounding_box()["y"] + 20  # on one line

    def workers():
        return [name for name in screen.rows if name.startswith("worker")]

    assert screen.rows[screen.rows.index("joint 5") + 1] == "24 more plots"
    assert len(workers()) == 5
    screen.go(view=(2100 * MS, 2900 * MS), panel="statistics")
    assert workers() == ["worker 4"]
    screen.type("Filter tracks", "joint 29")
    assert screen.rows == ["made up", "joint 29"]

    assert "import part3" not in screen.panel.text_content()
    screen.push("Imports: 8.00 ms")
    assert len(screen.table("Zone statistics")) == 8


def test_a_row_whose_first_lane_is_just_in_sight_is_still_scrolled_to(game, visit):
    screen = visit(game.served.url, viewport={"width": 1440, "height": 520})
    top, timeline = screen.label("MainThread").bounding_box()["y"], screen.canvas().bounding_box()
    spare = timeline["y"] + timeline["height"] - top - 45
    screen.page.set_viewport_size({"width": 1440, "height": round(520 - spare / 0.64)})
    assert "scroll" not in screen.settle().link
    screen.press("Control+k")
    screen.keyboard.type("Go to MainThread")
    screen.press("Enter")
    assert screen.settle().numbers("scroll") > (0,)
