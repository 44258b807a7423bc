"""The flows of a window and of a zone, against those found one by one."""

import random

import numpy as np
import pytest
from builders import TRACKS, new_writer
from hypothesis import given
from hypothesis import strategies as st

import tickscope as ts
from tickscope.formats.merging.merge import Crop, merge
from tickscope.model.tables import STORED, Site
from tickscope.query import flows as flow_queries
from tickscope.query.explorer import Explorer
from tickscope.query.flows import MOST_ARROWS, Sight
from tickscope.store.writer import TraceWriter
from tickscope.store.zone_layout import BEGIN, END, EVENT

NAMES = STORED["flows"].columns.split()
LENGTH, IMPORT = 100_000, 99


def write(path, flows, events=(), chunks=1):
    """As a recording does, it saves each flow when it arrives."""
    writer = new_writer(path)
    writer.define("sites", IMPORT, Site("import", "import this"))
    writer.add_zone_events(np.array(list(events), EVENT))
    for piece in np.array_split(np.array(sorted(flows, key=lambda flow: flow[4])), chunks):
        writer.add_rows("flows", dict(zip(NAMES, piece.T.copy(), strict=True)))
        writer.flush()
    writer.close(max(flow[4] for flow in flows))
    return Explorer(path)


def plain(rows):
    return [tuple(row[name] for name in NAMES) for row in rows]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    pick, flows = random.Random(0), set()
    while len(flows) < 3000:
        start, (source, target) = pick.randrange(LENGTH), pick.choices(range(1, TRACKS + 1), k=2)
        delay = pick.choice([0, 5, 300] * 100 + [LENGTH])
        flows.add((pick.randrange(1, 3), source, start, target, start + delay))
    return write(tmp_path_factory.mktemp("flows") / "made.tick", flows, chunks=40), flows


@given(
    st.integers(-100, LENGTH),
    st.sampled_from([0, 100, 2000, 10_000, 2 * LENGTH]),
    st.lists(st.sampled_from(["shown", "above", "below", None]), min_size=TRACKS, max_size=TRACKS),
)
def test_a_window_counts_all_that_cross_the_screen(made, start, length, sides):
    explorer, flows = made
    tracks = {
        side: [n for n, each in enumerate(sides, 1) if each == side] for side in Sight._fields
    }
    wanted = {
        flow
        for flow in flows
        if flow[2] <= start + length and flow[4] >= start
        if "shown" in (ends := {sides[flow[1] - 1], sides[flow[3] - 1]})
        or ends == {"above", "below"}
    }
    found = explorer.flows.in_window(start, start + length, Sight(**tracks))
    shown = plain(found["flows"])
    assert (found["count"], found["exact"]) == (len(wanted), True)
    assert len(shown) == len(set(shown) & wanted) <= MOST_ARROWS
    assert len(shown) == len(wanted) or len(wanted) > 60
    # However few are left, each kind between each pair of tracks has one.
    assert {(f[0], f[1], f[3]) for f in shown} == {(f[0], f[1], f[3]) for f in wanted}


@given(st.integers(1, TRACKS), st.integers(0, LENGTH), st.sampled_from([0, 500, LENGTH]))
def test_a_zone_lists_its_first_flows_and_the_one_before(made, track, start, length):
    explorer, flows = made
    zone = {"zone_id": 0, "track_id": track, "start_ns": start, "dur_ns": length}
    found = explorer.flows.of_zone(zone)
    for name, end, place in (("leaving", "from", 1), ("arriving", "to", 3)):
        times = sorted(flow[place + 1] for flow in flows if flow[place] == track)
        inside = [time for time in times if start <= time <= start + length]
        assert [row[f"{end}_ns"] for row in found[name]] == inside[:50]
        assert found[f"{name}_count"] == len(inside)
    before = [time for time in times if time < start]
    assert (found["cause"] and found["cause"]["to_ns"]) == max(before, default=None)


def test_too_many_to_read_are_estimated(made, monkeypatch):
    explorer, flows = made
    monkeypatch.setattr(flow_queries, "_MOST_WEIGHT", 50_000)
    found = explorer.flows.in_window(0, 2 * LENGTH, Sight(range(1, TRACKS + 1)))
    assert (found["count"], found["exact"]) == (len(flows), False)
    assert {row["from_ns"] * 4 // LENGTH for row in found["flows"]} == {0, 1, 2, 3}


def test_an_arrival_leads_to_the_zone_that_follows_it(tmp_path):
    zones = [(IMPORT, 110, 120), (1, 130, 200), (2, 300, 400), (3, 2 * 10**9, 3 * 10**9)]
    events = [
        event
        for site, start, end in zones
        for event in ((start, 0, 2, BEGIN + site), (end, 0, 2, END))
    ]
    arrivals = (100, 150, 210, 220, 500)
    flows = write(tmp_path / "it.tick", [(1, 1, 5, 2, time) for time in arrivals], events).flows
    found = [flows.zone_at(2, time, is_arrival=True) for time in arrivals]
    assert [zone and zone["start_ns"] for zone in found] == [130, 130, None, 300, None]
    assert flows.zone_at(2, 100, is_arrival=False) is None
    for zone, times in ((found[0], [100, 150]), (found[3], [220])):
        assert [row["to_ns"] for row in flows.of_zone(zone)["arriving"]] == times


def test_merging_and_cropping_keep_flows_with_both_ends(made, tmp_path):
    explorer, flows = made
    crop = Crop(start_ns=20_000, end_ns=60_000, tracks=("track 1", "track 3"))
    with TraceWriter.create(str(tmp_path / "merged.tick")) as writer:
        merge([explorer, explorer], crop, writer)
    rows = list(ts.open(tmp_path / "merged.tick").table("flows"))
    wanted = [
        (f"site {site}", f"track {source}", f"track {target}", end - start)
        for site, source, start, target, end in flows
        if {source, target} <= {1, 3} and start >= 20_000 and end <= 60_000
    ]
    assert sorted(
        (row["kind"], row["from_track"], row["to_track"], row["to_ns"] - row["from_ns"])
        for row in rows
    ) == sorted(2 * wanted)
    assert len({(row["from_track_id"], row["to_track_id"]) for row in rows}) == 8
