"""`stats --memory`, and what the summary says of memory."""

import json
import re
import sys

from heaps import HOSTILE, MS, leaky, write_heap
from support import shared

import tickscope
from tickscope.cli.reports.summary import summarise


def table(text, title):
    lines = text[text.index(f"\n{title}") + 1 :].partition("\n\n")[0].splitlines()
    return [re.split(r"\s{2,}", line) for line in lines[1:]]


def test_a_planted_leak_and_the_peak_are_named(work):
    path = write_heap(work.output, leaky())
    text = work.cli("stats", "--memory", path).stdout
    assert "Memory peaked at 8.05 MB, 50.0 ms in\n" in text
    peak = ["numeric.py:200", "8.00 MB", "99.3%", "1", "numpy", "ones", "app.py:20"]
    assert table(text, "held at the peak by")[0] == peak
    assert "Never freed: 100 kB in 101 allocations\n" in text
    assert table(text, "leaked by") == [
        ["app.py:12", "100 kB", "100.0%", "100", "python", "remember"],
        ["app.py:5", "7 B", "0.0%", "1", "python", HOSTILE.replace("\x1b", "\\x1b")],
    ]


def test_json_follows_the_selection(work):
    path = write_heap(work.output, leaky())
    flags = ("--name", "pyth", "--start", "11ms", "--end", "60.2ms", "--track", "track 1")
    report = json.loads(work.cli("stats", "--memory", "--json", *flags, path).stdout)
    assert report["peak"] == {"pid": 77, "bytes": 65_000, "time_ns": 60 * MS + 10}
    assert [(row["line"], row["bytes"]) for row in report["peak_lines"]] == [
        (12, 60_000),
        (20, 5000),
    ]
    assert [(row["line"], row["count"]) for row in report["leaks"]] == [(12, 50)]
    assert (report["estimated"], report["leaked_bytes"], report["problems"]) == (False, 50_000, [])
    with tickscope.open(path) as trace:
        assert trace.memory_stats(name="pyth", start="11ms", end="60.2ms") == report
        assert trace.memory_stats(track="other")["peak"] is None
        assert trace.memory_stats(name="no such pool")["pools"] == []


def test_the_summary_of_a_real_run(work, capsys, monkeypatch):
    source = """
        from tickscope.recorder._native import alloc, free
        for index in range(1, 11):
            spend(1000); alloc(index * 4096, 1000, "cache")
        spend(1000); alloc(1, 50_000, "cache")
        spend(1000); free(1, "cache")
    """
    monkeypatch.chdir(work.folder)
    summarise(str(work.run(source, "--no-sample", exact=True).path), sys.stderr)
    said = capsys.readouterr().err
    assert "Memory peaked at 60.0 kB, 11.0 us in\n" in said
    assert "Never freed: 10.0 kB in 10 allocations\n" in said
    assert "tickscope stats --memory out.tick" in said


def test_the_pools_of_a_tracy_capture():
    expected = json.loads(shared("tracy/captures/expected.json")[0].read_text())["memory"]
    with tickscope.open(shared("tracy/captures/0.13.1/everything.tracy")[0]) as trace:
        report = trace.memory_stats()
        (held,) = trace.memory_stats(name="stack pool")["peak_lines"]
    assert {
        pool["pool"]: (pool["allocations"], pool["allocated_bytes"], pool["live_bytes"])
        for pool in report["pools"]
    } == {
        name or "default": (
            len(pool["sizes"]),
            sum(pool["sizes"]),
            sum(size for _, size in pool["leaks"]),
        )
        for name, pool in expected.items()
    }
    assert [(row["pool"], row["bytes"]) for row in report["leaks"]] == [
        ("arena", 8192),
        ("default", 700),
    ]
    assert held["name"] == "stack_other()"  # and not Tracy's own frames inside it
