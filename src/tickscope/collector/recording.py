"""The collector's loop, from the first event to the finished file."""

from __future__ import annotations

import gc
import os
import time
from typing import TYPE_CHECKING

from tickscope.collector.intake import Intake
from tickscope.collector.processes import describe, describe_status
from tickscope.collector.sampling.sampling import Sampling
from tickscope.collector.scheduling.scheduling import Scheduling
from tickscope.collector.scheduling.threads import ScheduledThreads
from tickscope.collector.strays import Strays
from tickscope.collector.tracy.natives import Natives
from tickscope.model import channel as states
from tickscope.model.channel import BLOCK_BYTES, Channel
from tickscope.model.problems import PROBLEMS
from tickscope.model.system.exits import ExitWatch
from tickscope.model.system.machine import release_free_memory
from tickscope.model.tables import FIRST_NATIVE_ID
from tickscope.model.units import format_duration
from tickscope.store.log import StoppedError
from tickscope.store.sweep import Sweep
from tickscope.store.writer import CHUNK_EVENTS, TraceWriter

if TYPE_CHECKING:
    from tickscope.collector.flight.recorder import FlightRecorder
    from tickscope.model.options import Options

_SOURCE_SECONDS = 0.002
_STATUS_SECONDS = 0.05
_GRACE_SECONDS = 1.0  # for descendants to end after the program has
_SIGNAL_SECONDS = 10.0  # for the program to shut down after the same signal
_LAST_READ_SECONDS = 5.0
_BUSY_SLEEP, _IDLE_SLEEP, _STEADY_SLEEP = 0.001, 0.005, 0.01
_MOST_CHUNKS_AHEAD = 2  # of the next save
_YOUTH_SECONDS = 1.0  # of a process, in which it is likely to end, or to start others
_COUNTED_BY_RECORDERS = ("dropped_zones", "dropped_events", "bad_values", "cut_texts")


