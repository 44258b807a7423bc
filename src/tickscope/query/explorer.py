"""A trace that is being looked at: it follows the file as it grows, and remembers its queries."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

from tickscope.query import liveness
from tickscope.query.flows import Flows
from tickscope.query.overview import Overview
from tickscope.query.timeline import Timeline
from tickscope.query.trace import Trace
from tickscope.store.reader import TraceReader

_STEP_SECONDS = 0.03
_MOST_SCANS = 16
_SURE_SCANS, _MOST_BYTES = 4, 96 << 20  # a panel may need a few at once, whatever their size


class Stepwise(Protocol):
    def advance(self, seconds: float) -> float: ...
    def is_stale(self) -> bool: ...
    def size_bytes(self) -> int: ...


_Scan = TypeVar("_Scan", bound=Stepwise)


class Explorer(Trace):
    def __init__(self, path: str | os.PathLike[str], imported: TraceReader | None = None) -> None:
        super().__init__(path, imported)
        self.recording, self._opened = self._recording, os.stat(path) if imported else None
        self.reader, self.lookups = self._reader, self._lookups
        self.timeline = Timeline(self.lookups)
        self.flows = Flows(self.lookups, self.timeline)
        self._overview = Overview(self.lookups, self.timeline)
        self._scans: OrderedDict[Hashable, Any] = OrderedDict()

    @property
    def is_live(self) -> bool:
        return self._is_live

    @property
    def size_bytes(self) -> int:
        return self._size_bytes or self.reader.size

    def is_replaced(self) -> bool:
        """Whether the path now leads to another recording, as after `run -f`."""
        try:
            status = os.stat(self._absolute_path)
        except OSError:
            return False
        if self._opened is not None:
            return status.st_mtime_ns != self._opened.st_mtime_ns
        return self.reader.is_overwritten() or not self.reader.is_same_file(status)

    def is_trimmed(self) -> bool:
        """Whether a flight recorder has put a shorter copy in its place, or it was cut back."""
        return self._opened is None and liveness.is_trimmed(self.reader, self._absolute_path)

    def refresh(self) -> None:
        # In this order, so that what a collector wrote just before it left is not missed.
        was_live = self._is_live
        is_written = not self.reader.is_finished and liveness.is_being_written(self.reader)
        self.reader.refresh()
        self._is_live = is_written and not self.reader.is_finished
        if was_live != self._is_live:
            self._scans.clear()

    def overview(self) -> dict[str, Any]:
        return {**self._overview.describe(), "problems": self._problems()}

    def advance(self, key: Hashable, begin: Callable[[], _Scan]) -> tuple[_Scan, float]:
        """Takes a query one step further. Returns it with the share that is done."""
        scan: _Scan | None = self._scans.pop(key, None)
        if scan is None or scan.is_stale():
            scan = begin()
        self._scans[key] = scan
        while len(self._scans) > _MOST_SCANS or (
            len(self._scans) > _SURE_SCANS
            and sum(each.size_bytes() for each in self._scans.values()) > _MOST_BYTES
        ):
            self._scans.popitem(last=False)
        return scan, scan.advance(_STEP_SECONDS)
