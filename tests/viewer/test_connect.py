"""Capturing a real Tracy client from the page."""

import shutil
import threading
from pathlib import Path

from browsing import Screen
from peers import build
from support import need, wait_until


def test_a_program_is_found_captured_and_stopped(work, network, serve, browser, chromium):
    need(shutil.which("nsenter") and shutil.which("ip"), "nsenter and ip")
    work.call(
        ["ip", "route", "add", "broadcast", "255.255.255.255", "dev", "lo", "src", "127.0.0.1"],
        check=True,
    )
    network = f"/proc/{threading.get_native_id()}/ns/net"
    launcher = work.write("browser", f'#!/bin/sh\nexec nsenter --net={network} {chromium} "$@"\n')
    launcher.chmod(0o755)
    source = Path(__file__).parents[1] / "tracy/programs/probe.cpp"
    probe = build(source, "0.13.1", work.folder / "<b>game")
    served = serve()
    inside = browser.browser_type.launch(executable_path=launcher)
    screen = Screen(inside, served.url)
    page = screen.page

    page.get_by_label("Ports").fill("80-")
    page.get_by_role("button", name="Connect").click()
    page.get_by_text("a port must be").wait_for()
    page.get_by_label("Ports").fill("8099")
    page.get_by_role("button", name="Connect").click()
    page.get_by_text("Waiting for 127.0.0.1:8099").wait_for()

    page.get_by_role("button", name="Look for programs").click()
    page.get_by_text("None so far").wait_for()
    program = work.spawn([probe, "serve"], {"TRACY_NO_SYS_TRACE": "1"})
    with page.expect_navigation(url=lambda url: "trace=0" in url):
        page.get_by_role("button", name="<b>game").click()
    page.get_by_role("button", name="Stop").click()
    page.get_by_text("● Live").wait_for(state="hidden")
    assert screen.complaints == []
    inside.close()

    (path,) = work.folder.glob("capture-*.tick")
    assert wait_until(lambda: work.read(path.name).zone("serving"))["open"]
    program.stdin.close()
    assert program.wait(30) == 0
