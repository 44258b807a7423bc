"""Copies of source files, kept in the trace so that it reads the same later and elsewhere."""

import zlib
from typing import NamedTuple

from tickscope.store.framing import Parts


class Source(NamedTuple):
    path: str
    text: str
    was_edited: bool = False  # after the recording began, so its lines may have moved


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def key_of(path: str) -> int:
    """Goes in the frame's header, so that finding one file reads no other."""
    return zlib.crc32(_encode(path))


def pack(source: Source) -> Parts:
    edited = bytes([source.was_edited])
    return {"path": _encode(source.path), "text": _encode(source.text), "edited": edited}


def unpack(parts: Parts) -> Source:
    path, text = (parts.get(name, b"").decode(errors="replace") for name in ("path", "text"))
    return Source(path, text, parts.get("edited") == b"\1")
