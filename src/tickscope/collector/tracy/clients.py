"""All the Tracy clients of a trace, and the processes that they stand for."""

import time
from collections.abc import Callable, Hashable

from tickscope.collector.processes import describe
from tickscope.collector.tracy.client import Client, Outlet
from tickscope.collector.tracy.clocks import Clocks
from tickscope.formats.tracy_terms import crash_cause
from tickscope.formats.tracy_wire.destination import Destination, Program
from tickscope.formats.tracy_wire.link import Link
from tickscope.formats.tracy_wire.peer import Peer
from tickscope.formats.tracy_wire.protocols import RELEASES, decode
from tickscope.model.channel import Channel
from tickscope.model.parameters import read_settings
from tickscope.model.tables import FIRST_NATIVE_ID, Process
from tickscope.store.sweep import Sweep
from tickscope.store.writer import CHUNK_EVENTS

_TURN_SECONDS = 0.004
_ENOUGH_EVENTS = CHUNK_EVENTS - 8192


class Clients:
    def __init__(self, destination: Destination, clocks: Clocks) -> None:
        self.destination, self._writer, self._clocks = destination, destination.writer, clocks
        self._processes = self._writer.definitions.rows["processes"]
        self._programs: dict[Hashable, Program] = {}
        self._doubts: dict[int, str] = {}
        self._holder: Client | None = None  # zones are numbered as they are read, across all
        self._closed_count = self._forgotten_frames = 0
        self._first_ids: dict[int, tuple[int, int]] = {}  # of an open client's sites and stacks
        self.open: dict[int, Client] = {}  # by descriptor
        self.behind_ns = 0  # the age of the oldest events that the last turns left unread

    @property
    def event_count(self) -> int:
        counts = (each.event_count + each.reader.row_count for each in self.open.values())
        return self._closed_count + sum(counts)

    @property
    def frame_count(self) -> int:
        counts = (program.frame_counts.total() for program in self._programs.values())
        return self._forgotten_frames + sum(counts)

    def admit(
        self, link: Link, outlet_for: Callable[[Program], Outlet], python: Program | None = None
    ) -> Client:
        """`python` is the recorded process that the client lives in."""
        welcome, placement = link.welcome, self._clocks.place(link)
        identity = (link.address, welcome.pid, welcome.start_ticks)
        if not (program := python or self._programs.get(identity)):
            program = self._programs[identity] = Program(next(self.destination.process_ids))
        if python is None:
            name = decode(welcome.program) or str(link.address)
            process = Process(welcome.pid % 2**63, name=name, start_ns=placement.first_ns)
            process = self._processes.get(program.process_id, process)
            self._writer.define(
                "processes", program.process_id, process._replace(end_ns=None, cause=None)
            )
        self._first_ids[link.fileno()] = self._next_ids()
        peer, version = Peer(link, self.destination, program), link.protocol.version
        described = describe(self._processes[program.process_id])
        peer.note("client", f"{described} at {link.address}, Tracy {RELEASES[version]}")
        self._doubts[program.process_id] = placement.doubt
        for process_id, doubt in self._doubts.items() if len(self._doubts) > 1 else ():
            if doubt:
                detail = f"{describe(self._processes[process_id])} is placed {doubt}"
                self._writer.report("inexact_clock", 1, detail, is_total=True)
        client = self.open[link.fileno()] = Client(
            peer, placement, self._clocks.origin_ns, outlet_for(program)
        )
        return client

    def read(self) -> bool:
        """Each client gets a short turn. True if any may have more."""
        self._clocks.adjust()
        has_more, self.behind_ns = False, 0
        for client in self.open.values():
            if self._holder is not client and self._holder is not None:
                self._holder.pass_on()
            self._holder, turn_ends = client, time.monotonic() + _TURN_SECONDS
            while client.read_frame():
                if client.reader.held_events >= _ENOUGH_EVENTS:
                    client.pass_on()
                if time.monotonic() > turn_ends:
                    late_ns = self._clocks.now_ns() - client.reader.recent_ns
                    has_more, self.behind_ns = True, max(self.behind_ns, late_ns)
                    break
        return has_more

    def steer(self, channel: Channel) -> None:
        """Tells them of the parameters that the user has changed."""
        if steered := [each for each in self.open.values() if each.reader.parameters.known]:
            settings, now_ns = read_settings(channel), self._clocks.now_ns()
            for client in steered:
                client.reader.parameters.steer(settings, now_ns)

    def pass_on(self) -> None:
        if self._holder is not None:
            self._holder.pass_on()
        self.destination.sink.hand_over()

    def close_done(self, *, forced: bool = False) -> list[Client]:
        done = [client for client in self.open.values() if client.is_done() or forced]
        for client in done:
            del self.open[client.link.fileno()], self._first_ids[client.link.fileno()]
            client.link.close()
        for client in done:
            self.pass_on()
            self._holder, end_ns = None, client.reader.latest_ns
            open_zones = client.reader.finish(end_ns)
            client.pass_on()
            self._closed_count += client.event_count + client.reader.row_count
            self.destination.sink.end_ns = max(self.destination.sink.end_ns, end_ns)
            self._report(client, open_zones)
            self.destination.sink.hand_over()
        return done

    def process_ids(self) -> set[int]:
        return {client.peer.process_id for client in self.open.values()}

    def forget(self, sweep: Sweep) -> None:
        """What clients have defined that left before the oldest of the present ones came."""
        self._clocks.forget()
        for identity, program in list(self._programs.items()):
            if program.process_id in sweep.gone:
                self._forgotten_frames += self._programs.pop(identity).frame_counts.total()
        self._doubts = {key: each for key, each in self._doubts.items() if key not in sweep.gone}
        shared = self.destination.sink.shared_site_ids(sweep.gone)
        if sweep.has_grown("sites"):
            own = range(FIRST_NATIVE_ID * self.destination.is_guest, self._oldest_ids()[0])
            sweep.thin("sites", lambda key: key in own and key not in shared)

    def loose_stacks(self) -> range:
        """The ids of the frames that no present client will name, except as callers."""
        return range(FIRST_NATIVE_ID * self.destination.is_guest, self._oldest_ids()[1])

    def _oldest_ids(self) -> tuple[int, int]:
        return min(self._first_ids.values(), default=None) or self._next_ids()

    def _next_ids(self) -> tuple[int, int]:
        return next(self.destination.sink.unused_site_ids), next(self.destination.stack_ids)

    def hang_up(self) -> None:
        """Without writing anything more."""
        while self.open:
            self.open.popitem()[1].link.close()

    def _report(self, client: Client, open_zones: int) -> None:
        process_id, questions = client.peer.process_id, client.peer.questions
        name, report = describe(self._processes[process_id]), self._writer.report
        cause = "running when the recording stopped" if client.was_stopped else "exited"
        if (text := client.reader.facts.crash_text) is not None:
            cause = crash_cause(text)
            report("process_killed", 1, f"{name} {cause}")
        elif client.damage:
            cause = "sent a damaged stream"
            report("damaged_input", 1, f"{name} was recorded only up to where {client.damage}")
        elif not (questions.has_terminated or client.was_stopped):
            cause = "lost its connection"
            report("connection_lost", 1, f"{name} {cause}, so its last events may be missing")
        elif client.is_cut_short:
            report("connection_lost", 1, f"{name} was let go before it had sent all its events")
        elif questions.unanswered:
            report("unanswered", questions.unanswered)
        report("open_zones", open_zones, f"zones were still open in {name}: {cause}")
        if any(program.process_id == process_id for program in self._programs.values()):
            ended = self._processes[process_id]._replace(
                end_ns=client.reader.latest_ns, cause=cause
            )
            self._writer.define("processes", process_id, ended)
