"""Decides when a snapshot is saved, and what the ring must hold for it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tickscope.collector.flight.excerpts import Recent
from tickscope.collector.flight.jobs import Job, Outcome, explain
from tickscope.collector.flight.ring import Ring, draft_path, remove
from tickscope.collector.flight.shelf import Shelf
from tickscope.collector.flight.triggers import Batch, Trigger, Triggers
from tickscope.model.channel import Channel
from tickscope.model.flight import snapshot_path
from tickscope.model.tables import FIRST_NATIVE_ID, Site
from tickscope.store.columns import Texts
from tickscope.store.log import StoppedError
from tickscope.store.sweep import Sweep
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.model.flight import Flight

_SITE_ID = FIRST_NATIVE_ID // 2 - 2  # beside that of the GIL
_AFTERMATH_SECONDS = 0.25  # of the program, after the first trigger
# For samples, switches and GPU times, which come later than the zones of their time.
_LEAST_SETTLING_SECONDS, _MOST_SETTLING_SECONDS = 0.4, 5.0
_BURST, _LEAST_PAUSE_SECONDS = 3, 1.0
_LOOK_SECONDS, _LINGER_NS = 0.05, 20 * 10**9
# Each segment restates all notes, and these come with every process.
_MOST_NOTES = {"kept_from_ns": 1, "client": 100, "loaded_image": 500, "app_info": 500}
_MOST_NOTES |= dict.fromkeys(("topology", "host_info"), 1)


@dataclass
class _Snapshot:
    batch: Batch
    start_ns: int
    end_ns: int
    asked_ns: int  # the last request from outside that it answers
    sealed_at: float
    number: int = 0
    job: Job | None = None


class FlightRecorder:
    def __init__(
        self, writer: TraceWriter, channel: Channel, path: str, flight: Flight, max_bytes: int = 0
    ) -> None:
        self._writer, self._channel, self._path = writer, channel, os.path.abspath(path)
        self._keep_ns = channel["keep_ns"] = flight["keep_ns"]
        self._ring = Ring(writer, self._path, self._keep_ns, max_bytes)
        self._shelf = Shelf(self._path, flight["most_snapshots"])
        self.sweep = Sweep(writer.definitions)
        self.end_waits: Callable[[int], None] = lambda now_ns: None
        self._untold: list[Trigger] = []
        writer.watcher = self.triggers = Triggers(writer, flight, self._untold.append)
        writer.most_notes = _MOST_NOTES
        writer.note("keep_ns", self._keep_ns)
        self._draft, self._awaited_ns, self._now_ns = "", 0, 0
        self._snapshot: _Snapshot | None = None
        self._asked_ns = channel["snapshot_answered_ns"]
        self._pause = max(self._keep_ns / 2e9, _LEAST_PAUSE_SECONDS)
        self._rested_at = self._look_at = 0.0  # the first is when a whole burst is allowed again
        self._seal_at: float | None = None
        self._news: list[str] = []

    def step(self, now_ns: int, saved_ns: int) -> bool:
        """Call after a flush. All events before `saved_ns` are in the file. See `Ring.step`."""
        self._now_ns = now_ns
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _LOOK_SECONDS
            self._awaited_ns = max(self.triggers.look_for_stalls(saved_ns), 0)
            self._hear_requests(now_ns)
            self.mark_triggers(now_ns)
            self._advance(now, now_ns, saved_ns)
        # A snapshot ends a little after its trigger is seen, so this is more than it needs.
        needed_ns = self._start_for(self._awaited_ns, self.triggers.batch.start_ns, now_ns)
        needed_ns = min(needed_ns, min(saved_ns, self._program_end(now_ns)) - self._keep_ns)
        if self._snapshot is not None and self._snapshot.job is None:
            needed_ns = min(needed_ns, self._snapshot.start_ns)
        return self._ring.step(now_ns, needed_ns)

    def on_call(self, track_id: int, time_ns: int, reason: str) -> None:
        text = reason or "the program called snapshot()"
        self.triggers.add(Trigger("call", text, time_ns, time_ns, track_id))

    def mark_triggers(self, now_ns: int) -> None:
        """As messages, which put them on the timeline and into every export."""
        tracks = self._writer.definitions.rows["tracks"]
        for trigger in self._untold if tracks else ():
            self._writer.define("sites", _SITE_ID, Site("trigger", "trigger", level="warning"))
            numbers = {
                "site_id": _SITE_ID,
                "track_id": trigger.track_id or min(tracks),
                "time_ns": min(trigger.end_ns, now_ns),
                "stack_id": 0,
            }
            columns = {name: np.array([number]) for name, number in numbers.items()}
            text = Texts.of([f"snapshot: {trigger.text}"])
            self._writer.add_rows("messages", {**columns, "text": text})
        self._untold.clear()

    def before_close(self, end_ns: int) -> None:
        self._hear_requests(end_ns)
        self._writer.flush()
        self.mark_triggers(end_ns)
        for name in self.triggers.unmatched_budgets():
            detail = f"the budget for {name} matched no zone and no frame set"
            self._writer.report("zone_not_found", 1, detail)

    def finish(self, end_ns: int, *, is_whole: bool) -> list[str]:
        """Call when the file is closed. Returns what the user has not been told yet."""
        self._ring.cancel()
        self._news.clear()
        while self._snapshot is not None or self.triggers.batch.named:
            snapshot = self._snapshot or self._seal(0, end_ns)
            if snapshot.job is None:
                self._start(snapshot)
            if snapshot.job is not None:
                self._conclude(snapshot, self._wait_for(snapshot.job))
        start_ns = self._program_end(end_ns) - self._keep_ns
        if is_whole and (start_ns > 0 or self._ring.first_ns):
            self._crop_output(start_ns, end_ns)
        os.close(self._ring.descriptor)
        if self._shelf.count and not self._news:
            last = snapshot_path(self._path, self._shelf.last_number)
            return [f"snapshots: {self._shelf.count:,}; the last is {last}"]
        return self._news

    def _program_end(self, now_ns: int) -> int:
        """A recording outlasts its program a little, which must not cost the last moments."""
        ends = (row.end_ns or now_ns for row in self._writer.definitions.rows["processes"].values())
        end_ns: int = min(max(ends, default=now_ns), now_ns)
        return end_ns if now_ns - end_ns < _LINGER_NS else now_ns

    def _start_for(self, *times: int) -> int:
        """The last time is the end. What is too long still gets typical frames before it."""
        start_ns = min(times[-1] - self._keep_ns, min(times) - self._keep_ns // 2)
        return max(start_ns, times[-1] - 3 * self._keep_ns)

    def _hear_requests(self, now_ns: int) -> None:
        if (asked_ns := self._channel["snapshot_asked_ns"]) != self._asked_ns:
            self._asked_ns, text = asked_ns, self._channel.read_reason() or "asked for from outside"
            self.triggers.add(Trigger("request", text, now_ns, now_ns))

    def _advance(self, now: float, now_ns: int, saved_ns: int) -> None:
        snapshot, batch = self._snapshot, self.triggers.batch
        if batch.named and self._seal_at is None:
            self._seal_at = now + _AFTERMATH_SECONDS
        if snapshot is None:
            # Triggers that must wait are not lost: the next snapshot reaches back to them.
            is_rested = now >= self._rested_at - (_BURST - 1) * self._pause
            is_due = self._seal_at is not None and now >= self._seal_at
            if batch.counts["request"] or (is_due and is_rested):
                self._seal(now, now_ns)
        elif snapshot.job is None:
            waited = now - snapshot.sealed_at
            is_settled = saved_ns >= snapshot.end_ns or waited > _MOST_SETTLING_SECONDS
            if is_settled and waited > _LEAST_SETTLING_SECONDS:
                self._writer.flush()
                self._start(snapshot)
        elif (outcome := snapshot.job.outcome()) is not None:
            self._conclude(snapshot, outcome)

    def _seal(self, now: float, end_ns: int) -> _Snapshot:
        batch, self._seal_at = self.triggers.take(), None
        if not batch.counts["request"]:
            self._rested_at = max(self._rested_at, now) + self._pause
        start_ns = self._start_for(batch.start_ns, end_ns)
        if batch.named[0].end_ns < start_ns:
            detail = "a trigger waited so long for an earlier snapshot that its own time was gone"
            self._writer.report("short_history", 1, detail)
        self._snapshot = _Snapshot(batch, start_ns, end_ns, self._asked_ns, now)
        return self._snapshot

    def _start(self, snapshot: _Snapshot) -> None:
        snapshot.number = self._shelf.next_number()
        path = snapshot_path(self._path, snapshot.number)
        try:
            # The ring's room comes first: it grows, and is copied.
            if self._ring.free_bytes() < 2 * self._writer.size:
                raise StoppedError("disk_full")
            snapshot.job = self._excerpt(snapshot.start_ns, snapshot.end_ns, snapshot.batch, path)
        except (OSError, StoppedError) as error:
            self._conclude(snapshot, Outcome(failure=explain(error)))

    def _excerpt(self, start_ns: int, end_ns: int, batch: Batch | None, path: str) -> Job:
        """The job names the file itself, so it is saved even if the collector is killed."""
        start_ns = min(max(start_ns, self._ring.first_ns), end_ns)
        self._draft = draft = draft_path(path, "part")

        def work() -> int:
            remove(draft)
            try:
                trace = Recent(self._ring, start_ns, end_ns)
                self.end_waits(max(self._now_ns, end_ns))
                trace.add_unwritten(self._writer)
                trace.save(draft, batch.named if batch else ())
                os.chmod(draft, os.fstat(self._ring.descriptor).st_mode & 0o777)
                os.replace(draft, path)
            finally:
                remove(draft)
            return 0

        return Job(work, [self._ring.descriptor])

    def _conclude(self, snapshot: _Snapshot, outcome: Outcome) -> None:
        channel, headline, self._snapshot = self._channel, snapshot.batch.headline(), None
        remove(self._draft)
        if outcome.failure:
            line = f"a snapshot could not be saved: {outcome.failure}"
            self._writer.report("lost_snapshots", 1, line)
        else:
            line = f"saved {snapshot_path(self._path, snapshot.number)}: {headline}"
            is_over = self._shelf.add(snapshot.number, frozenset(snapshot.batch.counts))
            self._writer.report("removed_snapshots", is_over)
            channel["snapshot_count"] += 1
            channel["last_snapshot"] = snapshot.number
        self._news = [*self._news[-2:], line]
        channel.write_notice(line)
        if snapshot.batch.counts["request"]:
            channel["snapshot_answer"] = 0 if outcome.failure else snapshot.number
            channel["snapshot_answered_ns"] = snapshot.asked_ns

    def _wait_for(self, job: Job) -> Outcome:
        while (outcome := job.outcome()) is None:
            self._channel["heartbeat_ns"] = time.monotonic_ns()
            time.sleep(0.005)
        return outcome

    def _crop_output(self, start_ns: int, end_ns: int) -> None:
        """If that fails, the ring is a good trace too."""
        try:
            if self._ring.is_in_place():
                self._wait_for(self._excerpt(start_ns, end_ns, None, self._path))
        except OSError:
            pass
        remove(self._draft)