class Recording:
    def __init__(self, channel: Channel, options: Options, writer: TraceWriter) -> None:
        self._channel, self._options, self._writer = channel, options, writer
        self.intake = Intake(channel, options, writer)
        self._processes = self.intake.processes
        self._strays = Strays(options["owner_pid"])
        self._natives = Natives(self.intake, channel, options, writer)
        self._sampling = Sampling(self.intake, channel, options, writer)
        self._threads = threads = ScheduledThreads(
            self._processes, writer, self._sampling.new_track, self._natives.threads_of
        )
        self._scheduling = Scheduling(self._processes, threads, channel, options, writer)
        self._natives.takes_switches = not self._scheduling.has_switches
        self._owner = ExitWatch(options["owner_pid"])
        self._root: ExitWatch | None = None
        self._most_held = min(256, os.fstat(channel.descriptor).st_size // BLOCK_BYTES // 8)
        self._saved_at = self._status_due = 0.0
        self._save_seconds = channel.save_seconds()
        self._is_arena_read, self._chunks_ahead = True, 0
        self._process_count, self._steady_from = 0, 0.0
        self._grace_ends: float | None = None
        self._last_moment: float | None = None
        self._flight: FlightRecorder | None = None
        if flight := options["flight"]:
            from tickscope.collector.flight import recorder

            path, max_bytes = options["output"], options["max_size"]
            self._flight = recorder.FlightRecorder(writer, channel, path, flight, max_bytes)
            self.intake.on_snapshot = self._flight.on_call
            self._flight.end_waits = self.intake.end_waits

    def run(self) -> bool:
        """Returns whether it ended before its owner asked."""
        try:
            while not self._is_over():
                self._step()
            self._finish()
        except StoppedError as error:
            self._channel["state"] = states.STOPPED
            self._natives.hang_up()
            self._writer.abort(error.reason, error.detail)
            notice = PROBLEMS[error.reason] + (f" ({error.detail})" if error.detail else "")
            end_ns = self.intake.drain.now_ns()
            news = self._flight.finish(end_ns, is_whole=False) if self._flight else []
            self._channel.write_notice("\n".join([*news, notice]))
            return True
        return bool(self._channel["viewer_stop"])

    def wait_for_owner(self) -> None:
        """The owner reads the notice through the arena, which goes when this process does."""
        self._scheduling.close()
        while not (
            self._channel["stop_request"] or self._owner.has_ended() or self._is_told_to_end()
        ):
            time.sleep(_IDLE_SLEEP * 4)

    def end_soon(self) -> None:
        self._last_moment = self._last_moment or time.monotonic() + _SIGNAL_SECONDS

    def _is_told_to_end(self) -> bool:
        return self._last_moment is not None and time.monotonic() > self._last_moment

    def _step(self) -> None:
        events_before = self.intake.event_count
        # Tracy's clients keep what we do not take yet, and the arena does not.
        root_pid = self._root.pid if self._root else None
        has_more = self._natives.step(root_pid, may_read=self._is_arena_read)
        if has_more:
            self._save_if_due()
        self._is_arena_read = self.intake.read()
        caught_up = self._is_arena_read and not has_more
        self._scheduling.step()
        self._sampling.step()
        self._save_if_due()
        if caught_up:
            self.intake.sources.copy(_SOURCE_SECONDS)
        busy = has_more or self.intake.event_count - events_before > 1000
        # Not caught up and nothing read: a stream waits for another's record.
        is_idle = caught_up and not busy
        pause = self._idle_seconds() if is_idle else 0 if busy and not caught_up else _BUSY_SLEEP
        for process_id in self._processes.wait(pause):
            self._processes.end(process_id, self.intake.drain.now_ns())

    def _idle_seconds(self) -> float:
        """A step costs much the same, however little it finds."""
        now, count = time.monotonic(), len(self._processes.rows)
        if count != self._process_count:
            self._process_count, self._steady_from = count, now + _YOUTH_SECONDS
        return _STEADY_SLEEP if count and now > self._steady_from else _IDLE_SLEEP

    def _save_if_due(self) -> None:
        now = time.monotonic()
        if now >= self._status_due:
            self._status_due = now + _STATUS_SECONDS
            self._exchange_status()
        is_full = self.intake.unsaved >= CHUNK_EVENTS - 8192
        held = self.intake.drain.held_blocks()
        if (
            (is_full and self._chunks_ahead >= _MOST_CHUNKS_AHEAD)
            or held >= self._most_held
            or now >= self._saved_at + self._save_seconds
            or (held and self._channel["full"])
        ):
            self._saved_at, self._chunks_ahead = now, 0
            self._scheduling.hand_over()
            self.intake.save()
            if self._flight is not None:
                self._fly(self._flight)
        elif is_full:
            self._chunks_ahead += 1
            self.intake.write_ahead()

    def _fly(self, flight: FlightRecorder) -> None:
        saved_ns = now_ns = self.intake.drain.now_ns()
        if self.intake.timebase.clock != "manual":
            saved_ns = min(self.intake.settled_ns, self._sampling.saved_ns())
        if flight.step(now_ns, saved_ns):
            self._forget(flight.sweep)

    def _forget(self, sweep: Sweep) -> None:
        """So that threads and processes can come and go for days."""
        intake, company = self.intake, self._natives.company
        intake.lineage.settle()
        self._strays.forget(self._processes.latest_by_pid)
        busy = {*self._processes.members, *self._sampling.members()}
        busy |= {process_id for process_id, _ in self._threads.members.values()}
        with_clients = (
            {each.program.process_id for each in company.threads.values()} if company else ()
        )
        if not sweep.begin(busy | (company.clients.process_ids() if company else set())):
            return
        gc.collect(1)  # by itself, the collector lets much garbage gather first
        intake.forget(sweep, with_clients)
        self._threads.sweep(sweep)
        if company is not None:
            company.forget(sweep)
        if sweep.has_grown("stack_frames"):
            named, left = intake.named_stacks(), company.clients.loose_stacks() if company else ()
            sweep.thin(
                "stack_frames",
                lambda key: key in left or (key < FIRST_NATIVE_ID and key not in named),
            )
            intake.stacks.forget()
            if company is not None:
                company.clients.destination.stacks.forget()
        self._sampling.forget()
        release_free_memory()

    def _exchange_status(self) -> None:
        channel = self._channel
        channel["heartbeat_ns"] = time.monotonic_ns()
        self._save_seconds = channel.save_seconds()
        channel["event_count"] = self.intake.event_count
        channel["file_bytes"] = self._writer.size
        channel["process_count"] = len(self._processes.rows)
        for kind in _COUNTED_BY_RECORDERS:
            if count := channel[kind]:
                self._writer.report(kind, count, is_total=True)
        if self._root is None and (root_pid := channel["root_pid"]):
            self._root = ExitWatch(root_pid)

    def _is_over(self) -> bool:
        request = self._channel["stop_request"]
        if request == states.STOP_NOW or self._channel["viewer_stop"] or self._is_told_to_end():
            return True
        if "children" not in self._options["disabled"] and not request:
            self._strays.look(self._root.pid if self._root else None, self._processes.latest_by_pid)
        if not request and not (
            self._owner.has_ended() and (self._root is None or self._root.has_ended())
        ):
            return False
        if self._grace_ends is None:
            self._grace_ends = time.monotonic() + _GRACE_SECONDS
            self.intake.read()
        # One that is past its exit handlers still collects garbage. Only the owner waits for us.
        is_any_running = self._natives.any_alone() or any(
            member.ended_ns is None
            and member.last_words is None
            and (member.exit_ns is None or (member.watch and member.watch.pid != self._owner.pid))
            for member in self._processes.members.values()
        )
        return not is_any_running or time.monotonic() >= self._grace_ends

    def _survivors(self) -> list[int]:
        return [
            process_id
            for process_id, member in self._processes.members.items()
            if member.is_recording
        ]

    def _finish(self) -> None:
        self._channel["state"] = states.STOPPED
        self._sampling.stop()
        while self._natives.wind_down():
            self._step()
        deadline = time.monotonic() + _LAST_READ_SECONDS
        events_before = -1
        # Recorders stop at their next block, so this ends. The deadline is for damaged ones.
        while not self.intake.read():
            self._save_if_due()
            if self.intake.event_count == events_before and time.monotonic() > deadline:
                break
            events_before = self.intake.event_count
        for process_id in self._processes.wait(0):
            self._processes.end(process_id, self.intake.drain.now_ns())

        end_ns = self.intake.drain.now_ns()
        self._scheduling.finish(end_ns)
        self._sampling.finish()
        for process_id in self._survivors():
            if self._grace_ends is not None and process_id in self._processes.rows:
                name = describe(self._processes.rows[process_id])
                self._writer.report(
                    "outlived", 1, f"{name} was still running when the program ended"
                )
            self._processes.end(process_id, end_ns, "running when the recording stopped")
        for process_id in list(self._processes.members):
            self._processes.end(process_id, end_ns)
            self.intake.retire(process_id, forced=True)
        self.intake.flows.finish()
        self.intake.save()
        self.intake.sources.copy(_LAST_READ_SECONDS)
        self._report_outcome()
        self._exchange_status()
        end_ns = max(end_ns, *(row.end_ns or 0 for row in self._processes.rows.values()), 0)
        if self._flight is not None:
            self._flight.before_close(end_ns)
        self._writer.close(end_ns)
        self._leave_notice(self._flight.finish(end_ns, is_whole=True) if self._flight else [])

    def _report_outcome(self) -> None:
        writer = self._writer
        if status := self._channel["root_status"]:
            writer.note("exit", describe_status(status - 1)[2])
            if root_id := self._processes.latest_by_pid.get(self._channel["root_pid"]):
                self._processes.set_status(root_id, status - 1)
        for detail in self._strays.describe(self._processes.latest_by_pid):
            writer.report("unfollowed_child", 1, detail)
        if not self._processes.rows:
            writer.report("nothing_recorded")
        for name in sorted(self.intake.unfound_zones):
            remedy = "name a function as module.function or module.Class.method"
            writer.report("zone_not_found", 1, f"--zone {name} was never found; {remedy}")
        sites = writer.definitions.rows["sites"].values()
        if (
            self._options["auto"]
            and self._options["include"]
            and all(site.kind != "auto" for site in sites)
        ):
            patterns = ",".join(self._options["include"])
            writer.report("zone_not_found", 1, f"--include {patterns} matched no function that ran")
        if waited_ns := self._channel["waited_ns"]:
            length = format_duration(waited_ns)
            writer.report("waited", 1, f"the program waited {length} for room in shared memory")

    def _leave_notice(self, news: list[str]) -> None:
        """Losses that a user should hear of even without asking for a report."""
        loud = (
            "dropped_zones",
            "dropped_events",
            "dropped_images",
            "deadlock",
            "collector_died",
            "nothing_recorded",
            "zone_not_found",
            "bad_images",
            "hook_unavailable",
            "slow_clock",
            "missed_client",
            "needs_linux",
            "not_sampled",
            "no_native_stacks",
        )
        lines = [
            f"{row.total:,} {row.detail}"
            if row.kind.startswith("dropped")
            else f"deadlock {row.detail}"
            if row.kind == "deadlock"
            else row.detail
            for row in self._writer.definitions.rows["problems"].values()
            if (row.kind in loud and row.total) or " crashed: " in row.detail
        ]
        if self._channel["viewer_stop"]:
            lines.append("the recording was stopped from the viewer")
        self._channel.write_notice("\n".join(news + lines))
