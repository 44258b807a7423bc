"""A page of the messages in a selection, and how many there are of each level."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups, objects
from tickscope.query.scans import Scan
from tickscope.query.statistics import Selection, as_rows
from tickscope.store.columns import Array, Columns, concatenate, take
from tickscope.store.framing import Frame

_LONGEST_TEXT = 4000
_NUMBERS = ("time_ns", "serial", "site_id", "track_id", "stack_id")


class Page(NamedTuple):
    """The messages from a place on, or those before it. A place is a time and a serial number."""

    time_ns: int
    serial: int
    backwards: bool
    size: int
    text: str = ""
    hidden_levels: frozenset[str] = frozenset()


class Messages(Scan):
    tag = STORED["messages"].tag

    def __init__(self, lookups: Lookups, selection: Selection, page: Page) -> None:
        super().__init__(lookups, selection)
        self._page, self._levels = page, Counter[str]()
        self._matches = self._earlier = 0
        self._first_serials: dict[int, int] = {}  # by offset
        self._next_serial = 0
        self._kept: Columns = {name: np.empty(0, np.int64) for name in _NUMBERS}
        self._kept = {**self._kept, "text": np.empty(0, object)}

    def plan(self, frames: list[Frame], *, is_first: bool) -> list[Frame]:
        for frame in frames:
            self._first_serials[frame.offset] = self._next_serial
            self._next_serial += frame.rows
        # The page comes first; the rest is only counted.
        page, wanted = self._page, super().plan(frames, is_first=is_first)
        if page.backwards:
            return sorted(wanted, key=lambda frame: (frame.low > page.time_ns, -frame.high))
        return sorted(wanted, key=lambda frame: (frame.high < page.time_ns, frame.low))

    def read(self, frame: Frame) -> None:
        page, stored = self._page, self.reader.rows("messages", frame)
        times = stored["time_ns"]
        serials = self._first_serials.pop(frame.offset) + np.arange(len(times))
        is_wanted = self.selection.contains(times, times)
        is_wanted &= self.selection.has_tracks(stored["track_id"])
        if page.text:
            needle = page.text.casefold()
            is_wanted &= np.array(
                [needle in text.casefold() for text in stored["text"].strings()], bool
            )
        is_wanted &= self._count_levels(stored["site_id"], is_wanted)
        is_earlier = (times < page.time_ns) | ((times == page.time_ns) & (serials < page.serial))
        self._matches += int(is_wanted.sum())
        self._earlier += int((is_wanted & is_earlier).sum())

        rows = np.flatnonzero(is_wanted & (is_earlier == page.backwards))
        rows = rows[self._nearest(times[rows], serials[rows])]
        found = take({**stored, "serial": serials}, rows)
        texts = objects([text[:_LONGEST_TEXT] for text in found["text"].strings()])
        both = concatenate([self._kept, {**found, "text": texts}])
        self._kept = take(both, self._nearest(both["time_ns"], both["serial"]))

    def _count_levels(self, site_ids: Array, is_counted: Array) -> Array:
        """Returns which of the messages have a level that is shown."""
        distinct, members = np.unique(site_ids, return_inverse=True)
        levels = [
            level or "info" for level in self.lookups.sites.get(distinct, level="level")["level"]
        ]
        counts = np.bincount(members[is_counted], minlength=len(distinct)).tolist()
        for level, count in zip(levels, counts, strict=True):
            self._levels[level] += count
        shown: Array = np.array([level not in self._page.hidden_levels for level in levels], bool)
        return shown[members]

    def _nearest(self, times: Array, serials: Array) -> Array:
        order = np.lexsort((serials, times))
        return order[-self._page.size :] if self._page.backwards else order[: self._page.size]

    def result(self) -> dict[str, Any]:
        listed = len(self._kept["time_ns"])
        return {
            "messages": as_rows(self._kept),
            "sites": self.lookups.describe_sites(self._kept["site_id"]),
            "levels": dict(self._levels),
            "count": self._matches,
            "skipped": self._earlier - listed * self._page.backwards,
        }
