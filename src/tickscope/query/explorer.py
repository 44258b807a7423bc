"""A trace that is being looked at: it follows the file as it grows, and remembers its queries."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

from tickscope.query import liveness
from tickscope.query.overview import overview
from tickscope.query.timeline import Timeline
from tickscope.query.trace import Trace

_STEP_SECONDS = 0.03
_MOST_SCANS = 16
_MOST_BACKLOG = 512  # chunks; past that, summaries make starting again quicker


class Stepwise(Protocol):
    def advance(self, seconds: float) -> float: ...
    def backlog(self) -> int: ...


_Scan = TypeVar("_Scan", bound=Stepwise)


class Explorer(Trace):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self.reader, self.lookups = self._reader, self._lookups
        self.timeline = Timeline(self.lookups)
        self._scans: OrderedDict[Hashable, Any] = OrderedDict()

    @property
    def is_live(self) -> bool:
        return self._is_live

    def refresh(self) -> None:
        # In this order, so that what a collector wrote just before it left is not missed.
        was_live = self._is_live
        is_written = not self.reader.is_finished and liveness.is_being_written(self.reader)
        self.reader.refresh()
        self._is_live = is_written and not self.reader.is_finished
        if was_live != self._is_live:
            self._scans.clear()

    def overview(self) -> dict[str, Any]:
        return {**overview(self.lookups, self.timeline), "problems": self._problems()}

    def advance(self, key: Hashable, begin: Callable[[], _Scan]) -> tuple[_Scan, float]:
        """Takes a query one step further. Returns it with the share that is done."""
        scan: _Scan | None = self._scans.pop(key, None)
        if scan is None or scan.backlog() > _MOST_BACKLOG:
            scan = begin()
        self._scans[key] = scan
        while len(self._scans) > _MOST_SCANS:
            self._scans.popitem(last=False)
        return scan, scan.advance(_STEP_SECONDS)
