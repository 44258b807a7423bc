"""Drives the viewer as a person would, and reads back what it shows."""

import http.client
import json
from urllib.parse import parse_qsl, urlencode, urlsplit

from tickscope.model.units import format_duration

MS = 1_000_000

# 60 frames of 16 ms from 1 ms on, but frame 20 takes 56 ms and frame 45 takes 26.
GAME = """
import threading
MS = 1_000_000
@ts.zone
def tick(depth):
    spend(1000)
    if depth: tick(depth - 1)
@ts.zone(color=0xFF8800)
def physics(index):
    for _ in range(50): tick(1)
    with ts.zone("collide") as zone:  # the marked line
        zone.text("even" if index % 2 == 0 else "odd")
        zone.set(pairs=index % 3, seed=2**62 + 1)
        spend(3 * MS + index * 1000 + {20: 40 * MS, 45: 10 * MS}.get(index, 0))
def load(index):
    with ts.zone("load") as zone:
        zone.label(f"asset {index}")
        with ts.zone("collide"): spend(MS)
    ts.message(f"loaded asset {index}", level="debug")
    ts.frame("loading")
ts.app_info("game 1.0")
spend(MS)
ts.frame()
for level in range(2):
    with ts.section(f"level {level}"):
        for index in range(30 * level, 30 * level + 30):
            began = _now[0]
            with ts.zone("update"):
                physics(index)
                spend(900_000)
            if index % 15 == 0:
                thread = threading.Thread(target=load, args=(index,), name=f"loader {index}")
                thread.start(); thread.join()
            if index in (20, 45): ts.message(f"slow frame {index}", level="warning")
            ts.plot("bodies", 100 + index)
            with ts.zone("draw"): spend(began + 16 * MS + {20: 40 * MS, 45: 10 * MS}.get(index, 0) - _now[0])
            ts.frame()
ts.message("done")
"""

# Keeps what the last picture of each canvas wrote and outlined.
_WATCH = """
const context = CanvasRenderingContext2D.prototype;
const note = (name, keep) => {
  const original = context[name];
  context[name] = function (...given) { keep(this, ...given); return original.apply(this, given); };
};
note("setTransform", ({canvas}) => { canvas.texts = []; canvas.outlines = []; canvas.boxes = []; canvas.curves = []; });
note("moveTo", ({canvas}, x, y) => { canvas.pen = [x, y]; });
note("bezierCurveTo", ({canvas, lineWidth}, ...xy) => canvas.curves.push({width: lineWidth, xy: [...canvas.pen, ...xy]}));
note("fillText", ({canvas}, text, x, y) => text && canvas.texts.push({text, x, y}));
note("fillRect", ({canvas, fillStyle}, x, y, width, height) => canvas.boxes.push({color: fillStyle, x, y, width, height}));
note("strokeRect", ({canvas, strokeStyle}, x, y, width) => canvas.outlines.push({color: strokeStyle, x, y, width}));
"""


class Served:
    def __init__(self, url, process=None):
        assert url.startswith("http://127.0.0.1:"), process and process.communicate()
        self.url, self.process = url, process

    def send(self, path, method="GET", **headers):
        """`path` is relative to the printed URL, unless it starts with a slash."""
        address = urlsplit(self.url)
        connection = http.client.HTTPConnection(address.netloc, timeout=60)
        connection.request(
            method, path if path.startswith("/") else address.path + path, None, headers
        )
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def get(self, route, method="GET", **parameters):
        while True:
            response = self.send(f"api/0/{route}?{urlencode(parameters)}", method)
            assert response.status == 200, response.body
            if (answer := json.loads(response.body)).get("done", 1) == 1:
                return answer


