"""Files that we write: stock's rules hold in them, and our reader gets the trace back."""

import random
from collections import Counter

import numpy as np
import pytest
from builders import SITES, new_writer, random_zones, write_zones
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared
from tracy_rules import Checked

import tickscope as ts
from tickscope.formats import opening
from tickscope.formats.sink import Sink
from tickscope.formats.tracy_file import versions, writer
from tickscope.formats.tracy_file.writing import locations, pool, sorter, threads, zones
from tickscope.model.tables import Process, Site, StackFrame, Track
from tickscope.store.zone_layout import BEGIN, END, EVENT

KEPT = {
    "zones": "name label function file line track depth start_ns dur_ns text value open color",
    "frames": "set index start_ns dur_ns open",
    "plots": "name time_ns value format step fill color",
    "messages": "text track time_ns color",
    "samples": "track time_ns weight_ns state stack",
    "waits": "name track holder start_ns dur_ns",
    "cpu_slices": "cpu track start_ns dur_ns",
    "allocations": "pool address size alloc_ns free_ns stack",
    "gpu_zones": "name context start_ns dur_ns cpu_start_ns",
    "lock_events": "name event track time_ns",
    "images": "time_ns width height flipped",
    "hardware_samples": "event address time_ns",
    "processes": "pid name cause end_ns",
    "tracks": "name kind",
}


def rows(trace, table, columns):
    return [tuple(row[name] for name in columns.split()) for row in trace.table(table)]


def written(path, release="0.11"):
    """The trace that comes back, and what was lost."""
    output = path.with_suffix(".out.tracy")
    with opening.explore(str(path)) as trace:
        lost = writer.write(trace, str(output), version=versions.WRITTEN[release])
    assert Checked(output).version == versions.WRITTEN[release]
    return ts.open(output), lost


@pytest.fixture
def sink(tmp_path):
    return Sink(new_writer(tmp_path / "made.tick"), SITES + 1)


def closed(sink, tmp_path, release="0.11"):
    sink.close()
    return written(tmp_path / "made.tick", release)


def add_calls(sink, calls):
    """Each is a track, a site and a start, and lasts 1 ns."""
    events = [
        event
        for track, site, start in calls
        for event in ((start, 0, track, BEGIN + site), (start + 1, 0, track, END))
    ]
    sink.zone_events(np.array(events, EVENT))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 600), st.integers(20, 400), st.booleans())
def test_any_zones_come_back_as_their_slices(tmp_path_factory, seed, count, batch, is_cut):
    path = tmp_path_factory.mktemp("zones") / "made.tick"
    events, truth = random_zones(seed, count)
    if is_cut:
        with new_writer(path) as unfinished:
            unfinished.add_zone_events(events)
            unfinished.flush()
    else:
        write_zones(path, events, batch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zones, "MOST_HELD", 500)
        back, lost = written(path)
    found = {row["zone_id"]: row for row in back.table("zones")}

    def path_of(row):
        return (*path_of(found[row["parent_id"]]), row["name"]) if row["depth"] else (row["name"],)

    slices = [each for zone in truth for each in zone["slices"]]
    assert Counter(
        (row["start_ns"], row["start_ns"] + row["dur_ns"], row["track"], path_of(row))
        for row in found.values()
    ) == Counter((start, end, f"track {track}", path) for start, end, track, path in slices)
    assert lost.get("suspensions, which split their zones", 0) == (events["code"] == 2).sum()


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), max_size=40), max_size=8))
def test_the_sorter_is_a_stable_sort(batches):
    given_rows, sorted_rows = [row for batch in batches for row in batch], sorter.Sorter()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorter, "RUN_ROWS", 10)
        patch.setattr(sorter, "BLOCK_ROWS", 2)
        for batch in batches:
            groups, times = np.array(batch, np.int64).reshape(-1, 2).T
            sorted_rows.add(groups, times, twice=2 * times)
        found = [
            (group, twice // 2, serial)
            for group in sorted_rows.groups()
            for batch in sorted_rows.read(group)
            for twice, serial in zip(batch["twice"], batch["serial"], strict=True)
        ]
    assert found == sorted((*row, serial) for serial, row in enumerate(given_rows))


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("0.11.1/everything", "0.12"),
        ("0.12.2/everything", "0.13"),
        ("0.13.1/everything-sampled", "0.11"),
        ("0.14.0/everything", "0.14"),
    ],
)
def test_a_real_capture_comes_back_from_a_trace(tmp_path, name, release):
    (capture,) = shared(f"tracy/captures/{name}.tracy")
    (link := tmp_path / "in.tracy").symlink_to(capture)
    (back, lost), truth = written(link, release), ts.open(capture)
    assert lost == {}
    for table, columns in KEPT.items():
        columns += " level" * (table == "messages")
        assert Counter(map(str, rows(back, table, columns))) == Counter(
            map(str, rows(truth, table, columns))
        ), table
    symbol = "name address size file line image inlined"
    assert set(rows(back, "symbols", symbol)) >= set(rows(truth, "symbols", symbol))
    for key in ("app_info", "started", "host", "system", "cpus"):
        assert back.info()[key] == truth.info()[key]
    before, after = Checked(capture), Checked(tmp_path / "in.out.tracy")
    assert (after.code, after.sources) == (before.code, before.sources)


