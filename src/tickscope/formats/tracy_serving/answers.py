"""Answers a server's queries. Each gets exactly one answer, whatever its key."""

import struct
import time
from collections import deque
from collections.abc import Iterator

from tickscope.formats.tracy_serving.names import UNKNOWN, Names
from tickscope.formats.tracy_serving.packing import LARGEST_BLOB, Packer, wire_text
from tickscope.formats.tracy_serving.stacks import Stacks
from tickscope.store.reader import TraceReader

_TEXT_EVENTS = {
    "string": "StringData",
    "plot_name": "PlotName",
    "frame_name": "FrameName",
    "fiber_name": "FiberName",
}
_LONGEST_UPLOAD = 4096
_SOURCE_SECONDS = 2.0  # for the collector to copy a file whose zones it has saved already
_MOST_AWAITED = 256


class Answers:
    def __init__(self, reader: TraceReader, names: Names, packer: Packer, stacks: Stacks) -> None:
        self._reader, self._names, self._packer, self._stacks = reader, names, packer, stacks
        self._upload = b""
        self._awaited: deque[tuple[float, int, str]] = deque()  # sources: when due, id and path

    def to(self, query: str, key: int, extra: int) -> bytes:
        """Nothing if the answer is left to `overdue`."""
        names, packer = self._names, self._packer
        match query:
            case "string" | "plot_name" | "frame_name" | "fiber_name":
                return packer.tailed(_TEXT_EVENTS[query], wire_text(names.string(key)), key=key)
            case "thread_name":
                return packer.tailed("ThreadName", wire_text(names.thread_name(key)), key=key)
            case "location":
                return names.describe_location(key)
            case "stack_frame":
                return self._stacks.describe_frame(key)
            case "symbol":
                return self._stacks.describe_symbol(key)
            case "external_name":
                events = ("ExternalThreadName", "ExternalName")
                return b"".join(packer.tailed(each, UNKNOWN.encode(), key=key) for each in events)
            case "machine_code":
                return packer.event("AckSymbolCodeNotAvailable")
            case "source":
                return self._ask_for_source(key)
            case "upload":
                self._upload = b""
            case "upload_part" if len(self._upload) < _LONGEST_UPLOAD:
                self._upload += struct.pack("<QI", key, extra)
        return packer.event("AckServerQueryNoop")

    def overdue(self) -> Iterator[bytes]:
        awaited = self._awaited
        while awaited and (self._reader.is_finished or awaited[0][0] <= time.monotonic()):
            _, request, path = awaited.popleft()
            yield self._source(request, path) or self._no_source(request)

    def _ask_for_source(self, request: int) -> bytes:
        path = self._upload.partition(b"\0")[0].decode(errors="replace")
        if found := self._source(request, path):
            return found
        if self._reader.is_finished or len(self._awaited) >= _MOST_AWAITED:
            return self._no_source(request)
        self._awaited.append((time.monotonic() + _SOURCE_SECONDS, request, path))
        return b""

    def _source(self, request: int, path: str) -> bytes:
        """The peer chooses the path, so only copies in the trace are given."""
        source = self._reader.source(path)
        text = source.text.encode(errors="backslashreplace") if source else b""
        is_sendable = 0 < len(text) <= LARGEST_BLOB
        return self._packer.tailed("SourceCode", text, key=request) if is_sendable else b""

    def _no_source(self, request: int) -> bytes:
        return self._packer.event("AckSourceCodeNotAvailable", id=request)
