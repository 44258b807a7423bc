"""The frame graph and the timeline, with every key and gesture, in a real browser."""

import signal

import pytest
from browsing import MS, exactly, moment, shown

MAIN = "MainThread"
LANES = [20, 38, 56]  # down a row that has messages
GOOD, WARN, BAD = "#45b083", "#e8ac40", "#f2655f"


def extent(row):
    return row["start_ns"], row["start_ns"] + row["dur_ns"]


def middle(row):
    return row["start_ns"] + row["dur_ns"] // 2


def span(screen):
    return screen.view[1] - screen.view[0]


def fits(screen, interval):
    (start, end), (left, right) = interval, screen.view
    return left <= start and end <= right and right - left <= (end - start) * 1.6


def frames(game, name="main"):
    return [row for row in game.rows("frames") if row["set"] == name]


def test_the_first_picture_has_every_kind_of_row(game, screen):
    loaders = [f"loader {index}" for index in (0, 15, 30, 45)]
    assert screen.rows == ["app.py", "sections", "frames", "loading", MAIN, *loaders, "bodies"]
    assert fits(screen, (0, 1011 * MS))
    assert {"level 0", "level 1", "56.0 ms", "100 ms", "159"} <= set(screen.texts())
    assert screen.page.title() == "out.tick · tickscope"


def test_tooltips_give_the_values_of_the_trace(game, screen):
    zone, frame = game.zones("collide")[22], frames(game)[20]
    assert zone["dur_ns"] == 43_020_000
    screen.go(view=(frame["start_ns"] - 20 * MS, frame["start_ns"] + 80 * MS))
    assert screen.hover(screen.at(middle(zone), MAIN, LANES[2])) == {
        "title": "collide",
        "Time": exactly(zone["dur_ns"]),
        "Start": moment(zone["start_ns"]),
        "Thread": MAIN,
        "Source": f"app.py:{zone['line']}",
    }
    start, end = screen.view
    in_sight = [
        each
        for each in game.zones("collide")
        if each["track"] == MAIN and start < middle(each) < end
    ]
    assert len(screen.drawn("outlines")) == len(in_sight) == 4

    tip = screen.hover(screen.at(middle(frame), "frames"))
    assert (tip["title"], tip["Time"], tip["Over budget by"]) == (
        "Frame 20",
        exactly(56 * MS),
        "39.3 ms",
    )
    assert screen.hover(screen.at(middle(frame), "sections"))["Time"] == exactly(
        game.rows("sections")[0]["dur_ns"]
    )
    point = game.rows("plots")[20]
    assert screen.hover(screen.at(point["time_ns"], "bodies")) == {
        "title": "bodies",
        "Value": "120",
        "At": moment(point["time_ns"]),
    }
    assert screen.hover(screen.at(point["time_ns"], MAIN, 5))["warning"] == "slow frame 20"
    assert screen.hover(screen.at(middle(frame), "app.py"))["End"] == "exited with code 0"


def test_small_zones_merge_with_a_count_and_part_down_to_nanoseconds(game, screen):
    first = game.zones("tick")[300]
    screen.go(view=(48 * MS, 52 * MS))
    tip = screen.hover(screen.at(first["start_ns"] + 50_000, MAIN, LANES[2]))
    assert (tip["title"], tip["Time in them"]) == ("50 zones", "100 µs of 100 µs")
    assert "\N{MULTIPLICATION SIGN}50" in screen.texts()
    screen.click(screen.at(first["start_ns"] + 50_000, MAIN, LANES[2]))
    assert screen.hover(screen.at(first["start_ns"] + 700, MAIN, LANES[2]))["Time"] == exactly(2000)
    screen.go(view=(first["start_ns"] - 5, first["start_ns"] + 5))
    assert screen.hover(screen.at(first["start_ns"] + 1, MAIN, LANES[2]))["Start"] == moment(
        49 * MS
    )
    assert screen.hover(screen.at(first["start_ns"] - 1, MAIN, LANES[2])) is None


