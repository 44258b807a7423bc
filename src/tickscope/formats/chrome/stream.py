"""Reads a JSON file piece by piece, so that its large arrays are never in memory."""

import codecs
import contextlib
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator
from io import BufferedIOBase, BufferedReader
from typing import Any

from tickscope.formats.sink import ForeignDamageError, LimitError
from tickscope.store.compression import zstd

EVENTS = "traceEvents"
STREAMED = (EVENTS, "samples")
_GZIP, _ZSTANDARD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_READ_BYTES = 1 << 20
_BATCH_CHARACTERS = 1 << 15
_LONGEST_VALUE, _MOST_PARTS = 64 << 20, 2_000_000  # a part takes up to 100 bytes in memory
_ANY_UNPACKED_BYTES, _MOST_GROWTH = 64 << 20, 300
_FRAMES_IN_BATCH = 1000
_BETWEEN = re.compile(r"[\s,]*")
# Where one event probably ends and the next begins.
_SEAM = re.compile(r'\}(?=\s*,\s*\{\s*"(?:ph|name|cat|pid|tid|ts|args)"\s*:)')
_UNREADABLE = (OSError, EOFError, zlib.error, zstd.ZstdError)
_INVALID = (ValueError, RecursionError)


def _unpacked(file: BufferedReader) -> BufferedIOBase:
    start = file.peek(4)
    if start.startswith(_GZIP):
        return gzip.GzipFile(fileobj=file)
    return zstd.ZstdFile(file) if start.startswith(_ZSTANDARD) else file


def _check_growth(file: BufferedReader) -> None:
    """Before any of it is parsed, which takes fifty times as long."""
    left = max(_ANY_UNPACKED_BYTES, _MOST_GROWTH * os.fstat(file.fileno()).st_size)
    if (unpacked := _unpacked(file)) is not file:
        with contextlib.suppress(*_UNREADABLE):
            while left >= 0 and (piece := unpacked.read(_READ_BYTES)):
                left -= len(piece)
        file.seek(0)
    if left < 0:
        raise LimitError(
            f"it unpacks to over {_MOST_GROWTH} times its size; if that is right, unpack it first"
        )


def is_json(file: BufferedReader) -> bool:
    try:
        start = _unpacked(file).read(4096)
    except _UNREADABLE:
        return False
    text = start.decode(json.detect_encoding(start), errors="replace")
    return re.match(r'\s*(\[\s*([{\]]|$)|\{\s*")', text) is not None


