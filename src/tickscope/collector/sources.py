"""Copies the files that hold zones and messages into the trace, a few at a time."""

from __future__ import annotations

import os
import stat
import time
from collections import deque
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


def _read(path: str, started: float) -> Source | None:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= _LARGEST_FILE:
            return None
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data = file.read(_LARGEST_FILE)
    except (OSError, ValueError):
        return None
    if b"\0" in data:
        return None
    try:
        text = decode_source(data)
    except (SyntaxError, UnicodeError, LookupError):
        text = data.decode(errors="replace")
    return Source(path, text, status.st_mtime > started)


class Sources:
    def __init__(self, writer: TraceWriter, options: Options) -> None:
        self._writer, self._started = writer, time.time()
        self._room = min(options["max_size"] // _SHARE_OF_MAX_SIZE or _MOST_TEXT, _MOST_TEXT)
        if "source" in options["disabled"]:
            self._room = 0
        self._waiting: deque[str | Source] = deque()
        self._known: set[str] = set()
        self._saved_earlier: set[int] = set()

    def continue_from(self, reader: TraceReader) -> None:
        self._saved_earlier = {frame.low for frame in reader.frames(framing.SOURCE)}

    def want(self, path: object) -> None:
        # A relative path was relative to a folder that is not known here.
        if isinstance(path, str) and os.path.isabs(path):
            self._queue(path, path)

    def give(self, path: str, text: str) -> None:
        self._queue(path, Source(path, text))

    def copy(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._waiting and time.monotonic() < deadline:
            item = self._waiting.popleft()
            source = _read(item, self._started) if isinstance(item, str) else item
            if source is not None and len(source.text) <= self._room:
                self._room -= len(source.text)
                self._writer.add_source(source)

    def _queue(self, path: str, item: str | Source) -> None:
        if self._room and path not in self._known and key_of(path) not in self._saved_earlier:
            self._known.add(path)
            self._waiting.append(item)
