"""Records what the scheduler does with the threads of a recording."""

from __future__ import annotations

import json
import os
import time
from typing import TYPE_CHECKING

import numpy as np

from tickscope.collector import system
from tickscope.collector.cpu_times import CpuTimes
from tickscope.collector.processes import Processes
from tickscope.collector.scheduled_threads import ScheduledThreads
from tickscope.formats.sink import Sink
from tickscope.model.channel import CLOCKS, Channel
from tickscope.model.errors import RecordingError
from tickscope.model.problems import PROBLEMS
from tickscope.model.thread_states import NO_REASON, RUNNING
from tickscope.sampler import cpus
from tickscope.sampler.perf_rings import remedy_for
from tickscope.sampler.switch_events import STRETCH, SwitchEvents, check_whole_machine
from tickscope.store.columns import each_distinct, pick, take
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from collections.abc import Callable

    from tickscope.model.options import Options

_TAKE_SECONDS = 0.05
_HOLD_NS = 250_000_000  # of a stranger's stretches, since its process may be about to join
_KEPT_ENDED_NS = 1_000_000_000


def check_rights(options: Options) -> None:
    try:
        if options["whole_machine"]:
            check_whole_machine()
    except PermissionError:
        raise RecordingError(
            "recording the whole machine needs root, CAP_PERFMON or "
            "`sysctl kernel.perf_event_paranoid=0`; the program's own switches need none of them"
        ) from None
    except OSError as error:
        raise RecordingError(f"cannot record the whole machine: {remedy_for(error)}") from None