def test_labels_name_their_zones(game, screen):
    screen.go(view=extent(game.zones("load")[1]))
    assert "asset 15  1.00 ms" in screen.texts()


def test_keys_zoom_and_scroll(screen):
    screen.go(view=(400 * MS, 500 * MS))
    screen.mouse.move(*screen.at(420 * MS, MAIN))
    screen.press("w")
    start, end = screen.view
    assert end - start < 90 * MS
    assert (420 * MS - start) / (end - start) == pytest.approx(0.2, abs=0.005)
    screen.press("s", "s")
    assert span(screen) > end - start
    for key, direction in (("d", 1), ("a", -1)):
        before = screen.view
        screen.press(key)
        assert (screen.view[0] - before[0]) * direction > MS
        assert span(screen) == pytest.approx(before[1] - before[0], abs=2)
    before = screen.view
    screen.press("Home")
    assert fits(screen, (0, 1011 * MS))
    screen.press("Backspace")
    assert screen.view == pytest.approx(before, abs=1)
    screen.press("r", "0")
    assert screen.numbers("range") == pytest.approx(before, abs=1)
    screen.press("f")
    assert fits(screen, before)
    screen.press("Escape")
    assert "range" not in screen.link


def test_wheel_trackpad_and_drag(game, visit):
    screen = visit(
        game.served.url + "#view=400000000,500000000",
        viewport={"width": 1440, "height": 500},
        reduced_motion="no-preference",
    )
    pixel = 100 * MS / screen.canvas().bounding_box()["width"]
    screen.drag(screen.at(460 * MS, MAIN), screen.at(450 * MS, MAIN))
    screen.drag(screen.at(460 * MS, MAIN), screen.at(450 * MS, MAIN), button="right")
    assert screen.view == pytest.approx((420 * MS, 520 * MS), abs=2 * pixel)
    assert "range" not in screen.link
    screen.wheel(0, -120)
    assert span(screen) == pytest.approx(100 * MS / 1.5, rel=1e-4)
    screen.wheel(0, 120)
    start = screen.view[0]
    screen.wheel(0, 120, holding="Shift")
    screen.wheel(30, 2)  # two fingers
    assert screen.view[0] - start == pytest.approx(150 * pixel, rel=1e-3)
    screen.wheel(1, 24)
    assert screen.link["scroll"] == "24"
    screen.wheel(1, -20, holding="Control")  # a pinch
    assert 70 * MS < span(screen) < 90 * MS
    screen.press("PageDown")
    assert "bodies" in screen.rows
    screen.press("PageUp", "PageUp")
    assert "bodies" not in screen.rows


def test_the_mouse_buttons_of_tracy(game, screen):
    zone = game.zones("collide")[22]
    point = screen.at(middle(zone), MAIN, LANES[2])
    screen.click(point, button="right")
    assert screen.numbers("range") == extent(zone)
    screen.click(point)
    assert screen.facts()["Time"] == exactly(zone["dur_ns"])
    screen.click(point, holding="Control")
    assert (screen.link["panel"], screen.facts()["Calls"]) == ("find", "1")
    screen.click(point, button="middle")
    assert fits(screen, extent(zone))
    screen.press("Home")
    screen.click(screen.at(middle(zone), MAIN, LANES[2]), click_count=2)
    assert fits(screen, extent(zone))

    screen.press("Home")
    screen.drag(screen.at(100 * MS, MAIN), screen.at(300 * MS, MAIN), holding="Control")
    assert screen.numbers("range") == pytest.approx((100 * MS, 300 * MS), abs=MS)
    assert shown(screen.numbers("range")[1] - screen.numbers("range")[0]) in screen.texts()
    screen.drag(screen.at(500 * MS, "app.py", -10), screen.at(200 * MS, "app.py", -10))
    assert screen.numbers("range") == pytest.approx((200 * MS, 500 * MS), abs=MS)
    screen.drag(screen.at(0, "loader 0"), screen.at(600 * MS, "loader 15"), holding="Shift")
    assert screen.page.locator(".label.selected .name").all_text_contents() == [
        "loader 0",
        "loader 15",
    ]


