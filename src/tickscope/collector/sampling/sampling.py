"""Samples each process of a recording, and puts the samples on its threads' tracks."""

from __future__ import annotations

import contextlib
import itertools
import time
from typing import TYPE_CHECKING

from tickscope.collector.intake import Intake
from tickscope.collector.processes import Member, describe
from tickscope.collector.sampling.rows import SampleRows
from tickscope.collector.sampling.usage_plots import UsagePlots
from tickscope.formats.sink import Sink
from tickscope.model.channel import CLOCKS, Channel
from tickscope.model.system.processes import (
    command_of,
    missing_right,
    parent_of,
    pid_namespace,
    python_command,
)
from tickscope.model.system.threads import thread_name
from tickscope.model.tables import FIRST_NATIVE_ID, Track
from tickscope.sampler.python_layout import UnknownInterpreterError, find_layout
from tickscope.store.log import StoppedError
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from collections.abc import Callable

    from tickscope.model.options import Options

_FIRST_ID = FIRST_NATIVE_ID // 2  # of its own tracks and sites, above those of recorders
_TAKE_SECONDS = 0.05
# A batch of samples costs much the same, however small, so one is written every other save.
_SAVES_PER_WRITE, _LEAST_WRITE_SECONDS = 2, 0.2
_SLACK_NS = 1_000_000_000
_PERMISSION_SECONDS = 0.2  # for a process that has just announced itself to let us read it


def _unused_from(rows: dict[int, object]) -> int:
    return max([_FIRST_ID, *(key + 1 for key in rows if key < FIRST_NATIVE_ID)])