class Scheduling:
    def __init__(
        self,
        processes: Processes,
        threads: ScheduledThreads,
        channel: Channel,
        options: Options,
        writer: TraceWriter,
    ) -> None:
        self._processes, self._threads, self._writer = processes, threads, writer
        self._sink, self._origin_ns = Sink(writer, saves=False), channel["origin_ns"]
        self._is_whole_machine = options["whole_machine"]
        # With a clock that the program sets, no switch would have a place.
        self._is_on = (
            "scheduler" not in options["disabled"] and CLOCKS[channel["clock"]] != "manual"
        )
        self._events: SwitchEvents | None = None
        self._times = CpuTimes()
        self._met: set[int] = set()
        self._held = np.empty(0, STRETCH)
        self._due = 0.0
        self._refusal: OSError | None = None
        if not self._is_on:
            return
        if topology := cpus.topology():
            writer.note("topology", json.dumps(topology))
        try:
            self._events = SwitchEvents(is_whole_machine=self._is_whole_machine)
            self._events.watch(options["owner_pid"])  # before it goes on, or starts the program
        except OSError as error:
            self._refusal = error

    @property
    def has_switches(self) -> bool:
        return self._events is not None

    def step(self) -> None:
        """Call after each read of the arena."""
        self._guarded(self._step)

    def finish(self, end_ns: int) -> None:
        self._guarded(lambda: self._step(end_ns))
        self._is_on = False

    def close(self) -> None:
        """It can take tens of milliseconds, which nobody need wait for if the collector exits."""
        self._is_on = False
        if self._events is not None:
            self._events.close()

    def _guarded(self, work: Callable[[], None]) -> None:
        """A fault here must not cost the other events."""
        try:
            if self._is_on:
                work()
        except Exception as error:
            self._is_on = False
            self._writer.report("lost_switches", 1, f"recording the scheduler failed: {error!r}")

    def _step(self, end_ns: int | None = None) -> None:
        is_last = end_ns is not None
        if self._events is not None:
            self._events.read(None if end_ns is None else self._origin_ns + end_ns)
        self._meet_processes()
        for thread, start_ns, last_ns, *times in self._times.measure(is_last=is_last):
            track_id = self._threads.own(thread).track_id
            row = (track_id, start_ns - self._origin_ns, last_ns - start_ns, *times)
            self._sink.row("cpu_times", *row)
        if is_last or time.monotonic() >= self._due:
            self._due = time.monotonic() + _TAKE_SECONDS
            self._take_stretches(is_last=is_last)
            self._sink.hand_over()
            self._forget_ended()

    def _meet_processes(self) -> None:
        members = self._processes.members
        for process_id in sorted(members.keys() - self._met):
            if (watch := members[process_id].watch) is None:
                continue
            self._met.add(process_id)
            if watch.pid in self._threads.members:  # after an exec
                self._take_stretches(is_last=False)
                self._threads.forget(watch.pid)
            self._threads.members[watch.pid] = (process_id, members[process_id])
            try:
                if self._events is not None:
                    self._events.watch(watch.pid)
                    continue
            except OSError as error:
                self._refusal = error
            self._fall_back(watch.pid)

    def _fall_back(self, pid: int) -> None:
        if not system.IS_LINUX or self._refusal is None:
            return
        self._times.watch(pid)
        what = PROBLEMS["coarse_scheduler"]
        if cpus.times_of(os.getpid(), os.getpid()) is None:
            what = "context switches are missing, and this kernel has no times for threads either"
        detail = f"{what}: {remedy_for(self._refusal)}"
        self._writer.report("coarse_scheduler", 1, detail, is_total=True)

    def _forget_ended(self) -> None:
        now_ns = time.monotonic_ns() - self._origin_ns
        for pid, (_, member) in list(self._threads.members.items()):
            if member.ended_ns is not None:
                self._times.forget(pid)
                if now_ns > member.ended_ns + _KEPT_ENDED_NS:
                    self._threads.forget(pid)
        self._met &= self._processes.members.keys()

    def _take_stretches(self, *, is_last: bool) -> None:
        if self._events is None:
            return
        new, names, lost = self._events.take(is_last=is_last)
        self._writer.report("lost_switches", lost, is_total=True)
        for thread, name in names:
            self._threads.rename(thread, name)
        rows = np.frombuffer(self._held.tobytes() + new.tobytes(), STRETCH)
        if not len(rows):
            return
        threads, members = np.unique(rows["thread"], return_inverse=True)
        places = np.array([*map(self._threads.own, threads.tolist())], np.int64)
        track_ids, firsts, lasts = (places[:, column][members] for column in range(3))
        starts, ends = rows["start_ns"] - self._origin_ns, rows["end_ns"] - self._origin_ns
        is_own, is_running = (track_ids > 0) & (starts <= lasts), rows["state"] == RUNNING
        is_held = ~is_own & (rows["end_ns"] > time.monotonic_ns() - _HOLD_NS) & (not is_last)
        self._held = pick(rows, is_held)
        is_kept = is_own
        if self._is_whole_machine:
            is_other = ~is_own & ~is_held & is_running
            track_ids[is_other] = each_distinct(rows["thread"][is_other], self._threads.external)
            is_kept, firsts = is_own | is_other, np.zeros_like(firsts)
        starts = np.maximum(starts, np.maximum(firsts, 0))
        is_kept &= ends > starts
        common = {"track_id": track_ids, "start_ns": starts, "dur_ns": ends - starts}
        on, off = np.flatnonzero(is_kept & is_running), np.flatnonzero(is_kept & ~is_running)
        self._sink.columns(
            "cpu_slices",
            **take(common, on),
            **{name: rows[name][on] for name in ("cpu", "ready_ns", "from_cpu", "woken_by")},
            reason=NO_REASON,
            state=rows["ending"][on],
            waker_id=each_distinct(rows["waker"][on], self._track_of_waker),
        )
        self._sink.columns("off_cpu", **take(common, off), state=rows["state"][off])

    def _track_of_waker(self, thread: int) -> int:
        if not thread:
            return 0
        track_id = self._threads.own(thread).track_id
        return track_id or (self._threads.external(thread) if self._is_whole_machine else 0)
