"""Frame sets, and the images of the main one."""

from array import array
from bisect import bisect
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tickscope.formats.tracy_serving.names import Names
from tickscope.formats.tracy_serving.packing import LARGEST_BLOB, Packer
from tickscope.store.columns import Columns

_MOST_LANES = 64
_MARKS_KEPT = 1 << 17
_MOST_WAITING_IMAGES = 256

# DXT1 has four 2-bit selectors to a byte, and the protocol numbers them in its own way.
_WIRE_SELECTORS = np.array(
    [
        sum((3, 0, 2, 1)[byte >> shift & 3] << shift for shift in (0, 2, 4, 6))
        for byte in range(256)
    ],
    np.uint8,
)


@dataclass(slots=True)
class _Lane:
    key: int
    end_ns: int = 0


class Frames:
    """The first process that has main frames gets the server's main set.

    All other frames go as a start and an end. That is exact whether or not their set turns out to
    have gaps, which the first of them does not tell.
    """

    def __init__(self, names: Names, packer: Packer) -> None:
        self._names, self._packer = names, packer
        self._lanes: dict[tuple[int, int], list[_Lane]] = {}  # by process and site
        self._main: tuple[int, int] | None = None
        self._marks, self._forgotten_marks = array("q"), 0
        self._images: deque[tuple[int, int, int, int, int, bytes]] = deque()
        self._pictured: set[int] = set()

    def frames(self, rows: Columns) -> Iterator[bytes]:
        columns = (rows[name].tolist() for name in ("process_id", "site_id", "start_ns", "dur_ns"))
        for process_id, site_id, start_ns, dur_ns in zip(*columns, strict=True):
            frame_set, start_ns = (process_id, site_id), max(start_ns, 0)
            end_ns = start_ns + max(dur_ns, 0)
            if self._main is None and self._names.row("sites", site_id).name == "main":
                self._main = frame_set
            if frame_set == self._main and not (self._marks and start_ns < self._marks[-1]):
                follows = self._marks and self._marks[-1] == start_ns
                yield (b"" if follows else self._mark(start_ns)) + self._mark(end_ns)
            elif lane := self._free_lane(frame_set, start_ns):
                lane.end_ns = end_ns
                start = self._packer.timed("FrameMarkMsgStart", start_ns, key=lane.key)
                yield start + self._packer.timed("FrameMarkMsgEnd", end_ns, key=lane.key)
        yield from self._placed_images()
        if (extra := len(self._marks) - _MARKS_KEPT) > _MARKS_KEPT:
            del self._marks[:extra]
            self._forgotten_marks += extra
            self._pictured = {each for each in self._pictured if each >= self._forgotten_marks}

    def _mark(self, time_ns: int) -> bytes:
        self._marks.append(time_ns)
        return self._packer.timed("FrameMarkMsg", time_ns)

    def _free_lane(self, frame_set: tuple[int, int], start_ns: int) -> _Lane | None:
        """Frames of one set must not overlap, so those that do go to a set beside it."""
        lanes = self._lanes.setdefault(frame_set, [])
        for lane in lanes:
            if lane.end_ns <= start_ns:
                return lane
        if len(lanes) == _MOST_LANES:
            return None
        process_id, site_id = frame_set
        name = self._names.row("sites", site_id).name
        lanes.append(_Lane(self._names.new_key("frames", process_id, name)))
        return lanes[-1]

    def images(self, rows: Columns) -> Iterator[bytes]:
        names, pixels = ("process_id", "time_ns", "width", "height", "flipped"), rows["dxt1"]
        starts = list(accumulate(pixels.lengths.tolist(), initial=0))
        for place, row in enumerate(zip(*(rows[name].tolist() for name in names), strict=True)):
            self._images.append((*row, pixels.data[starts[place] : starts[place + 1]]))
            yield from self._placed_images()

    def finish(self) -> Iterator[bytes]:
        return self._placed_images(most_waiting=0)

    def _placed_images(self, most_waiting: int = _MOST_WAITING_IMAGES) -> Iterator[bytes]:
        """A frame is stored when it ends, so an image may have to wait for its own."""
        images, packer = self._images, self._packer
        while images and (
            len(images) > most_waiting or (self._marks and images[0][1] <= self._marks[-1])
        ):
            process_id, time_ns, width, height, is_flipped, pixels = images.popleft()
            frame = self._forgotten_marks + bisect(self._marks, time_ns)
            is_sound = all(0 < side < 65536 and side % 4 == 0 for side in (width, height))
            if (
                (self._main is None or self._main[0] == process_id)
                and frame not in self._pictured  # a second image would end the capture
                and is_sound
                and width * height // 2 == len(pixels) <= LARGEST_BLOB
            ):
                self._pictured.add(frame)
                blocks = np.frombuffer(pixels, np.uint8).reshape(-1, 8).copy()
                blocks[:, 4:] = _WIRE_SELECTORS[blocks[:, 4:]]
                yield packer.tailed("FrameImageData", blocks.tobytes())
                yield packer.event(
                    "FrameImage", frame=frame, width=width, height=height, flip=is_flipped
                )
