"""Moves what recorders write in the arena into the trace."""

from __future__ import annotations

import re
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any

import numpy as np

from tickscope.collector import _drain
from tickscope.collector.checkpoints import Checkpoint, Checkpoints
from tickscope.collector.events.allocations import Allocations
from tickscope.collector.events.backlog import MARK
from tickscope.collector.events.flows import Flows
from tickscope.collector.events.gil_waits import GilWaits
from tickscope.collector.events.gpus import Gpus
from tickscope.collector.events.images import Images
from tickscope.collector.events.locks import Locks
from tickscope.collector.events.marks import Marks
from tickscope.collector.events.parameters import Parameters
from tickscope.collector.events.tasks import Tasks
from tickscope.collector.forgetting import Lineage, forget_threads
from tickscope.collector.processes import Processes, describe
from tickscope.collector.sites import Sites
from tickscope.collector.sources import Sources
from tickscope.collector.stack_table import StackTable
from tickscope.collector.timebase import Timebase
from tickscope.collector.tracy.guests import Guests
from tickscope.model.channel import Channel
from tickscope.model.problems import PROBLEMS
from tickscope.sampler.generated_code import Generated
from tickscope.store import zone_chunks, zone_layout
from tickscope.store.reader import TraceReader
from tickscope.store.sweep import Sweep
from tickscope.store.writer import CHUNK_EVENTS, TraceWriter

if TYPE_CHECKING:
    from tickscope.model.options import Options

# Longer than a thread takes from reading the clock to publishing its event, unless it is preempted.
_SETTLING_NS = 50_000_000
# An allocation or free is published before its block can change hands, so only the clocks of CPUs
# can disagree. Each save must write out all that still waits, which in a flood is much.
_MEMORY_SETTLING_NS = 1_000_000
_MOST_APP_INFO, _BATCH_BLOCKS = 1000, 16
_BAD_FIELDS = (TypeError, ValueError, IndexError, AttributeError, OverflowError)