class Screen:
    def __init__(self, browser, url, **context):
        context = {
            "viewport": {"width": 1440, "height": 900},
            "color_scheme": "dark",
            "reduced_motion": "reduce",
        } | context
        self.page = page = browser.new_context(**context).new_page()
        self.complaints, self.keyboard, self.mouse = [], page.keyboard, page.mouse
        page.set_default_timeout(30_000)
        page.add_init_script(_WATCH)
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("dialog", lambda dialog: self.complaints.append(dialog.message))
        page.on(
            "console",
            lambda line: (
                "Failed to load resource" in line.text or self.complaints.append(line.text)
            ),
        )
        page.on(
            "request",
            lambda asked: (
                urlsplit(asked.url).hostname in ("127.0.0.1", "localhost", None)
                or self.complaints.append(asked.url)
            ),
        )
        page.goto(url)

    def settle(self):
        self.page.evaluate("""async () => {
          for (let calm = 0; calm < 3; calm = document.body.ariaBusy === "false" ? calm + 1 : 0)
            await new Promise(requestAnimationFrame);
        }""")
        return self

    def press(self, *keys):
        for key in keys:
            self.keyboard.press(key)
            self.settle()

    def type(self, label, text, then=None):
        self.page.get_by_label(label, exact=True).fill(text)
        self.press(then) if then else self.settle()

    def choose(self, label, text):
        self.page.get_by_label(label, exact=True).select_option(label=text)
        self.settle()

    def push(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()
        self.settle()

    def go(self, **fields):
        """Follows a link within the trace."""
        texts = {
            name: ",".join(map(str, value)) if isinstance(value, tuple) else value
            for name, value in fields.items()
        }
        self.page.goto(f"{self.page.url.partition('#')[0]}#{urlencode(texts)}")
        self.settle()

    @property
    def link(self):
        return dict(parse_qsl(urlsplit(self.page.evaluate("location.href")).fragment))

    def numbers(self, name):
        return tuple(map(int, self.link[name].split(","))) if name in self.link else None

    @property
    def view(self):
        return self.numbers("view")

    @property
    def panel(self):
        return self.page.get_by_role("tabpanel")

    def table(self, name):
        lines = self.page.get_by_role("table", name=name, exact=True).evaluate(
            "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
        )
        return [dict(zip(lines[0], line, strict=True)) for line in lines[1:]]

    def pick(self, table, row):
        self.page.get_by_role("table", name=table, exact=True).locator("tbody tr").nth(row).locator(
            "td"
        ).first.click()
        self.settle()

    def facts(self, within=None):
        return dict(
            (within or self.panel)
            .locator("dt")
            .evaluate_all(
                "terms => terms.map(term => [term.textContent, term.nextSibling.textContent])"
            )
        )

    @property
    def tooltip(self):
        box = self.page.get_by_role("tooltip")
        return (
            {"title": box.locator("strong").text_content(), **self.facts(box)}
            if box.count()
            else None
        )

    @property
    def rows(self):
        return self.page.locator(".label .name").all_text_contents()

    def label(self, name):
        return self.page.locator(".label").filter(has=self.page.get_by_text(name, exact=True)).first

    def canvas(self, name="Timeline"):
        return self.page.get_by_role("img", name=name, exact=True)

    def drawn(self, kind, name="Timeline"):
        return self.canvas(name).evaluate(f"canvas => canvas.{kind} ?? []")

    def texts(self, name="Timeline"):
        return [each["text"] for each in self.drawn("texts", name)]

    def at_text(self, start, name="Timeline"):
        found, box = (
            next(each for each in self.drawn("texts", name) if each["text"].startswith(start)),
            self.canvas(name).bounding_box(),
        )
        return box["x"] + found["x"] + 4, box["y"] + found["y"]

    def at_share(self, name, share):
        box = self.canvas(name).bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] * 0.7

    def at(self, time_ns, row, down=10):
        """The point at a time, this far down a row."""
        start, end = self.view
        return self.at_share("Timeline", (time_ns - start) / (end - start))[0], self.label(
            row
        ).bounding_box()["y"] + down

    def hover(self, point):
        self.mouse.move(*point)
        return self.settle().tooltip

    def _holding(self, key, act):
        key and self.keyboard.down(key)
        act()
        key and self.keyboard.up(key)
        self.settle()

    def click(self, point, holding=None, **how):
        self._holding(holding, lambda: self.mouse.click(*point, **how))

    def drag(self, start, end, holding=None, **how):
        self.mouse.move(*start)
        self._holding(
            holding,
            lambda: (self.mouse.down(**how), self.mouse.move(*end, steps=4), self.mouse.up(**how)),
        )

    def wheel(self, dx, dy, holding=None):
        self._holding(holding, lambda: self.mouse.wheel(dx, dy))


def shown(ns):
    """A duration as the page writes it."""
    return format_duration(ns).replace("us", "\N{MICRO SIGN}s")


def exactly(ns):
    return f"{shown(ns)} ({ns:,} ns)"


def moment(ns):
    return f"{ns // 10**9}.{ns % 10**9 + 10**9:,} s".replace(".1,", ".").replace(",", " ")
