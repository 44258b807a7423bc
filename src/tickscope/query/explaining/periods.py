"""Which frames were slow and which were typical. A period is a frame, or a call taken for one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import STORED
from tickscope.query.lookups import Lookups
from tickscope.query.statistics import Selection
from tickscope.store import framing, zone_layout
from tickscope.store.columns import Array, Columns, concatenate, pick

FEWEST = 5  # below that, nothing is typical
MOST_COUNTED = 20_000
_SAMPLED, _MOST_TYPICAL = 4096, 31
_SMALL_CHUNKS = 16  # of frames, which are taken together
_SLOW_SHARE, _SLOW_DEVIATIONS, _LEAST_EXCESS_NS, _SHORT_FACTOR = 0.5, 7, 1_000_000, 20


class Period(NamedTuple):
    number: int
    start_ns: int
    dur_ns: int
    track_id: int  # 0 if unknown
    depth: int  # of a call; -1 for a frame
    zone_id: int

    @property
    def end_ns(self) -> int:
        return min(self.start_ns + self.dur_ns, 2**62)  # a damaged zone may end anywhere


_NUMBER, _START, _DUR = range(3)


@dataclass(frozen=True)
class Question:
    """`selection.name` picks a frame set, unless `zone` makes frames of a zone's calls."""

    selection: Selection
    zone: str | None = None
    budget_ns: int | None = None
    frame: int | None = None  # explain this one, slow or not
    process_id: int | None = None
    limit: int = 100


