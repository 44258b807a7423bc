"""Data that must wait until a later part of a file is read, kept on disk rather than in memory."""

from __future__ import annotations

import mmap
import tempfile
import weakref
from typing import TYPE_CHECKING, Any

from tickscope.model.system.files import read_at, write_at

if TYPE_CHECKING:
    from tickscope.store.columns import Array


class Spill:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it goes with this object
        weakref.finalize(self, self._file.close)
        self.size = 0

    def write(self, data: bytes | bytearray | memoryview | Array) -> None:
        plain = data if isinstance(data, (bytes, bytearray, memoryview)) else data.tobytes()
        self.size += self._file.write(plain)

    def overwrite(self, offset: int, data: bytes) -> None:
        self._file.flush()
        write_at(self._file.fileno(), data, offset)

    def read(self, offset: int, length: int) -> bytes:
        self._file.flush()
        return read_at(self._file.fileno(), length, offset)

    def view(self) -> memoryview:
        """All that was written so far. The system reads it in and drops it as needed."""
        self._file.flush()
        if not self.size:
            return memoryview(b"")
        return memoryview(mmap.mmap(self._file.fileno(), self.size, access=mmap.ACCESS_READ))

    def mapped(self, layout: Any = "u1") -> Array:
        import numpy as np

        return np.frombuffer(self.view(), layout)
