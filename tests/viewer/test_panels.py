"""Every panel, with the values that it shows checked against the trace."""

import csv
import json
import shutil

import pytest
from browsing import MS, exactly, moment, shown
from support import shared

MAIN = "MainThread"
TIMES = "\N{MULTIPLICATION SIGN}"
COLUMNS = {
    "Self": "self_ns",
    "Total": "total_ns",
    "Outermost": "nonrecursive_ns",
    "Mean": "mean_ns",
    "Median": "p50_ns",
    "p99": "p99_ns",
    "Max": "max_ns",
}


def assert_statistics(screen, stats):
    expected = [
        {"Zone": row["name"], "Source": f"app.py:{row['line']}", "Calls": f"{row['count']:,}"}
        | {title: shown(row[key]) for title, key in COLUMNS.items()}
        for row in stats["zones"]
    ]
    found = [
        {title: row[title] for title in expected[0]} for row in screen.table("Zone statistics")
    ]
    assert sorted(found, key=str) == sorted(expected, key=str)


def find(screen, name):
    screen.press("Control+f")
    screen.keyboard.type(name)
    screen.press("Enter")


def collisions(game):
    return [zone for zone in game.zones("collide") if zone["track"] == MAIN]


def test_statistics(game, screen):
    assert_statistics(screen, game.trace.stats())
    assert screen.table("Zone statistics")[0]["Zone"] == "draw"
    screen.push("Calls", "columnheader")
    assert screen.table("Zone statistics")[0]["Calls"] == "6,000"
    screen.page.get_by_role("columnheader", name="Calls").click()
    assert screen.settle().table("Zone statistics")[0]["Calls"] == "4"
    screen.type("Filter zones", "TI*K")
    screen.push("Per frame")
    assert [
        (row["Zone"], row["Calls"], row["Self"]) for row in screen.table("Zone statistics")
    ] == [("tick", "100", "100 µs")]
    with screen.page.expect_download() as download:
        screen.push("Save CSV")
    (row,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["name"], row["count"], row["total_ns"]) == ("tick", "6000", "9000000")
    screen.pick("Zone statistics", 0)
    assert screen.facts()["Calls"] == "6,000"


def test_every_panel_follows_the_one_selection(game, screen):
    start, end = 300 * MS, 700 * MS
    screen.go(range=(start, end))
    assert_statistics(screen, game.trace.stats(start=start, end=end))
    screen.press("6")
    assert screen.facts()["Frames"] == str(
        game.trace.stats(start=start, end=end)["frames"][0]["count"]
    )
    screen.press("5")
    assert [row["Message"] for row in screen.table("Messages")] == [
        "slow frame 20",
        "loaded asset 30",
    ]
    screen.label(MAIN).get_by_text(MAIN).click()
    assert [row["Message"] for row in screen.settle().table("Messages")] == ["slow frame 20"]
    screen.press("1")
    stats = game.trace.stats(start=start, end=end, track=MAIN)
    assert_statistics(screen, stats)
    find(screen, "draw")
    assert screen.facts()["Calls"] == str(
        next(row["count"] for row in stats["zones"] if row["name"] == "draw")
    )
    screen.press("4")
    assert screen.texts("Flame graph")[0] == "all  399 ms"  # but for the loader's turn
    screen.push("Clear the selection")
    assert screen.texts("Flame graph")[0] == "all  1.01 s"


