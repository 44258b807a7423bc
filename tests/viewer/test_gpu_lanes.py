"""GPU zones in the browser, of our own traces and of Tracy's."""

import numpy as np
import pytest
from browsing import shown
from gpus import FRAMES, MS, PRETEND
from support import Workspace, shared, wait_until

from tickscope.formats.gpu_runs import GpuRuns, GpuZone
from tickscope.formats.sink import Sink
from tickscope.model.tables import Site, Track
from tickscope.query.explorer import Explorer
from tickscope.store.pyramid import Window
from tickscope.store.writer import TraceWriter

CARD = "<b>card"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("gpu"))
    return work.run(FRAMES, "--disable=gc,imports", exact=True)


def test_lanes_statistics_and_the_ways_between_both_sides(recorded, serve, visit):
    screen = visit(serve(recorded.path).url)
    screen.go(view=(25 * MS, 55 * MS))
    assert screen.rows[-2:] == [CARD, "MainThread"]
    shadows = screen.at(39 * MS, CARD, 28)
    tip = screen.hover(shadows)
    assert (tip["title"], tip["Delay"]) == ("shadows", shown(6 * MS))

    screen.click(shadows)
    facts = screen.facts()
    assert facts["Delay"] == f"{shown(6 * MS)} after its submission"
    assert facts["Source"].startswith("app.py:")
    figures = [(row["Zone"], row["Calls"], row["Mean delay"]) for row in screen.table("GPU zones")]
    delays = {"frame": 5, "light": 9, "shadows": 6}
    assert figures == [(name, "10", shown(ms * MS)) for name, ms in delays.items()]

    screen.push(facts["Recorded"])
    assert screen.panel.locator("strong").first.text_content() == "record"
    caused = screen.page.get_by_role("group", name="GPU zones").get_by_role("button")
    assert caused.count() == 3
    caused.last.click()
    assert screen.settle().facts()["Delay"].startswith(shown(9 * MS))

    screen.press(",")
    assert screen.numbers("zone")[0] == recorded.zones("submit")[1]["zone_id"]
    screen.press(".")
    assert screen.panel.locator("strong").first.text_content() == "frame"

    screen.pick("GPU zones", 1)
    assert screen.view[0] < 201 * MS < 206 * MS < screen.view[1] < 210 * MS
    screen.go(panel="gpu", range=(30 * MS, 70 * MS))
    assert [row["Calls"] for row in screen.table("GPU zones")] == ["2"] * 3


def test_those_of_a_tracy_capture(serve, visit):
    screen = visit(serve(shared("tracy/captures/0.13.1/*.tracy")[0]).url)
    screen.push("GPU", "tab")
    names = [row["Zone"] for row in screen.table("GPU zones")]
    screen.pick("GPU zones", names.index("gpu draw"))
    facts = screen.facts()
    assert "pretend gpu" in screen.rows
    assert facts["Delay"].endswith("after it was recorded")
    assert any("gpu draw" in text for text in screen.texts())
    screen.push(facts["Recorded"])
    assert screen.view[0] <= recorded_at(facts) <= screen.view[1]


def recorded_at(facts):
    return int("".join(filter(str.isdigit, facts["Recorded"].rpartition(" at ")[2])))


def test_a_lane_appears_while_the_program_runs(work, serve, visit):
    source = PRETEND + """
print(flush=True)
for line in sys.stdin:
    (run,), at = context.submit([gpu.Zone("job")]), _now[0]
    spend(10 * MS); run.resolve(ticks(at + MS), ticks(at + 9 * MS)); spend(100 * MS)
"""  # fmt: skip
    process = work.spawn_run(source, env={"TICKSCOPE_CLOCK": "manual"})
    process.stdout.readline()
    screen = visit(serve(work.output).url + "#panel=gpu", wait=False)
    for calls in "12":
        print(file=process.stdin, flush=True)
        wait_until(
            lambda calls=calls: [row["Calls"] for row in screen.table("GPU zones")] == [calls]
        )
    assert CARD in screen.rows


def test_a_wide_window_reads_outlines_and_counts_every_zone(tmp_path):
    with TraceWriter.create(str(tmp_path / "a.tick"), leaf_weight=1 << 14) as writer:
        sink = Sink(writer)
        writer.define("tracks", 1, Track(1, "card", "gpu"))
        runs, site_id = GpuRuns(sink, by_thread=False), sink.site(Site(name="draw"))
        for index in range(16_000):
            zone = GpuZone(index, site_id, 1, index * 1000, 0, 0, 0)
            sink.row("gpu_zones", *zone)
            runs.add(zone, index * 1000 + 300, index * 1000 + 900)
            if index % 1000 == 999:
                sink.hand_over()
                writer.flush()
        sink.close()
    with Explorer(tmp_path / "a.tick") as trace:
        assert len(trace.timeline.pyramids["gpu_runs"].roots()) == 1
        picture = trace.timeline.pictures["gpu_zones"]
        wide = picture(Window(0, 16 * MS, 15), [1]).spans
        assert (len(wide) < 100, wide["count"].sum(), wide["total"].sum()) == (True, 16_000, 9.6e6)
        close = picture(Window(8 * MS, 8 * MS + 3000, 2), [1])
        assert np.array_equal(close.spans["id"], [8000, 8001, 8002])
        assert set(close.words["delays"].values()) == {300}
