"""Puts frame images together from their pieces, and compresses them as those arrive."""

from dataclasses import dataclass, field

import numpy as np

from tickscope.collector.events import dxt1
from tickscope.collector.events.marks import Marks
from tickscope.store.columns import Texts
from tickscope.store.writer import TraceWriter

_CUT_BY_TAKE_OVER = "images were being read when the collector died"


@dataclass
class _Image:
    process_id: int
    time_ns: int
    width: int
    height: int
    flipped: int
    lag: int
    received: int = 0
    rest: bytes = b""  # short of a whole row of blocks
    blocks: list[bytes] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return self.received == self.width * self.height * 4

    def add(self, piece: bytes) -> None:
        self.received += len(piece)
        data = self.rest + piece
        usable = len(data) if self.is_whole else len(data) - len(data) % (self.width * 16)
        if usable:
            pixels = np.frombuffer(data, np.uint8, usable).reshape(-1, self.width, 4)
            self.blocks.append(dxt1.compress(pixels))
        self.rest = data[usable:]


class Images:
    def __init__(self, writer: TraceWriter, marks: Marks) -> None:
        self._writer, self._marks = writer, marks
        self._arriving: dict[int, _Image] = {}  # by track
        self._lagging: list[_Image] = []  # until the frame marks before them are in order

    def add_piece(
        self,
        process_id: int,
        track_id: int,
        time_ns: int,
        shape: tuple[int, int, int, int],
        offset: int,
        piece: bytes,
    ) -> None:
        """An image that never gets its last piece was counted by its recorder."""
        if not offset:
            self._arriving[track_id] = _Image(process_id, time_ns, *shape)
        image = self._arriving.get(track_id)
        if image is None or image.received != offset:
            if offset + len(piece) == shape[0] * shape[1] * 4:
                self._writer.report("dropped_images", 1, _CUT_BY_TAKE_OVER)
            return
        image.add(piece)
        if image.is_whole:
            del self._arriving[track_id]
            (self._lagging.append if image.lag else self._write)(image)

    def collect(self, settled_ns: int) -> None:
        self._release([image.time_ns <= settled_ns for image in self._lagging])

    def end_process(self, process_id: int) -> None:
        self._release([image.process_id == process_id for image in self._lagging])
        arriving = self._arriving.items()
        self._arriving = {key: image for key, image in arriving if image.process_id != process_id}

    def _release(self, are_due: list[bool]) -> None:
        images, self._lagging = self._lagging, []
        for image, is_due in zip(images, are_due, strict=True):
            (self._write if is_due else self._lagging.append)(image)

    def _write(self, image: _Image) -> None:
        time_ns, data = image.time_ns, b"".join(image.blocks)
        if image.lag:
            time_ns = self._marks.frame_start(image.process_id, time_ns, image.lag)
        numbers = {
            "process_id": image.process_id,
            "time_ns": time_ns,
            "width": image.width + -image.width % 4,
            "height": image.height + -image.height % 4,
            "flipped": image.flipped,
        }
        columns = {name: np.array([number], np.int64) for name, number in numbers.items()}
        pixels = Texts(np.array([len(data)], np.int64), data)
        self._writer.add_rows("images", {**columns, "dxt1": pixels})