class Intake:
    def __init__(self, channel: Channel, options: Options, writer: TraceWriter) -> None:
        self._writer = writer
        self.drain = _drain.Drain(channel.descriptor, self, options["min_duration_ns"])
        self.timebase = Timebase(self.drain, channel)
        self.sources = Sources(writer, options)
        self.stacks = StackTable(writer)
        self._sites = Sites(writer, options["journal"], self.sources, self.stacks)
        self._marks = Marks(self.drain, writer)
        self._allocations = Allocations(self.drain, writer, options)
        self._tasks = Tasks(self.drain, writer, has_flows="flows" not in options["disabled"])
        self.on_lane = self._tasks.add_track
        self._locks = Locks(self.drain, writer, self._tasks.occupant_at)
        self.flows = Flows(self.drain, writer, is_endless=bool(options["flight"]))
        self._checkpoints = Checkpoints(self.drain, channel, options["journal"])
        self._backlogs = (
            self._marks.backlog,
            self._allocations.backlog,
            self.flows.backlog,
            self._locks.backlog,
        )
        self._images = Images(writer, self._marks)
        self.on_pixels = self._images.add_piece
        self._parameters = Parameters(writer)
        self._program_names: dict[int, str] = {}
        self._inherited: dict[int, list[int]] = {}
        self.settled_ns = self._memory_settled_ns = -1
        self.processes = Processes(writer, self._marks.crash_sites)
        self.lineage = Lineage(self.processes)
        self.gil_waits = GilWaits(self.drain, writer, self.processes)
        self._gpus = Gpus(writer, self.timebase, self.processes, self.sources)
        self.guests = Guests(self.drain, writer)
        self.on_late_guest, self.on_guest_zone = self.guests.side_track, self.guests.name_zone
        self.generated: dict[int, list[Generated]] = {}  # by process, for the sampler to take
        self.unfound_zones = set(options["zones"])
        self._taken = self._collected_blocks = 0
        self.on_snapshot: Callable[[int, int, str], None] = lambda track_id, time_ns, reason: None

    @property
    def event_count(self) -> int:
        return self._taken + self.drain.count_events()

    @property
    def unsaved(self) -> int:
        return self._writer.pending + self.drain.count_events()

    def continue_from(self, reader: TraceReader, checkpoint: Checkpoint | None) -> None:
        """Take over from a collector that died."""
        self.sources.continue_from(reader)
        for binding in self._sites.replay():
            self.drain.bind_site(*binding)
        self._marks.continue_from(reader, checkpoint.marks if checkpoint else ({}, []))
        self._allocations.continue_from(reader)
        self._locks.continue_from(reader)
        self._tasks.continue_from(reader)
        self._gpus.continue_from(reader)
        if checkpoint is not None:
            self._checkpoints.complete(checkpoint)
            for backlog, marks in zip(self._backlogs, checkpoint.backlogs, strict=True):
                backlog.add(np.frombuffer(marks, MARK))
        self.flows.has_lost_starts = True
        open_zones = zone_chunks.open_zones_of(self._writer.nesting)
        for track_id, zone_id in open_zones[["running_on", "zone_id"]].tolist():
            self._inherited.setdefault(track_id, []).append(zone_id)
        names = checkpoint.zone_names if checkpoint else b""
        self.drain.inherit(self._writer.nesting.next_zone_id(), names)
        self.unfound_zones.clear()

    def read(self) -> bool:
        """One pass over the streams. True if it left nothing unread."""
        now_ns = self.drain.now_ns()
        self.timebase.adjust(now_ns)
        words = max(CHUNK_EVENTS - self.unsaved - 8192, 1)
        caught_up, read_ns = self.drain.read(words, now_ns - _SETTLING_NS)
        self.settled_ns = min(read_ns, now_ns - _SETTLING_NS)
        self._memory_settled_ns = min(read_ns, now_ns - _MEMORY_SETTLING_NS)
        # A batch costs far more than a row, so a trickle waits for the next save.
        if self.drain.held_blocks() >= self._collected_blocks + _BATCH_BLOCKS:
            self._collect()
        for process_id in list(self.processes.ended):
            self.retire(process_id, forced=False)
        return caught_up

    def write_ahead(self) -> None:
        """Spares a flood most of its saves. The blocks are held until the next one."""
        self._take_zones()
        self._writer.flush()

    def save(self) -> None:
        self._collect()
        self._take_zones()
        # These come in a steady trickle, and a batch costs far more than a row.
        self._taken += self.gil_waits.collect() + self.flows.collect(self.settled_ns)
        self._taken += self._gpus.collect(self.settled_ns)
        self._sites.save()
        self.guests.hand_over()
        self._allocations.hand_over(self._memory_settled_ns)
        self._tasks.hand_over()
        self._locks.hand_over(self.settled_ns)
        self._tasks.forget(self.settled_ns)
        self._writer.flush()
        release, waiting = self.drain.plan_release(), [*map(bytes, self._backlogs)]
        under_way = self.drain.zone_names(), self._marks.under_way()
        self._checkpoints.commit(Checkpoint(self._writer.place, release, waiting, *under_way))
        self._collected_blocks = self.drain.held_blocks()

    def retire(self, process_id: int, *, forced: bool) -> None:
        member = self.processes.members[process_id]
        seen_ns = member.ended_ns if member.exit_ns is None else member.exit_ns
        self._collect()
        end_ns = self.drain.retire(process_id, seen_ns or 0, forced)
        if end_ns is None:
            return
        open_zones = self.drain.take_repairs()["open_zones"]
        self._collect()
        self._marks.end_process(process_id, end_ns)
        self._allocations.end_process(process_id, end_ns)
        is_killed = member.exit_ns is None or member.exception is not None
        self._locks.end_process(process_id, end_ns, is_killed=is_killed)
        self._images.end_process(process_id)
        self._gpus.end_process(process_id)
        self.generated.pop(process_id, None)
        self._taken += self.gil_waits.collect()
        self.gil_waits.end_process(process_id, end_ns)
        process = self.processes.close(process_id, end_ns)
        if open_zones:
            detail = f"zones were still open in {describe(process)}: {process.cause}"
            self._writer.report("open_zones", open_zones, detail)

    def forget(self, sweep: Sweep, with_clients: Container[int]) -> None:
        forget_threads(sweep, self.drain, self.processes, with_clients)
        self.processes.forget(sweep.gone)
        self._marks.forget(sweep.gone)
        self._tasks.forget_threads()
        self._allocations.forget_stacks()
        self.gil_waits.forget(sweep.gone)
        self.timebase.forget()
        sites = self._sites.forget(self.lineage.needed(self.processes.members))
        self.drain.unbind_sites(np.array(sorted(sites), np.uint32))

    def end_waits(self, now_ns: int) -> None:
        """Only in a fork, which wants rows for the waits and holds that are under way."""
        for process_id in self.processes.members:
            self._locks.end_process(process_id, now_ns, is_killed=False)
            self.gil_waits.end_process(process_id, now_ns)

    def named_stacks(self) -> set[int]:
        return self._sites.stack_ids()

    def _take_zones(self) -> None:
        events = np.frombuffer(self.drain.take_events(), zone_layout.EVENT)
        self._writer.add_zone_events(events)
        self._taken += len(events)

    def _collect(self) -> None:
        self._collected_blocks = self.drain.held_blocks()
        self._taken += self._marks.collect(self.settled_ns)
        self._taken += self._allocations.collect()
        self._taken += self._locks.collect()
        self._taken += self._tasks.collect()
        self._images.collect(self.settled_ns)
        for kind, count in self.drain.take_repairs().items():
            if count:
                self._writer.report(kind, count)

    def _name_program(self, process_id: int) -> None:
        """Another thread's name for the program may be read before the process is announced."""
        if process_id in self._program_names and (row := self.processes.rows.get(process_id)):
            name = self._program_names.pop(process_id)
            self._writer.define("processes", process_id, row._replace(name=name))

    # The drain calls these, and the others whose names begin so.

    def on_stream(self, stream: int, process_id: int, os_thread: int) -> tuple[int, list[int]]:
        track_id = self.processes.add_thread(stream, process_id, os_thread)
        return track_id, self._inherited.pop(track_id, [])

    def on_site(self, site: int, process_id: int, fields: list[Any]) -> None:
        try:
            self.drain.bind_site(site, *self._sites.add(site, process_id, fields))
        except _BAD_FIELDS:
            self._writer.report("unknown_sites")

    def on_fact(self, process_id: int, track_id: int, time_ns: int, fields: list[Any]) -> None:
        member = self.processes.members.get(process_id)
        match fields:
            case [
                "process",
                int(pid),
                int(parent),
                int(space),
                str(command),
                int(count),
                str(python),
            ] if 0 < pid < 2**31:
                self.processes.announce(
                    process_id, time_ns, pid, parent, space, command, count, python
                )
                self._name_program(process_id)
            case ["forked", int(parent_pid)]:
                self.lineage.add_fork(process_id, parent_pid)
            case ["program", str(name)]:
                self._program_names[process_id] = name
                self._name_program(process_id)
            case ["thread", int(os_thread), str(name)]:
                self.processes.name_thread(process_id, time_ns, os_thread, name)
            case ["system_thread", int(os_thread), str(name)]:  # any other name goes before it
                if member is None or os_thread not in member.names:
                    self.processes.name_thread(process_id, 0, os_thread, name)
            case ["exit", str() | None as exception] if member is not None:
                member.exit_ns, member.exception = time_ns, exception
            case ["stopped_by", str(exception)] if member is not None:
                member.last_words = f"left the recording with {exception}"
            case ["left", str(output)] if member is not None:
                # Not ended yet: its other threads may still be writing to their blocks.
                member.exit_ns, member.last_words = time_ns, "left for its own recording"
                self._writer.report(
                    "nested_recording", 1, f"a part of the program is in {output} instead"
                )
            case ["app_info", str(text)]:
                notes = self._writer.definitions.rows["notes"].values()
                if len(notes) < _MOST_APP_INFO and ("app_info", text) not in notes:
                    self._writer.note("app_info", text)
            case ["snapshot", str(reason)]:
                self.on_snapshot(track_id, time_ns, reason)
            case ["parameter", *rest]:
                self._parameters.add(rest)
            case ["gpu", *rest]:
                self._gpus.add(process_id, track_id, time_ns, rest)
            case ["source", str(path), str(text)]:
                self.sources.give(path, text)
            case [
                "code",
                int(start),
                int(size),
                str(name),
                str() | None as file,
                int() | None as line,
                str(entries),
            ] if re.fullmatch("([0-9a-f]{2})*", entries):
                function = Generated(start, size, name, file, line, bytes.fromhex(entries))
                self.generated.setdefault(process_id, []).append(function)
            case ["unhooked_gil"]:
                self.gil_waits.unhooked.add(process_id)
                self.gil_waits.report_unhooked()
            case ["found", str(name)]:
                self.unfound_zones.discard(name)
            case ["problem", str(kind), str(detail)] if kind in PROBLEMS:
                self._writer.report(kind, 1, detail)
            case _:
                self._writer.report("damaged_streams")
