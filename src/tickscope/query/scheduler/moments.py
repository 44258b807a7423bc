"""All that the scheduler's tables say about one thread at one moment."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from tickscope.model.thread_states import BLOCKED, PREEMPTED, RUNNING, STATES, UNKNOWN
from tickscope.query.lookups import Lookups
from tickscope.query.scheduler import cpus
from tickscope.query.statistics import as_rows
from tickscope.store.columns import take
from tickscope.store.outlines import OUTLINED
from tickscope.store.pyramid import Node, Pyramid

_MOST_PIECES = 300  # of one stretch, in each direction
_LONGEST_SWITCH_NS = 50_000
_Row = dict[str, Any]


class ThreadMoment:
    def __init__(
        self, lookups: Lookups, pyramids: Mapping[str, Pyramid], track_id: int, time_ns: int
    ) -> None:
        self._lookups, self._pyramids = lookups, pyramids
        self._track_id, self._time_ns = track_id, time_ns

    def describe(self) -> _Row:
        """`slice` is the one that it is in, or else the next."""
        if found := self._stretch("runs"):
            return {**found, "state": STATES[RUNNING], "slice": found}
        if found := self._stretch("off_cpu"):
            state = STATES[min(max(found["state"], UNKNOWN), BLOCKED)]
            following = next(self._rows("runs", backwards=False), None)
            woken_ns = following and following["start_ns"] - (following["ready_ns"] or 0)
            is_next = woken_ns is not None and woken_ns <= found["end_ns"]
            taken_by = self._successor() if found["state"] == PREEMPTED else None
            following = following if is_next else None
            return {**found, "state": state, "slice": following, "taken_by": taken_by}
        interval = next(self._rows("ran", backwards=False), None)
        is_within = interval is not None and interval["start_ns"] <= self._time_ns
        return {**(interval if interval and is_within else {}), "state": STATES[UNKNOWN]}

    def _successor(self) -> str | None:
        """The thread that came next on the CPU that this one has left, if it was recorded."""
        if (left := next(self._rows("runs", backwards=True), None)) is None:
            return None
        low, high = left["end_ns"], left["end_ns"] + _LONGEST_SWITCH_NS
        found: list[tuple[int, int]] = []
        for frame in self._pyramids["cores"].find_chunks(
            lambda node: node.low <= high and node.frame.high > low, backwards=False
        ):
            rows = self._lookups.reader.rows("cpu_slices", frame)
            starts = rows["start_ns"]
            is_near = (rows["cpu"] == left["cpu"]) & (starts >= low) & (starts <= high)
            found += zip(starts[is_near].tolist(), rows["track_id"][is_near].tolist(), strict=True)
        if not found or (track_id := min(found)[1]) == self._track_id:
            return None
        return str(self._lookups.track_names(np.array([track_id]))[0])

    def _stretch(self, name: str) -> _Row | None:
        """A long one is stored in pieces. It `is_longer` if there are too many to join."""
        later = self._rows(name, backwards=False)
        if (found := next(later, None)) is None or found["start_ns"] > self._time_ns:
            return None
        first = last = found
        joined = [0, 0]
        for row in islice(later, _MOST_PIECES):
            if not _goes_on(last, row):
                break
            last, joined[0] = row, joined[0] + 1
        for row in islice(self._rows(name, backwards=True), _MOST_PIECES):
            if not _goes_on(row, first):
                break
            first, joined[1] = row, joined[1] + 1
        ending = {"end_ns": last["end_ns"], "reason": last.get("reason")}
        return {**first, **ending, "is_longer": _MOST_PIECES in joined}

    def _rows(self, name: str, *, backwards: bool) -> Iterator[_Row]:
        """Those that end after the moment, or else the others, from the nearest on."""
        pyramid, table, time_ns = self._pyramids[name], OUTLINED[name].table, self._time_ns

        def is_wanted(node: Node) -> bool:
            is_near = node.low <= time_ns if backwards else node.frame.high > time_ns
            return is_near and self._track_id in pyramid.digest_of(node)["owner"]

        for frame in pyramid.find_chunks(is_wanted, backwards=backwards):
            stored = self._lookups.reader.rows(table, frame)
            ends = stored["start_ns"] + stored["dur_ns"]
            kept = np.flatnonzero(
                (stored["track_id"] == self._track_id) & ((ends <= time_ns) == backwards)
            )
            kept = kept[np.argsort(ends[kept])][:: -1 if backwards else 1][: _MOST_PIECES + 1]
            stored = take(stored, kept)
            extras = cpus.slice_columns(self._lookups, stored) if name == "runs" else {}
            yield from as_rows({**stored, **extras, "end_ns": ends[kept]})


def _goes_on(row: _Row, following: _Row) -> bool:
    if row["end_ns"] != following["start_ns"]:
        return False
    if "cpu" in row:
        return row["reason"] is None and row["cpu"] == following["cpu"]
    return bool(row["state"] == following["state"])
