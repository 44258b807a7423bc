import numpy as np
import pytest
from builders import checked, new_writer, random_zones, write_zones
from hypothesis import given
from hypothesis import strategies as st

import tickscope as ts
from tickscope.model.tables import COLUMNS, Site, StackFrame
from tickscope.store.columns import Texts, pack_columns, unpack_columns


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "made.tick"


@given(st.integers(0, 999), st.integers(1, 600), st.integers(1, 200), st.integers(5, 300))
def test_zones_come_back_as_they_were(path, seed, count, batch, segment_zones):
    events, zones = random_zones(seed, count)
    write_zones(path, events, batch, segment_zones=segment_zones)
    with ts.open(path) as trace:
        assert checked(trace.table("zones")) == checked(zones)
        assert trace.info(verify=True)["counts"]["zones"] == len(zones)


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(), st.text())), st.randoms())
def test_columns_come_back_as_they_were(rows, generator):
    numbers, reals, texts = [list(column) for column in zip(*rows, strict=True)] or ([], [], [])
    columns = {"n": np.array(numbers, np.int64), "r": np.array(reals, float), "t": Texts.of(texts)}
    kinds = {"n": "int", "r": "float", "t": "text", "added later": "int"}
    found = unpack_columns(pack_columns(columns), kinds, len(rows))
    assert (found["n"].tolist(), found["t"].strings()) == (numbers, texts)
    assert found["r"].tobytes() == columns["r"].tobytes()
    assert found["added later"].tolist() == [0] * len(rows)
    order = generator.sample(range(len(rows)), len(rows))
    assert found["t"][np.array(order, int)].strings() == [texts[index] for index in order]


def test_every_table_has_its_columns_when_empty(path):
    new_writer(path).close(0)
    with ts.open(path) as trace:
        for name, columns in COLUMNS.items():
            table = trace.table(name)
            assert (table.columns, len(table[columns[0]])) == (columns, len(table))
        assert trace.stats(exact=True) == {
            "duration_ns": 0,
            "zones": [],
            "frames": [],
            "gpu_zones": [],
            "problems": [],
        }


def test_the_other_tables_and_their_late_facts(path):
    writer = new_writer(path)
    writer.define("sites", 20, Site("lock", "mutex"))
    writer.define("stack_frames", 1, StackFrame(0, "main", "a.py", 1))
    writer.define("stack_frames", 2, StackFrame(1, "leaf", "a.py", 9))

    def add(table, **columns):
        writer.add_rows(table, {name: np.atleast_1d(values) for name, values in columns.items()})
        writer.flush()

    add("samples", track_id=1, time_ns=5, weight_ns=10, waiting=1, stack_id=2)
    add("waits", site_id=20, track_id=1, holder_id=2, start_ns=5, dur_ns=6, lock_id=0, open=0)
    add("flows", site_id=1, from_track_id=1, from_ns=1, to_track_id=3, to_ns=2)
    add("cpu_slices", cpu=3, track_id=2, start_ns=1, dur_ns=2)
    address = np.array([2**64 - 16, 32], np.uint64)
    add(
        "allocations",
        allocation_id=[0, 10**9],
        site_id=[2, 2],
        track_id=[1, 1],
        address=address,
        size=[8, 9],
        alloc_ns=[1, 2],
        stack_id=[1, 0],
    )
    add("gpu_zones", gpu_zone_id=4, site_id=3, track_id=4, cpu_start_ns=7)
    add("frees", allocation_id=0, free_ns=99)
    add("gpu_times", gpu_zone_id=4, start_ns=20, dur_ns=5)
    writer.close(100)

    def rows(table, columns):
        return [tuple(row[name] for name in columns.split()) for row in ts.open(path).table(table)]

    assert rows("samples", "pid track state stack") == [
        (77, "track 1", "waiting", ["main", "leaf"])
    ]
    assert rows("waits", "kind name track holder dur_ns") == [
        ("lock", "mutex", "track 1", "track 2", 6)
    ]
    assert rows("flows", "kind from_track to_track to_ns") == [("site 1", "track 1", "track 3", 2)]
    assert rows("cpu_slices", "cpu pid track") == [(3, 77, "track 2")]
    assert rows("allocations", "pool address free_ns stack") == [
        ("site 2", 2**64 - 16, 99, ["main"]),
        ("site 2", 32, None, []),
    ]
    assert rows("gpu_zones", "name context start_ns dur_ns cpu_start_ns") == [
        ("site 3", "track 4", 20, 5, 7)
    ]
    assert rows("stack_frames", "stack_id parent_id line") == [(1, None, 1), (2, 1, 9)]
