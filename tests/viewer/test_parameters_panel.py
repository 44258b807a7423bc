"""Changing a running program's parameters from the page."""

from everything import grouped
from support import EXAMPLES, TICKSCOPE, wait_until


def test_the_example_is_steered_and_ended_from_the_page(work, serve, visit):
    program = work.spawn([*TICKSCOPE, "run", "-o", work.output, EXAMPLES / "parameters.py"])
    wait_until(lambda: work.output.exists() and work.output.stat().st_size)
    served = serve(work.output)
    screen = visit(served.url + "#panel=parameters", wait=False)
    page = screen.page
    field, slider = (
        page.get_by_label(f"batch bytes{more}", exact=True) for more in ("", ", as a slider")
    )

    def in_use():
        plots = served.get("overview")["plots"]
        return next(row["last"] for row in plots if row["name"] == "parameter batch bytes")

    assert field.input_value() == "1000"
    for typed in ("99", "", "5000"):  # the first two are refused
        field.fill(typed)
        field.press("Enter")
    wait_until(lambda: in_use() == 5000)
    assert slider.input_value() == "5000"
    slider.press("End")
    wait_until(lambda: in_use() == 20_000)
    page.get_by_text("Reset to 1,000").click()
    wait_until(lambda: in_use() == 1000)
    refused = served.send("api/0/parameters?name=batch+bytes&value=20001", "PUT")
    assert refused.status == 400
    page.get_by_label("keep running", exact=True).click()
    assert program.wait(60) == 0

    page.get_by_text("These are the last values").wait_for()
    assert (field.is_disabled(), field.input_value()) == (True, "1000")
    plots = grouped(work.read().rows("plots"), "name", "value")
    assert plots["parameter batch bytes"] == [1000, 5000, 20_000, 1000]
    assert plots["parameter keep running"] == [1, 0]
    sizes = list(dict.fromkeys(plots["compressed"]))
    assert (len(sizes), sizes) == (3, sorted(sizes, reverse=True))


def test_a_name_stays_text_and_its_value_is_drawn_to_the_end(work, serve, visit):
    name = "<img src=x onerror=alert(1)> & ü"
    run = work.run(f"ts.parameter({name!r}, -4); spend(10**6)", "--disable=gc,imports", exact=True)
    screen = visit(serve(run.path).url + "#panel=parameters&view=800000,900000")
    assert screen.panel.get_by_label(name, exact=True).input_value() == "-4"
    assert (f"parameter {name}" in screen.rows, "-4" in screen.texts()) == (True, True)
