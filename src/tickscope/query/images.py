"""Which frame image of a process is on show at a moment."""

from typing import NamedTuple

import numpy as np

from tickscope.query.frames import FrameFinder
from tickscope.query.lookups import Lookups
from tickscope.query.timeline import Timeline
from tickscope.store.pyramid import Node

_NEVER = 2**62


class Shot(NamedTuple):
    """An image is on show from its time. The first in a main frame is from that frame's start."""

    time_ns: int
    from_ns: int
    frame: int | None


class Pixels(NamedTuple):
    width: int
    height: int
    flipped: bool
    dxt1: bytes


class ImageFinder:
    def __init__(self, lookups: Lookups, timeline: Timeline, process_id: int) -> None:
        self._reader, self._process_id = lookups.reader, process_id
        self._pyramid = timeline.pyramids["images"]
        sets = timeline.pyramids["frames"].digest()
        site_ids = sets["lane"][sets["owner"] == process_id]
        mains = site_ids[lookups.sites.get(site_ids, name="name")["name"] == "main"].tolist()
        self._frames = [
            FrameFinder(lookups, timeline, process_id << 32 | site_id) for site_id in set(mains)
        ]

    def around(self, time_ns: int) -> tuple[Shot | None, Shot | None]:
        """The one on show, and the one after it."""
        last, coming = self._shot(time_ns, backwards=True), self._shot(time_ns + 1)
        if coming is not None and coming.from_ns <= time_ns:
            return coming, self._shot(coming.time_ns + 1)
        return last, coming

    def pixels(self, time_ns: int) -> Pixels | None:
        """Of the last that has this time. None if its size is wrong."""
        for chunk in self._pyramid.find_chunks(
            lambda node: node.low <= time_ns <= node.frame.high, backwards=True
        ):
            rows = self._reader.rows("images", chunk)
            is_it = (rows["time_ns"] == time_ns) & (rows["process_id"] == self._process_id)
            for row in np.flatnonzero(is_it)[-1:].tolist():
                width, height, flipped = (int(rows[name][row]) for name in Pixels._fields[:3])
                start, length = int(rows["dxt1"].lengths[:row].sum()), rows["dxt1"].lengths[row]
                is_sound = all(side > 0 and side % 4 == 0 for side in (width, height))
                if is_sound and width * height // 2 == length:
                    data = rows["dxt1"].data[start : start + length]
                    return Pixels(width, height, flipped != 0, data)
        return None

    def _shot(self, time_ns: int, *, backwards: bool = False) -> Shot | None:
        if (found_ns := self._nearest(time_ns, backwards=backwards)) is None:
            return None
        for finder in self._frames:
            frame = finder.before(found_ns + 1)
            if frame and found_ns < frame["start_ns"] + frame["dur_ns"]:
                is_first = self._nearest(frame["start_ns"], backwards=False) == found_ns
                return Shot(found_ns, frame["start_ns"] if is_first else found_ns, frame["index"])
        return Shot(found_ns, found_ns, None)

    def _nearest(self, time_ns: int, *, backwards: bool) -> int | None:
        """From that time on. An image with a lag is stored after later ones, so chunks overlap."""
        low, high = (-_NEVER, time_ns) if backwards else (time_ns, _NEVER)
        found = None

        def may_hold(node: Node) -> bool:
            if node.low > high or node.frame.high < low:
                return False
            return bool((self._pyramid.digest_of(node)["owner"] == self._process_id).any())

        for chunk in self._pyramid.find_chunks(may_hold, backwards=backwards):
            slices = self._pyramid.slices_in(chunk)
            times = slices["start_ns"][slices["owner"] == self._process_id]
            if len(times := times[(times >= low) & (times <= high)]):
                found = int(times.max() if backwards else times.min())
                low, high = (found + 1, high) if backwards else (low, found - 1)
        return found
