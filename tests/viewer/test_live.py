"""Watching a program while it runs."""

import contextlib
import json
import os
import re
import sys

import pytest
from browsing import Served
from support import TICKSCOPE, Recorded, need_module, wait_until

from tickscope.model.system.locks import is_in_use
from tickscope.store.reader import TraceReader

# Makes a zone of each line on stdin, which lasts until the next line.
LISTENER = """
import threading, time
def play():
    while True:
        with ts.zone("step"): time.sleep(0.01)
        ts.frame()
threading.Thread(target=play, name="game", daemon=True).start()
line = input()
while line != "end":
    with ts.zone(line):
        print(ts.is_recording(), flush=True)
        line = input()
"""


@pytest.fixture
def adopt():
    """Takes a detached viewer from the text that names it, and ends it after the test."""
    viewers = []

    def take(text):
        viewers.append(Served(re.search(r"http://[\w.:/]+", text)[0]))
        return viewers[-1]

    yield take
    for viewer in viewers:
        with contextlib.suppress(OSError):
            viewer.send("api/quit", "POST")


def say(process, line):
    print(line, file=process.stdin, flush=True)
    return line == "end" or process.stdout.readline().strip()


def is_gone(served):
    try:
        served.send("api/contents")
    except OSError:
        return True
    return False


def test_follow_pause_reopen_and_stop(work, visit, adopt):
    run = work.spawn_run(LISTENER, "--view", "--no-browser")
    served = adopt(run.stderr.readline())
    screen = visit(served.url, wait=False)
    page = screen.page
    say(run, "first")
    wait_until(lambda: "first" in screen.texts())  # while it is still open
    page.get_by_text(re.compile(r"^[1-9]\d* events/s")).wait_for()
    page.get_by_label("Follow", exact=True).select_option(label="newest frames")
    frame = wait_until(lambda: [text for text in screen.texts() if text.startswith("Frame ")])[0]
    wait_until(lambda: frame not in screen.texts())
    page.get_by_label("Follow", exact=True).select_option(label="at this zoom")

    screen.keyboard.press("Space")
    view = wait_until(lambda: screen.view)
    say(run, "second")
    wait_until(lambda: "first" in [row["Zone"] for row in screen.table("Zone statistics")])
    screen.mouse.click(*screen.at_text("first"))
    wait_until(lambda: screen.facts().get("Thread") == "MainThread")
    assert (screen.view, "second" in screen.texts()) == (view, False)
    page.get_by_role("button", name="Follow").click()
    wait_until(lambda: "second" in screen.texts())

    page.close()
    say(run, "unwatched")
    say(run, "last")
    screen = visit(served.url, wait=False)
    screen.page.get_by_role("table", name="Zone statistics").get_by_text("unwatched").wait_for()
    screen.page.get_by_role("button", name="Stop").click()
    screen.page.get_by_text("● Live").wait_for(state="hidden")
    assert say(run, "unrecorded") == "False"
    wait_until(lambda: not is_in_use(str(work.output)))
    say(run, "end")
    assert run.wait() == 0
    assert "stopped from the viewer" in run.stderr.read()

    counts = work.read().counts
    assert set(counts) == {"step", "first", "second", "unwatched", "last"}
    shown = {
        row["Zone"].split()[0]: row["Calls"] for row in screen.settle().table("Zone statistics")
    }
    assert {name: shown[name] for name in counts} == {
        name: f"{count:,}" for name, count in counts.items()
    }
    screen.press("9")
    screen.page.get_by_role("button", name="Quit the viewer").click()
    screen.page.get_by_text("has quit").wait_for()
    wait_until(lambda: is_gone(served))


def test_record_with_a_view_leaves_the_program_alone(work, adopt):
    work.app("""
        import threading, time
        before = os.listdir("/proc/self/fd")
        with ts.record("out.tick", view=True, no_browser=True):
            print(os.listdir("/proc/self/fd") == before, threading.active_count(), "socket" in sys.modules, flush=True)
            with ts.zone("work"): input()
            while ts.is_recording(): time.sleep(0.01)
        try: os.wait()
        except ChildProcessError: print("no child")
    """)
    process = work.spawn([sys.executable, "app.py"])
    served = adopt(process.stderr.readline())
    assert process.stdout.readline() == "True 1 False\n"
    assert served.get("state")["live"]
    print(file=process.stdin, flush=True)
    wait_until(lambda: served.get("state") and served.get("statistics", name="work")["zones"])
    served.get("stop", "POST")
    assert process.communicate() == (
        "no child\n",
        f"tickscope: {work.output}: the recording was stopped from the viewer\n",
    )
    assert not served.get("state")["live"]
    assert work.read().counts == {"work": 1}


