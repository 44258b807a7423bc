"""Watching a flight recording, and saving it from the page."""

import contextlib
import os
import re

from browsing import Served
from support import wait_until

GAME = """
import time
with ts.zone("game"):
    while not os.path.exists("end"):
        with ts.zone("step"): time.sleep(0.01)
        ts.frame()
"""


def test_the_page_follows_the_ring_and_opens_a_snapshot(work, visit):
    run = work.spawn_run(GAME, "--keep", "500ms", "--view", "--no-browser")
    served = Served(re.search(r"http://[\w.:/]+", run.stderr.readline())[0])
    try:
        screen = visit(served.url, wait=False)
        page = screen.page
        page.get_by_role("button", name="Snapshot").wait_for()
        with work.output.open() as held:
            wait_until(lambda: not os.fstat(held.fileno()).st_nlink)
        page.get_by_role("button", name="Snapshot").click()
        page.get_by_role("button", name="Open last").wait_for()
        assert page.get_by_text("● Live").is_visible()
        assert page.get_by_role("alert").count() == 0
        wait_until(lambda: "game" in screen.texts())
        with page.expect_navigation(url=re.compile("trace=1")):
            page.get_by_role("button", name="Open last").click()
        page.get_by_role("tab", name="Info").click()
        page.get_by_text("asked for in the viewer").wait_for()
        (work.folder / "end").touch()
        assert run.wait(30) == 0
    finally:
        with contextlib.suppress(OSError):
            served.send("api/quit", "POST")
