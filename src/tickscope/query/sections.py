"""Sections as slices. Each takes the first lane of its process that is free when it begins."""

from itertools import takewhile

import numpy as np

from tickscope.store.columns import Array
from tickscope.store.reader import TraceReader
from tickscope.store.zone_layout import FLAG_OPEN, SLICE

_MOST_LANES = 8
_NEVER = 2**63 - 1


class SectionLanes:
    """A growing trace costs only its new sections, and those that are open."""

    def __init__(self, reader: TraceReader) -> None:
        self._reader = reader
        self._slices = np.empty(0, SLICE)
        self._newest: int | None = None
        self._open: dict[int, int] = {}  # their places, by id
        self._holders: dict[int, list[int]] = {}  # the last section of each lane, by process

    def slices(self) -> Array:
        sections, end_ns = self._reader.definitions["sections"], self._reader.end_ns
        if new := list(takewhile(lambda key: key != self._newest, reversed(sections))):
            self._newest = new[0]
            self._add(sorted(new, key=lambda key: (sections[key].start_ns, key)))
        for key, place in list(self._open.items()):
            section = sections[key]
            ends_ns = end_ns if section.end_ns is None else section.end_ns
            self._slices["end_ns"][place] = max(ends_ns, section.start_ns)
            self._slices["flags"][place] = FLAG_OPEN * section.open
            if section.end_ns is not None:
                del self._open[key]
        return self._slices

    def _add(self, keys: list[int]) -> None:
        sections, added = self._reader.definitions["sections"], np.empty(len(keys), SLICE)
        for place, key in enumerate(keys):
            process_id, _, start_ns, end_ns, is_open = sections[key]
            holders, lane = self._holders.setdefault(process_id, []), 0
            while lane < min(len(holders), _MOST_LANES - 1):
                until = sections[holders[lane]].end_ns
                if (_NEVER if until is None else until) <= start_ns:
                    break
                lane += 1
            holders[lane : lane + 1] = [key]
            if end_ns is None:
                self._open[key] = len(self._slices) + place
            owner, ends_ns = process_id & 0x7FFFFFFF, max(end_ns or 0, start_ns)
            added[place] = (start_ns, ends_ns, key, owner, lane, 0, FLAG_OPEN * is_open)
        self._slices = np.frombuffer(bytearray().join([self._slices.data, added.data]), SLICE)
