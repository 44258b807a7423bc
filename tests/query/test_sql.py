"""SQL, Arrow and Parquet, against the rows that the tables give in Python."""

import http.server
import json
import math
import re
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from builders import new_writer, random_zones, write_zones
from support import Workspace, need_module, shared

import tickscope as ts
from tickscope.cli.main import main
from tickscope.model.libraries import Hidden
from tickscope.model.tables import COLUMNS, Site
from tickscope.query.scheduler import cpus
from tickscope.store.reader import TraceReader

pytestmark = pytest.mark.once
PAGE = (Path(__file__).parents[2] / "docs/sql.md").read_text()

PROGRAM = """
import asyncio
async def job():
    with ts.zone("in task"): await asyncio.sleep(0)
async def jobs():
    await asyncio.gather(*(asyncio.create_task(job(), name=f"job {n}") for n in range(2)))
ts.frame()
for index in range(5):
    ts.plot("bodies", [10, 20, 30, float("nan"), 50][index])
    spend(1)
    with ts.zone("physics") as zone:
        zone.value([1, 2.5, 2**62 + 1, -4, 5][index])
        with ts.zone("collide") as zone:
            zone.set(pairs=index % 2)
            spend(9_000_000 if index == 2 else 1000)
    ts.frame()
with ts.zone("=odd\\x1b[2J") as zone: zone.set(yes=True, ratio=0.5, word="é'", nothing=None)
ts.alloc(2**64 - 8, 100, pool="arena")
asyncio.run(jobs())
"""


@pytest.fixture(scope="module", autouse=True)
def _libraries():
    for name in ("duckdb", "pyarrow", "pandas", "polars"):
        need_module(name)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("sql")).run(PROGRAM, exact=True).trace


@pytest.fixture(scope="module")
def tracy():
    return ts.open(shared("tracy/captures/0.13.1/everything-sampled.tracy")[0])


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    write_zones(path := tmp_path_factory.mktemp("sql") / "z.tick", random_zones(1, 3000)[0], 200)
    return ts.open(path)


@pytest.fixture
def cli(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["tickscope", *map(str, arguments)])
        return main(), *capsys.readouterr()

    return call


def tuples(rows):
    return [tuple(row.values()) for row in rows]


def typed(table, row):
    """As docs/sql.md says that a row's `value` is kept."""
    value = row.get("value")
    text = None if value is None else value if isinstance(value, str) else json.dumps(value)
    number = None if value is None or isinstance(value, str) else float(value)
    twins = {
        "zones": {"value": number, "value_text": text},
        "attributes": {"value": text, "number": number},
    }
    return row | twins.get(table, {})


@pytest.mark.parametrize("source", ["own", "tracy"])
def test_every_table_has_the_same_rows_in_arrow(request, source):
    trace = request.getfixturevalue(source)
    for name in COLUMNS:
        table = trace.table(name)
        assert repr(table.to_arrow().to_pylist()) == repr([typed(name, row) for row in table])
    counts = " union all ".join(f"select '{name}', count(*) from {name}" for name in COLUMNS)
    assert dict(tuples(trace.sql(counts))) == {name: len(trace.table(name)) for name in COLUMNS}
    assert list(trace.sql("from zones")) == trace.table("zones").to_arrow().to_pylist()


def test_an_empty_table_has_the_types_of_a_full_one(tmp_path, own):
    new_writer(path := tmp_path / "empty.tick").close(0)
    empty = ts.open(path)
    for name in COLUMNS:
        assert empty.table(name).to_arrow().schema == own.table(name).to_arrow().schema
    result = empty.sql("select address, free_ns, stack from allocations")
    assert (len(result), list(result), len(result["address"])) == (0, [], 0)
    assert list(map(str, result.to_pandas().dtypes)) == ["UInt64", "Int64", "object"]
    assert list(map(str, result.to_polars().dtypes)) == ["UInt64", "Int64", "List(String)"]


def test_data_frames_keep_large_and_null_integers(own):
    import polars
    import pyarrow

    allocations = own.table("allocations")
    assert allocations.to_pandas()["address"].tolist() == [2**64 - 8]
    assert allocations.to_polars().select("address", "free_ns").rows() == [(2**64 - 8, None)]
    result = own.sql("select sum(size) as bytes from allocations")
    assert pyarrow.table(result).schema.types == [pyarrow.int64()]
    assert polars.DataFrame(result).rows() == [(100,)]
    assert tuples(own.sql("select 1::hugeint << 70 as a, 2 as a, 3 as a_1")) == [(2**70, 2, 3)]


