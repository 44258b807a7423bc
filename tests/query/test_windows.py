"""Windows at any zoom, from outlines, against events that were worked out one by one."""

import math
import random
from collections import defaultdict

import numpy as np
import pytest
from builders import TRACKS, new_writer, random_zones, write_zones
from hypothesis import given
from hypothesis import strategies as st

from tickscope.formats.sink import Sink
from tickscope.model.tables import Section, Site
from tickscope.query.explorer import Explorer
from tickscope.query.frames import FrameFinder
from tickscope.store import framing
from tickscope.store.pyramid import Window

SMALL_TREE = {"leaf_weight": 20_000, "segment_zones": 700}
GAPS = [*[1, 3, 10, 40, 100] * 40, 5000, 200_000]
ALL_TRACKS = range(1, TRACKS + 1)
PLOTS, FRAME_SETS = (20, 21, 22), (30, 31)


def lanes_of(zones):
    lanes = defaultdict(list)
    for zone in zones:
        for start, end, track, path in zone["slices"]:
            lanes[track, len(path) - 1].append((start, end, zone["zone_id"]))
    return {key: sorted(slices) for key, slices in lanes.items()}


def check_zones(explorer, lanes, window, tracks=ALL_TRACKS):
    """Every slice in the window is in just one span, alone if it is wide enough to see."""
    spans = explorer.timeline.pictures["zones"](window, list(tracks)).spans
    shown = defaultdict(list)
    for span in spans[
        ["owner", "lane", "start_ns", "end_ns", "count", "id", "total", "high"]
    ].tolist():
        shown[span[:2]].append(span[2:])
    assert {track for track, _ in shown} <= set(tracks)
    for key, slices in lanes.items():
        touching = [
            each for each in slices if each[1] >= window.start_ns and each[0] <= window.end_ns
        ]
        covered = []
        for start, end, count, zone_id, total, high in shown.pop(key, []):
            members = [each for each in slices if start <= each[0] and each[1] <= end]
            lengths = [each[1] - each[0] for each in members]
            assert (count, total, high) == (len(members), sum(lengths), max(lengths))
            assert members == [(start, end, zone_id)] if count == 1 else high < 2**window.shift
            covered += members
        assert len(covered) == len(set(covered))
        assert key[0] not in tracks or set(touching) <= set(covered)
    assert not shown


