"""Watches what is written to the trace for reasons to save it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tickscope.collector.processes import describe
from tickscope.model.tables import Definition, Problem, Process, Site, Track
from tickscope.model.units import format_duration
from tickscope.store import zone_chunks
from tickscope.store.columns import Array, Columns, each_distinct
from tickscope.store.writer import TraceWriter
from tickscope.store.zone_layout import FLAG_OPEN

if TYPE_CHECKING:
    from tickscope.model.flight import Flight

_MOST_NAMED = 5  # of each kind, in one snapshot
_LONGEST_TEXT = 300
_NEVER = 2**63 - 1
_ORDERLY = (None, "SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE")  # somebody meant these


class Trigger(NamedTuple):
    kind: str
    text: str
    start_ns: int
    end_ns: int
    track_id: int = 0


class Batch:
    """The triggers that one snapshot answers."""

    def __init__(self) -> None:
        self.named: list[Trigger] = []
        self.counts = Counter[str]()
        self.start_ns = _NEVER

    def room_for(self, kind: str) -> int:
        return max(_MOST_NAMED - self.counts[kind], 0)

    def headline(self) -> str:
        more = self.counts.total() - 1
        return self.named[0].text + (f" (and {more:,} more)" if more else "")


class Triggers:
    def __init__(self, writer: TraceWriter, flight: Flight, tell: Callable[[Trigger], None]):
        """`tell` hears of those that are named."""
        self._writer, self._rows, self._tell = writer, writer.definitions.rows, tell
        self._budgets, self._levels = flight["budgets"], flight["levels"]
        self._keep_ns, self._least_ns = (
            flight["keep_ns"],
            min(self._budgets.values(), default=_NEVER),
        )
        self._budget_named = lru_cache(1 << 14)(self._find_budget)
        self._last_frames: dict[int, tuple[int, int]] = {}  # end and marker, by process
        self._stalled: set[int] = set()  # zones that have been a trigger while they ran
        self._crashed: set[int] = set()
        self._deadlocks = Counter[int]()  # by their row of problems
        self._matched: set[str] = set()
        self.batch = Batch()

    def add(self, trigger: Trigger) -> None:
        batch = self.batch
        if batch.room_for(trigger.kind):
            batch.named.append(trigger._replace(text=trigger.text[:_LONGEST_TEXT]))
            self._tell(batch.named[-1])
        self._count(trigger.kind, 1, trigger.start_ns)

    def _count(self, kind: str, count: int, start_ns: int) -> None:
        self._writer.report("unnamed_triggers", max(count - self.batch.room_for(kind), 0))
        self.batch.counts[kind] += count
        self.batch.start_ns = min(self.batch.start_ns, start_ns)

    def _add_many(self, kind: str, starts: Array, make: Callable[[int], Trigger]) -> None:
        """There may be millions, so only those that are named are put into words."""
        named = min(self.batch.room_for(kind), len(starts))
        for place in range(named):
            self.add(make(place))
        if len(starts) > named:
            self._count(kind, len(starts) - named, int(starts.min()))

    def take(self) -> Batch:
        batch, self.batch = self.batch, Batch()
        return batch

    def unmatched_budgets(self) -> list[str]:
        for site_id in self._rows["sites"] if len(self._matched) < len(self._budgets) else ():
            self._budget_of(site_id)
        return [name for name in self._budgets if name not in self._matched]

    def _find_budget(self, name: str) -> int:
        """A plain name goes before patterns, and of those the strictest counts."""
        patterns = [
            each
            for each in self._budgets
            if "*" in each and fnmatchcase(name, each.replace("[", "[[]").replace("?", "[?]"))
        ]
        self._matched.update(patterns, {name} & self._budgets.keys())
        return self._budgets.get(name) or min(
            map(self._budgets.__getitem__, patterns), default=_NEVER
        )

    def _site(self, site_id: int) -> Site:
        site: Site = self._rows["sites"].get(site_id, Site())
        return site

    def _budget_of(self, site_id: int) -> int:
        site = self._site(site_id)
        if site.name == "main" and site.kind != "frame":  # a program's `main` lasts all its life
            return _NEVER
        return self._budget_named(site.name)

    def _check_budgets(self, kind: str, rows: Columns | Array, is_open: Array, track: str) -> None:
        places = np.flatnonzero((rows["dur_ns"] > self._least_ns) & (is_open == 0))
        if not len(places):
            return
        budgets = each_distinct(rows["site_id"][places], self._budget_of)
        places = places[rows["dur_ns"][places] > budgets]

        def make(place: int) -> Trigger:
            names = ("site_id", "start_ns", "dur_ns", track)
            site_id, start_ns, dur_ns, track_id = (int(rows[name][places[place]]) for name in names)
            what = self._site(site_id).name
            if kind == "frame":
                what = f"frame {rows['index'][places[place]]} of {what}"
            budget = format_duration(self._budget_of(site_id))
            text = f"{what} took {format_duration(dur_ns)}, over its budget of {budget}"
            return Trigger(kind, text, start_ns, start_ns + dur_ns, track_id)

        self._add_many(kind, rows["start_ns"][places], make)

    def look_for_stalls(self, saved_ns: int) -> int:
        """What never ends has no row. Returns the begin of the oldest that is still awaited."""
        if not self._budgets:
            return saved_ns
        awaited_ns = saved_ns
        for process_id, (end_ns, track_id) in list(self._last_frames.items()):
            if saved_ns - end_ns > max(self._budget_named("main"), self._keep_ns):
                del self._last_frames[process_id]
                text = f"no frame has ended for {format_duration(saved_ns - end_ns)}"
                self.add(Trigger("stall", text, end_ns, saved_ns, track_id))
            else:
                awaited_ns = min(awaited_ns, end_ns)
        zones = zone_chunks.open_zones_of(self._writer.nesting)
        self._stalled.intersection_update(zones["zone_id"].tolist() if self._stalled else ())
        budgets = each_distinct(zones["site_id"], self._budget_of)
        is_watched = (budgets < _NEVER) & ~np.isin(zones["zone_id"], list(self._stalled))
        is_stalled = saved_ns - zones["start_ns"] > np.maximum(budgets, self._keep_ns)
        fields = ["zone_id", "site_id", "start_ns", "track_id"]
        for zone_id, site_id, start_ns, track_id in zones[is_watched & is_stalled][fields].tolist():
            self._stalled.add(zone_id)
            name, length = self._site(site_id).name, format_duration(saved_ns - start_ns)
            text = f"{name} is still running after {length}"
            self.add(Trigger("stall", text, start_ns, saved_ns, track_id))
        return int(zones["start_ns"][is_watched & ~is_stalled].min(initial=awaited_ns))

    # The writer calls these.

    def on_zones(self, rows: Array) -> None:
        if self._budgets and len(rows) and rows["dur_ns"].max() > self._least_ns:
            self._check_budgets("zone", rows, rows["flags"] & FLAG_OPEN, "track_id")

    def on_rows(self, table: str, columns: Columns) -> None:
        if table == "frames" and self._budgets:
            self._check_budgets("frame", columns, columns["open"], "marker_id")
            self._note_frames(columns)
        elif table == "gpu_runs" and self._budgets:
            self._check_budgets("zone", columns, np.zeros_like(columns["dur_ns"]), "track_id")
        elif table == "messages":
            self._check_messages(columns)

    def on_definition(self, row_id: int, row: Definition) -> None:
        if isinstance(row, Process) and row.end_ns is not None:
            self._last_frames.pop(row_id, None)
            cause = row.cause or ""
            if row.signal not in _ORDERLY or cause.startswith(("crashed", "lost its connection")):
                words = f"was {cause}" if cause.startswith("killed") else cause
                self._crash(row_id, Trigger("crash", f"{describe(row)} {words}", *[row.end_ns] * 2))
        elif isinstance(row, Problem) and row.kind == "deadlock":
            if row.total <= self._deadlocks[row_id]:  # it is told again when its process ends
                return
            self._deadlocks[row_id] = row.total
            self.add(Trigger("deadlock", f"deadlock {row.detail}", _NEVER, _NEVER))

    def _crash(self, process_id: int, trigger: Trigger) -> None:
        """Both its last message and its end tell of it."""
        self._crashed.intersection_update(self._rows["processes"])
        if process_id not in self._crashed:
            self._crashed.add(process_id)
            own = (key for key, row in self._rows["tracks"].items() if row.process_id == process_id)
            self.add(trigger._replace(track_id=trigger.track_id or next(own, 0)))

    def _note_frames(self, frames: Columns) -> None:
        is_main = each_distinct(frames["site_id"], lambda key: self._site(key).name == "main")
        if not is_main.any() or self._budget_named("main") == _NEVER:
            return
        for process_id in np.unique(frames["process_id"][is_main != 0]).tolist():
            last = np.flatnonzero((frames["process_id"] == process_id) & (is_main != 0))[-1]
            if self._rows["processes"].get(process_id, Process()).end_ns is None:
                end_ns = int(frames["start_ns"][last] + frames["dur_ns"][last])
                self._last_frames[process_id] = (end_ns, int(frames["marker_id"][last]))

    def _is_of(self, messages: Columns, levels: list[str]) -> Array:
        def fits(site_id: int) -> bool:
            return self._site(site_id).level in levels and self._site(site_id).kind != "trigger"

        is_fitting: Array = each_distinct(messages["site_id"], fits) != 0
        return is_fitting

    def _check_messages(self, messages: Columns) -> None:
        def make(kind: str, row: int) -> Trigger:
            (text,) = messages["text"][row : row + 1].strings()
            time_ns, track_id = int(messages["time_ns"][row]), int(messages["track_id"][row])
            return Trigger(kind, text.partition("\n")[0], time_ns, time_ns, track_id)

        is_wanted, data = self._is_of(messages, self._levels), messages["text"].data
        if b"uncaught " in data or b"crashed with SIG" in data:
            is_grave = self._is_of(messages, ["error", "fatal"]) & (messages["stack_id"] != 0)
            for row in np.flatnonzero(is_grave).tolist():
                is_wanted[row] &= not self._check_failure(make("exception", row))
        rows = np.flatnonzero(is_wanted)
        self._add_many(
            "message", messages["time_ns"][rows], lambda place: make("message", int(rows[place]))
        )

    def _check_failure(self, message: Trigger) -> bool:
        """Whether the recorder wrote it. `recorder/failures.py` and `failures.c` have the words."""
        if message.text.startswith("crashed with SIG"):
            process_id = self._rows["tracks"].get(message.track_id, Track()).process_id
            name = describe(self._rows["processes"].get(process_id, Process()))
            self._crash(process_id, message._replace(kind="crash", text=f"{name} {message.text}"))
        elif not message.text.startswith("uncaught "):
            return False
        elif not message.text.startswith("uncaught KeyboardInterrupt"):
            self.add(message)
        return True