class _Text:
    def __init__(self, file: BufferedReader) -> None:
        self._file, self._text, self._place = _unpacked(file), "", 0
        self._characters: codecs.IncrementalDecoder | None = None
        self._lines_before = 0
        self._singly_until = 0
        self.fault = ""
        self._decode = json.JSONDecoder(parse_float=str.encode, strict=False).raw_decode

    def _read_more(self) -> bool:
        held = len(self._text) - self._place
        data, wanted = b"", max(_READ_BYTES, min(held, _LONGEST_VALUE - held))
        try:
            while not self.fault and len(data) < wanted and (piece := self._file.read1(wanted)):
                data += piece
        except _UNREADABLE:
            self.fault = "its compression is cut off or damaged"
        if self._characters is None:
            decoder = codecs.getincrementaldecoder(json.detect_encoding(data))
            self._characters = decoder(errors="backslashreplace")
        self._lines_before += self._text.count("\n", 0, self._place)
        self._singly_until -= self._place
        self._text, self._place = self._text[self._place :] + self._characters.decode(data), 0
        return bool(data)

    def peek(self) -> str:
        """The next character that is no space or comma; empty at the end."""
        while True:
            between = _BETWEEN.match(self._text, self._place)
            self._place = between.end() if between else self._place
            if self._place < len(self._text) or not self._read_more():
                return self._text[self._place : self._place + 1]

    def take(self, character: str) -> bool:
        if is_there := self.peek() == character:
            self._place += 1
        return is_there

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._place)
            except json.JSONDecodeError as error:
                # Where the text merely stops, the fault is at its end, or in an open string.
                may_go_on = len(self._text) - error.pos < 16 or "Unterminated" in error.msg
                if not may_go_on:
                    raise self.damage("is not valid JSON", error.pos) from None
            except _INVALID:
                raise self.damage("has a value that is too long or too deeply nested") from None
            else:
                # A number may have more to it.
                if isinstance(value, dict | list | str) or self._text[end : end + 1] not in "+-.eE":
                    self._check_size(end)
                    self._place = end
                    return value
            self._check_size(len(self._text))
            if not self._read_more():
                raise ForeignDamageError(self.fault or "it ends too soon")

    def _check_size(self, end: int) -> None:
        if end - self._place > _LONGEST_VALUE:
            raise self.damage(f"has a value of over {_LONGEST_VALUE:,} characters")
        if end - self._place > _MOST_PARTS and (
            sum(self._text.count(mark, self._place, end) for mark in ",[{") > _MOST_PARTS
        ):
            raise self.damage(f"has a value with over {_MOST_PARTS:,} commas and brackets")

    def key(self) -> str:
        if not isinstance(key := self.value(), str) or not self.take(":"):
            raise self.damage("is not valid JSON")
        return key

    def member_batches(self) -> Iterator[dict[str, Any]]:
        """Of an object whose brace was taken."""
        members = {}
        while not self.take("}"):
            key = self.key()
            members[key] = self.value()
            if len(members) >= _FRAMES_IN_BATCH:
                yield members
                members = {}
        yield members

    def batches(self) -> Iterator[list[Any]]:
        """The items of an array whose bracket was taken. The format lets it stay unclosed."""
        yield []
        while self.peek() and not self.take("]"):
            yield (self._place >= self._singly_until and self._many()) or [self.value()]

    def _many(self) -> list[Any]:
        """Items up to a guessed seam, in one call. A wrong guess is never valid JSON."""
        start = self._place
        self._singly_until = start + 2 * _BATCH_CHARACTERS
        if seam := _SEAM.search(self._text, start + _BATCH_CHARACTERS, self._singly_until):
            with contextlib.suppress(*_INVALID):
                items, end = self._decode(f"[{self._text[start : seam.end()]}]")
                # Short of the last bracket, which may also be the array's own.
                self._place = self._singly_until = start + end - 2
                return list(items)
        self._singly_until = min(self._singly_until, len(self._text))
        return []

    def lone_events(self) -> list[Any]:
        """The objects that follow at the top level, for as long as they are plainly events."""
        events, limit = [], self._place + _BATCH_CHARACTERS
        with contextlib.suppress(*_INVALID):
            while self._place < limit and (gap := _BETWEEN.match(self._text, self._place)):
                event, end = self._decode(self._text, gap.end())
                if type(event) is not dict or "ph" not in event or event.keys() & STREAMED:
                    break
                events.append(event)
                self._place = end
        return events

    def damage(self, what: str, place: int | None = None) -> ForeignDamageError:
        line = self._lines_before + self._text.count("\n", 0, place or self._place) + 1
        return ForeignDamageError(f"line {line:,} {what}")


def _members(text: _Text) -> Iterator[tuple[str, Any]]:
    others = {}
    try:
        while not text.take("}"):
            if (key := text.key()) == "stackFrames" and text.take("{"):
                yield from ((key, frames) for frames in text.member_batches())
            elif key in STREAMED and text.take("["):
                yield from ((key, items) for items in text.batches())
            elif key in STREAMED:
                others[key] = [] if (value := text.value()) is None else [value]
            else:
                others[key] = text.value()
    except ForeignDamageError:
        yield from others.items() if "ph" not in others else ()
        raise
    if "ph" not in others:
        yield from others.items()
        return
    # One event to a line, with no array around them, is common too.
    yield EVENTS, [others]
    while events := text.lone_events():
        yield EVENTS, events


def entries(file: BufferedReader) -> Iterator[tuple[str, Any]]:
    """The top-level keys with their values. A streamed one gives [], then lists of items."""
    _check_growth(file)
    text = _Text(file)
    while text.peek():
        if text.take("["):
            yield from ((EVENTS, items) for items in text.batches())
        elif text.take("{"):
            yield from _members(text)
        else:
            raise text.damage("is not valid JSON")
    if text.fault:
        raise ForeignDamageError(text.fault)
