"""The ring, its excerpts and the rules for snapshots, in one process and on a made-up clock."""

import os
import random
from collections import Counter

import numpy as np
import pytest
from builders import new_writer, random_zones, write_zones
from support import wait_until

import tickscope as ts
from tickscope.collector.flight.excerpts import Recent
from tickscope.collector.flight.ring import Ring
from tickscope.collector.flight.shelf import Shelf
from tickscope.collector.flight.triggers import Triggers
from tickscope.collector.site_journal import SiteJournal
from tickscope.formats.merging.merge import Crop, merge
from tickscope.model.errors import OptionError
from tickscope.model.flight import snapshot_path
from tickscope.model.options import make_options
from tickscope.model.tables import Process, Site, StackFrame, Track
from tickscope.query.explorer import Explorer
from tickscope.recorder.sites import plain_options
from tickscope.store import sweep
from tickscope.store.log import StoppedError
from tickscope.store.writer import TraceWriter

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def settle(ring, now_ns, needed_ns):
    ring.step(now_ns, needed_ns)
    wait_until(lambda: ring._trim is None or ring.step(now_ns, needed_ns))


def zones_of(path):
    fields = ("name", "track", "start_ns", "dur_ns", "run_ns", "depth", "open")
    with ts.open(path) as trace:
        return Counter(tuple(row[name] for name in fields) for row in trace.table("zones"))


def frames(first, count, dur_ns=10):
    numbers = np.arange(first, first + count)
    same = {"site_id": 100, "process_id": 1, "dur_ns": dur_ns, "open": 0, "marker_id": 1}
    columns = {name: np.full(count, value) for name, value in same.items()}
    return {**columns, "index": numbers, "start_ns": numbers * dur_ns}


@pytest.mark.parametrize("seed", range(3))
def test_an_excerpt_of_the_ring_is_a_crop_of_everything(tmp_path, seed):
    events, chance = random_zones(seed, 1500, gaps=(1, 100, 5000))[0], random.Random(seed)
    write_zones(tmp_path / "all.tick", events)
    latest = np.maximum.accumulate(events["time_ns"])
    keep_ns = int(latest[-1]) // 8
    with new_writer(path := tmp_path / "ring.tick") as writer:
        ring = Ring(writer, str(path), keep_ns, 0)
        for start in range(0, len(events) - 50, 50):
            writer.add_zone_events(events[start : start + 50])
            writer.flush()
            now_ns = int(latest[start + 49]) + 1
            settle(ring, now_ns, now_ns - keep_ns)
            assert ring.first_ns <= max(now_ns - keep_ns, 0)
            end_ns = min(now_ns, int(events["time_ns"][start + 50 :].min())) - 1
            if chance.random() < 0.08 and end_ns > ring.first_ns:
                start_ns = chance.randrange(ring.first_ns, end_ns)
                Recent(ring, start_ns, end_ns).save(str(got := tmp_path / f"got{start}.tick"), ())
                with TraceWriter.create(str(wanted := tmp_path / f"{start}.tick")) as cropped:
                    merge([Explorer(tmp_path / "all.tick")], Crop(start_ns, end_ns), cropped)
                assert zones_of(got) == zones_of(wanted)
        assert ring.first_ns > 4 * keep_ns
        writer.close(now_ns)
    with ts.open(path) as trace:
        assert {row["kind"] for row in trace.info(verify=True)["problems"]} == {"missing_segments"}
        assert 0 < sum(row["count"] for row in trace.stats()["zones"]) == zones_of(path).total()
    os.close(ring.descriptor)


def test_a_size_limit_shortens_the_past_rather_than_stop(tmp_path):
    with new_writer(path := tmp_path / "ring.tick") as writer:
        ring, sizes = Ring(writer, str(path), 10**12, 100_000), []
        for step in range(150):
            values = {"site_id": np.ones(300, int), "track_id": np.ones(300, int)}
            noise = np.random.default_rng(step).random(300)
            writer.add_rows("plots", {**values, "time_ns": np.full(300, step), "value": noise})
            writer.flush()
            sizes.append(path.stat().st_size)
            settle(ring, step, 0)
        assert 50_000 < max(sizes) <= 100_000
        assert [row.kind for row in writer.definitions.rows["problems"].values()] == [
            "short_history"
        ]
    os.close(ring.descriptor)


def test_a_file_that_took_the_name_is_left_alone(tmp_path):
    with new_writer(path := tmp_path / "ring.tick") as writer:
        ring = Ring(writer, str(path), 4, 0)
        path.rename(tmp_path / "moved.tick")
        path.write_text("another's")
        with pytest.raises(StoppedError, match="taken its name"):  # noqa: PT012
            for step in range(100):
                settle(ring, step, step - 4)
    assert path.read_text() == "another's"
    assert sorted(os.listdir(tmp_path)) == ["moved.tick", "ring.tick"]
    os.close(ring.descriptor)


