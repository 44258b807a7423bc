"""The Tracy clients of a recording, and how long its Python events wait for theirs."""

from __future__ import annotations

import shlex
import time
from typing import TYPE_CHECKING

from tickscope.collector.intake import Intake
from tickscope.collector.tracy.client import Client
from tickscope.collector.tracy.clients import Clients
from tickscope.collector.tracy.clocks import Clocks
from tickscope.collector.tracy.dialer import Dialer
from tickscope.collector.tracy.guests import GuestOutlet
from tickscope.formats.tracy_wire.addresses import Address
from tickscope.formats.tracy_wire.destination import Destination, Program
from tickscope.formats.tracy_wire.link import HandshakeError, Link
from tickscope.formats.tracy_wire.threads import Threads
from tickscope.model.channel import Channel, pid_bit
from tickscope.model.system.processes import command_of, has_mapped, parent_of
from tickscope.store.sweep import Sweep
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.model.options import Options

_LONGEST_WAIT_NS = 2_000_000_000  # of Python's events, for a client that is slow or silent
_LONGEST_STRIDE_NS = 50_000_000  # a stall of the collector must not use up that wait
_FULLEST_ARENA = 0.5
_LAST_CALL_SECONDS = 1.0


class Company:
    def __init__(
        self, intake: Intake, channel: Channel, options: Options, writer: TraceWriter
    ) -> None:
        self._intake, self._channel, self._writer = intake, channel, writer
        self._processes, timebase = intake.processes, intake.timebase
        self._clocks = Clocks(channel["origin_ns"], {timebase.clock: timebase})
        keeps_sources = "source" not in options["disabled"]
        destination = Destination(writer, is_guest=True, keeps_sources=keeps_sources)
        self.destination = destination
        self.threads: dict[int, Threads] = {}  # of the first client of each pid
        intake.guests.track_ids = destination.track_ids
        self.clients, self._dialer = Clients(destination, self._clocks), Dialer()
        self._calls: dict[Address, int] = {}  # with the pid
        self._met: dict[int, str | None] = {}  # by pid, with why it is not recorded so far
        self._expected: dict[int, int] = {}  # when its client showed, by a Python process's id
        self._hosted: dict[int, Client] = {}
        self._gives_up_at: float | None = None
        self._least_ns = self._clocks.now_ns() - _LONGEST_WAIT_NS  # of the horizons

    def expect(self, pid: int) -> None:
        if pid not in self._met:
            self._met[pid] = "it ended too soon, found no port, or serves another profiler"
            if process_id := self._python_in(pid):
                self._expected[process_id] = self._clocks.now_ns()

    def call(self, pid: int, host: str, port: int) -> None:
        self._calls[address := Address(host, port)] = pid
        self._dialer.call(address, persists=False)
        self.expect(pid)

    def _python_in(self, pid: int) -> int | None:
        member = self._processes.members.get(
            process_id := self._processes.latest_by_pid.get(pid, 0)
        )
        # After an exec, the pid is another program's.
        is_same = member and member.ended_ns is None and has_mapped(pid, self._channel.path)
        return process_id if is_same else None

    def step(self, *, may_read: bool) -> bool:
        for address, outcome in self._dialer.outcomes():
            pid = self._calls.pop(address, 0)
            if isinstance(outcome, Link):
                self._met[pid] = None
                self._admit(outcome, pid)
            elif isinstance(outcome, HandshakeError):
                self._met[pid] = str(outcome)
        has_more = self.clients.read() if may_read else True
        self.clients.steer(self._channel)
        self.clients.pass_on()
        for client in self.clients.close_done():
            if self._hosted.get(client.peer.process_id) is client:
                del self._hosted[client.peer.process_id]
                self._intake.drain.hold(client.peer.process_id, 0)
                self._publish()
        self._move_horizons()
        return has_more

    def _admit(self, link: Link, pid: int) -> None:
        python, process_id = None, self._python_in(pid)
        if process_id:  # a second client's zones come in no order with the first's, and stay apart
            member, python = self._processes.members[process_id], Program(process_id)
            if process_id not in self._hosted:
                python = Program(
                    process_id,
                    member.tracks,
                    is_nameless=member.is_nameless,
                    refresh_python_tracks=self._intake.drain.discover,
                )
        guests = self._intake.guests
        client = self.clients.admit(link, lambda each: GuestOutlet(guests, each.process_id), python)
        if process_id not in self._hosted:
            self.threads[pid] = client.peer.threads
        if process_id:
            self._expected.pop(process_id, None)
            self._hosted.setdefault(process_id, client)
            self._publish()
            return
        self._processes.latest_by_pid[pid] = process_id = client.peer.process_id
        row = self._processes.rows[process_id]
        command = shlex.join(command_of(pid))
        row = row._replace(command=command, parent_pid=parent_of(pid))
        self._writer.define("processes", process_id, row)

    def _publish(self) -> None:
        pids = (self._processes.rows[process_id].pid for process_id in self._hosted)
        self._channel["connected_pids"] = sum({*map(pid_bit, pids)})

    def _move_horizons(self) -> None:
        now_ns, hold = self._clocks.now_ns(), self._intake.drain.hold
        least_ns = now_ns - _LONGEST_WAIT_NS
        if self._expected or self._hosted:
            least_ns = min(least_ns, self._least_ns + _LONGEST_STRIDE_NS)
        self._least_ns = least_ns = max(least_ns, 1)
        if (self._expected or self._hosted) and self._channel.share_in_use() > _FULLEST_ARENA:
            least_ns = now_ns
        for process_id, since_ns in list(self._expected.items()):
            if since_ns < least_ns or self._gives_up_at:
                del self._expected[process_id]
            hold(process_id, process_id in self._expected)
        for process_id, client in self._hosted.items():
            client.peer.threads.ping()
            hold(process_id, max(client.settled_ns - self._clocks.origin_ns, least_ns))

    def forget(self, sweep: Sweep) -> None:
        self.clients.forget(sweep)
        for pid in [
            pid for pid, each in self.threads.items() if each.program.process_id in sweep.gone
        ]:
            del self.threads[pid]
        ended = [pid for pid in self._met if parent_of(pid) is None]
        for pid in set(ended) - set(self._calls.values()):
            self._report_missed(pid, self._met.pop(pid))

    def _report_missed(self, pid: int, reason: str | None) -> None:
        detail = f"the Tracy client of pid {pid} was not recorded: {reason}"
        self._writer.report("missed_client", reason is not None, detail)

    def any_alone(self) -> bool:
        return len(self.clients.open) > len(self._hosted)

    def wind_down(self) -> bool:
        self._gives_up_at = self._gives_up_at or time.monotonic() + _LAST_CALL_SECONDS
        for client in self.clients.open.values():
            client.stop()
        if (
            self.clients.open
            or self._expected
            or (self._calls and time.monotonic() < self._gives_up_at)
        ):
            return True
        for pid, reason in self._met.items():
            self._report_missed(pid, reason)
        self.hang_up()
        return False

    def hang_up(self) -> None:
        self._dialer.close()
        self.clients.hang_up()
