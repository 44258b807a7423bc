"""Finds the frames of a file: through its chained indexes where they hold, else by scanning."""

from io import FileIO
from itertools import repeat

from tickscope.model.system.files import read_at
from tickscope.store import framing
from tickscope.store.columns import unpack_records
from tickscope.store.framing import FRAME_HEADER_BYTES, DamageError, Frame
from tickscope.store.log import INDEX_ENTRY

_WINDOW = 1 << 20
_START = framing.FILE_HEADER.size


class Directory:
    """The frames that were whole when the file was opened, or at the last `grow`."""

    def __init__(self, file: FileIO, size: int, salt: int) -> None:
        self._file, self._size, self._salt = file, size, salt
        self.damaged: set[int] = set()  # offsets
        self.frames = self._find_frames()

    def grow(self, size: int) -> list[Frame]:
        self._size = size
        frames = self._scan(self.frames[-1].end if self.frames else _START, size)
        self.frames += frames
        return frames

    def is_in_place(self, frame: Frame) -> bool:
        return self._header_at(frame.offset) == frame

    def read(self, frame: Frame) -> dict[str, bytes]:
        return framing.unpack(frame, self._read(frame.offset + FRAME_HEADER_BYTES, frame.length))

    def _read(self, offset: int, length: int) -> bytes:
        length = min(length, self._size - offset)
        return read_at(self._file.fileno(), length, offset) if length > 0 else b""

    def _header_at(self, offset: int) -> Frame | None:
        if offset < _START:
            return None
        return framing.unpack_header(self._read(offset, FRAME_HEADER_BYTES), offset, self._salt)

    def _find_frames(self) -> list[Frame]:
        index = self._last_index()
        unread = index.end if index else _START
        runs = [self._scan(unread, self._size)]
        while index is not None and index.tag == framing.INDEX and index.end == unread:
            try:
                frames, previous = self._read_index(index)
            except DamageError:
                break
            runs.append([*frames, index])
            unread = frames[0].offset
            index = self._header_at(index.offset - previous) if previous else None
        runs.append(self._scan(_START, unread))
        return [frame for run in reversed(runs) for frame in run]

    def _last_index(self) -> Frame | None:
        marker = framing.FRAME_MAGIC + framing.INDEX
        for end in range(self._size, _START, -_WINDOW):
            start = max(_START, end - _WINDOW)
            window = self._read(start, end - start + len(marker) - 1)
            position = len(window)
            while (position := window.rfind(marker, 0, position)) >= 0:
                frame = self._header_at(start + position)
                if frame is not None and frame.end <= self._size:
                    return frame
        return None

    def _read_index(self, index: Frame) -> tuple[list[Frame], int]:
        parts = self.read(index)
        entries = unpack_records("frames", parts, INDEX_ENTRY)
        offsets = index.offset - entries["offset"]
        ends = offsets + FRAME_HEADER_BYTES + entries["length"]
        tags = entries["tag"].astype(">u4").view("V4").tolist()
        fields = [entries[name].tolist() for name in Frame._fields[1:-1]]
        # A long trace has a hundred thousand, and `Frame._make` would take most of its opening.
        frames = list(
            map(tuple.__new__, repeat(Frame), zip(tags, *fields, offsets.tolist(), strict=True))
        )
        in_a_row = (
            ends.tolist() == [*offsets[1:].tolist(), index.offset] and entries["length"].min() >= 0
        )
        if not in_a_row or not self.is_in_place(frames[0]):
            raise DamageError("the segment is not where its index says")
        return frames, int.from_bytes(parts.get("previous", b"")[:8], "little")

    def _scan(self, offset: int, end: int) -> list[Frame]:
        frames = []
        while offset + FRAME_HEADER_BYTES <= end:
            frame = self._header_at(offset)
            if frame is not None and frame.end <= end:
                frames.append(frame)
                offset = frame.end
            elif frame is not None and end == self._size:
                break  # cut off, or still being written
            else:
                self.damaged.add(offset)
                offset = self._next_header(offset + 1, end)
        return frames

    def _next_header(self, offset: int, end: int) -> int:
        for start in range(offset, end, _WINDOW):
            window = self._read(start, min(_WINDOW + len(framing.FRAME_MAGIC) - 1, end - start))
            position = -1
            while (position := window.find(framing.FRAME_MAGIC, position + 1)) >= 0:
                if self._header_at(start + position) is not None:
                    return start + position
        return end