def test_find_zone_lists_and_lights_the_outliers(game, screen):
    find(screen, "collide")
    stats = next(row for row in game.trace.stats(name="collide")["zones"] if row["count"] == 60)
    figures = {
        "Total": "total_ns",
        "Mean": "mean_ns",
        "\N{GREEK SMALL LETTER SIGMA}": "std_ns",
        "Min": "min_ns",
        "Median": "p50_ns",
        "p90": "p90_ns",
        "p99": "p99_ns",
        "Max": "max_ns",
    }
    assert screen.facts() == {"Calls": "60"} | {
        title: shown(stats[key]) for title, key in figures.items()
    }
    assert {"median", "p99", "5 ms", "20 ms"} <= set(screen.texts("Histogram"))
    assert screen.hover(screen.at_share("Frame graph", 350 / 1011))["Found zone"] == "43.0 ms"

    screen.drag(screen.at_share("Histogram", 0.3), screen.at_share("Histogram", 0.999))
    outliers = [collisions(game)[20], collisions(game)[45]]
    assert [(row["Time"], row["Thread and text"]) for row in screen.table("Calls")] == [
        ("43.0 ms", f"{MAIN} · even"),
        ("13.0 ms", f"{MAIN} · odd"),
    ]
    left = screen.canvas().bounding_box()["x"]
    lit = [left + box["x"] for box in screen.drawn("outlines") if box["color"] == "#e8ac40"]
    assert lit == pytest.approx([screen.at(zone["start_ns"], MAIN)[0] for zone in outliers], abs=1)
    for key, zone in (("n", outliers[0]), ("n", outliers[1]), ("p", outliers[0])):
        screen.press(key)
        assert screen.numbers("zone")[0] == zone["zone_id"]
    screen.pick("Calls", 1)
    assert screen.view[0] < outliers[1]["start_ns"] < screen.view[1] < screen.view[0] + 30 * MS

    def bars():
        return [box for box in screen.drawn("boxes", "Histogram") if box["color"] == "#6aa8ff"]

    logarithmic = bars()
    screen.push("Log counts")
    assert bars()[-1]["height"] < logarithmic[-1]["height"] / 3
    screen.push("Log time")
    assert bars()[-2]["x"] < logarithmic[-2]["x"] / 1.5
    screen.click(screen.at_share("Histogram", 0.5))
    assert len(screen.table("Calls")) == 60


def test_find_zone_groups_and_measures(game, screen):
    def groups(by):
        screen.choose("Group by", by)
        return {row["Group"]: (row["Calls"], row["Total"]) for row in screen.table("Groups")}

    def totals(key):
        named = {}
        for index, zone in enumerate(collisions(game)):
            named.setdefault(key(index), []).append(zone["dur_ns"])
        return {name: (str(len(lengths)), shown(sum(lengths))) for name, lengths in named.items()}

    find(screen, "collide")
    assert groups("By thread") == totals(lambda index: MAIN)
    assert groups("By parent") == totals(lambda index: "physics")
    assert groups("By text") == totals(lambda index: "odd" if index % 2 else "even")
    assert groups("By attribute pairs") == totals(lambda index: str(index % 3))
    screen.pick("Groups", 0)
    assert [len(screen.table("Calls")), screen.table("Calls")[0]["Time"]] == [20, "43.0 ms"]
    find(screen, "load")
    assert set(groups("By label")) == {f"asset {index}" for index in (0, 15, 30, 45)}
    find(screen, "update")
    screen.choose("Measure", "Self time")
    assert screen.facts()["Max"] == "900 µs"


def test_zone_details(game, screen):
    zone, physics = collisions(game)[20], game.zones("physics")[20]
    screen.click(screen.at(zone["start_ns"] + 20 * MS, MAIN, 56))
    mean = sum(each["dur_ns"] for each in collisions(game)) / 60
    assert screen.facts() == {
        "Time": exactly(zone["dur_ns"]),
        "Self": "43.0 ms (100.0%)",
        "Compared": f"{zone['dur_ns'] / mean:.2f}{TIMES} the mean of {shown(mean)}, over 60 calls",
        "Start": moment(zone["start_ns"]),
        "Thread": MAIN,
        "Source": f"physics at app.py:{zone['line']}",
        "Text": "even",
        "pairs": "2",
        "seed": str(2**62 + 1),
    }
    assert screen.table("Parents") == [
        {"Parents": "physics", "Time": "43.1 ms"},
        {"Parents": "update", "Time": "44.0 ms"},
    ]
    screen.pick("Parents", 0)
    assert [tuple(row.values()) for row in screen.table("Children")] == [
        ("collide", "1", "43.0 ms", "99.8%"),
        ("tick", "50", "100 µs", "0.2%"),
    ]
    screen.push("Back")
    assert screen.numbers("zone")[0] == zone["zone_id"]
    for key, other in (
        ("ArrowUp", physics),
        ("]", game.zones("physics")[21]),
        ("[", physics),
        ("ArrowDown", zone),
    ):
        screen.press(key)
        assert screen.facts()["Start"] == moment(other["start_ns"])
    screen.push("Set range")
    assert screen.facts()["Compared"].startswith(f"1.00{TIMES}")
    screen.push("Zoom")
    assert screen.view[1] - screen.view[0] == zone["dur_ns"] * 1.5


