"""Crashes and uncaught exceptions, which are the fatal messages that have a stack."""

from itertools import islice
from typing import Any

import numpy as np

from tickscope.query.lookups import Lookups
from tickscope.store.columns import Array, take
from tickscope.store.framing import Frame
from tickscope.store.pyramid import Pyramid

_MOST_CHUNKS, _MOST_CRASHES = 32, 100
_LONGEST_TEXT = 500


class Crashes:
    def __init__(self, lookups: Lookups, messages: Pyramid) -> None:
        self._lookups, self._messages = lookups, messages
        self._found: dict[int, list[dict[str, Any]]] = {}  # by the offset of their chunk

    def latest(self) -> list[dict[str, Any]]:
        pyramid = self._messages
        chunks = pyramid.find_chunks(
            lambda node: bool(self._is_fatal(pyramid.digest_of(node)["lane"]).any()), backwards=True
        )
        self._found = {
            chunk.offset: self._found[chunk.offset]
            if chunk.offset in self._found
            else self._read(chunk)
            for chunk in islice(chunks, _MOST_CHUNKS)
        }
        crashes = [crash for found in self._found.values() for crash in found]
        return sorted(crashes, key=lambda crash: crash["time_ns"])[-_MOST_CRASHES:]

    def _is_fatal(self, site_ids: Array) -> Array:
        is_fatal: Array = self._lookups.sites.get(site_ids, level="level")["level"] == "fatal"
        return is_fatal

    def _read(self, chunk: Frame) -> list[dict[str, Any]]:
        stored = self._lookups.reader.rows("messages", chunk)
        rows = np.flatnonzero(self._is_fatal(stored["site_id"]) & (stored["stack_id"] != 0))
        found = take(stored, rows[-_MOST_CRASHES:])
        return [
            {name: int(found[name][row]) for name in ("track_id", "time_ns", "stack_id")}
            | {"text": text[:_LONGEST_TEXT]}
            for row, text in enumerate(found["text"].strings())
        ]