def test_the_frame_graph(game, screen):
    def colors():
        return [box["color"] for box in screen.drawn("boxes", "Frame graph") if box["height"] < 0]

    main = frames(game)
    assert colors() == [
        BAD if index == 20 else WARN if index == 45 else GOOD for index in range(60)
    ]
    screen.type("Budget", "100 fps", "Enter")
    assert (screen.link["budget"], colors().count(BAD), colors().count(WARN)) == ("10000000", 2, 58)
    screen.type("Budget", "fast", "Enter")
    assert screen.link["budget"] == "10000000"

    point = screen.at_share("Frame graph", middle(main[45]) / (1011 * MS))
    assert screen.hover(point)["Time"] == "26.0 ms (38.5 fps)"
    screen.click(point)
    assert fits(screen, extent(main[45]))
    screen.drag(screen.at_share("Frame graph", 0.2), screen.at_share("Frame graph", 0.4))
    assert screen.view == pytest.approx((202 * MS, 404 * MS), abs=2 * MS)
    screen.wheel(0, -360)
    assert 10 < len(colors()) < 25
    screen.choose("Frame set", "loading")
    screen.wheel(0, 600)
    assert len(colors()) == len(frames(game, "loading")) == 3


def test_going_from_frame_to_frame(game, screen):
    main = frames(game)
    steps = [
        ("!", 20),
        ("ArrowRight", 21),
        ("ArrowLeft", 20),
        ("Previous frame", 19),
        ("Slowest frame", 20),
        ("Next frame", 21),
    ]
    for step, index in steps:
        screen.push(step) if " " in step else screen.press(step)
        assert fits(screen, extent(main[index]))
        assert screen.page.get_by_label("Go to frame").input_value() == str(index)
    screen.go(range=(400 * MS, 900 * MS))
    screen.press("!")
    assert fits(screen, extent(main[45]))
    screen.type("Go to frame", "59", "Enter")
    screen.press("ArrowRight")
    assert fits(screen, extent(main[59]))
    screen.type("Go to frame", "60", "Enter")
    assert "no frame 60" in screen.page.get_by_role("alert").text_content()


def test_rows_fold_pin_move_hide_and_filter_and_the_link_keeps_it_all(game, screen, visit):
    def tool(row, name):
        screen.label(row).hover(position={"x": 60, "y": 8})
        screen.label(row).get_by_role("button", name=name, exact=True).click()
        screen.settle()

    def grip(row):
        box = screen.label(row).bounding_box()
        return box["x"] + 40, box["y"] + 10

    height = screen.label(MAIN).bounding_box()["height"]
    tool(MAIN, "Fold")
    assert screen.label(MAIN).bounding_box()["height"] < height / 3
    tool("bodies", "pin")
    tool("sections", "hide")
    screen.drag(grip("loader 45"), grip(MAIN))
    screen.drag(grip("frames"), grip("loader 0"))
    screen.click(grip("loader 15"))
    rows = [
        "bodies",
        "app.py",
        "loading",
        "loader 45",
        MAIN,
        "loader 0",
        "frames",
        "loader 15",
        "loader 30",
    ]
    assert screen.rows == rows
    screen.press("w", "4")

    again = visit(screen.page.url)
    assert (again.rows, again.link, again.texts("Flame graph")) == (
        rows,
        screen.link,
        screen.texts("Flame graph"),
    )

    screen.press("/")
    screen.keyboard.type("ER 3, main")
    assert screen.settle().rows == ["bodies", "app.py", MAIN, "loader 30"]
    screen.press("Escape", "Control+k")
    screen.keyboard.type("gosctn")
    screen.press("Enter")
    assert "sections" in screen.rows
    tool("app.py", "Fold")
    tool("bodies", "unpin")
    assert screen.rows == ["app.py"]


