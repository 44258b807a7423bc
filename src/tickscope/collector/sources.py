"""Copies the files that hold zones and messages into the trace, a few at a time."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from importlib.util import decode_source
from typing import TYPE_CHECKING

from tickscope.store import framing
from tickscope.store.reader import TraceReader
from tickscope.store.sources import Source, key_of
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.model.options import Options

_LARGEST_FILE = 4 << 20
_MOST_TEXT = 64 << 20
_SHARE_OF_MAX_SIZE = 4  # of the text, which takes about a quarter as much in the file


def _read(path: str, status: os.stat_result) -> str | None:
    if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= _LARGEST_FILE:
        return None
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        data = file.read(_LARGEST_FILE)
    if b"\0" in data:
        return None
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeError, LookupError):
        return data.decode(errors="replace")


class Sources:
    def __init__(self, writer: TraceWriter, options: Options) -> None:
        self._writer, self._started = writer, time.time()
        self._room = min(options["max_size"] // _SHARE_OF_MAX_SIZE or _MOST_TEXT, _MOST_TEXT)
        if "source" in options["disabled"]:
            self._room = 0
        self._waiting: dict[str, str | None] = {}  # paths, with their text if it was given
        self._versions: dict[str, float | None] = {}  # the time of change of each that was copied
        self._saved_earlier: set[int] = set()

    def continue_from(self, reader: TraceReader) -> None:
        self._saved_earlier = {frame.low for frame in reader.frames(framing.SOURCE)}

    def want(self, path: object) -> None:
        """Each new site looks at its file again, since it may have been edited and reloaded."""
        # A relative path was relative to a folder that is not known here.
        if self._room and isinstance(path, str) and os.path.isabs(path):
            self._waiting.setdefault(path)

    def give(self, path: str, text: str) -> None:
        if self._room and path not in self._versions:
            self._waiting[path] = text

    def copy(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._waiting and time.monotonic() < deadline:
            source = self._fresh_copy(*self._waiting.popitem())
            if source is not None and len(source.text) <= self._room:
                self._room -= len(source.text)
                self._writer.add_source(source)

    def _fresh_copy(self, path: str, text: str | None) -> Source | None:
        if key_of(path) in self._saved_earlier:
            return None
        if text is not None:
            self._versions[path] = None
            return Source(path, text)
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)
            if self._versions.get(path, -1) not in (None, status.st_mtime):
                self._versions[path] = status.st_mtime
                if (text := _read(path, status)) is not None:
                    return Source(path, text, status.st_mtime > self._started)
        return None
