"""The panel that compares two folders of runs."""

from runs import MS, write_runs

BEFORE = "def physics():\n    step(1)\n\ndef draw():\n    paint()\n"
AFTER = "# <b>new</b>\n" + BEFORE.replace("step(1)", "step(2)")


def test_from_a_change_to_its_histograms_its_paths_and_its_edit(work, serve, visit):
    rest = [("update/<i>ai", 2 * MS), ("draw", 4 * MS), ("audio", MS)]
    write_runs(work.folder / "before", [("update/physics", 3 * MS), *rest], 1, source=BEFORE)
    stages = [("update/physics", 4.5 * MS), *rest, ("save", MS)]
    write_runs(work.folder / "after", stages, 2, source=AFTER, file="/ci/game.py", line=2)
    served = serve("before", "after")
    screen = visit(served.url)
    screen.push("Compare", "tab")
    rows = screen.table("Changes")
    assert [(row["Name"], row["Verdict"]) for row in rows[:3]] == [
        ("physics", "slower"),
        ("save", "new"),
        ("update", "slower"),
    ]
    assert "<i>ai" in [row["Name"] for row in rows]
    assert {"A: 200 in all", "B: 200 in all"} <= set(screen.texts("Durations in A and B"))

    screen.push("Flame graph")
    boxes = dict(
        text.split("  ") for text in screen.texts("Differential flame graph") if "  " in text
    )
    assert 45 < float(boxes["physics"].strip("+%")) < 55

    screen.push("Source diff")
    edits = screen.panel.locator(".added bdi, .removed bdi").all_text_contents()
    assert edits == ["+ # <b>new</b>", "-     step(1)", "+     step(2)"]

    screen.choose("Side A", "before/0.tick")
    screen.choose("Side B", "after/0.tick")
    assert "noise between runs is unknown" in screen.panel.text_content()
    assert served.send("api/0/compare?a=0&b=10").status == 400


def test_with_one_trace_it_says_what_it_needs(screen):
    screen.push("Compare", "tab")
    assert screen.panel.get_by_text("It takes two traces").is_visible()