def test_a_python_program_and_its_child_stay_apart(work):
    source = """
        def work():
            ts.frame()
            with ts.section("phase"), ts.zone("step", color=0x123456) as zone:
                zone.text("a\\0b"); zone.label("mine"); zone.value(255); zone.set(n=2.5, ok=True)
                zone.color(0xFF8800); spend(5)
            ts.frame(); ts.plot("level", 1.5); ts.plot("level", float("inf"))
            ts.message("careful", level="warning"); ts.frame(); ts.frame("other"); ts.frame("other")
        work()
        if not os.fork():
            work(); os._exit(0)
        os.wait()
    """
    first, second = (
        f"app.py[{row['pid']}]/"
        for row in work.run(source, "--disable=gc,imports", exact=True).rows("processes")
    )
    process = work.cli("convert", work.output, "old.tracy")
    for words in ("levels of messages (2)", "sections (2)", "not finite (2)", "version 0.14 keeps"):
        assert words in process.stderr
    assert (
        "def work" in Checked(work.folder / "old.tracy").sources[f"{work.folder}/app.py"].decode()
    )

    back, lost = written(work.output, "0.14")
    assert lost == {"plot values that are not finite": 2, "flows": 1}
    assert sorted(rows(back, "zones", "track name label text value color dur_ns")) == sorted(
        (
            each + "MainThread",
            "step",
            "mine",
            "a\\x00b\n255 [0xff]\nn: 2.5\nok: True",
            255,
            0xFF8800,
            5,
        )
        for each in (first, second)
    )
    assert set(rows(back, "plots", "name value")) == {
        (first + "level", 1.5),
        (second + "level", 1.5),
    }
    assert {name for (name,) in rows(back, "frames", "set")} == {
        "main",
        first + "other",
        second + "main",
        second + "other",
    }
    assert set(rows(back, "sections", "name dur_ns")) == {
        (first + "phase", 5),
        (second + "phase", 5),
    }
    assert rows(back, "messages", "text level") == [("careful", "warning")] * 2


def test_zones_keep_their_names_when_locations_run_out(sink, tmp_path, monkeypatch):
    monkeypatch.setattr(locations, "PER_TABLE", 4)
    calls = [(1, site) for site in range(1, SITES + 1) for _ in range(site)]
    add_calls(sink, [(*call, 10 * place) for place, call in enumerate(calls)])
    sink.row("attributes", 0, sink.site(Site("builtin_key", "label")), 1, 4, 0, "first")
    back, lost = closed(sink, tmp_path)
    assert Counter(rows(back, "zones", "name label")) == {
        ("<other locations>", "site 1: first"): 1,
        **{("<other locations>", f"site {site}"): site for site in range(2, 6)},
        **{(f"site {site}", None): site for site in range(6, SITES + 1)},
    }
    assert lost == {"source locations beyond 7, whose zones keep names": 5}