def test_a_storm_of_triggers_is_counted_and_a_few_are_named(tmp_path):
    flight = make_options(None, keep="1s", budget="9ns, nothing*=1s")["flight"]
    with new_writer(tmp_path / "ring.tick") as writer:
        writer.watcher = triggers = Triggers(writer, flight, (told := []).append)
        writer.define("sites", 100, Site("frame", "main"))
        for first, dur_ns in ((0, 9), (7000, 10), (14000, 10)):
            writer.add_rows("frames", frames(first, 7000, dur_ns))
            writer.flush()
        batch = triggers.take()
        assert (batch.counts, batch.start_ns, told) == ({"frame": 14000}, 70_000, batch.named)
        assert told[0].text == "frame 7000 of main took 10 ns, over its budget of 9 ns"
        (problem,) = writer.definitions.rows["problems"].values()
        assert (problem.kind, problem.total) == ("unnamed_triggers", 14000 - len(told))
        assert triggers.unmatched_budgets() == ["nothing*"]

        assert triggers.look_for_stalls(10**9) == 210_000
        for _ in range(2):
            triggers.look_for_stalls(2 * 10**9)
        assert [each.text for each in triggers.take().named] == ["no frame has ended for 2.00 s"]


def test_the_shelf_keeps_rare_kinds_and_what_is_not_its_own(tmp_path):
    output = str(tmp_path / "a+b.tick")
    open(snapshot_path(output, 7), "x").close()
    shelf = Shelf(output, 3)
    for kind in ["crash", *["frame"] * 5]:
        open(snapshot_path(output, number := shelf.next_number()), "x").close()
        shelf.add(number, frozenset([kind]))
    assert sorted(int(name[-9:-5]) for name in os.listdir(tmp_path)) == [7, 8, 12, 13]


def test_a_sweep_forgets_only_what_is_over_and_unused(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "_PAUSE_SECONDS", 0)
    with new_writer(tmp_path / "ring.tick") as writer:
        sweeping, rows = sweep.Sweep(writer.definitions), writer.definitions.rows
        for key in (2, 3, 4):
            writer.define("processes", key, Process(key, end_ns=None if key == 4 else 1))
            writer.define("tracks", key * 100, Track(key))
        for key, parent_id in {1: 0, 2: 1, 3: 1, 4: 0, 5: 4, 6: 0}.items():
            writer.define("stack_frames", key, StackFrame(parent_id))
        for gone in (set(), set(), {2}):
            writer.begin_stretch()
            writer.definitions.require("stack_frames", [2])
            assert sweeping.begin(busy={3})
            assert sweeping.gone <= {2}
            assert gone <= {2} - rows["processes"].keys()
        assert (list(rows["processes"]), 200 in rows["tracks"]) == ([1, 3, 4], False)
        sweeping.thin("stack_frames", lambda key: key != 5)
        assert list(rows["stack_frames"]) == [1, 2, 4, 5]


def test_a_compacted_journal_keeps_the_order_of_first_mentions(tmp_path):
    journal = SiteJournal(str(tmp_path / "journal"))
    zone, stack = plain_options("zone"), plain_options("stack")
    for process_id in range(1, 10):
        journal.add((10 * process_id, process_id, [zone, "ab"[process_id % 2], "f", "f.py", 1]))
        journal.add((10 * process_id + 1, process_id, [stack, "f", 0, "f.py", 1]))
    assert journal.compact(range(1, 8)) == []
    assert len(journal.compact({5})) == 14
    assert [site for site, *_ in journal.entries()] == [10, 20, 50, 51]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"keep": "30"}, "give it a unit"),
        ({"keep": True}, "must be a time"),
        ({"budget": "20ms"}, "add --keep"),
        ({"keep": "1s", "budget": "a=20"}, "needs a unit"),
        ({"keep": "1s", "budget": 20}, "must be text"),
        ({"keep": "1s", "budget": "0ms"}, "more than 0"),
        ({"keep": "1s", "budget": "physics"}, "must be a time"),
        ({"keep": "1s", "trigger_level": "loud"}, "must be one of"),
        ({"keep": "1s", "max_snapshots": 0}, "from 1 to"),
        ({"keep": "1s", "tracy_port": 0}, "needs the whole past"),
    ],
)
def test_bad_options_are_refused(keywords, words):
    with pytest.raises(OptionError, match=words):
        make_options(None, **keywords)