def test_a_viewer_that_cannot_start_does_not_stop_the_recording(work, game):
    port = game.served.url.split(":")[2].split("/")[0]
    recorded = work.run('with ts.zone("work"): pass', "--view-port", port)
    assert (
        f"without a viewer: cannot listen on port {port}: it is in use" in recorded.process.stderr
    )
    assert recorded.counts == {"work": 1}


def test_an_unwatched_viewer_ends_by_itself(work, game):
    script = f"from tickscope.viewer.server import *; from tickscope.cli.connector import Connector; Viewer([{str(game.path)!r}], Explorer, Connector('.'), 0, 0).serve_until_done()"
    assert work.call([sys.executable, "-c", script]).returncode == 0


def test_the_demo_opens_a_browser_on_itself(work, adopt):
    opener = work.write("opener", '#!/bin/sh\necho "$1" > "$0.new" && mv "$0.new" "$0.url"\n')
    opener.chmod(0o755)
    process = work.cli("demo", "--frames", "10", "-o", work.output, env={"BROWSER": str(opener)})
    served = adopt(process.stderr)
    wait_until((work.folder / "opener.url").exists)
    assert (work.folder / "opener.url").read_text().strip() == served.url
    served.get("state")
    assert served.get("overview")["frame_sets"][0]["count"] == 10


def test_view_follows_a_file_and_reconnect_takes_up_the_next_recording(work, serve, visit):
    run = work.spawn_run(LISTENER)
    say(run, "old")
    screen = visit(serve(work.output).url, wait=False)
    wait_until(lambda: "old" in screen.texts())
    say(run, "end")
    assert run.wait() == 0
    work.run('with ts.zone("new"): spend(1000)', "--disable=gc,imports", exact=True)
    screen.page.get_by_text("recorded anew").wait_for()
    screen.keyboard.press("Control+Alt+r")
    screen.page.get_by_role("table", name="Zone statistics").get_by_text(
        "new", exact=True
    ).wait_for()
    assert "new  1.00 µs" in screen.settle().texts()


def test_a_trace_shows_inline_in_a_notebook(work, visit, adopt):
    need_module("IPython")
    cells = [
        "import tickscope as ts",
        "@ts.zone\ndef cell_function():  # in no file\n    pass",
        "with ts.record('out.tick'): cell_function()",
    ]
    work.write(
        "kernel.py",
        f"""
        import json
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in {cells!r}: shell.run_cell(cell).raise_error()
        first, second = (shell.display_formatter.format(shell.ev("ts.open('out.tick')"))[0] for _ in "12")
        assert first == second  # one server does for both
        print(json.dumps(first))
    """,
    )
    process = work.call([sys.executable, "kernel.py"], env={"IPYTHONDIR": str(work.folder)})
    html = json.loads(process.stdout)["text/html"]
    adopt(html)
    page = visit(work.write("notebook.html", html).as_uri(), wait=False).page
    inline = page.frame_locator("iframe")
    inline.get_by_role("cell", name="cell_function").click()
    inline.get_by_role("tab", name="Source").click()
    inline.get_by_text("# in no file").wait_for()
    assert Recorded(work.output).counts == {"cell_function": 1}


def test_following_outlasts_the_collector(work, visit, adopt):
    run = work.spawn_run(LISTENER, "--view", "--no-browser")
    screen = visit(adopt(run.stderr.readline()).url, wait=False)
    say(run, "before")
    wait_until(lambda: "before" in screen.texts())
    os.kill(dict(TraceReader(str(work.output)).definitions["notes"].values())["collector_pid"], 9)
    screen.page.get_by_text("the collector died").wait_for()
    say(run, "after")
    wait_until(lambda: "after" in screen.texts())
    say(run, "end")
    assert run.wait() == 0


def test_a_trace_that_is_overwritten_in_place_can_be_reopened(work, game, serve):
    work.run("pass")
    served = serve(work.output)
    work.output.write_bytes(game.path.read_bytes())
    assert (served.get("state")["replaced"], served.get("reopen", "POST")["reopened"]) == (
        True,
        True,
    )
    assert served.get("info")["counts"] == game.trace.info()["counts"]


def test_view_ends_quietly_on_ctrl_c_with_a_page_open(game, serve, visit):
    served = serve(game.path)
    visit(served.url)
    served.process.send_signal(2)
    assert (served.process.communicate(), served.process.returncode) == (("", ""), 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["none.tick"], "there is no file"),
        (["app.py"], "not a tickscope trace"),
        (["--port=70000", "out.tick"], "from 0 to 65535"),
    ],
)
def test_view_says_what_is_wrong(work, arguments, words):
    work.run("pass")
    process = work.call([*TICKSCOPE, "view", *arguments])
    assert (process.returncode != 0, process.stdout, process.stderr.count("\n")) == (True, "", 1)
    assert words in process.stderr