def test_values_and_tasks(own):
    odd = "select a.value, number from attributes a join zones using (zone_id) where name like '=%'"
    assert tuples(own.sql(f"{odd} order by number desc, 1")) == [
        ("true", 1.0),
        ("0.5", 0.5),
        ("é'", None),
        (None, None),
    ]
    assert tuples(own.sql("select value_text from zones where value > 9")) == [(str(2**62 + 1),)]
    joined = "select z.track, t.name from zones z join tasks t using (track_id) order by 1"
    assert tuples(own.sql(joined)) == [("job 0", "job 0"), ("job 1", "job 1")]
    # To DuckDB, NaN is the largest number.
    thirty, nan, fifty = own.sql("select value from plots where value > 25")["value"]
    assert (thirty, math.isnan(nan), fifty) == (30, True, 50)


def test_filters_and_self_joins_agree_with_python(chunked):
    zones = list(chunked.table("zones"))
    names = {zone["zone_id"]: zone["name"] for zone in zones}
    pairs = "select p.name, z.name from zones z join zones p on p.zone_id = z.parent_id"
    assert Counter(tuples(chunked.sql(pairs))) == Counter(
        (names[zone["parent_id"]], zone["name"]) for zone in zones if zone["parent_id"] is not None
    )
    for condition, holds in {
        "depth in (1, 3) and dur_ns > 100": lambda z: z["depth"] in (1, 3) and z["dur_ns"] > 100,
        "name = 'site 2' and parent_id is not null": lambda z: (
            z["name"] == "site 2" and z["parent_id"] is not None
        ),
        "track like '%2' or open": lambda z: z["track"].endswith("2") or z["open"],
        "zone_id in (select parent_id from zones where depth = 2)": lambda z: (
            z["zone_id"] in {each["parent_id"] for each in zones if each["depth"] == 2}
        ),
    }.items():
        found = chunked.sql(f"select zone_id from zones where {condition}")["zone_id"].tolist()
        assert sorted(found) == sorted(zone["zone_id"] for zone in filter(holds, zones)) != []


def test_only_what_a_query_needs_is_built(chunked, monkeypatch):
    def fail(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(cpus, "cpu_time", fail)
    assert len(chunked.sql("select name, sum(dur_ns) from zones group by name")) > 1
    with pytest.raises(ZeroDivisionError):
        chunked.sql("select max(cpu_ns) from zones")
    monkeypatch.setattr(TraceReader, "zone_rows", fail)
    assert len(chunked.sql("from tracks")) > 1


def test_a_large_result_streams_and_can_be_read_again(chunked):
    with chunked.sql(
        "select zone_id, repeat(name, 30) as i from zones, range(10_000_000_000)"
    ) as endless:
        first, second = iter(endless), iter(endless)
        assert next(first).keys() == next(second).keys() == {"zone_id", "i"}
    with pytest.raises(ts.TickscopeError, match="closed while it was being read"):
        sum(1 for _ in second)
    large = chunked.sql("select i, repeat('x', 200) from range(120_000) t(i)")
    assert len(large) == sum(len(batch["i"]) for batch in large.batches()) == 120_000


def test_text_that_arrow_would_refuse(tmp_path):
    writer = new_writer(path := tmp_path / "odd.tick")
    writer.define("sites", 1, Site("zone", "a\ud800\0b", line=None))
    writer.add_zone_events(events := random_zones(2, 200)[0])
    writer.close(int(events["time_ns"].max()))
    assert "a\\ud800\0b" in ts.open(path).sql("select distinct name from zones")["name"]


def test_the_documented_queries(own, tracy, monkeypatch):
    import pandas

    found = [tuples(own.sql(query)) for query in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)]
    by_thread, worst, callers, by_pairs, frames, _, _, leaks = found
    assert by_thread[0][1:4] == ("collide", 5, 9_004_000)
    assert worst[0] == ("collide", 1, 9_000_000)
    assert callers == [("physics", 5, 9_004_000)]
    assert by_pairs == [(0, 3, 9_002_000 / 3), (1, 2, 1000)]
    assert (frames[0][0], frames[0][-1]) == (2, 30)
    assert leaks == [("arena", None, 1, 100)]
    *_, hot, waits, _ = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
    assert ("lock", "queue mutex", "Main thread", "lock waiter", 1) in [
        row[:5] for row in tuples(tracy.sql(waits))
    ]
    hottest = tuples(tracy.sql(hot))[0]
    running = [row for row in tracy.table("samples") if row["state"] == "running"]
    there = [row for row in running if tuple(row["stack"][:-3:-1]) == hottest[:2]]
    assert hottest[2] == sum(row["weight_ns"] for row in there) > 0

    monkeypatch.chdir(Path(own.path).parent)
    names = {"ts": ts, "pandas": pandas}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert tuples(names["slow"]) == [("collide", 9_000_000), ("physics", 9_000_000)]


