"""The SQL panel, and the processes that run its queries."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from browsing import MS
from support import need_module, shared, wait_until

from tickscope.model.system.processes import children_of
from tickscope.store.reader import TraceReader
from tickscope.viewer import sql_jobs

pytestmark = pytest.mark.once
ENDLESS = "select sum(hash(i)) from range(1_000_000_000_000_000) t(i)"


@pytest.fixture(autouse=True)
def _libraries():
    need_module("duckdb")
    need_module("pyarrow")


def start(served, query):
    return json.loads(served.send(f"api/0/sql?{urlencode({'query': query})}", "POST").body)["id"]


def ask(served, query):
    return served.get("sql", id=start(served, query))


def test_rows_lead_to_the_timeline(game, screen):
    screen.press("Q")
    editor = screen.panel.get_by_role("textbox")
    editor.press_sequentially(" w1")
    assert screen.settle().link["panel"] == "sql"

    screen.go(panel="sql", range=(0, 400 * MS), sql="select 'from a link'")
    assert (editor.input_value(), screen.panel.get_by_role("table").count()) == (
        "select 'from a link'",
        0,
    )
    editor.fill(
        "select '<b>' || name as n, start_ns, dur_ns, track, zone_id, null as x from zones "
        "where name = 'collide' and start_ns < $end_ns order by start_ns desc limit 3"
    )
    screen.push("Run")
    wait_until(lambda: "3 rows" in screen.panel.text_content())
    zones = [zone for zone in game.zones("collide") if zone["start_ns"] < 400 * MS]
    row, zone = screen.table("Result")[1], zones[-2]
    assert (row["n"], row["dur_ns"], row["x"]) == ("<b>collide", str(zone["dur_ns"]), "null")
    screen.pick("Result", 1)
    start_ns, end_ns = screen.view
    assert start_ns < zone["start_ns"] < end_ns - zone["dur_ns"] < start_ns + zone["dur_ns"]
    assert screen.numbers("zone") == (zone["zone_id"], zone["track_id"], zone["start_ns"])

    editor.fill(f"select {-(2**62) - 1} as large, -0.25 as small, '-1+1' as formula")
    screen.push("Run")
    wait_until(lambda: "1 row" in screen.panel.text_content())
    with screen.page.expect_download() as saved:
        screen.push("CSV")
    assert saved.value.path().read_text().split()[1] == f'"{-(2**62) - 1}","-0.25","\'-1+1"'

    editor.fill(ENDLESS)
    editor.press("Control+Enter")
    wait_until(lambda: any(children_of(game.served.process.pid)))
    screen.push("Cancel")
    wait_until(lambda: not any(children_of(game.served.process.pid)))
    editor.fill("select nmae from zones")
    editor.press("Control+Enter")
    wait_until(lambda: '"nmae" not found' in screen.panel.text_content())


def test_answers_are_bounded(game):
    endless = ask(game.served, "select i + (1::bigint << 60) from range(1_000_000_000_000) t(i)")
    assert (len(endless["rows"]), endless["has_more"]) == (1000, True)
    assert endless["rows"][1] == {"cells": [str(2**60 + 1)], "place": None}
    huge = "select repeat('x', 4_000_000_000 + i) from range(2) t(i)"
    assert "memory" in ask(game.served, huge)["error"]


def test_the_page_reads_no_file(game, tmp_path):
    (secret := tmp_path / "a.csv").write_text("a\n1\n")
    assert "only read the trace" in ask(game.served, f"from read_text('{secret}')")["error"]


def test_an_imported_trace(serve):
    served = serve(shared("tracy/captures/0.13.1/everything.tracy")[0])
    found = ask(served, "select count(*), repeat('x', 5000) from frames where set = 'main'")
    assert found["rows"][0]["cells"] == ["20", "x" * 1000 + "…"]


def test_old_and_abandoned_queries_are_ended(game, monkeypatch):
    async def scenario():
        jobs, reader = sql_jobs.Jobs(), TraceReader(str(game.path))
        first, second, third = (jobs.start(reader, ENDLESS, {}) for _ in range(3))
        with pytest.raises(sql_jobs.RequestError, match="gave way"):
            await jobs.state(first)
        assert await jobs.state(second) == {"done": 0}
        monkeypatch.setattr(sql_jobs, "ABANDONED_SECONDS", 0.01)
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(jobs.state(second), jobs.state(third))
        assert not (await asyncio.wait(tasks, timeout=30))[1]

    with ThreadPoolExecutor(1) as pool:  # Playwright has a loop running in this thread
        pool.submit(asyncio.run, scenario()).result()
