"""Data that must wait until a later part of a file is read, kept on disk rather than in memory."""

import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np

from tickscope.store.columns import Array


class Spill:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it goes with this object
        weakref.finalize(self, self._file.close)
        self.size = 0

    def write(self, data: bytes | memoryview | Array) -> None:
        self.size += self._file.write(data.tobytes() if isinstance(data, np.ndarray) else data)

    def read(self, offset: int, length: int) -> bytes:
        self._file.flush()
        return os.pread(self._file.fileno(), length, offset)

    def mapped(self, layout: Any = np.uint8) -> Array:
        """All that was written so far. The system reads it in and drops it as needed."""
        self._file.flush()
        if not self.size:
            return np.empty(0, layout)
        return np.frombuffer(mmap.mmap(self._file.fileno(), self.size, prot=mmap.PROT_READ), layout)
