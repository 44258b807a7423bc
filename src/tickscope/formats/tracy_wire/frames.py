"""Frames, their images, and sections."""

from collections import deque
from functools import partial

import numpy as np

from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.formats.tracy_wire.protocols import decode
from tickscope.model.tables import Section, Site

_LONGEST_LAG = 1 << 16  # in frames, of an image behind its mark
_MOST_EARLY_IMAGES = 64
# The wire numbers the four colours of a block in its own way. This gives DXT1's, four at a time.
_SELECTORS = np.array(
    [sum((1, 3, 2, 0)[byte >> bit & 3] << bit for bit in (0, 2, 4, 6)) for byte in range(256)],
    np.uint8,
)


class Frames(Handler):
    """Keys with the same text are one set."""

    def __init__(self, peer: Peer, first_ns: int) -> None:
        super().__init__(peer)
        self._last_marks = {"main": first_ns}
        self._started: dict[str, int] = {}
        self._main_marks = deque([first_ns], _LONGEST_LAG)
        self._main_count = peer.link.missed_frames
        self._images: deque[tuple[int, int, int, int, bytes]] = deque()

    @handles("frame", "frame_start", "frame_end")
    def mark(self, kind: str, key: int, time: int) -> None:
        self._questions.after("frame_name", [key], partial(self._add_keyed, kind, key, time))
        if kind == "frame" and not key:
            self._main_marks.append(time)
            self._main_count += 1
            self._place_images()

    @handles()
    def vsync(self, id: int, time: int) -> None:
        self._add_boundary(f"vsync {id}", time)

    def _add_keyed(self, kind: str, key: int, time_ns: int) -> None:
        name = self._questions.text(key) if key else "main"
        if kind == "frame":
            self._add_boundary(name, time_ns)
            return
        if name in self._started:
            self._write(name, self._started.pop(name), time_ns, is_open=kind == "frame_start")
        elif kind == "frame_end" and not self._peer.link.is_on_demand:
            self._peer.writer.report("unmatched_ends")
        if kind == "frame_start":
            self._started[name] = time_ns

    def _add_boundary(self, name: str, time_ns: int) -> None:
        if time_ns < 0:
            self._last_marks.pop(name, None)
            self._peer.writer.report("early_events")
            return
        if time_ns < self._last_marks.get(name, 0):
            self._peer.writer.report("late_frames")
            return
        if name in self._last_marks:
            self._write(name, self._last_marks[name], time_ns, is_open=False)
        self._last_marks[name] = time_ns

    def _write(self, name: str, start_ns: int, end_ns: int, *, is_open: bool) -> None:
        site_id, counts = self._sink.site(Site("frame", name)), self._peer.program.frame_counts
        row = (counts[site_id], start_ns, max(end_ns - start_ns, 0), is_open)
        self._sink.row("frames", site_id, self._peer.process_id, *row)
        counts[site_id] += 1

    @handles()
    def image(self, frame: int, width: int, height: int, flip: int, text: bytes) -> None:
        if not text or width % 4 or height % 4 or len(text) != width * height // 2:
            self._peer.writer.report("bad_events", 1, "frame images had the wrong size")
            return
        blocks = np.frombuffer(text, np.uint8).reshape(-1, 8).copy()
        blocks[:, 4:] = _SELECTORS[blocks[:, 4:]]
        self._images.append((frame, width, height, flip, blocks.tobytes()))
        self._place_images()

    def _place_images(self, most_waiting: int = _MOST_EARLY_IMAGES) -> None:
        """An image counts the marks before it, and may overtake them."""
        images, marks = self._images, self._main_marks
        while images and (images[0][0] <= self._main_count or len(images) > most_waiting):
            frame, *picture = images.popleft()
            lag = min(max(self._main_count - frame, 0), len(marks) - 1)
            if marks[-1 - lag] >= 0:
                self._sink.row("images", self._peer.process_id, marks[-1 - lag], *picture)
            else:
                self._peer.writer.report("early_events")

    def finish(self, end_ns: int) -> None:
        self._place_images(0)
        for name, start_ns in self._started.items():
            self._write(name, start_ns, end_ns, is_open=True)


class Sections(Handler):
    """An enter and its leave may come in either order."""

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._categories: dict[int, str] = {}
        self._entered: dict[int, tuple[int, Section]] = {}
        self._left: dict[int, int] = {}

    @handles()
    def section_category(self, category: int, text: bytes) -> None:
        self._categories[category] = decode(text)

    @handles()
    def section_enter(self, id: int, category: int, time: int, text: bytes) -> None:
        name = ": ".join(filter(None, (self._categories.get(category), decode(text))))
        section = Section(self._peer.process_id, name, time)
        self._entered[id] = (next(self._peer.destination.section_ids), section)
        if id in self._left:
            self._close(id, self._left.pop(id), is_open=False)
        elif time:  # else it may be over before the trace starts, and is written once that is known
            self._peer.writer.define("sections", *self._entered[id])

    @handles()
    def section_leave(self, id: int, time: int) -> None:
        if id in self._entered:
            self._close(id, time, is_open=False)
        else:
            self._left[id] = time

    def _close(self, key: int, end_ns: int, *, is_open: bool) -> None:
        section_id, section = self._entered.pop(key)
        ended = section._replace(end_ns=max(end_ns, section.start_ns), open=is_open)
        if end_ns < 0 and not section.start_ns:
            self._peer.writer.report("early_events")
        else:
            self._peer.writer.define("sections", section_id, ended)

    def finish(self, end_ns: int) -> None:
        for key in list(self._entered):
            self._close(key, end_ns, is_open=True)
        self._peer.writer.report("unmatched_ends", len(self._left))