def test_flame_graphs(game, screen):
    stats = {row["name"]: row for row in game.trace.stats(track=MAIN)["zones"]}
    screen.press("4")
    point = screen.at_text("physics", "Flame graph")
    tip = screen.hover(point)
    assert (tip["Time"].split(" (")[0], tip["Calls"]) == (shown(stats["physics"]["total_ns"]), "60")
    screen.click(point, click_count=2)
    assert not any(text.startswith("draw") for text in screen.texts("Flame graph"))
    screen.push("Callers and callees")
    total = shown(stats["physics"]["total_ns"])
    assert screen.texts("Callers") == [f"physics  {total}", f"update  {total}"]
    assert screen.texts("Callees")[1] == f"collide  {shown(stats['collide']['total_ns'])}"

    screen.choose("Kind of flame graph", "Inverted")
    assert {f"{name}  {shown(stats[name]['self_ns'])}" for name in ("draw", "collide")} <= set(
        screen.texts("Flame graph")
    )
    assert screen.at_text("collide", "Flame graph")[1] < screen.at_text("physics", "Flame graph")[1]
    screen.click(screen.at_text("draw", "Flame graph"))
    screen.push("Drop")
    screen.choose("Kind of flame graph", "Top down")
    screen.click(screen.at_text("update", "Flame graph"))
    screen.push("Merge")
    assert screen.texts("Flame graph")[:2] == [
        f"all  {shown(stats['physics']['total_ns'] + 4 * MS)}",
        f"physics  {total}",
    ]
    height = screen.canvas("Flame graph").bounding_box()["height"]
    screen.push("Fold recursion")
    assert screen.canvas("Flame graph").bounding_box()["height"] == height - 20


def test_messages(game, screen):
    screen.press("5")
    rows = game.rows("messages")
    expected = [
        (moment(row["time_ns"]), row["track"], row["level"], row["text"], f"app.py:{row['line']}")
        for row in sorted(rows, key=lambda row: row["time_ns"])
    ]
    assert [tuple(row.values()) for row in screen.table("Messages")] == expected
    screen.push("debug 4")
    assert [row["Message"] for row in screen.table("Messages")] == [
        "slow frame 20",
        "slow frame 45",
        "done",
    ]
    screen.type("Search messages", "FRAME 4")
    screen.pick("Messages", 0)
    assert sum(screen.view) / 2 == pytest.approx(
        next(row["time_ns"] for row in rows if row["text"] == "slow frame 45"), abs=1
    )
    screen.push(screen.table("Messages")[0]["Source"])
    assert "slow frame" in screen.panel.locator(".selected").text_content()


def test_many_messages_come_in_pages(work, serve, visit):
    work.run(
        "for number in range(450): ts.message(str(number)); spend(number % 2 * 1000)", exact=True
    )
    screen = visit(serve(work.output).url + "#panel=messages")
    for step, first, last in (
        ("Later", 200, 399),
        ("Later", 400, 449),
        ("Earlier", 200, 399),
        ("Last", 250, 449),
        ("First", 0, 199),
    ):
        screen.push(step)
        assert [int(row["Message"]) for row in screen.table("Messages")] == list(
            range(first, last + 1)
        )
        assert f"{first + 1} to {last + 1} of 450" in screen.panel.text_content()
    screen.go(view=(99_500, 100_500), backwards=1)
    screen.click(screen.at(100_000, MAIN, 5))
    assert screen.table("Messages")[0]["Message"] == "200"


