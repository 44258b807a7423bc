"""The viewer on a long trace beside a short one, in a real browser, and its delay when live."""

from __future__ import annotations

import contextlib
import http.client
import json
import math
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median, quantiles
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

from benchmarks import engine_trace
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE, peak_bytes

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

_SHORT = 1_000_000
_WIDTH, _HEIGHT, _GUTTER = 1440, 900, 226
_QUERIES_PER_ROUND = 100
_PROBES = 40
_SCAN_SECONDS = 10
_FRAME_MS = 1000 / 60

# Sums the time in each picture's callbacks, and notes when each colour was first drawn.
_WATCH = """
window.pictures = new Map(); window.drawnAt = new Map();
const request = requestAnimationFrame, context = CanvasRenderingContext2D.prototype;
window.requestAnimationFrame = (work) => request((now) => {
  const began = performance.now(); work(now);
  pictures.set(now, (pictures.get(now) ?? 0) + performance.now() - began);
});
window.watchColors = (fill = context.fillRect) => { context.fillRect = function (...box) {
  const color = this.fillStyle;
  if (!drawnAt.has(color)) { drawnAt.set(color, 0); request(() => drawnAt.set(color, Date.now())); }
  fill.apply(this, box);
}; };
"""


def _p95(values: list[float]) -> float:
    return quantiles(values, n=20, method="inclusive")[-1]


