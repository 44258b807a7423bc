"""Queries of samples, against the same worked out row by row."""

import random
import sys
from collections import Counter

import numpy as np
import pytest
from builders import SITES, TRACKS, finish, random_zones
from sampled import APP, MS, Sampled, game
from support import need_module

import tickscope as ts
from tickscope.model.tables import StackFrame
from tickscope.query.call_tree import Pruning
from tickscope.query.explorer import Explorer
from tickscope.query.samples.instructions import instruction_costs
from tickscope.query.samples.totals import SampleTotals
from tickscope.query.samples.views import Listing, SampleView
from tickscope.query.statistics import Selection
from tickscope.query.zones.samples import ZoneSamples
from tickscope.store.columns import Texts
from tickscope.store.pyramid import Window

FRAMES = [
    *((name, "a.py", line) for name in "fgh" for line in (1, 2)),
    *(("n", None, None, "n.so", address) for address in (1, 2)),
]


def random_trace(path, seed):
    """Zones and samples, saved in many small chunks."""
    generator, trace = random.Random(seed), Sampled(path, leaf_weight=1 << 14)
    events, zones = random_zones(seed, 600, gaps=(0, 5, 40, 300), deepest=5)
    nows = dict.fromkeys(range(1, TRACKS + 1), 0)
    for batch in np.array_split(events, 15):
        trace.writer.add_zone_events(batch)
        for track in nows:
            while nows[track] < batch["time_ns"][-1] - 1200:
                weight, frames = (
                    generator.choice((0, 50, 100, 900)),
                    generator.choices(FRAMES, k=generator.randrange(6)),
                )
                waiting = not weight or generator.random() < 0.3
                trace.add(track, nows[track], frames, weight, waiting=waiting)
                nows[track] += weight + generator.choice((0, 0, 200))
        trace.writer.flush()
    trace.writer.close(int(events["time_ns"][-1]))
    start = generator.randrange(int(events["time_ns"][-1]) // 2)
    return trace, zones, start, start + generator.randrange(3000, 30_000)


def inside(rows, start, end, waiting=False):
    """The track, time, length within the range and frames of each."""
    clipped = [(row, min(row[1] + row[2], end) - max(row[1], start)) for row in rows]
    return [
        (row[0], max(row[1], start), ns, row[4])
        for row, ns in clipped
        if ns > 0 and row[3] == waiting
    ]


def of_layer(frames, layer):
    return [frame for frame in frames if layer == "all" or (len(frame) > 3) == (layer == "native")]


def paths_of(graph, sites):
    paths = []
    for parent, site in zip(graph["parent"], graph["site_id"], strict=True):
        paths.append((*(paths[parent] if parent >= 0 else ()), sites[site]["name"]))
    return dict(zip(paths, graph["total_ns"], strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_statistics_stacks_and_flames_match_a_recount(tmp_path, seed):
    trace, _, start, end = random_trace(tmp_path / "t.tick", seed)
    layer, waiting = ("all", "python", "native")[seed % 3], seed > 2
    own, total, lines, stacks, down, up = (Counter() for _ in range(6))
    for _, _, ns, frames in inside(trace.rows, start, end, waiting):
        if frames := of_layer(frames, layer):
            names = tuple(frame[0] for frame in frames)
            own[names[-1]] += ns
            total.update(dict.fromkeys(names, ns))
            lines.update({(frame[0], frame[2]): ns for frame in of_layer(frames, "python")[-1:]})
            stacks[tuple(frame[:3] for frame in frames)] += ns
            down.update({names[: depth + 1]: ns for depth in range(len(names))})
            up.update({names[::-1][: depth + 1]: ns for depth in range(len(names))})

    with Explorer(trace.path) as explorer:
        found = explorer.sample_stats(start=start, end=end, layer=layer)
        scan = finish(SampleTotals(explorer.lookups, Selection(start_ns=start, end_ns=end)))
        view = SampleView(scan, "waiting" if waiting else "running", layer)
    figure = "waiting_ns" if waiting else "ns"
    assert own
    assert +Counter({row["name"]: row[f"self_{figure}"] for row in found["functions"]}) == own
    assert +Counter({row["name"]: row[f"total_{figure}"] for row in found["functions"]}) == total
    by_line = {(row["name"], row["line"]): row[f"self_{figure}"] for row in found["lines"]}
    assert +Counter(by_line) == lines
    assert found["untimed_waits"] == sum(
        not row[2] and start <= row[1] <= end for row in trace.rows
    )
    listed = view.table(Listing("stack", limit=10_000))["rows"]
    assert [row["self"] for row in listed] == sorted(stacks.values(), reverse=True)
    for kind, expected in (("top-down", down), ("inverted", up)):
        flames = view.flames(kind, 0, Pruning())
        assert paths_of(flames["graphs"]["all"], flames["sites"]) == expected


@pytest.mark.parametrize("seed", range(4))
def test_samples_within_a_zone_count_once_however_it_nests(tmp_path, seed):
    trace, zones, start, end = random_trace(tmp_path / "t.tick", seed)
    start, end = (start, end) if seed else (0, 2**62)
    found, expected = [], []
    with Explorer(trace.path) as explorer:
        for site in range(1, SITES + 1):
            calls = [
                each for zone in zones if zone["name"] == f"site {site}" for each in zone["slices"]
            ]
            rows = [
                ns
                for track, time, ns, _ in inside(trace.rows, start, end)
                if any(on == track and began <= time < ended for began, ended, on, _ in calls)
            ]
            selection = Selection(start_ns=start, end_ns=end)
            scan = finish(ZoneSamples(explorer.lookups, explorer.timeline, selection, site))
            found.append(scan.weights()[1][:, 0].sum())
            expected.append(sum(rows))
    assert found == expected
    assert any(expected)


@pytest.mark.parametrize("shift", [0, 7, 10, 13])
def test_marks_add_up_and_ghosts_keep_clear_of_zones_at_any_zoom(tmp_path, shift):
    trace, *_ = random_trace(tmp_path / "t.tick", shift)
    with Explorer(trace.path) as explorer:
        window, tracks = Window(0, explorer.reader.end_ns, shift), range(1, TRACKS + 1)
        marks, ghosts, zones = (
            explorer.timeline.pictures[table](window, tracks).spans
            for table in ("samples", "ghosts", "zones")
        )
        assert explorer.reader.frames(b"SAMo")
    assert marks["count"].sum() == len(trace.rows)
    assert marks["total"][marks["lane"] == 1].sum() == sum(row[2] for row in trace.rows if row[3])
    assert len(ghosts)
    for ghost in ghosts[ghosts["count"] == 1]:
        lane = zones[(zones["owner"] == ghost["owner"]) & (zones["lane"] == ghost["lane"])]
        assert not (
            (lane["start_ns"] < ghost["end_ns"]) & (lane["end_ns"] > ghost["start_ns"])
        ).any()


def test_ghosts_show_what_a_zone_called_and_whole_stacks_between_zones(tmp_path):
    with Explorer(game(tmp_path / "t.tick", frames=1)) as explorer:
        spans, _, words = explorer.timeline.pictures["ghosts"](Window(0, 50 * MS, 10), [1])
        assert [thread["idle"] for thread in explorer.overview()["threads"]] == [
            False,
            False,
            True,
            True,
        ]
    assert [
        (lane, words["sites"][key]["name"], start // MS, end // MS)
        for lane, key, start, end in spans[["lane", "site_id", "start_ns", "end_ns"]].tolist()
    ] == [(0, "main", 30, 50), (1, "collide", 0, 30), (1, "draw", 30, 40), (2, "dgemm <b>", 30, 40)]


@pytest.mark.parametrize("start", [("<string>", 1), ("/venv/bin/server", 8), ("/app/shop.py", 9)])
def test_the_frames_that_start_a_worker_are_no_ghosts_and_not_the_programs(tmp_path, start):
    trace, library = Sampled(tmp_path / "t.tick"), "/venv/site-packages/server.py"
    is_fork = start[0] == "/app/shop.py"
    launch = "BaseProcess._bootstrap" if is_fork else "spawn"
    outer = [("<module>", *start), (launch, library, 1), ("serve", library, 2)]
    trace.add(1, 0, [*outer[:2], ("load", library, 3)])
    trace.add(1, MS, [*outer, ("accept", library, 4)], count=10)
    trace.add(1, 11 * MS, [*outer, ("handle", "/app/shop.py", 5)], count=10)
    with Explorer(trace.close()) as explorer:
        spans, _, words = explorer.timeline.pictures["ghosts"](Window(0, 50 * MS, 10), [1])
        own = {row["name"] for row in explorer.sample_stats()["program_lines"]}
    assert own == {"handle", *["<module>"] * is_fork}
    names = [
        (lane, words["sites"][key]["name"]) for lane, key in spans[["lane", "site_id"]].tolist()
    ]
    assert names == [(0, "load"), (0, "serve"), (1, "accept"), (1, "handle")]


def test_a_late_sample_does_not_end_a_ghost_but_a_long_pause_does(tmp_path):
    trace = Sampled(tmp_path / "t.tick")
    for start in (0, 6 * MS, 60 * MS):
        trace.add(1, start, FRAMES[:1], count=2)
    with Explorer(trace.close()) as explorer:
        spans = explorer.timeline.pictures["ghosts"](Window(0, 70 * MS, 10), [1]).spans
    assert spans[["start_ns", "end_ns"]].tolist() == [(0, 8 * MS), (60 * MS, 62 * MS)]


def test_a_program_that_only_waits_is_shown_and_untimed_waits_are_counted(tmp_path):
    trace = Sampled(tmp_path / "t.tick")
    trace.add(2, 5, [("poll", None, None, "libc.so", 1)], 0, waiting=True, count=7)
    with Explorer(trace.close()) as explorer:
        assert [each["id"] for each in explorer.overview()["threads"] if not each["idle"]] == [2]
        table = SampleView(finish(SampleTotals(explorer.lookups, Selection())), "waiting").table(
            Listing()
        )
        assert explorer.sample_stats(track="no such track")["functions"] == []
        with pytest.raises(ts.TickscopeError, match="python, native"):
            explorer.sample_stats(layer="rust")
    assert (table["unit"], [row["self"] for row in table["rows"]]) == ("count", [7])


def test_instructions_get_their_own_samples_and_those_of_their_calls(tmp_path, monkeypatch):
    need_module("capstone")
    trace, code = Sampled(tmp_path / "t.tick"), bytes.fromhex("90 48ffc0 e800010000 c3")
    trace.writer.note("system", "Linux 6.1 x86_64")
    columns = {"process_id": np.array([1]), "address": np.array([4096])}
    trace.writer.add_rows("machine_code", {**columns, "code": Texts(np.array([len(code)]), code)})
    trace.add(1, 0, [("spin", APP, 2, "app", 4097), ("inlined", APP, 9, "app", 4097)], count=3)
    trace.add(1, 3 * MS, [("spin", APP, 3, "app", 4105), ("callee", APP, 5, "app", 9000)], count=2)
    with Explorer(trace.close()) as explorer:
        view = SampleView(finish(SampleTotals(explorer.lookups, Selection())), "running")

        def at(address):
            return instruction_costs(
                explorer.reader, view, StackFrame(image="app", address=address)
            )

        rows = at(4097)["instructions"]
        assert [(row["operation"], row["self"] // MS, row["total"] // MS) for row in rows] == [
            ("nop", 0, 0), ("inc", 3, 3), ("call", 0, 2), ("ret", 0, 0)
        ]  # fmt: skip
        assert "no machine code" in at(9000)["reason"]
        monkeypatch.setitem(sys.modules, "capstone", None)
        assert "tickscope[disassembly]" in at(4097)["reason"]
