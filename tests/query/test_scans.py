"""The stepwise queries behind the panels, against rows that were worked out one by one."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from builders import SITES, TRACKS, finish, new_writer, random_zones, write_zones
from hypothesis import given
from hypothesis import strategies as st

from tickscope.model.tables import Site
from tickscope.query.call_tree import CallTree, Pruning
from tickscope.query.explorer import Explorer
from tickscope.query.messages import Messages, Page
from tickscope.query.statistics import Selection
from tickscope.query.zones.calls import Search, ZoneCalls
from tickscope.query.zones.details import ZoneDetails, neighbour
from tickscope.query.zones.totals import MEASURES, ZoneTotals
from tickscope.store import zone_layout
from tickscope.store.columns import Texts
from tickscope.store.pyramid import Window

GAPS = (1, 10, 100)
LENGTH = 110_000
sites = st.integers(1, SITES)
selections = st.builds(
    lambda times, tracks: Selection(start_ns=min(times), end_ns=max(times), track_ids=tracks),
    st.tuples(st.integers(0, LENGTH), st.integers(0, LENGTH)) | st.just((0, 2**62)),
    st.frozensets(st.integers(1, TRACKS)),
)


@pytest.fixture(scope="module", params=["finished", "cut off"])
def made(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / "made.tick"
    events, zones = random_zones(7, 3000, GAPS, deepest=7)
    write_zones(path, events, 100, segment_zones=200, leaf_weight=20_000)
    if request.param == "cut off":
        last = Explorer(path).reader.frames(b"ZONE")[-1]  # which ends the open zones
        path.write_bytes(path.read_bytes()[: last.offset])
    return Explorer(path), zones


def number(name):
    return int(name.split()[-1])


def selected(zones, selection):
    tracks = selection.track_ids or range(TRACKS + 1)
    inside = [
        zone
        for zone in zones
        if selection.contains(zone["start_ns"], zone["start_ns"] + zone["dur_ns"])
    ]
    return [zone for zone in inside if number(zone["track"]) in tracks]


@given(selections, sites, st.sampled_from(MEASURES))
def test_totals_and_histograms(made, selection, site, measure):
    explorer, zones = made
    totals, zones = (
        finish(ZoneTotals(explorer.lookups, selection, False, measure)),
        selected(zones, selection),
    )
    table = totals.table(None, "count", True, 100)
    assert {row["name"]: row["count"] for row in table["zones"]} == Counter(
        zone["name"] for zone in zones
    )
    assert table["self_ns"] == sum(zone["self_ns"] for zone in zones)
    lengths = [zone[measure] for zone in zones if zone["name"] == f"site {site}"]
    bins = totals.of_site(site)["histogram"]
    assert bins["counts"] == [
        sum(low <= each <= high for each in lengths)
        for low, high in zip(bins["lowest"], bins["highest"], strict=True)
    ]
    assert sum(bins["counts"]) == len(lengths)


@given(selections, sites, st.sampled_from(MEASURES), st.integers(0, 3000))
def test_calls_in_a_band_by_thread(made, selection, site, measure, low):
    explorer, zones = made
    search = Search(site, measure, low, low * 20, "thread")
    found = finish(ZoneCalls(explorer.lookups, selection, False, search)).result()
    calls = [
        zone
        for zone in selected(zones, selection)
        if zone["name"] == f"site {site}" and low <= zone[measure] <= low * 20
    ]
    assert [call[measure] for call in found["calls"]] == sorted(
        (call[measure] for call in calls), reverse=True
    )
    assert {call["zone_id"] for call in found["calls"]} == {call["zone_id"] for call in calls}
    assert {group["name"]: group["count"] for group in found["groups"]} == Counter(
        call["track"] for call in calls
    )


def paths_of(graph, found, column):
    paths = []
    for parent, site_id in zip(graph["parent"], graph["site_id"], strict=True):
        paths.append((*(paths[parent] if parent >= 0 else ()), found["sites"][site_id]["name"]))
    return +Counter(dict(zip(paths, graph[column], strict=True)))


def own_times(zones, selection):
    """Self time by path, of the parts of slices that are inside the selection."""
    times = Counter()
    for start, end, track, path in itertools.chain.from_iterable(zone["slices"] for zone in zones):
        if track in (selection.track_ids or [track]):
            length = max(min(end, selection.end_ns) - max(start, selection.start_ns), 0)
            times[path] += length
            times[path[:-1]] -= length
    return +times


def summed(pairs):
    """Totals of every prefix."""
    totals = Counter()
    for path, time in pairs:
        for length in range(1, len(path) + 1):
            totals[path[:length]] += time
    return totals


def assert_alike(graph, found, expected):
    """Only boxes far too thin to see may be missing."""
    shown, whole = (
        paths_of(graph, found, "total_ns"),
        sum(time for path, time in expected.items() if len(path) == 1),
    )
    assert shown == {path: time for path, time in expected.items() if time >= whole / 20_000}


@given(selections, sites)
def test_flame_graphs(made, selection, site):
    explorer, zones = made
    tree, times, name = (
        finish(CallTree(explorer.lookups, explorer.timeline, selection)),
        own_times(zones, selection),
        f"site {site}",
    )
    found = tree.flames("top-down", 0, Pruning())
    assert_alike(found["graphs"]["all"], found, summed(times.items()))
    found = tree.flames("inverted", 0, Pruning())
    assert_alike(
        found["graphs"]["all"], found, summed((path[::-1], time) for path, time in times.items())
    )
    found, through = (
        tree.flames("sandwich", site, Pruning()),
        [(path, path.index(name), time) for path, time in times.items() if name in path],
    )
    assert_alike(
        found["graphs"]["callees"],
        found,
        summed((path[place:], time) for path, place, time in through),
    )
    assert_alike(
        found["graphs"]["callers"],
        found,
        summed((path[place::-1], time) for path, place, time in through),
    )


@given(sites, sites)
def test_merging_dropping_and_folding(made, merged, dropped):
    explorer, zones = made
    tree = finish(CallTree(explorer.lookups, explorer.timeline, Selection()))
    found = tree.flames("top-down", 0, Pruning(frozenset([merged]), frozenset([dropped]), True))
    kept = [
        (path, time)
        for path, time in own_times(zones, Selection()).items()
        if f"site {dropped}" not in path
    ]
    pruned = [
        (
            tuple(
                name
                for name, _ in itertools.groupby(name for name in path if name != f"site {merged}")
            ),
            time,
        )
        for path, time in kept
    ]
    assert_alike(found["graphs"]["all"], found, summed(pruned))


def test_a_flame_graph_has_something_to_show_before_long_zones_end(tmp_path):
    steps = [
        zone_layout.BEGIN + 1,
        *[zone_layout.BEGIN + 2, zone_layout.END] * 100,
        zone_layout.END,
    ]
    write_zones(
        tmp_path / "loop.tick",
        np.array([(10 * time, 0, 1, code) for time, code in enumerate(steps)], zone_layout.EVENT),
        21,
    )
    with Explorer(tmp_path / "loop.tick") as explorer:
        tree = CallTree(explorer.lookups, explorer.timeline, Selection())
        assert tree.advance(0) < 1
        assert tree.flames("top-down", 0, Pruning())["graphs"]["all"]["total_ns"] == [100, 100]


@given(st.integers(0, 1200), st.integers(0, 9))
def test_details_from_any_slice_of_a_zone(made, zone_id, which):
    explorer, zones = made
    zone = zones[zone_id]
    start, _, track, path = zone["slices"][which % len(zone["slices"])]
    found = finish(ZoneDetails(explorer.lookups, explorer.timeline, zone_id, track, start)).result()
    assert [found["zone"][key] for key in ("name", *MEASURES, "open")] == [
        zone[key] for key in ("name", *MEASURES, "open")
    ]
    assert (
        tuple(found["sites"][parent["site_id"]]["name"] for parent in found["parents"])
        == path[:-1][::-1]
    )
    children = Counter(each["name"] for each in zones if each["parent_id"] == zone_id)
    assert (
        +Counter(
            {found["sites"][row["site_id"]]["name"]: row["count"] for row in found["children"]}
        )
        == children
    )
    assert sum(row["run_ns"] for row in found["children"]) == zone["run_ns"] - zone["self_ns"]

    lane = sorted(
        (each[0], other["zone_id"])
        for other in zones
        for each in other["slices"]
        if each[2] == track and len(each[3]) == len(path)
    )
    place = lane.index((start, zone_id))
    for backwards, beside in ((True, lane[:place][-1:]), (False, lane[place + 1 :][:1])):
        step = neighbour(explorer.timeline, zone_id, track, start, backwards=backwards)
        assert ([(step["start_ns"], step["zone_id"])] if step else []) == beside


def test_a_scan_goes_on_as_the_trace_grows(tmp_path):
    events, zones = random_zones(8, 2000, GAPS)
    writer = new_writer(tmp_path / "live.tick", segment_zones=100)
    writer.flush()
    with Explorer(tmp_path / "live.tick") as explorer:
        totals = ZoneTotals(explorer.lookups, Selection(), True)
        for start in range(0, 2000, 500):
            for piece in np.array_split(events[start : start + 500], 5):
                writer.add_zone_events(piece)
                writer.flush()
            explorer.refresh()
            ended = np.count_nonzero(events["code"][: start + 500] == zone_layout.END)
            assert (
                sum(row["count"] for row in finish(totals).table(None, "name", False, 99)["zones"])
                == ended
            )
        writer.close(int(events["time_ns"].max()))
        explorer.refresh()
        assert finish(totals).table(None, "name", False, 99)["self_ns"] == sum(
            zone["self_ns"] for zone in zones
        )


@pytest.mark.parametrize("backwards", [False, True])
def test_paging_meets_each_message_once_even_at_equal_times(tmp_path, backwards):
    writer, generator, written = new_writer(tmp_path / "said.tick"), random.Random(0), []
    writer.define("sites", 1, Site("message", level="info"))
    writer.define("sites", 2, Site("message", level="debug"))
    for chunk in range(12):
        rows = [
            (
                chunk * 3 + generator.randrange(8),
                generator.choice([1, 2]),
                f"{generator.choice(['Straße', 'road'])} {chunk}.{row}",
            )
            for row in range(20)
        ]
        times, site_ids, texts = zip(*rows, strict=True)
        writer.add_rows(
            "messages",
            {
                "time_ns": np.array(times),
                "site_id": np.array(site_ids),
                "track_id": np.ones(20, int),
                "text": Texts.of(texts),
            },
        )
        writer.flush()
        written += rows
    writer.close(100)
    wanted = [
        text
        for _, site, text in sorted(written, key=lambda row: row[0])
        if site == 1 and "ß" in text
    ]
    page, seen = Page(100 * backwards, 0, backwards, 7, "STRASSE", frozenset(["debug"])), []
    with Explorer(tmp_path / "said.tick") as explorer:
        while (found := finish(Messages(explorer.lookups, Selection(), page)).result())["messages"]:
            texts, edge = (
                [row["text"] for row in found["messages"]],
                found["messages"][backwards - 1],
            )
            assert (texts, found["count"]) == (
                wanted[found["skipped"] :][: len(texts)],
                len(wanted),
            )
            seen = texts + seen if backwards else seen + texts
            page = page._replace(time_ns=edge["time_ns"], serial=edge["serial"] + (not backwards))
    assert seen == wanted


def test_details_of_an_open_zone_keep_up_without_starting_again(tmp_path):
    def add(*codes):
        start = writer.nesting.next_zone_id() * 20
        writer.add_zone_events(
            np.array(
                [(start + place, 0, 1, code) for place, code in enumerate(codes)], zone_layout.EVENT
            )
        )
        writer.flush()
        explorer.refresh()

    writer, child = new_writer(tmp_path / "live.tick"), (zone_layout.BEGIN + 2, zone_layout.END)
    writer.flush()
    with Explorer(tmp_path / "live.tick") as explorer:
        add(zone_layout.BEGIN + 1)
        details = ZoneDetails(explorer.lookups, explorer.timeline, 0, 1, 0)
        for count in range(1, 6):
            add(*child)
            finish(details) if count == 1 else details.advance(0)  # one chunk is all that it lacks
            found = details.result()
            assert (found["zone"]["open"], found["children"][0]["count"], details.is_stale()) == (
                True,
                count,
                False,
            )
        add(zone_layout.END)
        assert finish(details).result()["zone"]["dur_ns"] == 120


def test_a_flame_graph_says_when_it_is_cut(tmp_path):
    codes = [zone_layout.BEGIN + 1] * 300 + [zone_layout.END] * 300
    write_zones(
        tmp_path / "deep.tick",
        np.array([(time, 0, 1, code) for time, code in enumerate(codes)], zone_layout.EVENT),
    )
    with Explorer(tmp_path / "deep.tick") as explorer:
        tree = finish(CallTree(explorer.lookups, explorer.timeline, Selection()))
        assert tree.flames("top-down", 0, Pruning())["is_cut"]
        assert not tree.flames("top-down", 0, Pruning(folds_recursion=True))["is_cut"]
        assert (
            len(explorer.timeline.pictures["zones"](Window(0, 600, 0, last_lane=9), [1]).spans)
            == 10
        )