def test_a_mangled_link_still_opens(game, visit):
    names = "trace view range tracks zone find band source panel frameSet budget pinned moves scroll order measure by flame around merge from hide __proto__"
    for value in ("x<y,-1", "-1,-1,-1", "9007199254740991,9007199254740991,7", "99999999999"):
        screen = visit(
            game.served.url + "#" + "&".join(f"{name}={value}" for name in names.split())
        )
        screen.press(*"123456789")
        assert (MAIN in screen.rows, screen.page.get_by_role("alert").count()) == (True, 0)


def test_moving_does_not_wait_for_the_server(game, serve, visit):
    served = serve(game.path)
    screen = visit(served.url)
    served.process.send_signal(signal.SIGSTOP)
    screen.mouse.dblclick(*screen.at(middle(game.zones("collide")[22]), MAIN, LANES[2]))
    screen.page.wait_for_function(
        "() => document.querySelector('.timeline canvas').texts.some(({text}) => text === 'collide  43.0 ms')"
    )
    served.process.send_signal(signal.SIGCONT)


def test_help_themes_and_settings(game, screen, serve):
    screen.press("?")
    listed = screen.page.get_by_role("dialog").locator("kbd").all_text_contents()
    assert {
        "W",
        "S",
        "A",
        "D",
        "Ctrl+F",
        "Ctrl+drag",
        "Ctrl+click",
        "Middle click",
        "Right click",
        "Ctrl+Alt+R",
    } <= set(listed)
    screen.press("Escape")
    assert screen.drawn("boxes")[0]["color"] == "#14161b"
    screen.press("t")
    assert screen.drawn("boxes")[0]["color"] == "#ffffff"
    colors = {box["color"] for box in screen.drawn("boxes")}
    screen.push("Settings")
    screen.choose("Colour zones by", "file")
    assert len({box["color"] for box in screen.drawn("boxes")}) < len(colors)
    screen.choose("Deepest level shown", "2")
    screen.choose("Size", "150%")
    screen.page.goto(serve(game.path).url)  # another port
    assert screen.settle().drawn("boxes")[0]["color"] == "#ffffff"
    assert "2 levels cut" in screen.label(MAIN).text_content()
    assert screen.label("frames").bounding_box()["height"] == 31


def test_times_are_exact_30_days_in(work, serve, visit):
    month = 30 * 86400 * 10**9
    source = f"""
        with ts.zone("month"):
            spend({month} + 123_456_789)
            for name in "abc":
                with ts.zone(name): spend(7)
                spend(1)
    """
    work.run(source, "--disable=gc,imports", exact=True)
    start = month + 123_456_789
    screen = visit(f"{serve(work.output).url}#view={start},{start + 24}")
    tip = screen.hover(screen.at(start + 10, MAIN, 28))
    assert (tip["title"], tip["Time"], tip["Start"]) == ("b", "7 ns", "30d 00:00:00.123 456 797")
    width = screen.canvas().bounding_box()["width"]
    assert screen.drawn("outlines")[0]["x"] == pytest.approx(width * 8 / 24, abs=1)
    assert screen.page.locator(".ruler-origin").text_content() == "30d 00:00:00.123 456 +"
    point = screen.at(start + 10, MAIN, 28)
    screen.drag(point, (point[0] + 5, point[1]))  # a tenth of a nanosecond
    screen.hover(point)
    assert screen.drawn("outlines")[0]["x"] == pytest.approx(width * 8 / 24 + 5, abs=1)
    screen.click(screen.at(start + 10, MAIN, 10))
    assert screen.facts()["Time"] == f"30.0 d ({start + 24:,} ns)"
    for panel, route in (("tasks", "task"), ("gpu", "gpu-zone")):
        with screen.page.expect_request(f"**/{route}?track=1&time={start}*"):
            screen.go(panel=panel, task=f"1.{start}", gpuZone=f"1.{start}.1")


