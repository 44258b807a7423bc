"""Appends frames to the file, within its limits, and indexes each segment."""

import contextlib
import errno
import os
import shutil
import time
import zlib
from io import FileIO

import numpy as np

from tickscope.model.problems import STOP_REASONS
from tickscope.store import framing
from tickscope.store.columns import pack_records
from tickscope.store.framing import Frame, Parts

INDEX_ENTRY = np.dtype([(name, np.int64) for name in Frame._fields])

_CLOSING_BYTES = 4096
_DISK_RESERVE = 64 << 20
_LOOK_SECONDS, _UNLOOKED_SHARE = 0.1, 16  # how long, and for what part of it, free space is trusted


class StoppedError(Exception):
    """No more events can be stored. `reason` is one of STOP_REASONS."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


def spare_bytes(usage: tuple[int, int, int]) -> int:
    """What traces may take of a disk, given its `shutil.disk_usage`. Some disks do not say."""
    total, _, free = usage
    return free - min(_DISK_RESERVE, total // 20) if total else 2**62


class Log:
    def __init__(self, file: FileIO, path: str, max_bytes: int) -> None:
        self._file, self._max_bytes = file, max_bytes
        self._folder = os.path.dirname(os.path.abspath(path))
        self._packer = framing.Packer()
        self._last_index: int | None = None
        self._trusted_bytes, self._trusted_until = 0, 0.0
        self.salt = int.from_bytes(os.urandom(4))
        self.size = self.segment = 0
        self.frames: list[Frame] = []  # of the present segment

    def begin_file(self) -> None:
        self._write(
            framing.FILE_HEADER.pack(framing.FILE_MAGIC, framing.FORMAT_VERSION, 0, self.salt)
        )

    def continue_file(self, size: int, salt: int, segment: int) -> None:
        self.size, self.salt, self.segment = size, salt, segment
        self._file.truncate(size)

    def move_to(self, file: FileIO, shift: int) -> None:
        """Go on in a copy of the file's end, where everything lies `shift` bytes further on."""
        self._file.close()
        self._file, self.size = file, self.size + shift
        self.frames = [frame._replace(offset=frame.offset + shift) for frame in self.frames]
        if self._last_index is not None:
            self._last_index += shift

    def segment_bytes(self) -> int:
        return self.size - self.frames[0].offset if self.frames else 0

    def append(
        self,
        tag: bytes,
        parts: Parts,
        rows: int = 0,
        bounds: tuple[int, int] = (0, 0),
        *,
        closing: bool = False,
    ) -> None:
        """Closing frames may use the room that others must leave."""
        payload = self._packer.pack(parts)
        frame = Frame(
            tag, self.segment, len(payload), rows, zlib.crc32(payload), *bounds, self.size
        )
        reserved = 0 if closing else _CLOSING_BYTES + 24 * len(self.frames)
        if self._max_bytes and frame.end + reserved > self._max_bytes:
            raise StoppedError("max_size")
        if not closing:
            self._check_disk(frame.length + reserved)
        self._write(framing.pack_header(frame, self.salt) + payload)
        self.frames.append(frame)

    def end_segment(self) -> None:
        """Offsets count back from the index, so that early segments can be removed."""
        start = self.size
        entries = [
            (int.from_bytes(frame.tag), *frame[1:-1], start - frame.offset) for frame in self.frames
        ]
        parts = pack_records("frames", np.array(entries, INDEX_ENTRY))
        parts["previous"] = (0 if self._last_index is None else start - self._last_index).to_bytes(
            8, "little"
        )
        self.append(framing.INDEX, parts, closing=True)
        self._last_index, self.frames = start, []
        self.segment += 1

    def set_stop_reason(self, reason: str) -> None:
        """The one write that is not an append. It needs no new space, so a full disk allows it."""
        with contextlib.suppress(OSError):
            self._file.seek(framing.STOP_REASON_OFFSET)
            self._file.write(bytes([STOP_REASONS.index(reason)]))

    def close(self) -> None:
        self._file.close()

    def _check_disk(self, needed: int) -> None:
        self._trusted_bytes -= needed
        if self._trusted_bytes > 0 and time.monotonic() < self._trusted_until:
            return
        try:
            usage = shutil.disk_usage(self._folder)
        except OSError:  # the folder was moved, and the open file is still good
            return
        if (spare := spare_bytes(usage) - needed) < 0:
            raise StoppedError("disk_full")
        self._trusted_bytes = min(spare, _DISK_RESERVE) // _UNLOOKED_SHARE
        self._trusted_until = time.monotonic() + _LOOK_SECONDS

    def _write(self, data: bytes) -> None:
        try:
            self._file.seek(self.size)
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            with contextlib.suppress(OSError):
                self._file.truncate(self.size)
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise StoppedError(
                "disk_full" if full else "write_failed", error.strerror or ""
            ) from None
        self.size += len(data)