class Sampling:
    def __init__(
        self, intake: Intake, channel: Channel, options: Options, writer: TraceWriter
    ) -> None:
        self._processes, self._writer = intake.processes, writer
        self._origin_ns, self._save_seconds = channel["origin_ns"], channel.save_seconds
        rows = writer.definitions.rows
        self._sink = Sink(writer, _unused_from(rows["sites"]), saves=False)
        self._track_ids = itertools.count(_unused_from(rows["tracks"]))
        # With a clock that the program sets, no sample would have a place.
        has_time = CLOCKS[channel["clock"]] != "manual"
        hz = options["sample_hz"] * has_time
        has_native = "native-stacks" not in options["disabled"]
        self._rows = (
            SampleRows(
                intake, self._sink, self._origin_ns, self._track_of, hz, has_native=has_native
            )
            if hz
            else None
        )
        has_usage = has_time and "usage" not in options["disabled"]
        self._usage = UsagePlots(self._sink, self._origin_ns, self.new_track) if has_usage else None
        self._members: dict[int, Member] = {}  # those that it has met, until they end
        # With when they ended, until their samples are written.
        self._ended: dict[int, tuple[int, Member]] = {}
        self._refused: dict[int, float] = {}  # since when
        self._due, self._write_due, self._is_finished = 0.0, 0.0, False
        self._is_stopped = False
        for process_id, pid in enumerate(options["outsiders"], _FIRST_ID):
            if "gil" not in options["disabled"]:
                intake.gil_waits.unhooked.add(process_id)
            if process_id not in rows["processes"]:
                self._introduce(process_id, pid)
        for track_id, track in rows["tracks"].items():  # those of a collector that died
            member = self._processes.members.get(track.process_id)
            if member and track.tid and _FIRST_ID <= track_id < FIRST_NATIVE_ID:
                member.tracks[track.tid] = track_id
                member.only_sampled.add(track.tid)

    def _introduce(self, process_id: int, pid: int) -> None:
        """A process that has no recorder to do that."""
        with contextlib.suppress(OSError, UnknownInterpreterError):
            words, version = command_of(pid) or ["python"], find_layout(pid).version
            first = next((n for n, word in enumerate(words) if n and word[:1] != "-"), len(words))
            facts = (parent_of(pid) or 0, pid_namespace(), "\0".join(words))
            self._processes.announce(process_id, 0, pid, *facts, len(words) - first, version)

    def step(self) -> None:
        if not self._is_stopped:
            self._guarded(self._step)

    def stop(self) -> None:
        """Takes no more. `finish` may be slow, since it waits for the names of native code."""
        self._is_stopped = True
        self._guarded(lambda: self._collect(list(self._members)))

    def finish(self) -> None:
        self._guarded(self._finish)

    def saved_ns(self) -> int:
        """The samples before this time have gone to the writer."""
        return self._rows.written_ns - self._origin_ns if self._rows else 2**63

    def members(self) -> dict[int, Member]:
        """Those that may still get samples."""
        if self._is_finished:
            return {}
        return self._members | {key: member for key, (_, member) in self._ended.items()}

    def forget(self) -> None:
        if self._rows is not None:
            self._rows.keep_only(self.members())
            self._rows.forget_stacks()

    def _guarded(self, work: Callable[[], None]) -> None:
        """It parses foreign memory and files. A fault in that must not cost the other events."""
        try:
            if not self._is_finished:
                work()
        except StoppedError:
            raise
        except Exception as error:
            self._rows, self._is_finished = None, True
            self._writer.report("not_sampled", 1, f"the sampler failed, and stopped: {error!r}")

    def _step(self) -> None:
        members = self._processes.members
        for process_id in (members.keys() - self._members.keys()) | self._refused.keys():
            member = members.get(process_id)
            if member and member.watch and member.is_recording:
                self._members[process_id] = member
                self._watch(process_id, member.watch.pid)
            else:
                self._refused.pop(process_id, None)
        if self._rows is not None:
            self._rows.unwind_some()
        self._collect([key for key, member in self._members.items() if not member.is_recording])

    def _finish(self) -> None:
        self._due, self._is_finished = 0, True
        self._collect(list(self._members))

    def _watch(self, process_id: int, pid: int) -> None:
        if self._usage is not None:
            self._usage.watch(process_id, pid)
        if self._rows is None:
            return
        first_try, reason = self._refused.pop(process_id, time.monotonic()), None
        try:
            self._rows.watch(process_id, pid, find_layout(pid))
        except PermissionError:
            reason = missing_right(pid)
            if time.monotonic() < first_try + _PERMISSION_SECONDS:
                self._refused[process_id], reason = first_try, None
        except (OSError, UnknownInterpreterError) as error:
            # A brief process may be gone already, or have become another program.
            reason = str(error) if python_command(pid) else None
        if reason:
            name = describe(self._processes.rows[process_id])
            self._writer.report("not_sampled", 1, f"{name} has no samples: {reason}")

    def _collect(self, ended: list[int]) -> None:
        if not ended and time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _TAKE_SECONDS
        for process_id in ended:
            self._ended[process_id] = (time.monotonic_ns(), self._members.pop(process_id))
            if self._rows is not None and (reason := self._rows.forget(process_id)):
                name = describe(self._processes.rows[process_id])
                self._writer.report("not_sampled", 1, f"{name} lacks some samples: {reason}")
            if self._usage is not None:
                self._usage.forget(process_id)
        if self._usage is not None:
            self._usage.measure()
        if self._rows is not None and (self._is_finished or time.monotonic() >= self._write_due):
            pause = max(_SAVES_PER_WRITE * self._save_seconds(), _LEAST_WRITE_SECONDS)
            self._write_due = time.monotonic() + pause
            self._rows.write(is_last=self._is_finished)
        self._sink.hand_over()
        written_ns = self._rows.written_ns - _SLACK_NS if self._rows else 2**63
        self._ended = {key: entry for key, entry in self._ended.items() if entry[0] > written_ns}

    def _track_of(self, process_id: int, tid: int) -> int:
        """A thread that has recorded nothing itself has no track yet."""
        member = self._members.get(process_id) or self._ended[process_id][1]
        if tid not in member.tracks:
            pid = self._processes.rows[process_id].pid
            name = member.names[tid][1] if tid in member.names else thread_name(pid, tid)
            member.tracks[tid] = self.new_track(Track(process_id, name, tid=tid))
            member.only_sampled.add(tid)
        return member.tracks[tid]

    def new_track(self, track: Track) -> int:
        self._writer.define("tracks", track_id := next(self._track_ids), track)
        return track_id