def test_sql_reads_the_trace_and_nothing_else(own, tmp_path):
    visits = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def parse_request(self):
            visits.append(self.raw_requestline)

    (secret := tmp_path / "a.csv").write_text("a\n1\n")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        settings = own.sql(
            "select value from duckdb_settings() where name like 'auto%_known_extensions'"
        )
        assert settings["value"].tolist() == ["false", "false"]
        for query in (
            f"from '{secret}'",
            f"from read_text('{secret}')",
            f"from glob('{tmp_path}/*')",
            f"from read_csv('{url}/a.csv')",
            f"copy zones to '{tmp_path}/b.csv'",
            f"explain analyze copy zones to '{tmp_path}/b.csv'",
            f"with x as (copy zones to '{tmp_path}/b.csv') select 1",
            f"attach '{tmp_path}/b.db'",
            f"install httpfs from '{url}'",
            f"explain analyze install httpfs from '{url}'",
            "set enable_external_access = true",
            "explain analyze set memory_limit = '1TB'",
            "drop view zones",
            "select 1; select 2",
        ):
            with pytest.raises(ts.TickscopeError):
                own.sql(query)
        server.shutdown()
    assert (visits, list(tmp_path.iterdir())) == ([], [secret])


def test_the_command(own, cli):
    query = "select name, depth, 1.5 as d, [open] as l, null as n from zones where name like '=%'"
    assert cli("sql", own.path, query) == (
        0,
        "name,depth,d,l,n\r\n'=odd\x1b[2J,0,1.5,[false],\r\n",
        "",
    )
    assert cli("sql", own.path, query, "--format=table")[1].splitlines() == [
        "name         depth    d  l        n",
        "=odd\\x1b[2J      0  1.5  [false]  null",
    ]
    odd = "select 'nan'::double as a, {'b': [date '2020-01-02']} as c"
    line = cli("sql", own.path, odd, "--format=jsonl")[1]
    assert json.loads(line) == {"a": "NaN", "c": {"b": ["2020-01-02"]}}
    _, printed, said = cli("sql", own.path, "from range(5000)", "--format=table")
    assert (printed.count("\n"), "first 1,000 rows" in said) == (1001, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["select nmae from zones"], '"name"'),
        ([""], "give one query, not 0"),
        (["select '\udcff'"], "not UTF-8"),
        (["select ?"], "parameter"),
        (["select st_area(1)"], "no files, network or extensions"),
        (["select median(i) from range(9_000_000) t(i)", "--memory=20MB"], "--memory"),
    ],
)
def test_bad_queries_get_one_line(own, cli, arguments, words):
    status, printed, said = cli("sql", own.path, *arguments)
    assert (status, printed, said.count("\n")) == (2, "", 1)
    assert words in said


def test_ctrl_c_ends_a_query_before_and_after_its_first_rows(own):
    def interrupted(act):
        before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)  # of CPU time, so the query has begun by then
        try:
            with pytest.raises(KeyboardInterrupt):
                act()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, before)

    endless = "from range(1_000_000_000_000_000) t(i)"
    result = own.sql(f"{endless} where i < 6_000_000 or hash(i) = 1")
    interrupted(result.to_arrow)
    interrupted(lambda: own.sql(f"select sum(hash(i)) {endless}"))


def test_a_missing_library_is_named(own, monkeypatch):
    monkeypatch.delitem(sys.modules, "duckdb", raising=False)
    with Hidden("duckdb"), pytest.raises(ts.TickscopeError, match="pip install duckdb"):
        own.sql("select 1")


def test_parquet_of_a_folder_is_that_of_its_merge(own, tracy, cli, tmp_path):
    from pyarrow import parquet

    for name in ("a.tick", "b.tick"):
        (tmp_path / name).write_bytes(Path(own.path).read_bytes())
    both = tmp_path / "both.parquet"
    assert cli("convert", tmp_path, both)[0] == 0
    assert parquet.read_metadata(both).num_rows == 2 * own.info()["counts"]["zones"]
    said = cli("convert", own.path, tracy.path, both, "-f", "--barrier=nowhere")[2]
    assert "'nowhere' is not" in said


def test_parquet(own, tracy, cli, tmp_path):
    from pyarrow import parquet

    status, _, said = cli("convert", own.path, one := tmp_path / "one.parquet")
    assert (status, "--table picks another" in said) == (0, True)
    assert parquet.read_table(one).equals(own.table("zones").to_arrow())
    assert json.loads(parquet.read_metadata(one).metadata[b"tickscope.problems"]) == list(
        own.table("problems")
    )
    cropping = ("convert", own.path, one, "--table=frames", "--frames=1-2")
    assert "exists" in cli(*cropping)[2]
    assert cli(*cropping, "-f")[0] == 0
    assert parquet.read_table(one)["index"].to_pylist() == [1, 2]

    assert cli("convert", tracy.path, f"{tmp_path}/all/")[0] == 0
    assert len(list((tmp_path / "all").iterdir())) == len(COLUMNS)
    for name in COLUMNS:
        written = parquet.read_table(tmp_path / f"all/{name}.parquet")
        assert written.to_pylist() == tracy.table(name).to_arrow().to_pylist()
    assert "cannot make" in cli("convert", own.path, f"{one}/")[2]
