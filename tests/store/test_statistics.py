import math
import statistics

import pytest
from builders import random_zones, write_zones
from hypothesis import given
from hypothesis import strategies as st

import tickscope as ts
from tickscope.model.errors import OptionError
from tickscope.model.units import format_duration, parse_duration, parse_size
from tickscope.store.reader import TraceReader


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    path = tmp_path_factory.mktemp("statistics") / "made.tick"
    events, zones = random_zones(9, 12_000)
    write_zones(path, events, 200, segment_zones=250)
    return path, zones, int(events["time_ns"].max())


@given(
    st.sampled_from([None, "site 1", "SITE*2"]),
    st.sampled_from([None, "track 2", "ack"]),
    st.none() | st.floats(0, 0.5),
    st.none() | st.floats(0.5, 1),
    st.booleans(),
)
def test_statistics_equal_those_of_the_rows(made, name, track, start, end, exact):
    path, zones, length = made
    start, end = (None if share is None else int(share * length) for share in (start, end))
    names = {"site 1": {"site 1", "site 10", "site 11", "site 12"}, "SITE*2": {"site 2", "site 12"}}
    by_name = {}
    for zone in zones:
        inside = (start or 0) <= zone["start_ns"] and zone["start_ns"] + zone["dur_ns"] <= (
            end or length
        )
        if inside and (not name or zone["name"] in names[name]) and (track or "") in zone["track"]:
            by_name.setdefault(zone["name"], []).append(zone)

    rows = ts.open(path).stats(name=name, track=track, start=start, end=end, exact=exact)["zones"]
    assert {row["name"] for row in rows} == set(by_name)
    for row in rows:
        calls = by_name[row["name"]]
        durations = sorted(call["dur_ns"] for call in calls)
        assert (row["count"], row["total_ns"]) == (len(calls), sum(durations))
        assert (row["min_ns"], row["max_ns"]) == (durations[0], durations[-1])
        for key in ("self_ns", "run_ns", "open"):
            assert row[key] == sum(call[key] for call in calls)
        assert row["nonrecursive_ns"] == sum(
            call["dur_ns"] for call in calls if not call["recursive"]
        )
        assert row["mean_ns"] == pytest.approx(statistics.fmean(durations))
        assert row["std_ns"] == pytest.approx(statistics.pstdev(durations))
        for percent in (50, 90, 99):
            true = durations[math.ceil(len(calls) * percent / 100) - 1]
            assert abs(row[f"p{percent}_ns"] - true) <= (0 if exact else true / 100)


def test_a_whole_trace_is_answered_by_one_summary(made, monkeypatch):
    read, summary = [], TraceReader.summary
    monkeypatch.setattr(
        TraceReader, "summary", lambda self, frame: read.append(frame) or summary(self, frame)
    )
    monkeypatch.delattr(TraceReader, "zone_rows")
    trace = ts.open(made[0])
    assert sum(row["count"] for row in trace.stats()["zones"]) == len(made[1])
    assert [frame.rows for frame in read] == [len(trace.info()["segments"])]
    assert read[0].rows > 16


def test_units():
    durations = [5, "5", "1.5us", "20 \N{MICRO SIGN}s", "2MS", ".5s", "30.000000001d"]
    assert [parse_duration(text, "it") for text in durations] == [
        *(5, 5, 1500, 20_000, 2_000_000, 500_000_000, 2_592_000_000_086_400)
    ]
    assert [parse_size(text, "it") for text in ("800kB", "1.5M", "2GiB")] == [
        800_000,
        1_500_000,
        2 << 30,
    ]
    assert [format_duration(ns) for ns in (0, 999, 1000, 999_999, 9e10)] == [
        *("0 ns", "999 ns", "1.00 us", "1.00 ms", "1.50 min")
    ]


@pytest.mark.parametrize(
    "text", ["", "s", "1.5", "-1s", "1,5s", "1.2.3s", "nan", "9" * 30, "9" * 5000, 1.5, True]
)
def test_ambiguous_durations_are_refused(text):
    with pytest.raises(OptionError, match="such as"):
        parse_duration(text, "it")