class Server:
    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        command = [*TICKSCOPE, "view", "--no-browser", str(path)]
        self.process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(self.process.kill)
        assert self.process.stdout is not None
        self.url = self.process.stdout.readline().decode().strip()
        self.connection = http.client.HTTPConnection(urlsplit(self.url).netloc)

    def get(self, route: str, **parameters: Any) -> bytes:
        self.connection.request(
            "GET", f"{urlsplit(self.url).path}api/0/{route}?{urlencode(parameters)}"
        )
        response = self.connection.getresponse()
        if response.status != 200:
            raise SystemExit(f"{route} failed: {response.read()!r}")
        return response.read()

    def window_ms(self, end_ns: int, generator: random.Random) -> float:
        """What the page asks for, anywhere, at a zoom from the whole trace to 100 ns."""
        span = int(math.exp(generator.uniform(math.log(100), math.log(end_ns))))
        start = generator.randrange(end_ns - span + 1)
        rows = {
            "zones": ",".join(map(str, range(1, engine_trace.THREADS + 1))),
            "frames": f"1.{engine_trace.FRAMES}",
            "plots": ",".join(f"1.{site}" for site in engine_trace.PLOTS),
            "messages": 1,
        }
        shift = max((span * 3 // (_WIDTH - _GUTTER)).bit_length() - 1, 0)
        began = time.perf_counter()
        self.get("window", start=start - span // 2, end=start + span * 3 // 2, shift=shift, **rows)
        return (time.perf_counter() - began) * 1000


def new_page(browser: Browser, stack: contextlib.ExitStack) -> Page:
    page = browser.new_page(viewport={"width": _WIDTH, "height": _HEIGHT}, color_scheme="dark")
    stack.callback(page.close)
    page.add_init_script(_WATCH)
    return page


def open_page(page: Page, url: str) -> None:
    page.goto(url, wait_until="commit")
    page.wait_for_function("() => document.body?.ariaBusy === 'false'")


def _first_picture(browser: Browser, path: Path) -> float:
    """Seconds from the command to a page that has drawn everything, its statistics too."""
    with contextlib.ExitStack() as stack:
        page = new_page(browser, stack)
        began = time.perf_counter()
        open_page(page, Server(path, stack).url)
        return time.perf_counter() - began


def roam(page: Page, what: str) -> Result:
    """Holds the keys down: in from the whole trace to microseconds, sideways, and out again."""
    page.mouse.move(_WIDTH / 2, _HEIGHT / 3)
    page.evaluate("pictures.clear()")
    for key, seconds in [*[("w", 0.8), ("d", 0.6)] * 6, ("s", 5.0)]:
        page.keyboard.down(key)
        time.sleep(seconds)
        page.keyboard.up(key)
    times, work = zip(*page.evaluate("[...pictures]"), strict=True)
    rate = 1000 * (len(times) - 1) / (times[-1] - times[0])
    measured = f"{median(work):.1f} ms, 95% within {_p95(list(work)):.1f} ms; {rate:.0f} a second"
    return Result(what, measured, "inside a 60 Hz frame", _p95(list(work)) < _FRAME_MS)


def _live_delays(browser: Browser, folder: Path) -> list[float]:
    script = Path(__file__).with_name("live_probes.py")
    command = [
        *TICKSCOPE,
        "run",
        "--view",
        "--no-browser",
        "-o",
        str(folder / "live.tick"),
        str(script),
    ]
    pipe, generator, began = subprocess.PIPE, random.Random(0), {}
    with contextlib.ExitStack() as stack:
        run = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0)
        )
        assert run.stdin is not None
        assert run.stdout is not None
        assert run.stderr is not None
        page = new_page(browser, stack)
        page.goto(url := run.stderr.readline().decode().split()[-1])
        stack.callback(page.request.post, url + "api/quit")
        page.evaluate("watchColors()")
        time.sleep(2)
        for green in range(0, 5 * _PROBES, 5):
            run.stdin.write(b"%d\n" % (green << 8 | 255))
            # The dark theme mixes a fifth of the page's colour in.
            began[f"#05{round(green * 0.8 + 4.8):02x}d1"] = float(run.stdout.readline()) * 1000
            time.sleep(generator.uniform(0.1, 0.3))
        time.sleep(1)
        drawn = dict(page.evaluate("[...drawnAt]"))
    return [drawn[color] - moment for color, moment in began.items()]


def _measure(browser: Browser, folder: Path, rounds: int, zones: int) -> Iterator[Result]:
    def compare(what: str, long: float, short: float) -> Result:
        measured = f"{long:.0f} ms against {short:.0f} ms on a million: {long / short:.1f}x"
        return Result(f"{zones:,} zones: {what}", measured, "at most 2x", long <= 2 * short)

    paths = folder / "long.tick", folder / "short.tick"
    for path, count in zip(paths, (zones, _SHORT), strict=True):
        engine_trace.write(path, count)
    firsts = [[1000 * _first_picture(browser, path) for path in paths] for _ in range(rounds)]
    yield compare("first picture", *map(median, zip(*firsts, strict=True)))

    with contextlib.ExitStack() as stack:
        servers, generator = [Server(path, stack) for path in paths], random.Random(0)
        ends = [json.loads(server.get("overview"))["end_ns"] for server in servers]
        found = json.loads(servers[0].get("info"))["counts"]["zones"]
        if not zones <= found < zones + _SHORT:
            raise SystemExit(f"the long trace has {found:,} zones")
        times = [
            [
                server.window_ms(end_ns, generator)
                for server, end_ns in zip(servers, ends, strict=True)
            ]
            for _ in range(rounds * _QUERIES_PER_ROUND)
        ]
        yield compare(
            "window query, 95th percentile",
            *(_p95(list(each)) for each in zip(*times, strict=True)),
        )

        page, process = new_page(browser, stack), servers[0].process
        open_page(page, servers[0].url)
        yield roam(page, "drawing while zooming and panning")
        process.send_signal(signal.SIGSTOP)
        yield roam(page, "the same with the server frozen")
        process.send_signal(signal.SIGCONT)
        page.close()
        servers[0].connection.close()  # the server has dropped it by now

        done, began = 0.0, time.perf_counter()
        while done < 1 and time.perf_counter() < began + _SCAN_SECONDS:
            done = json.loads(servers[0].get("flame", brief="true"))["done"]
        rate = f"{done * zones / (time.perf_counter() - began) / 1e6:.0f} million zones a second"
        servers[0].get("flame")
        yield Result("reading for a flame graph", rate, "-", None)
        megabytes = peak_bytes(process.pid) / 1e6
        yield Result(
            "the server's peak memory", f"{megabytes:.0f} MB", "under 500 MB", megabytes < 500
        )

    delays = _live_delays(browser, folder)
    measured = f"{median(delays):.0f} ms; at most {max(delays):.0f} ms of {len(delays)}"
    yield Result("live: from an event to the screen", measured, "within 250 ms", max(delays) <= 250)


def browsers() -> Iterator[Browser]:
    """One, or none if it is not installed."""
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if chromium is None or find_spec("playwright") is None:
        print("skipping the viewer: it needs chromium and playwright", file=sys.stderr)
        return
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def run(folder: Path, rounds: int, zones: int) -> Iterator[Result]:
    for browser in browsers():
        yield from _measure(browser, folder, rounds, zones)