def test_frame_statistics(game, screen):
    screen.press("6")
    stats, facts = game.trace.stats()["frames"][0], screen.facts()
    assert (facts["Frames"], facts["Rate"], facts["Over 17.5 ms"]) == ("60", "59.4 fps", "2 (3.3%)")
    assert [facts[title] for title in ("Mean", "Median", "Max")] == [
        shown(stats[key]) for key in ("mean_ns", "p50_ns", "max_ns")
    ]
    assert [tuple(row.values())[:3] for row in screen.table("Slowest frames")[:2]] == [
        ("20", "56.0 ms", f"3.36{TIMES}"),
        ("45", "26.0 ms", f"1.56{TIMES}"),
    ]
    screen.pick("Slowest frames", 1)
    assert "Frame 45  26.0 ms" in screen.texts()
    screen.choose("Frame set", "loading")
    assert screen.facts()["Frames"] == "3"


def test_source_comes_from_the_copy_in_the_trace(game, screen):
    find(screen, "collide")
    screen.push(f"app.py:{collisions(game)[0]['line']}")
    marked = screen.panel.locator(".selected")
    assert marked.text_content().startswith(
        '    with ts.zone("collide") as zone:  # the marked line'
    )
    assert marked.get_attribute("data-line") == str(collisions(game)[0]["line"])
    assert screen.panel.bounding_box()["y"] < marked.bounding_box()["y"] < 880
    screen.push("◂ physics")
    assert screen.panel.locator("strong").text_content() == "physics"


def test_info_and_a_crash(work, serve, visit):
    source = 'ts.app_info("game 1.0")\nwith ts.zone("doomed"):\n    spend(5000); ts.message("last words"); os.kill(os.getpid(), 9)'
    recorded = work.run(source, "--disable=gc,imports,source", exact=True, status=-9, problems=None)
    screen, info = visit(serve(work.output).url), recorded.trace.info()
    assert "killed by SIGKILL" in screen.page.get_by_role("alert").text_content()
    assert "killed by SIGKILL" in screen.texts()
    assert screen.hover(screen.at(2500, MAIN, 20))["Note"] == "It has not ended."
    screen.click(screen.at(2500, MAIN, 20))
    assert "last words" in screen.panel.text_content()
    screen.press("1")
    assert screen.table("Zone statistics")[0]["Zone"] == "doomed 1 not ended"
    screen.press("7")
    assert "no copy of this file" in screen.panel.text_content()
    screen.push("Problems")
    facts = screen.facts()
    assert (facts["Application"], facts["System"], facts["Program"]) == (
        "game 1.0",
        info["system"],
        info["exit"],
    )
    assert [row["Detail"] for row in screen.table("Problems")] == [
        row["detail"] for row in info["problems"]
    ]
    assert screen.table("Processes")[0]["Pid"] == str(info["processes"][0]["pid"])
    screen.push("Dismiss")
    assert screen.page.get_by_role("alert").count() == 0


def test_annotations_are_saved_beside_the_trace(game, work, serve, visit):
    shutil.copy(game.path, work.output)
    screen = visit(serve(work.output).url + f"#range={300 * MS},{400 * MS}")
    screen.press("m")
    screen.keyboard.type("a hitch")
    screen.press("Enter", "Escape", "m")
    screen.keyboard.type("all of it")
    screen.press("Enter")
    screen.panel.get_by_label("Annotation", exact=True).last.fill("the <b>hitch</b>")
    screen.panel.get_by_role("button", name="Delete").first.click(delay=300)  # saving comes between
    screen.settle()

    (saved,) = json.loads((work.folder / "out.tick.notes.json").read_text()).values()
    assert list(saved.values()) == [
        {"start_ns": 300 * MS, "end_ns": 400 * MS, "text": "the <b>hitch</b>"}
    ]
    assert work.output.read_bytes() == game.path.read_bytes()
    again = visit(serve(work.output).url)
    assert "the <b>hitch</b>" in again.texts()
    again.press("8")
    again.push("Set range")
    again.pick("Annotations", 0)
    assert (again.numbers("range"), again.view) == ((300 * MS, 400 * MS), (275 * MS, 425 * MS))


