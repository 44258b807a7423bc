"""Pairs the starts and arrivals of flows into rows."""

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.events.backlog import MARK, Backlog
from tickscope.model.tables import STORED, Site
from tickscope.store.columns import Array, pick
from tickscope.store.writer import TraceWriter

_FLOWS_GROUP = 6
START, AUTOMATIC, ONCE, GUESS = 1, 2, 4, 8  # mirror FLOW_* in native/common/arena.h
_COLUMNS = STORED["flows"].columns.split()
_REMEMBERED_STARTS, _RECENT_STARTS = 1 << 19, 1 << 13
_MOST_EARLY, _PATIENCE_NS = 1 << 15, 5_000_000_000
_FOREVER = 2**63 - 1


class Flows:
    """An id may be used again, so ends are paired in the order of time."""

    def __init__(self, drain: _drain.Drain, writer: TraceWriter, *, is_endless: bool) -> None:
        self._drain, self._writer = drain, writer
        self.backlog = Backlog(writer.definitions.rows["tracks"])
        self._starts = _drain.FlowStarts(_RECENT_STARTS if is_endless else _REMEMBERED_STARTS)
        # A start may have the same time as its arrival, and a process's is written late.
        self._early = np.empty(0, MARK)
        self.has_lost_starts = False

    def collect(self, settled_ns: int) -> int:
        """Move what the drain holds into the writer. Returns the number of ends."""
        ends = np.frombuffer(self._drain.take_marks(_FLOWS_GROUP)[0], MARK)
        self.backlog.add(ends)
        due, _ = self.backlog.take(settled_ns)
        if len(due):
            self._keep_starts(due)
            unpaired = self._pair(due)
            if len(unpaired):
                self._early = np.concatenate([self._early, unpaired])
            if len(self._early) and (due["type"] & START).any():
                self._early = self._pair(self._early)
        if len(self._early):
            self._give_up(settled_ns - _PATIENCE_NS)
        return len(ends)

    def finish(self) -> None:
        self.collect(_FOREVER)

    def _pair(self, ends: Array) -> Array:
        """Returns the arrivals that have no start."""
        rows = np.empty((len(ends), len(_COLUMNS)), np.int64)
        is_unpaired = np.empty(len(ends), bool)
        count, forgotten = self._starts.pair(ends, rows, is_unpaired)
        self.has_lost_starts |= forgotten > 0
        self._writer.add_rows("flows", dict(zip(_COLUMNS, rows[:count].T.copy(), strict=True)))
        return pick(ends, is_unpaired)

    def _give_up(self, before_ns: int) -> None:
        is_stale = self._early["time_ns"] < before_ns
        is_stale[:-_MOST_EARLY] = True
        if is_stale.any():
            # Work may have been queued before the recording began, which is no loss.
            is_counted = self._early["type"] & (GUESS if self.has_lost_starts else AUTOMATIC) == 0
            self._writer.report("unmatched_flows", int((is_stale & is_counted).sum()))
            may_be_foreign = (self._early["type"] & (AUTOMATIC | GUESS)) != AUTOMATIC
            self._keep(pick(self._early, is_stale & may_be_foreign))
            self._early = pick(self._early, ~is_stale)

    def _keep_starts(self, ends: Array) -> None:
        """Those made by hand, and those of spans: other automatic ids never leave the host."""
        may_travel = ends["type"] == START
        if (may_be_span := ends["type"] == START | AUTOMATIC).any():
            sites = self._writer.definitions.rows["sites"]
            for site_id in np.unique(ends["site_id"][may_be_span]).tolist():
                if sites.get(site_id, Site()).name == "span":
                    may_travel |= may_be_span & (ends["site_id"] == site_id)
        self._keep(pick(ends, may_travel))

    def _keep(self, ends: Array) -> None:
        """For a merge with the recording that has their other ends."""
        if len(ends):
            columns = {
                name: ends[name].astype(np.int64) for name in ("site_id", "track_id", "time_ns")
            }
            roles = np.where(ends["type"] & START, 0, np.where(ends["type"] & GUESS, 2, 1))
            self._writer.add_rows(
                "flow_ends", {**columns, "key": ends["bits"].copy(), "role": roles}
            )
