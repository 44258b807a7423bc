"""State strips and the CPUs' lanes, of our own traces and of Tracy's."""

import json

import numpy as np
import pytest
from browsing import MS, exactly
from builders import new_writer
from pretend import Pretend, Script

from tickscope.formats.sink import Sink
from tickscope.model.tables import Track
from tickscope.model.thread_states import BLOCKED, PREEMPTED, READY
from tickscope.store import zone_layout

WAS_PREEMPTED, HAS_BLOCKED = 103, 104


def with_zones(path):
    writer = new_writer(path)
    for track in (1, 2):
        events = [(0, 0, track, zone_layout.BEGIN + 1), (100 * MS, 0, track, zone_layout.END)]
        writer.add_zone_events(np.array(events, zone_layout.EVENT))
    return Sink(writer)


def planted(path):
    """Track 1 loses CPU 0 to another program, moves to CPU 1, sleeps, and is woken by track 2."""
    sink = with_zones(path)
    sink.writer.note("topology", json.dumps([[cpu, 0, 0, cpu % 2] for cpu in range(4)]))
    sink.writer.define("tracks", 9, Track(0, "<b>backup: pid 5", "external", 5))
    sink.row("cpu_slices", 0, 1, 0, 20 * MS, 0, 100, WAS_PREEMPTED)
    sink.row("cpu_slices", 0, 9, 20 * MS, 80 * MS)
    sink.row("cpu_slices", 1, 1, 30 * MS, 20 * MS, 0, 100, HAS_BLOCKED, 0, 1)
    sink.row("cpu_slices", 1, 1, 80 * MS, 20 * MS, 10 * MS, 100, 0, 0, 0, 1, 2)
    sink.row("cpu_slices", 2, 2, 0, 100 * MS)
    for start, length, state in (20, 10, PREEMPTED), (50, 20, BLOCKED), (70, 10, READY):
        sink.row("off_cpu", 1, start * MS, length * MS, state)
    sink.close()
    return path


def on_strip(screen, time_ms, row="track 1"):
    return screen.at(time_ms * MS, row, screen.label(row).bounding_box()["height"] - 6)


def on_cpu(screen, time_ms, lane):
    box = screen.page.locator(".lane-name", has_text=lane).bounding_box()
    return screen.at(time_ms * MS, "CPUs")[0], box["y"] + box["height"] / 2


def check_states(screen, row, rival):
    running, preempted, blocked, ready = (
        screen.hover(on_strip(screen, time, row)) for time in (40, 25, 60, 75)
    )
    assert (running["title"], running["Time"]) == ("Running", exactly(20 * MS))
    assert (running["Migration"], running["Then"]) == ("from CPU 0 to CPU 1", "blocked")
    assert (preempted["title"], preempted["Time"]) == ("Preempted", exactly(10 * MS))
    assert (blocked["title"], blocked["Wake-up delay"]) == ("Blocked", "10.0 ms")
    assert ready["title"] == "Woken, and waiting for a CPU"
    assert preempted["CPU taken by"].strip("\u2068\u2069") == rival
    assert screen.hover(on_cpu(screen, 25, "CPU 0"))["title"] == rival
    assert screen.hover(on_cpu(screen, 10, "CPU 0"))["title"] == row
    return blocked


def test_states_lead_to_who_took_the_cpu_and_who_woke_the_thread(tmp_path, serve, visit):
    screen = visit(serve(planted(tmp_path / "t.tick")).url)
    lanes = screen.page.locator(".label").first.locator(".lane-name")
    assert lanes.all_text_contents() == ["core 0 · CPU 0", "CPU 2", "core 1 · CPU 1", "CPU 3"]
    assert check_states(screen, "track 1", "<b>backup: pid 5")["Woken by"] == "track 2"
    load = screen.hover(screen.at(40 * MS, "CPUs"))
    assert (load["The program"][:9], load["Other programs"][:9]) == ("2.00 of 4", "1.00 of 4")

    screen.click(on_cpu(screen, 40, "CPU 2"))
    assert screen.numbers("tracks") == (2,)
    screen.click(on_strip(screen, 60))
    assert 30 * MS < screen.view[0] < 50 * MS < 70 * MS < screen.view[1] < 90 * MS

    height = screen.label("track 1").bounding_box()["height"]
    screen.push("Settings")
    screen.choose("Thread state strips", "hidden")
    assert screen.label("track 1").bounding_box()["height"] < height


@pytest.mark.parametrize("suffix", ["tick", "tracy"])
def test_a_tracy_clients_switches_show_the_same(work, serve, visit, suffix):
    script = Script(82)
    script("ThreadContext", thread=701)
    script.zone("work", 1, 100 * MS)
    for time, old, thread, cpu, state in [
        (1, 0, 701, 0, 0),
        (20, 701, 901, 0, WAS_PREEMPTED),
        (30, 0, 701, 1, 0),
        (50, 701, 0, 1, HAS_BLOCKED),
        (80, 0, 701, 1, 0),
        (100, 901, 0, 0, HAS_BLOCKED),
    ]:
        if time == 80:
            script("ThreadWakeup", time=70 * MS, thread=701)
        facts = {"old": old, "thread": thread, "cpu": cpu, "reason": 100, "state": state}
        script("ContextSwitch", time=time * MS, **facts)
    path, port = work.folder / f"t.{suffix}", Pretend(script).port
    assert work.cli("capture", "-a", "127.0.0.1", "-p", port, "-o", path).returncode == 0
    screen = visit(serve(path).url)
    check_states(screen, "T701", "daemon: other")


def test_coarse_times_say_what_they_are(tmp_path, serve, visit):
    sink = with_zones(tmp_path / "t.tick")
    for start in range(0, 100 * MS, 10 * MS):
        sink.row("cpu_times", 1, start, 10 * MS, 6 * MS, 3 * MS)
    sink.close()
    screen = visit(serve(tmp_path / "t.tick").url)
    assert "CPUs" not in screen.rows
    tip = screen.hover(on_strip(screen, 48))
    assert (tip["title"], tip["Running"], tip["Waiting for a CPU"]) == (
        "An interval of 10.0 ms",
        "6.00 ms",
        "3.00 ms",
    )
