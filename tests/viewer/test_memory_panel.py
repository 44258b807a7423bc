"""The memory rows and the Memory panel, and allocations in the Zone panel."""

import json

import numpy as np
import pytest
from browsing import moment
from heaps import HOSTILE, MS, chunks_of, heap_writer, leaky, random_allocations, save, write_heap
from support import shared

import tickscope
from tickscope.viewer import routes
from tickscope.viewer.answers import encode_json
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.shown import Shown


def column(rows, *titles):
    return [tuple(row[title] for title in titles) for row in rows]


def headline(screen):
    return screen.page.get_by_role("status", name="Memory").text_content()


@pytest.fixture
def served(work, serve):
    return serve(write_heap(work.output, leaky()))


def test_a_planted_leak_is_found(served, visit):
    screen = visit(served.url + "#panel=memory")
    assert column(screen.table("Pools"), "Pool", "Peak", "In use", "Allocated") == [
        ("python", "105 kB", "100 kB", "600 kB"),
        ("numpy", "8.00 MB", "0 B", "8.00 MB"),
    ]
    screen.choose("Which allocations", "Leaks")
    assert headline(screen) == "100 kB in 101 allocations never freed"
    stacks = screen.table("Allocations by stack")
    assert column(stacks, "Allocated in", "Line", "Called from", "Size", "Count") == [
        ("remember", "app.py:12", "app.py:30", "75.0 kB", "75"),
        ("remember", "app.py:12", "app.py:31", "25.0 kB", "25"),
        (HOSTILE, "app.py:5", "app.py:31", "7 B", "1"),
    ]
    screen.pick("Allocations by stack", 1)
    assert column(screen.table("Allocated by"), "Source") == [("app.py:12",), ("app.py:31",)]
    screen.push("List")
    assert column(screen.table("Allocations"), "Size", "Freed after") == [("1.00 kB", "never")] * 25
    screen.push("One stack \N{MULTIPLICATION SIGN}")
    screen.push("Inverted")
    assert "remember app.py:12  100 kB" in screen.texts("Inverted allocation tree")
    screen.push("Top down")
    tip = screen.hover(screen.at_text("main app.py:30", "Allocation tree"))
    assert (tip["Size"], tip["Allocations"]) == ("75.0 kB (75.0%)", "75")

    screen.push("Map")
    box = screen.canvas("Memory map").bounding_box()
    screen.click((box["x"] + box["width"] * 0.8, box["y"] + 11))
    assert column(screen.table("Allocations"), "Address") == [("0x10400",)]
    screen.type("Address", "107E8")  # just past its end
    assert screen.table("Allocations") == []

    assert served.send("api/0/memory-map?kind=all").status == 400


def test_nonsense_in_the_tables_fails_no_route(tmp_path):
    handlers, generator = routes.load(), np.random.default_rng(0)
    odd = np.array([0, 1, 2, 3, 101, -1, -5, 2**31, 2**62, 2**63 - 1, -(2**63)])
    for seed in range(12):
        chunks = chunks_of(random_allocations(seed, 40), 20)
        for _, columns in chunks:
            for name in generator.choice(list(columns), 3):
                columns[name] = generator.choice(odd, len(columns[name]))
        writer = heap_writer(tmp_path / f"{seed}.tick")
        save(writer, chunks)
        writer.close(0)
        shown = Shown(str(tmp_path / f"{seed}.tick"))
        plot = {"pools": "1.101", "start": "0", "end": "9999", "shift": "4"}
        for route in ("pools", "allocation-stacks", "allocation-tree", "allocations", "memory-map"):
            assert encode_json(handlers[route]["GET"](shown, Parameters({})))
        assert encode_json(handlers["memory-plots"]["GET"](shown, Parameters(plot)))
        assert encode_json(shown.explorer.memory_stats())


def test_a_spike_is_seen_from_afar_and_leads_to_who_made_it(served, visit):
    screen = visit(served.url + "#memory=list")
    assert {"Memory: python", "Memory: numpy"} <= set(screen.rows)
    assert {"8.00 MB", "105 kB"} <= set(screen.texts())
    assert screen.hover(screen.at(70 * MS, "Memory: numpy"))["In use"] == "0 B"
    screen.click(screen.at(50.1 * MS, "Memory: numpy"))
    assert headline(screen) == f"8.00 MB in 1 allocation live at {moment(50 * MS + 20)}"
    screen.pick("Allocations", 0)
    facts = screen.facts()
    assert facts["Allocated"] == f"{moment(50 * MS + 20)} by track 1"
    assert facts["Freed"] == f"{moment(50 * MS + 23)} by track 2"
    assert column(screen.table("Allocated by"), "Function") == [("ones",), ("churn",), ("main",)]
    screen.push("Show the stack that freed it")
    assert column(screen.table("Freed by"), "Source") == [("app.py:31",)]


def test_the_pools_and_zones_of_a_tracy_capture(serve, visit):
    expected = json.loads(shared("tracy/captures/expected.json")[0].read_text())["memory"]
    (path,) = shared("tracy/captures/0.13.1/everything.tracy")
    with tickscope.open(path) as trace:
        zones = {row["name"]: row for row in trace.table("zones")}
    served = serve(path)
    leaks = served.get("allocations", kind="leaked")["allocations"]
    assert sorted((row["pool"], int(row["address"], 16), row["size"]) for row in leaks) == sorted(
        (name or "default", *leak) for name, pool in expected.items() for leak in pool["leaks"]
    )

    screen = visit(served.url)
    for name in ("with stack", "memory"):
        zone = zones[name]
        screen.go(panel="zone", zone=(zone["zone_id"], zone["track_id"], zone["start_ns"]))
        if name == "with stack":
            assert ("stack_inner()",) in column(screen.table("Call stack"), "Function")
    assert column(screen.table("Allocations in the call"), "Allocated at", "Size", "Count") == [
        ("arena (no stack)", "20.5 kB", "5"),
        ("default (no stack)", "5.50 kB", "10"),
    ]
    screen.push("26.0 kB in 15 allocations")
    assert headline(screen) == "26.0 kB in 15 allocations made in the range"