def test_names_messages_and_source_are_only_ever_text(work, serve, visit):
    evil = "=<img src=x onerror=alert(1)>'\"</script>"
    source = f"""
        import threading
        evil = {evil!r}
        threading.current_thread().name = evil
        ts.app_info(evil); ts.frame(evil)
        with ts.section(evil), ts.zone(evil) as zone:
            zone.text(evil); zone.set(**{{evil: evil}}); ts.message(evil)
            for value in (1, float("nan"), float("inf"), -1e308, 1e308, 2):
                ts.plot(evil, value); spend(1000)
        ts.frame(evil)
    """
    work.run(source, "--disable=gc,imports", exact=True)
    screen = visit(serve(work.output).url)
    assert screen.rows.count(evil) == 3
    point = (
        screen.at_share("Timeline", 0.5)[0],
        screen.page.locator(".label").nth(3).bounding_box()["y"] + 20,
    )
    assert screen.hover(point)["title"] == evil
    screen.click(point)
    assert screen.facts()[evil] == evil
    for key in "12569":
        screen.press(key)
        assert evil in screen.panel.text_content()
    screen.press("7")
    assert repr(evil) in screen.panel.text_content()
    assert screen.page.locator("img").count() == 1
    screen.press("1")
    with screen.page.expect_download() as download:
        screen.push("Save CSV")
    assert (
        next(csv.DictReader(download.value.path().read_text().splitlines()))["name"] == "'" + evil
    )


def test_an_empty_trace_and_a_switch_between_files(game, work, serve, visit):
    assert work.cli("run", "-o", "empty.tick", "--", "true").returncode == 0
    screen = visit(serve("empty.tick", game.path).url)
    assert "Nothing has been recorded." in screen.texts()
    screen.press(*"23456789!fnw[", "ArrowUp", "Home", "Space")
    with screen.page.expect_navigation(wait_until="load", url=lambda url: "#trace=1" in url):
        screen.page.get_by_label("Trace", exact=True).select_option(label="out.tick")
    screen.page.get_by_text(MAIN).wait_for()
    screen.settle().press("1")
    assert_statistics(screen, game.trace.stats())


def test_a_suspended_zone_shows_only_what_ran_in_it(work, serve, visit):
    source = """
        import asyncio
        @ts.zone
        async def task():
            spend(1000); ts.message("its own"); spend(1000)
            await asyncio.sleep(0)
            spend(8000)
        running = task()
        with ts.zone("starter"): running.send(None)
        spend(1000); ts.message("another's"); spend(1000)
        try: running.send(None)
        except StopIteration: pass
    """
    work.run(source, "--disable=gc,imports", exact=True)
    screen = visit(serve(work.output).url)
    assert screen.hover(screen.at(500, MAIN, 38))["This stretch"] == exactly(2000)
    screen.click(screen.at(500, MAIN, 38))
    assert (screen.facts()["Time"], screen.facts()["Running"]) == (exactly(12_000), exactly(10_000))
    assert (
        "its own" in screen.panel.text_content(),
        "another's" in screen.panel.text_content(),
    ) == (True, False)
    screen.press("ArrowUp")
    assert [tuple(row.values()) for row in screen.table("Children")] == [
        ("task", "1", "2.00 µs", "100.0%")
    ]


def test_captures_of_other_tools_are_shown_and_keep_their_annotations(work, serve, visit):
    shutil.copy(shared("tracy/captures/0.14.0/everything.tracy")[0], work.folder / "it.tracy")
    screen = visit(serve("it.tracy").url)
    assert {"everything", "frames", "worker alpha"} <= set(screen.rows)
    assert {row["Zone"]: row["Calls"] for row in screen.table("Zone statistics")}["fib"] == "177"
    assert screen.page.get_by_role("alert").count() == 0
    screen.press("m")
    screen.keyboard.type("kept")
    screen.press("Enter")
    assert serve("it.tracy").get("annotations")["annotations"][0]["text"] == "kept"
