"""Queries that may have to read a whole trace, done a step at a time.

Each can say what it has found so far. Nothing runs in the background, so a query that nobody asks
about any more costs nothing. On a growing trace it goes on with the new chunks.
"""

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence

from tickscope.query.lookups import Lookups
from tickscope.query.statistics import Selection
from tickscope.store import framing
from tickscope.store.columns import Array
from tickscope.store.framing import Frame
from tickscope.store.reader import TraceReader

_LEAST_REST_SECONDS = 2


class Steps:
    """A query that is a generator of the share done. If a trace grows, it starts again."""

    def __init__(self, readers: Sequence[TraceReader], steps: Iterator[float]) -> None:
        self._readers, self._sizes, self._steps = readers, [each.size for each in readers], steps
        self._began, self._ended = time.monotonic(), math.inf

    def is_stale(self) -> bool:
        """It rests for longer than it has worked."""
        rest_seconds = max(_LEAST_REST_SECONDS, 2 * (self._ended - self._began))
        is_rested = time.monotonic() - self._ended > rest_seconds
        return is_rested and self._sizes != [each.size for each in self._readers]

    def size_bytes(self) -> int:
        return 0

    def advance(self, seconds: float) -> float:
        deadline = time.monotonic() + seconds
        for done in self._steps:
            if time.monotonic() > deadline:
                return done
        self._ended = min(self._ended, time.monotonic())
        return 1.0


class Scan(ABC):
    tag = framing.ZONES

    def __init__(self, lookups: Lookups, selection: Selection) -> None:
        self.lookups, self.reader, self.selection = lookups, lookups.reader, selection
        self._waiting: deque[Frame] = deque()
        self._seen = self._done = 0

    def advance(self, seconds: float) -> float:
        """Works for about that long. Returns the share that is done, which is 1 only at the end."""
        deadline, frames = time.monotonic() + seconds, self.reader.frames(self.tag)
        if new := frames[self._seen :]:
            self._waiting += self.plan(new, is_first=not self._seen)
            self._seen = len(frames)
        while self._waiting:
            self.read(self._waiting.popleft())
            self._done += 1
            if time.monotonic() > deadline:
                break
        return self._done / (self._done + len(self._waiting)) if self._waiting else 1.0

    def is_stale(self) -> bool:
        """Whether it is better to start again than to go on."""
        return False

    def size_bytes(self) -> int:
        """Roughly, and only if that can be large."""
        return 0

    def plan(self, frames: list[Frame], *, is_first: bool) -> list[Frame]:
        return list(filter(self.selection.overlaps, frames))

    @abstractmethod
    def read(self, frame: Frame) -> None: ...


class ZoneScan(Scan):
    """Reads the zones that lie wholly inside the selection."""

    def __init__(self, lookups: Lookups, selection: Selection, is_live: bool) -> None:
        super().__init__(lookups, selection)
        self._lacks_unended = not is_live  # a live trace's will come in later chunks

    def advance(self, seconds: float) -> float:
        if self._lacks_unended:
            self._lacks_unended = False
            self.add(self.reader.unended_zones, None)
        return super().advance(seconds)

    def read(self, frame: Frame) -> None:
        replayed = self.reader.replay(frame, slices=False)
        self.add(replayed.rows, replayed.nesting.open_zones())

    @abstractmethod
    def add(self, rows: Array, still_open: bytes | None) -> None:
        """`rows` are not yet filtered, so that they include the parents of those wanted."""
