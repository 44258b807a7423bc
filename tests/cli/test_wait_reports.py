"""`stats --waits`, and what the summary after a run says of waits."""

import json
import sys

import pytest
from support import shared
from waiting import DATABASE, GIL, HOSTILE, MS, stretch, wait, write_chain, write_waits

import tickscope
from tickscope.cli.reports.summary import summarise

HOG = """
import threading, time
def crunch():
    while not done.is_set(): turns[0] += 1
done, turns, late = threading.Event(), [0], 0
hog = threading.Thread(target=crunch, name="hog")
hog.start()
while late < 10:  # on a busy machine, the hog may get no CPU during a nap
    before = turns[0]
    with ts.zone("nap"): time.sleep(0.001)
    late += turns[0] > before
done.set()
"""


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_tables(work):
    process = work.cli("stats", "--waits", write_chain(work.output))
    assert "\x1b" not in process.stdout
    lines = words(process.stdout)
    assert lines[2:5] == [
        "lock waits total mean longest holds held contended where",
        "database 1 40.0 ms 40.0 ms 40.0 ms 2 62.0 ms 50.0% app.py:21",
        "GIL 2 25.0 ms 12.5 ms 20.0 ms",
    ]
    assert lines[7:10] == [
        "waiter for held by waits total mean longest holder at",
        "track 1 database track 2 1 40.0 ms 40.0 ms 40.0 ms commit (app.py:11)",
        "track 2 GIL track 3 1 20.0 ms 20.0 ms 20.0 ms crunch (app.py:6)",
    ]
    assert lines[11].startswith("track 4 (open) <img")


def test_json_and_the_filters(work):
    path = write_chain(work.output)
    found = json.loads(work.cli("stats", "--waits", "--json", path).stdout)
    with tickscope.open(path) as trace:
        assert found == trace.wait_stats()

        def totals(**selection):
            return {row["name"]: row["total_ns"] for row in trace.wait_stats(**selection)["locks"]}

        assert totals(name="gil") == {"GIL": 25 * MS}
        assert totals(track="track 1") == {"database": 40 * MS, "GIL": 5 * MS}
        assert totals(start="45ms", end="55ms") == {"database": 10 * MS, "GIL": 5 * MS}
    assert [row["name"] for row in found["locks"]] == ["database", "GIL", HOSTILE]
    assert found["problems"] == []
    most = work.cli("stats", "--waits", "--json", "--sort=count", "--limit=1", path)
    assert [row["name"] for row in json.loads(most.stdout)["locks"]] == ["GIL"]


def test_it_says_why_there_is_nothing(work):
    assert (
        "No waits match."
        in work.cli("stats", "--waits", "--name=x?", write_chain(work.output)).stdout
    )
    assert "run --locks" in work.cli("stats", "--waits", write_waits(work.output, {})).stdout
    refused = work.cli("stats", "--waits", "--exact", work.output)
    assert refused.returncode != 0
    assert "leave out --exact" in refused.stderr


def test_the_summary_names_only_waits_that_matter(work, capsys):
    summarise(str(write_chain(work.output)), sys.stderr)
    said = capsys.readouterr().err
    assert (
        "40.0 ms went to 1 wait for the lock database, 100% of it behind track 2 in commit (app.py:11).\n"
        "25.0 ms went to 2 waits for the GIL, 100% of it behind track 3 in crunch (app.py:6).\n"
    ) in said
    assert "stats --waits" in said
    brief = {"waits": [wait(GIL, 1, 0, 9, 2)], "holds": [stretch(1, 0, 1000, site_id=DATABASE)]}
    summarise(str(write_waits(work.output, brief)), sys.stderr)
    assert "wait" not in capsys.readouterr().err.replace(str(work.folder), "")


def test_a_hog_without_markup_is_named(work):
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        pytest.skip("there is no GIL")
    recorded = work.run(HOG, env={"TICKSCOPE_DISABLE": "samples,scheduler,usage"})
    # Starting the hog can take longer than all the naps.
    naps = {"track": "MainThread", "start": f"{recorded.zones('nap')[1]['start_ns']}ns"}
    worst = recorded.trace.wait_stats(**naps)["pairs"][0]
    assert (worst["name"], worst["holder"], worst["holder_function"]) == ("GIL", "hog", "crunch")
    assert 4 * MS < worst["total_ns"] < recorded.trace.info()["duration_ns"]


def test_tracy_captures_of_every_version():
    for path in shared("tracy/captures/*/everything.tracy"):
        with tickscope.open(path) as trace:
            found = trace.wait_stats()
        assert {row["name"]: row["holds"] for row in found["locks"]} == {
            "shared lock": 3,
            "queue mutex": 2,
        }
        assert {(row["track"], row["holder"]) for row in found["pairs"]} == {
            (waiter, "Main thread") for waiter in ("lock waiter", "reader 1", "reader 2")
        }
