"""Frame images on the page: previews, the strip and playback."""

import numpy as np
from browsing import MS
from pictures import decode
from support import shared, wait_until

from tickscope.collector.events import dxt1

# 30 frames of 16 ms from 1 ms on. Frame 10 has no image, and the redness of the others says which
# they are. A worker shows one of noise, upside down.
FILM = """
def shaped(data, *shape): return memoryview(data).cast("B", shape)
spend(1_000_000)
ts.frame()
for index in range(30):
    spend(15_000_000)
    if index != 10:
        ts.frame_image(shaped(bytes([round(index * 255 / 31), 0, 255]) * 32 * 16, 16, 32, 3))
    if index == 20 and not os.fork():
        ts.frame_image(shaped(open("noise", "rb").read(), 8, 12, 4), flipped=True)
        os._exit(0)
    index == 20 and os.wait()
    spend(1_000_000)
    ts.frame()
"""


def pixels_of(screen, name="Frame image"):
    width, data = screen.canvas(name).evaluate("""canvas => {
      const {width, height} = canvas, copy = new OffscreenCanvas(width, height).getContext("2d");
      copy.drawImage(canvas, 0, 0);
      return [width, [...copy.getImageData(0, 0, width, height).data]];
    }""")
    return np.reshape(data, (-1, width, 4))[..., :3]


def number_in(screen, name="Frame image"):
    return round(pixels_of(screen, name)[0, 0, 0] * 31 / 255)


def caption(screen):
    return screen.panel.locator("strong").text_content()


def test_previews_steps_and_playback(work, serve, visit):
    noise = np.random.default_rng(0).integers(256, size=(8, 12, 4), dtype=np.uint8)
    (work.folder / "noise").write_bytes(noise.tobytes())
    screen = visit(serve(work.run(FILM, "--disable=gc,imports", exact=True).path).url)

    tip = screen.hover(screen.at_share("Frame graph", 0.25))
    assert (tip["title"], number_in(screen, "Preview")) == ("Frame 7", 7)
    screen.go(view=(120 * MS, 200 * MS))
    tip = screen.hover(screen.at(170 * MS, "frames"))
    assert (tip["title"], tip["Nearest image"]) == ("Frame 10", "Frame 9")
    assert number_in(screen, "Preview") == 9
    tip = screen.hover(screen.at(132 * MS, "images"))
    assert (tip["title"], tip["Size"]) == ("Frame 8", "32\N{MULTIPLICATION SIGN}16")

    screen.click(screen.at(132 * MS, "images"))
    assert (caption(screen), number_in(screen)) == ("Frame 8", 8)
    assert screen.view == (120 * MS, 200 * MS)
    screen.press("l", "l")
    assert (caption(screen), number_in(screen)) == ("Frame 11", 11)
    assert screen.view == (137 * MS, 217 * MS)
    screen.press("j")
    assert number_in(screen) == 9
    screen.go(view=(400 * MS, 420 * MS), panel="images")
    assert number_in(screen) == 25

    screen.keyboard.press("k")
    wait_until(lambda: screen.view == (471 * MS, 491 * MS))
    screen.page.get_by_role("button", name="Play", exact=True).wait_for()
    assert number_in(screen.settle()) == 29

    screen.page.get_by_label("Process", exact=True).select_option(index=1)
    wanted = decode(dxt1.compress(noise), 12, 8)[::-1]
    assert np.abs(pixels_of(screen.settle()) - wanted).max() <= 1
    screen.press("Home")
    assert (caption(screen), screen.canvas("Frame image").count()) == ("No image yet", 0)


def test_the_image_of_a_tracy_file(serve, visit):
    screen = visit(serve(*shared("tracy/captures/0.13.1/everything.tracy")).url)
    screen.push("Images", "tab")
    screen.press("j", "l")
    corners = pixels_of(screen)[::15, ::31].reshape(4, 3).tolist()
    assert corners == [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]]
    assert caption(screen) == "Frame 5"


def test_a_live_page_shows_the_newest_image(work, serve, visit):
    source = """
        while line := sys.stdin.readline():
            ts.frame()
            red = round(int(line) * 255 / 31)
            ts.frame_image(memoryview(bytes([red, 0, 0]) * 16).cast("B", (4, 4, 3)))
            print(flush=True)
        """
    program = work.spawn_run(source)
    screen = None
    for number in (3, 20, 7):
        print(number, file=program.stdin, flush=True)
        program.stdout.readline()
        screen = screen or visit(serve(work.output).url + "#panel=images", wait=False)
        wait_until(lambda: number_in(screen) == number)  # noqa: B023
