"""The panel that says why frames were slow."""

from browsing import MS

HITCHES = """
MS = 1_000_000
ts.frame()
for n in range(20):
    with ts.zone("physics"): spend({4: 32, 9: 22, 15: 3}.get(n, 2) * MS)
    with ts.zone("render"): spend(3 * MS)
    if n in (9, 12):
        with ts.zone("<b>save"): spend(10 * MS)
    ts.frame()
"""


def test_from_a_finding_to_its_frames_and_their_causes(work, serve, visit):
    screen = visit(serve(work.run(HITCHES, exact=True).path).url)
    screen.press("Y")
    causes = screen.panel.get_by_role("group", name="Causes")
    assert "3 of 20 frames of main took over 7.50 ms" in screen.panel.text_content()
    first, second = screen.table("Findings")
    assert (first["Frames"], first["Lost"]) == ("2", "50.0 ms")
    assert second["Cause, in its worst frame"].startswith("<b>save, which does not usually run")

    screen.pick("Findings", 1)
    assert [row["Slow"] for row in screen.table("Slow frames")] == ["9", "12"]
    assert "Frame 9 took 35.0 ms" in causes.text_content()
    assert causes.locator(".share").all_text_contents() == ["+20.0 ms", "+10.0 ms"]
    causes.get_by_role("button", name="Show").nth(1).click()
    start, end = screen.settle().view
    assert 95 * MS < start <= 100 * MS < 110 * MS <= end < 115 * MS

    screen.go(view=(0, 180 * MS), panel="why")
    screen.click(screen.at(148 * MS, "frames"))
    assert "Frame 15 took 6.00 ms" in causes.text_content()
    assert "the usual work took 3.00 ms instead of 2.00 ms in physics" in causes.text_content()
