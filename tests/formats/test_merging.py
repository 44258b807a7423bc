"""Merging and cropping, against rows that were worked out one by one."""

import sys
from collections import Counter

import numpy as np
import pytest
from builders import TRACKS, checked, new_writer, random_zones
from hypothesis import given
from hypothesis import strategies as st
from support import shared

import tickscope as ts
from tickscope.formats.merging.merge import Crop, merge
from tickscope.formats.opening import explore
from tickscope.model.tables import COLUMNS, VALUE_TYPES, Site
from tickscope.store.columns import Texts
from tickscope.store.writer import TraceWriter

LENGTH = 50_000


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Each zone has its own id as an attribute, by which its copy is known."""
    path = tmp_path_factory.mktemp("merging") / "made.tick"
    events, zones = random_zones(6, 1500, (1, 10, 100), deepest=6)
    writer = new_writer(path, segment_zones=150, leaf_weight=20_000)
    writer.define("sites", 99, Site("key", "was"))
    for piece in np.array_split(events, 30):
        writer.add_zone_events(piece)
        writer.flush()
    ids, ones = np.arange(len(zones)), np.ones(len(zones), int)
    columns = {
        "zone_id": ids,
        "site_id": 99 * ones,
        "track_id": ones,
        "type": VALUE_TYPES.index("int") * ones,
        "bits": ids,
    }
    writer.add_rows("attributes", columns | {"text": Texts.of([""] * len(zones))})
    writer.close(int(events["time_ns"].max()))
    return path, zones


def merged(output, paths, crop):
    output.unlink(missing_ok=True)
    with TraceWriter.create(str(output)) as writer:
        merge([explore(str(path)) for path in paths], crop, writer)
    with ts.open(output) as trace:
        return {name: list(trace.table(name)) for name in COLUMNS}


def some(rows, columns):
    return Counter(str([row[name] for name in columns.split()]) for row in rows)


@given(st.integers(0, LENGTH), st.integers(0, LENGTH), st.sets(st.integers(1, TRACKS), min_size=1))
def test_a_crop_keeps_just_what_ran_inside_it(made, start, length, tracks):
    path, zones = made
    end, crop = (
        start + length,
        Crop(start, start + length, tracks=[f"track {track}" for track in tracks]),
    )
    found, expected = merged(path.with_name("crop.tick"), [path], crop), {}
    for zone in zones:
        inside = [
            min(last, end) - max(first, start)
            for first, last, track, _ in zone["slices"]
            if track in tracks and first <= end and last >= start
        ]
        if inside:
            expected[zone["zone_id"]] = (zone["name"], sum(inside))
    was = {row["zone_id"]: row["value"] for row in found["attributes"]}
    copies = {was[row["zone_id"]]: row for row in found["zones"]}
    # One that is still suspended at the very end is there to be marked open, and never runs.
    assert {
        key: (row["name"], row["run_ns"])
        for key, row in copies.items()
        if key in expected or not row["open"]
    } == expected
    for key, row in copies.items():
        zone = zones[key]
        if len(zone["slices"]) == 1 and not zone["open"] and key in expected:
            assert (row["start_ns"], row["open"]) == (
                max(zone["start_ns"] - start, 0),
                zone["start_ns"] + zone["dur_ns"] > end,
            )


def test_a_trace_without_its_first_segments_or_its_end_is_copied_whole(made, tmp_path):
    path, _ = made
    data, segments = path.read_bytes(), ts.open(path).info()["segments"]
    (tmp_path / "cut.tick").write_bytes(
        data[:16] + data[segments[2]["offset"] : segments[-1]["offset"]]
    )
    rows = [
        row
        for row in ts.open(tmp_path / "cut.tick").table("zones")
        if row["run_ns"] == row["dur_ns"]
    ]
    found = merged(tmp_path / "copy.tick", [tmp_path / "cut.tick"], Crop(end_ns=2**61))
    assert not some(rows, "name track start_ns dur_ns open") - some(
        found["zones"], "name track start_ns dur_ns open"
    )

    (tmp_path / "gap.tick").write_bytes(
        data[: segments[1]["offset"]] + data[segments[2]["offset"] :]
    )
    with pytest.raises(ts.TickscopeError, match="lost zones in its middle"):
        merged(tmp_path / "copy.tick", [tmp_path / "gap.tick"], Crop())


def test_merging_keeps_every_table_of_every_input(made, tmp_path):
    path, zones = made
    captures = shared("tracy/captures/0.1[34].*/everything.tracy") + shared(
        "tracy/captures/*/*-sampled.tracy"
    )
    found = merged(tmp_path / "all.tick", [path, *captures], Crop())
    assert checked(found["zones"][: len(zones)]) == checked(zones)
    inputs = [ts.open(each) for each in (path, *captures)]
    for table, columns in COLUMNS.items():
        # Ids change, and times are held inside their own trace.
        plain = " ".join(
            name
            for name in columns
            if not name.endswith("_id") and (table, name) != ("processes", "end_ns")
        )
        if table != "problems":
            assert some(found[table], plain) == sum(
                (some(each.table(table), plain) for each in inputs), Counter()
            ), table
    stacks = {row["stack_id"]: row["function"] for row in found["stack_frames"]}
    assert (
        len(
            {row["stack_id"] for row in found["zones"] if row["name"] == "with stack"} & set(stacks)
        )
        == 15
    )
    assert {row["kind"] for row in found["problems"]} == {"unaligned", "untimed_samples"}


def test_recordings_of_one_machine_are_aligned_by_its_clock(work):
    work.app("""
        import time
        with ts.record(sys.argv[1]):
            before = time.monotonic_ns(); ts.message(str(before)); print(time.monotonic_ns() - before)
            with ts.zone("shared"): pass
    """)
    slack = sum(
        int(work.call([sys.executable, "app.py", name]).stdout) for name in ("a.tick", "b.tick")
    )
    assert work.cli("convert", "b.tick", "a.tick", "both.tick").returncode == 0
    both = work.read("both.tick")
    first, second = (int(row["text"]) - row["time_ns"] for row in both.rows("messages"))
    assert abs(first - second) < slack + 200_000
    assert (both.problems, both.counts, len(both.rows("processes"))) == ({}, {"shared": 2}, 2)
    assert work.cli("csvexport", "-f", "shared", "both.tick").stdout.count("\n") == 2


def test_cropping_by_frame_process_and_track(work):
    (capture,) = shared("tracy/captures/0.14.0/everything.tracy")
    process = work.cli(
        "convert",
        capture,
        "hitch.tick",
        "--frames",
        "12-13",
        "--track",
        "Main thread",
        "--process",
        "every",
    )
    assert process.returncode == 0, process.stderr
    hitch = work.read("hitch.tick")
    frames = [row for row in hitch.rows("frames") if row["set"] == "main"]
    assert ([row["index"] for row in frames], frames[0]["start_ns"]) == ([12, 13], 0)
    assert hitch.trace.info()["duration_ns"] == sum(row["dur_ns"] for row in frames)
    assert (hitch.counts, hitch.rows("allocations")) == ({"frame work": 2}, [])
    for flags, words in [
        (["--frames", "90"], "no frame 90 among the 20"),
        (["--frames", "9-2"], "like 120 or 120-130"),
        (["--start", "9h"], "nothing lies in that range"),
        (["--process", "1"], "no process or track matches"),
    ]:
        process = work.cli("convert", capture, "none.json", *flags)
        assert (
            process.returncode,
            words in process.stderr,
            (work.folder / "none.json").exists(),
        ) == (2, True, False)