def test_a_thousand_threads_stay_readable(work, serve, visit):
    source = """
        import threading
        def serve(index):
            with ts.zone("request"), ts.zone("query"): spend(10 if index % 10 else 100_000)
        for index in range(1000):
            thread = threading.Thread(target=serve, args=(index,), name=f"worker {index}")
            thread.start(); thread.join()
    """
    work.run(source, "--disable=gc,imports", exact=True)
    screen = visit(serve(work.output).url)
    assert screen.rows[1:4] == ["worker 0", "worker 10", "worker 20"]
    assert screen.label("worker 10").bounding_box()["height"] == 22
    screen.push("901 idle threads hidden")
    assert screen.rows[1:4] == [MAIN, "worker 0", "worker 1"]
    screen.page.locator(".row-scroller").evaluate("bar => bar.scrollTop = 1e6")
    assert screen.settle().rows[-1] == "worker 999"
    assert len(screen.rows) < 30
    screen.type("Filter tracks", "worker 990")
    zone = work.read().zones("request")[990]
    assert screen.hover(screen.at(middle(zone), "worker 990"))["Start"] == moment(zone["start_ns"])


def test_going_to_a_deep_zone_scrolls_to_its_lane(work, serve, visit):
    source = """
        @ts.zone
        def descend(depth):
            if depth: return descend(depth - 1)
            with ts.zone("bottom"): spend(1000)
        descend(50); spend(10**6); descend(80)
    """
    work.run(source, "--disable=gc,imports", exact=True)
    screen = visit(serve(work.output).url + "#view=500000,600000")
    screen.press("Control+f")
    screen.keyboard.type("bottom")
    screen.press("Enter", "n")
    assert (
        0
        < screen.at_text("bottom")[1] - screen.canvas().bounding_box()["y"]
        < screen.canvas().bounding_box()["height"]
    )
    screen.press("n")
    assert "82 levels deep" in screen.page.get_by_role("alert").text_content()


def test_plots_are_labelled_with_values_that_they_had(work, serve, visit):
    source = """
        for step in range(60):
            ts.plot("counter", 1_000_000 + step); ts.plot("share", step / 5900, format="percent")
            ts.plot("wild", (-1) ** step * 1.7e308); spend(1000)
        with ts.zone("\\u05e9\\u05dc\\u05d5\\u05dd"): spend(30_000)
    """
    work.run(source, "--disable=gc,imports", exact=True)
    screen = visit(serve(work.output).url)
    assert {
        "1,000,000",
        "1,000,059",
        "0%",
        "0.01%",
        "1.7000e+308",
        "\u2068\u05e9\u05dc\u05d5\u05dd\u2069  30.0 µs",
    } <= set(screen.texts())
    screen.go(view=(20_200, 20_400))
    assert {"1,000,020", "1,000,021", "-1.7000e+308"} <= set(screen.texts())


def test_a_pool_shows_its_workers_and_hides_its_helper(work, serve, visit):
    source = """
        import multiprocessing, time
        def work(_):
            for _ in range(4):
                ts.frame()
                with ts.zone("work"): pass
        if __name__ == "__main__":
            for number in range(2):
                worker = multiprocessing.get_context("spawn").Process(target=work, args=(number,))
                worker.start(); worker.join()
    """
    work.run(source)
    screen = visit(serve(work.output).url)
    assert (screen.rows.count("MainThread"), screen.rows.count("frames")) == (2, 2)
    assert not any("tracker" in row for row in screen.rows)
    screen.type("Filter zones", "work")
    screen.push("Per frame")
    assert screen.table("Zone statistics")[0]["Calls"] == "1.33"  # four calls in three whole frames
    screen.push("2 idle threads hidden")
    assert any("tracker" in row for row in screen.rows)
