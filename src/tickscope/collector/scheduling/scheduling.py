"""Records what the scheduler does with the threads of a recording."""

from __future__ import annotations

import json
import os
import time
from typing import TYPE_CHECKING

from tickscope.collector.processes import Processes
from tickscope.collector.scheduling.cpu_times import CpuTimes
from tickscope.collector.scheduling.rows import SwitchRows
from tickscope.collector.scheduling.threads import ScheduledThreads
from tickscope.formats.sink import Sink
from tickscope.model.channel import CLOCKS, Channel
from tickscope.model.errors import RecordingError
from tickscope.model.problems import PROBLEMS
from tickscope.model.system import need_linux
from tickscope.sampler import cpus
from tickscope.sampler.perf_rings import remedy_for
from tickscope.sampler.switch_events import SwitchEvents, check_whole_machine
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from collections.abc import Callable

    from tickscope.model.options import Options

_SHORTEST_BATCH_SECONDS = 0.03
_MOST_WAITING = 16_384  # stretches, which still fit in a CPU's cache
_KEPT_ENDED_NS = 1_000_000_000


def check_rights(options: Options) -> None:
    try:
        if options["whole_machine"]:
            need_linux("recording the whole machine", "leave that option out")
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
        is_whole_machine = options["whole_machine"]
        self._rows = SwitchRows(
            threads, self._sink, self._origin_ns, keeps_strangers=is_whole_machine
        )
        # With a clock that the program sets, no switch would have a place.
        self._is_on = (
            "scheduler" not in options["disabled"] and CLOCKS[channel["clock"]] != "manual"
        )
        self._events: SwitchEvents | None = None
        self._times = CpuTimes()
        self._met: set[int] = set()
        self._due = 0.0
        self._refusal: OSError | None = None
        if not self._is_on:
            return
        if topology := cpus.topology():
            writer.note("topology", json.dumps(topology))
        try:
            self._events = SwitchEvents(is_whole_machine=is_whole_machine)
            self._events.watch(options["owner_pid"])  # before it goes on, or starts the program
        except OSError as error:
            self._refusal = error

    @property
    def has_switches(self) -> bool:
        return self._events is not None

    def step(self) -> None:
        """Call after each read of the arena."""
        self._guarded(self._step)

    def hand_over(self) -> None:
        """Call before a save. A batch costs far more than a row, so rows wait until then."""
        if time.monotonic() >= self._due:
            self._guarded(self._hand_over)

    def finish(self, end_ns: int) -> None:
        self._guarded(lambda: self._finish(end_ns))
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

    def _step(self) -> None:
        waiting = self._events.read() if self._events else 0
        self._meet_processes()
        self._measure(is_last=False)
        if waiting >= _MOST_WAITING:
            self._hand_over()

    def _finish(self, end_ns: int) -> None:
        if self._events is not None:
            self._events.read(self._origin_ns + end_ns)
        self._meet_processes()
        self._measure(is_last=True)
        self._hand_over(is_last=True)

    def _measure(self, *, is_last: bool) -> None:
        for thread, start_ns, last_ns, *times in self._times.measure(is_last=is_last):
            track_id = self._threads.own(thread).track_id
            row = (track_id, start_ns - self._origin_ns, last_ns - start_ns, *times)
            self._sink.row("cpu_times", *row)

    def _hand_over(self, *, is_last: bool = False) -> None:
        self._due = time.monotonic() + _SHORTEST_BATCH_SECONDS
        self._take_stretches(cuts_all=is_last, is_last=is_last)
        self._sink.hand_over()
        self._forget_ended()

    def _meet_processes(self) -> None:
        members = self._processes.members
        for process_id in sorted(members.keys() - self._met):
            if (watch := members[process_id].watch) is None:
                continue
            self._met.add(process_id)
            if watch.pid in self._threads.members:  # after an exec
                if self._events is not None:
                    self._events.read(time.monotonic_ns())
                self._take_stretches(cuts_all=True)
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
        if self._refusal is None:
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

    def _take_stretches(self, *, cuts_all: bool, is_last: bool = False) -> None:
        if self._events is None:
            return
        taken = self._events.take(cuts_all=cuts_all)
        self._writer.report("lost_switches", taken.lost, is_total=True)
        for thread, name in taken.names:
            self._threads.rename(thread, name)
        self._rows.write(taken, is_last=is_last)
