"""Questions about the scheduler, against states that are counted nanosecond by nanosecond."""

import random

import numpy as np
import pytest
from builders import TRACKS, new_writer, random_zones

import tickscope
from tickscope.formats.sink import Sink
from tickscope.model.tables import Track
from tickscope.model.thread_states import BLOCKED, PREEMPTED, READY, RUNNING, STATES, UNKNOWN
from tickscope.query.explorer import Explorer
from tickscope.query.scheduler.moments import ThreadMoment
from tickscope.query.scheduler.states import state_intervals, state_totals
from tickscope.store import zone_layout
from tickscope.store.pyramid import Window

LENGTH, MS = 6000, 1_000_000
THREADS = range(1, TRACKS + 1)


def write_states(writer, chance, *, has_gaps):
    """Returns each track's state at each nanosecond. Track n runs on CPU n."""
    states, rows, sink = np.zeros((TRACKS + 1, LENGTH), int), [], Sink(writer)
    for track in THREADS:
        start, state = 0, UNKNOWN
        while start < LENGTH:
            end = min(start + chance.choice([1, 3, 20, 20, 40, 300]), LENGTH)
            choices = [RUNNING] * 3 + [PREEMPTED, READY, BLOCKED] + [UNKNOWN] * has_gaps
            states[track, start:end] = state = chance.choice(choices)
            rows.append((end, track, start, state))
            start = end
    for end, track, start, state in sorted(rows):
        if state == RUNNING:
            sink.row("cpu_slices", track, track, start, end - start)
        elif state:
            sink.row("off_cpu", track, start, end - start, state)
        if chance.random() < 0.06:
            sink.hand_over()
            writer.flush()
    sink.hand_over()
    return states


@pytest.fixture(params=range(3))
def made(request, tmp_path):
    chance, writer = random.Random(request.param), new_writer(tmp_path / "t", leaf_weight=20_000)
    states = write_states(writer, chance, has_gaps=True)
    writer.close(LENGTH)
    with Explorer(tmp_path / "t") as explorer:
        yield explorer, states, chance


def test_totals_and_intervals_of_any_stretches(made):
    explorer, states, chance = made
    asked = [(chance.choice(THREADS), *sorted(chance.sample(range(LENGTH), 2))) for _ in range(80)]
    asked += [(1, 5, 5), (2, 0, LENGTH)]
    totals = state_totals(explorer.lookups, *np.array(asked).T)
    painted = np.zeros((len(asked), LENGTH), int)
    for batch in state_intervals(explorer.lookups, *np.array(asked).T):
        for place, start, end, state in zip(*batch, strict=True):
            painted[place, start:end] += state
    for place, (track, start, end) in enumerate(asked):
        counts = np.bincount(states[track, start:end], minlength=len(STATES))
        expected = counts[RUNNING], counts[PREEMPTED] + counts[READY], counts[BLOCKED], counts[0]
        assert [column[place] for column in totals] == [*expected, False]
        assert (painted[place, start:end] == states[track, start:end]).all()
        assert painted[place].sum() == states[track, start:end].sum()


def test_a_moment_joins_the_pieces_of_its_stretch(made):
    explorer, states, chance = made
    for _ in range(25):
        track, time = chance.choice(THREADS), chance.randrange(LENGTH)
        found = ThreadMoment(explorer.lookups, explorer.timeline.pyramids, track, time).describe()
        edges = [0, *np.flatnonzero(np.diff(states[track])) + 1, LENGTH]
        place = np.searchsorted(edges, time, "right")
        assert found["state"] == STATES[states[track, time]]
        if states[track, time]:
            assert [found["start_ns"], found["end_ns"]] == edges[place - 1 : place + 1]


@pytest.mark.parametrize("shift", [0, 5, 10])
def test_pictures_keep_the_totals_at_any_zoom(made, shift):
    explorer, states, _ = made
    pictures, window = explorer.timeline.pictures, Window(0, LENGTH, shift)
    strips, cores = (pictures[name](window, THREADS).spans for name in ("states", "cores"))
    for track in THREADS:
        own, counts = strips[strips["owner"] == track], np.bincount(states[track])
        assert np.bincount(own["lane"], own["total"])[1:].tolist() == counts[1:].tolist()
        assert cores["total"][cores["owner"] == track].sum() == counts[RUNNING]
    load = pictures["load"](window, [0]).spans
    assert load["total"].sum() == pytest.approx((states == RUNNING).sum())


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_zones_cpu_time_is_right_or_null(tmp_path, has_gaps):
    events, zones = random_zones(1, 600, gaps=(1, 3, 20))
    writer = new_writer(tmp_path / "t")
    states = write_states(writer, random.Random(2), has_gaps=has_gaps)
    assert events["time_ns"][-1] < LENGTH
    writer.add_zone_events(events)
    writer.close(int(events["time_ns"][-1]))
    with tickscope.open(tmp_path / "t") as trace:
        rows = {row["zone_id"]: row for row in trace.table("zones")}
    known = 0
    for zone in zones:
        found, pieces = rows[zone["zone_id"]]["cpu_ns"], zone["slices"]
        if len({track for _, _, track, _ in pieces}) > 1:
            continue  # only the first thread of a generator is on record
        met = np.concatenate([states[track, start:end] for start, end, track, _ in pieces])
        if zone["dur_ns"] == zone["run_ns"] and UNKNOWN not in met:
            assert found == (met == RUNNING).sum()
            known += 1
        elif found is not None:
            assert abs(found - (met == RUNNING).sum()) <= zone["run_ns"] / 100
    assert known > 100


def with_one_zone(tmp_path, track, start, end):
    writer = new_writer(tmp_path / "t")
    events = [(start, 0, track, zone_layout.BEGIN + 1), (end, 0, track, zone_layout.END)]
    writer.define("tracks", 9, Track(1, "fiber", "fiber"))
    writer.add_zone_events(np.array(events, zone_layout.EVENT))
    return Sink(writer)


def cpu_time(sink, tmp_path):
    sink.close()
    with tickscope.open(tmp_path / "t") as trace:
        (found,) = trace.table("zones")["cpu_ns"]
    return found


def test_a_fibers_zone_sums_its_turns_on_each_thread(tmp_path):
    sink = with_one_zone(tmp_path, 9, 100, 900)
    sink.row("turns", 9, 1, 50, 250)
    sink.row("turns", 9, 2, 600, 400)
    sink.row("cpu_slices", 0, 1, 0, 1000)
    sink.row("off_cpu", 2, 0, 850, PREEMPTED)
    sink.row("cpu_slices", 1, 2, 850, 150)
    assert cpu_time(sink, tmp_path) == 200 + 50


@pytest.mark.parametrize(("end", "expected"), [(305 * MS, 60 * MS), (50 * MS, None)])
def test_coarse_times_serve_only_long_zones(tmp_path, end, expected):
    sink = with_one_zone(tmp_path, 1, 5 * MS, end)
    for start in range(0, 400 * MS, 10 * MS):
        sink.row("cpu_times", 1, start, 10 * MS, 2 * MS, MS)
    assert cpu_time(sink, tmp_path) == expected