def random_window(generator, length):
    span = int(math.exp(generator.uniform(0, math.log(length * 1.2))))
    start = generator.randrange(-span // 2, length)
    return Window(
        start, start + span, max((span // generator.choice([20, 300])).bit_length() - 1, 0)
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    path = tmp_path_factory.mktemp("windows") / "made.tick"
    events, zones = random_zones(3, 9000, GAPS, deepest=9)
    write_zones(path, events, 60, **SMALL_TREE)
    return path, events, zones


@given(st.randoms(use_true_random=False), st.sets(st.sampled_from(ALL_TRACKS), min_size=1))
def test_zones_at_any_zoom(made, generator, tracks):
    path, events, zones = made
    with Explorer(path) as explorer:
        window = random_window(random.Random(generator.random()), int(events["time_ns"].max()))
        check_zones(explorer, lanes_of(zones), window, tracks)


def test_a_window_reads_few_chunks_at_any_zoom(made, monkeypatch):
    path, events, _ = made
    generator, length = random.Random(0), int(events["time_ns"].max())
    for window in [
        Window(0, length, length.bit_length() - 8),
        *(Window(at, at + 50, 0) for at in generator.sample(range(length), 20)),
    ]:
        with Explorer(path) as explorer:
            replay, read = explorer.reader.replay, []
            monkeypatch.setattr(
                explorer.reader,
                "replay",
                lambda frame, replay=replay, read=read, **wanted: (
                    read.append(frame) or replay(frame, **wanted)
                ),
            )
            explorer.timeline.pictures["zones"](window, list(ALL_TRACKS))
            assert len(explorer.reader.frames(framing.ZONES)) > 140
            assert len(read) <= (0 if window.shift else 8)


def test_a_growing_trace_shows_its_open_zones(made, tmp_path):
    _, events, _ = made
    writer, generator = new_writer(tmp_path / "live.tick", **SMALL_TREE), random.Random(1)
    writer.flush()
    with Explorer(tmp_path / "live.tick") as explorer:
        for count in range(100, 4001, 100):
            writer.add_zone_events(events[count - 100 : count])
            writer.flush()
            explorer.refresh()
            lanes, length = (
                lanes_of(random_zones(3, count, GAPS, deepest=9)[1]),
                explorer.reader.end_ns,
            )
            check_zones(explorer, lanes, random_window(generator, length))
            check_zones(explorer, lanes, Window(length - 500, length, 2))
    writer.close(length)


def test_outlines_do_not_bring_back_removed_segments(made, tmp_path):
    path, events, _ = made
    data, length = path.read_bytes(), int(events["time_ns"].max())
    offsets = [segment["offset"] for segment in Explorer(path).info()["segments"]]
    for first, last in [(0, 1), (0, 3), (2, 3), (1, 4)]:
        (tmp_path / "cut.tick").write_bytes(data[: offsets[first]] + data[offsets[last] :])
        with Explorer(tmp_path / "cut.tick") as explorer:
            reader = explorer.reader
            left = sum(len(reader.replay(frame).slices) for frame in reader.frames(framing.ZONES))
            spans = explorer.timeline.pictures["zones"](
                Window(0, length, 40), list(ALL_TRACKS)
            ).spans
            assert spans["count"].sum() == left


def test_damaged_outlines_cost_nothing_but_time(made, tmp_path):
    path, events, zones = made
    data, generator = bytearray(path.read_bytes()), random.Random(2)
    for frame in Explorer(path).reader.frames(b"ZONo")[::-2]:
        data[frame.end - 1] ^= 0xFF
    (tmp_path / "hit.tick").write_bytes(data)
    with Explorer(tmp_path / "hit.tick") as explorer:
        for _ in range(20):
            check_zones(
                explorer, lanes_of(zones), random_window(generator, int(events["time_ns"].max()))
            )
        assert "damaged_chunks" in [row["kind"] for row in explorer.overview()["problems"]]


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    """Plots written by several threads, one of them rarely, and two frame sets."""
    path, generator = tmp_path_factory.mktemp("marks") / "marks.tick", random.Random(4)
    writer, points, frames, now = (
        new_writer(path, **SMALL_TREE),
        defaultdict(list),
        defaultdict(list),
        0,
    )
    for site in (*PLOTS, *FRAME_SETS):
        writer.define("sites", site, Site("plot" if site in PLOTS else "frame", f"series {site}"))
    for step in range(6000):
        before, now = now, now + generator.choice(GAPS)
        site = generator.choices(PLOTS, [100, 30, 0.2])[0]
        points[site].append((now, generator.uniform(-5, 5)))
        row = {
            "site_id": site,
            "track_id": generator.choice(ALL_TRACKS),
            "time_ns": now,
            "value": points[site][-1][1],
        }
        writer.add_rows("plots", {name: np.array([value]) for name, value in row.items()})
        site = generator.choices(FRAME_SETS, [100, 0.5])[0]
        frames[site].append(
            {"index": len(frames[site]), "start_ns": before, "dur_ns": now - before}
        )
        row = {"site_id": site, "process_id": 1, "open": 0, **frames[site][-1]}
        Sink(writer, saves=False).columns(
            "frames", **{name: [value] for name, value in row.items()}
        )
        if step % 50 == 0:
            writer.flush()
    writer.close(now)
    return Explorer(path), points, frames, now


@given(st.integers(0, 10**6), st.sampled_from(PLOTS))
def test_plots_keep_their_extremes_and_their_neighbours(marks, seed, site):
    explorer, points, _, length = marks
    window = random_window(random.Random(seed), length)
    spans, covered = explorer.timeline.pictures["plots"](window, [1 << 32 | site]).spans, 0
    for span in spans:
        if span["start_ns"] >= window.start_ns and span["end_ns"] <= window.end_ns:
            values = [
                value for time, value in points[site] if span["start_ns"] <= time <= span["end_ns"]
            ]
            assert span[["count", "low", "high", "first", "last"]].item() == (
                len(values),
                min(values),
                max(values),
                values[0],
                values[-1],
            )
        covered += span["count"]
    assert covered >= sum(window.start_ns <= time <= window.end_ns for time, _ in points[site])
    corners = {*spans[["start_ns", "first"]].tolist(), *spans[["end_ns", "last"]].tolist()}
    before = [point for point in points[site] if point[0] < window.start_ns - 2**window.shift][-1:]
    after = [point for point in points[site] if point[0] > window.end_ns + 2**window.shift][:1]
    assert all(any(point[0] <= time < window.start_ns for time, _ in corners) for point in before)
    assert all(any(window.end_ns < time <= point[0] for time, _ in corners) for point in after)
    assert corners <= set(points[site])


@given(st.floats(-0.1, 1.1), st.sampled_from(FRAME_SETS))
def test_finding_frames(marks, share, site):
    explorer, _, frames, length = marks
    finder, frames = FrameFinder(explorer.lookups, explorer.timeline, 1 << 32 | site), frames[site]
    time, index = int(share * length), abs(int(share * len(frames)))
    assert finder.after(time) == next((each for each in frames if each["start_ns"] > time), None)
    assert finder.before(time) == next(
        (each for each in frames[::-1] if each["start_ns"] < time), None
    )
    assert finder.numbered(index) == (frames[index] if index < len(frames) else None)
    assert finder.slowest() == max(frames, key=lambda each: each["dur_ns"])


@given(st.integers(0, 10**6))
def test_a_bar_of_the_frame_graph_is_its_slowest_frame(marks, seed):
    explorer, _, frames, length = marks
    window, frames = random_window(random.Random(seed), length), frames[FRAME_SETS[0]]
    spans = explorer.timeline.pictures["frames"](window, [1 << 32 | FRAME_SETS[0]]).spans
    ends = [(each["start_ns"], each["start_ns"] + each["dur_ns"]) for each in frames]
    assert spans["count"].sum() >= sum(
        end >= window.start_ns and start <= window.end_ns for start, end in ends
    )
    for span in spans[:: len(spans) // 10 + 1]:
        members = [
            each
            for each, (start, end) in zip(frames, ends, strict=True)
            if span["start_ns"] <= start and end <= span["end_ns"]
        ]
        assert (span["count"], span["high"]) == (
            len(members),
            max(each["dur_ns"] for each in members),
        )
        assert frames[span["id"]] == {
            "index": span["id"],
            "start_ns": span["peak_ns"],
            "dur_ns": span["high"],
        }


def test_sections_keep_their_lanes_as_they_come_and_end(tmp_path):
    writer = new_writer(tmp_path / "live.tick")
    writer.flush()
    steps = [(1, 0, None), (2, 10, None), (2, 10, 20), (3, 30, 40), (1, 0, 50), (4, 60, 70)]
    with Explorer(tmp_path / "live.tick") as explorer:
        for key, start, end in steps:
            writer.define("sections", key, Section(1, f"section {key}", start, end, end is None))
            writer.flush()
            explorer.refresh()
            spans = explorer.timeline.pictures["sections"](Window(0, 99, 0), [1]).spans
            assert spans["flags"][spans["id"] == key].tolist() == [end is None]
        assert spans[["id", "lane", "start_ns", "end_ns"]].tolist() == [
            (1, 0, 0, 50),
            (4, 0, 60, 70),
            (2, 1, 10, 20),
            (3, 1, 30, 40),
        ]
    writer.close(70)