def test_what_is_past_a_limit_is_counted(sink, tmp_path, monkeypatch):
    for module in (threads, zones):
        monkeypatch.setattr(module, "SHARED_PLACE", 3)
    monkeypatch.setattr(zones, "DEEPEST", 2)
    monkeypatch.setattr(pool, "KEPT_FOR_NAMES", pool.MOST_STRINGS - 20)
    sink.writer.define("processes", 1, Process(77, name="é" * 600))
    nested = [(time, 0, 2, BEGIN + 1 if time < 3 else END) for time in range(6)]
    sink.zone_events(np.array(nested, EVENT))
    add_calls(sink, [(1, 1, 7), (3, 1, 7), (4, 1, 7), (1, 1, 2**47 - 1), (1, 1, 2**47 + 5)])
    for time in [*range(30), 2**47]:
        sink.row("messages", 0, 4, time, 0, f"text {time}")
    site = sink.site(Site("pool", "default"))
    sink.row("allocations", 0, site, 1, 0x7F << 56 | 16, 8, 1, 0, 0)
    sink.row("allocations", 1, site, 1, 32, 2**47, 1, 0, 0)
    sink.row("flows", site, 1, 0, 2, 1)
    sink.row("waits", site, 1, 2, 0, 1)
    sink.row("samples", 1, 0, 10, 0, 0)
    back, lost = closed(sink, tmp_path)
    texts = rows(back, "messages", "text track")
    assert (len(texts), texts[0]) == (30, ("text 0", "other threads"))
    assert lost == {
        "threads beyond 2, which share one": 2,
        "zones of threads that share one": 2,
        "zones over 2 deep": 1,
        "events after 39 hours": 2,
        "texts beyond the most that it takes": texts.count(("", "other threads")),
        "the ends of long names of programs and hosts": 2,
        "allocations of 128 TiB or more": 1,
        "the top bytes of addresses": 1,
        "samples without a stack": 1,
        "flows": 1,
        "waits": 1,
    }
    assert sorted(rows(back, "zones", "start_ns open")) == [
        (0, False),
        (1, False),
        (7, False),
        (2**47 - 1, True),
    ]


def test_texts_of_any_number_and_length_come_back(sink, tmp_path):
    texts = [f"text {number}" * (30_000 if number == 5000 else 1) for number in range(10_000)]
    for time, text in enumerate(texts):
        sink.row("messages", 0, 1, time, 0, text)
    back, _ = closed(sink, tmp_path)
    assert rows(back, "messages", "text track") == [(text, "track 1") for text in texts]


def test_lock_events_are_made_to_follow_each_other(sink, tmp_path):
    lock = sink.site(Site("lock", "mine", "std::mutex lock"))
    for track, time, event in [(1, 5, 2), (1, 6, 1), (2, 8, 2)]:
        sink.row("lock_events", lock, track, time, event, 0)
    for track in range(10, 75):
        sink.writer.define("tracks", track, Track(1, "same name", tid=5))
        sink.row("lock_events", lock, track, track, 3, 1)
    back, lost = closed(sink, tmp_path)
    events = rows(back, "lock_events", "name time_ns event")
    assert events[:3] == [("mine", 6, "wait"), ("mine", 6, "obtain"), ("mine", 8, "release")]
    assert len(set(rows(back, "lock_events", "track_id"))) == 64
    assert lost == {
        "releases of locks that were not obtained": 1,
        "events of a lock's threads beyond 64": 3,
    }