def _shuffled(numbers: Array) -> Array:
    """A fixed order that follows no rhythm of the program's."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    keys: Array = (mixed >> np.uint64(1)).astype(np.int64)
    return keys


class _Least:
    """Keeps the periods with the lowest keys."""

    def __init__(self, most: int) -> None:
        self._most, self._bar, self._count = most, np.iinfo(np.int64).max, 0
        self._pieces = [np.empty((1 + len(Period._fields), 0), np.int64)]

    def add(self, keys: Array, columns: list[Array]) -> None:
        if len(rows := np.flatnonzero(keys < self._bar)):
            self._pieces.append(np.stack([column[rows] for column in (keys, *columns)]))
            self._count += len(rows)
        if self._count > 2 * self._most:
            self.periods()

    def periods(self) -> Array:
        """One in each row, by rising key."""
        kept = np.hstack(self._pieces)
        kept = kept[:, np.argsort(kept[0], kind="stable")[: self._most]]
        self._pieces, self._count = [kept], kept.shape[1]
        if self._count == self._most:
            self._bar = kept[0, -1]
        return kept[1:].T


class PeriodSet:
    """The frames of one set in one process. Memory does not grow with their number."""

    def __init__(self, name: str, process_id: int, question: Question) -> None:
        self.name, self.process_id, self.count, self._question = name, process_id, 0, question
        self.stored = 0  # with those outside the range, which calls are numbered among
        self._sample, self._longest = _Least(_SAMPLED), _Least(MOST_COUNTED)
        self._asked_for: list[Period] = []

    def add(self, columns: list[Array]) -> None:
        numbers, starts, lengths = columns[:3]
        if (places := np.flatnonzero(numbers == self._question.frame)).size:
            self._asked_for = [Period(*(int(column[places[0]]) for column in columns))]
        is_inside = self._question.selection.contains(starts, starts + lengths)
        columns = columns if is_inside.all() else [column[is_inside] for column in columns]
        self.count += len(columns[_DUR])
        self._sample.add(_shuffled(columns[_NUMBER] + 1), columns)
        self._longest.add(-columns[_DUR], columns)

    def typical_ns(self) -> int:
        lengths = np.sort(self._sample.periods()[:, _DUR])
        return int(lengths[(len(lengths) - 1) // 2]) if len(lengths) else 0

    def slow_from_ns(self) -> int:
        if self._question.budget_ns is not None:
            return self._question.budget_ns
        typical_ns, lengths = self.typical_ns(), self._sample.periods()[:, _DUR]
        deviation_ns = float(np.median(np.abs(lengths - typical_ns))) if len(lengths) else 0
        least_ns = min(_LEAST_EXCESS_NS, _SHORT_FACTOR * typical_ns)
        margin = max(_SLOW_SHARE * typical_ns, _SLOW_DEVIATIONS * deviation_ns, least_ns)
        return typical_ns + int(margin)

    def slow(self) -> list[Period]:
        """Worst first."""
        if self.count < FEWEST:
            return []
        longest = self._longest.periods()
        return [Period(*row) for row in longest[longest[:, _DUR] > self.slow_from_ns()].tolist()]

    def to_explain(self) -> list[Period]:
        if self._question.frame is None:
            return self.slow()
        return self._asked_for if self.count >= FEWEST else []

    def typical(self) -> list[Period]:
        """Some of the middle third, from all over the trace."""
        sample = self._sample.periods()
        low = np.quantile(sample[:, _DUR], 1 / 3, method="lower")
        high = np.quantile(sample[:, _DUR], 2 / 3, method="higher")
        high = min(high, max(self.slow_from_ns(), self.typical_ns()))
        is_middling = (sample[:, _DUR] >= low) & (sample[:, _DUR] <= high)
        return [Period(*row) for row in sample[is_middling][:_MOST_TYPICAL].tolist()]


class PeriodSets:
    def __init__(self, lookups: Lookups, question: Question) -> None:
        self._lookups, self._question = lookups, question
        self.sets: dict[tuple[int, str], PeriodSet] = {}

    def read(self) -> Iterator[float]:
        """Yields the share that is done."""
        reader, question = self._lookups.reader, self._question
        is_zone = question.zone is not None
        chunks = reader.frames(framing.ZONES if is_zone else STORED["frames"].tag)[:]
        if not is_zone and question.frame is None:
            chunks = list(filter(question.selection.overlaps, chunks))
        sites = self._lookups.sites
        site_ids = sites.ids[sites.column("name")[:-1] == question.zone]
        step = 1 if is_zone else _SMALL_CHUNKS
        for done in range(0, len(chunks) if len(site_ids) or not is_zone else 0, step):
            if is_zone:
                self._add_calls(reader.zone_rows(chunks[done]), site_ids)
            else:
                batch = chunks[done : done + step]
                self._add_frames(concatenate([reader.rows("frames", chunk) for chunk in batch]))
            yield done / len(chunks)

    def _set(self, process_id: int, name: str) -> PeriodSet | None:
        if self._question.process_id not in (None, process_id):
            return None
        if (process_id, name) not in self.sets:
            self.sets[process_id, name] = PeriodSet(name, process_id, self._question)
        return self.sets[process_id, name]

    def _add_frames(self, stored: Columns) -> None:
        keys = np.where(stored["open"] == 0, stored["process_id"] << 32 | stored["site_id"], -1)
        for key in np.unique(keys[keys >= 0]).tolist():
            (name,) = self._lookups.sites.get(np.array([key & 0xFFFFFFFF]), name="name")["name"]
            is_wanted = self._question.selection.name in (None, name)
            if is_wanted and (periods := self._set(key >> 32, name)):
                own = keys == key
                columns = [stored[each][own] for each in ("index", "start_ns", "dur_ns")]
                nothing = np.full(len(columns[0]), -1)
                periods.add([*columns, stored["marker_id"][own], nothing, nothing])

    def _add_calls(self, rows: Array, site_ids: Array) -> None:
        left_out = zone_layout.FLAG_OPEN | zone_layout.FLAG_RECURSIVE
        # For a few sites, this kind compares with each, which is faster than a table.
        calls = pick(rows, np.flatnonzero(np.isin(rows["site_id"], site_ids, kind="sort")))
        calls = pick(calls, calls["flags"] & left_out == 0)
        fields = ("start_ns", "dur_ns", "track_id", "depth", "zone_id")
        columns = [calls[name].astype(np.int64) for name in fields]
        process_ids = self._lookups.table("tracks").get(columns[2], id="process_id")["id"]
        is_one = not len(calls) or process_ids.min() == process_ids.max()
        for process_id in (process_ids[:1] if is_one else np.unique(process_ids)).tolist():
            if periods := self._set(process_id, str(self._question.zone)):
                own = columns if is_one else [each[process_ids == process_id] for each in columns]
                periods.add([periods.stored + np.arange(len(own[0])), *own])
                periods.stored += len(own[0])