def test_rows_of_every_kind_may_come_in_any_order(sink, tmp_path):
    sink.writer.define("processes", 1, Process(77, name="made up", cause="crashed: SIGSEGV at 0"))
    sink.writer.define("tracks", 5, Track(1, "card", "gpu"))
    sink.writer.define("tracks", 6, Track(0, "init: idle", "external"))
    frames = [("main", 16), ("again", 32), ("again", 32), ("inlined", 32), ("python", None)]
    for key, (function, address) in enumerate(frames, 1):
        sink.writer.define("stack_frames", key, StackFrame(key - 1, function, address=address))
    main, spans, plot, heap, fatal = (
        sink.site(Site(kind, name, level=level))
        for kind, name, level in [
            ("frame", "main", None),
            ("frame", "spans", None),
            ("plot", "level", None),
            ("pool", "heap", None),
            ("message", "", "fatal"),
        ]
    )
    sink.row("messages", fatal, 2, 95, 5, "SIGSEGV\nat 0")
    for step in random.Random(0).sample(range(1, 9), 8):
        time, track = 10 * step, 1 + step % 2
        sink.row("frames", main, 1, step - 1, time, 10, 0)
        sink.row("frames", spans, 1, step - 1, time, 20 if step == 8 else 4, step == 8)
        sink.row("images", 1, time, 4, 4, step % 2, bytes([step]) * 8)
        sink.row("plots", plot, track, time, step / 2)
        sink.row("messages", 0, track, time, 0, f"text {step}")
        sink.row("samples", track, time, 7 * (step > 1), step == 1, 1 + step % 5)
        sink.row("cpu_slices", step % 3, (1, 2, 6)[step % 3], time, 5, 2, 100, 0, 0)
        sink.row("allocations", step, heap, track, 64, step, time, 3, 0)
        sink.row("gpu_zones", step, 1, 5, time, 15 if step % 2 else 2, 1 - step % 2, 1, 0)
        sink.row("hardware_samples", 1, time, -(step % 2) - 1, step % 3)
        if step < 8:
            sink.row("frees", step, time + 5, 2, 0)
            sink.row("gpu_times", step, time + 1, 12 if step % 2 else 1)
        sink.hand_over()
        sink.writer.flush()
    sink.end_ns = 100
    (back, lost), truth = closed(sink, tmp_path), ts.open(tmp_path / "made.tick")
    assert lost == {}
    for table in KEPT.keys() - {"tracks", "processes"}:
        assert Counter(map(str, rows(back, table, KEPT[table]))) == Counter(
            map(str, rows(truth, table, KEPT[table]))
        ), table
    assert rows(back, "processes", "cause") == [("crashed: SIGSEGV at 0",)]
    assert {name for (name,) in rows(back, "symbols", "name")} == set(dict(frames))


def test_frames_do_not_overlap_or_share_an_image(sink, tmp_path):
    for name, start, length in [("main", 5, 10), ("spans", 0, 9), ("spans", 4, 1)]:
        sink.row("frames", sink.site(Site("frame", name)), 1, 0, start, length, 0)
    for time, width in [(6, 4), (7, 4), (20, 3)]:
        sink.row("images", 1, time, width, 4, 0, bytes(width * 2))
    back, lost = closed(sink, tmp_path)
    assert rows(back, "frames", "set start_ns dur_ns") == [
        ("main", 5, 10),
        ("spans", 0, 4),
        ("spans", 4, 1),
    ]
    assert lost == {
        "ends of frames that overlap the next": 1,
        "images without a frame of their own": 1,
        "images of sizes that DXT1 lacks": 1,
    }


def test_a_trace_that_lost_chunks_still_gives_a_sound_file(tmp_path):
    path = tmp_path / "made.tick"
    write_zones(path, random_zones(5, 3000)[0], 100)
    with opening.explore(str(path)) as trace:
        chunks, whole = trace.reader.frames(b"ZONE"), trace.info()["counts"]["zones"]
    data = bytearray(path.read_bytes())
    for chunk in chunks[3::4]:
        data[chunk.end - 9] ^= 0xFF
    path.write_bytes(data)
    back, _ = written(path)
    assert whole / 2 < back.info()["counts"]["zones"] < whole
    assert "repaired_times" not in dict(rows(back, "problems", "kind count"))
