"""Records the clients at some addresses into one trace, as they come and go."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from tickscope.collector import arena
from tickscope.collector.tracy.client import Client
from tickscope.collector.tracy.clients import Clients
from tickscope.collector.tracy.clocks import Clocks
from tickscope.collector.tracy.dialer import Dialer
from tickscope.formats.sink import Sink
from tickscope.formats.tracy_terms import describe_host
from tickscope.formats.tracy_wire.addresses import Address
from tickscope.formats.tracy_wire.destination import Destination
from tickscope.formats.tracy_wire.link import HandshakeError, Link
from tickscope.formats.tracy_wire.protocols import decode
from tickscope.model.channel import FINISHED, RECORDING, Channel
from tickscope.model.options import SMALLEST_BUFFER
from tickscope.store.log import StoppedError
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.collector.flight.recorder import FlightRecorder

_STEP_SECONDS = 0.02
_PAUSE_SECONDS = 0.005  # waking for each frame would cost more
_ROLL_CALL_SECONDS = 0.3  # for the other clients that are running, since the oldest sets time zero
_LINGER_SECONDS = 3.0  # for one to come back
_REFUSED_SECONDS = 0.5
_SILENT_SECONDS = 5
_FAR_BEHIND_NS = 1_000_000_000
_IN_TRANSIT_NS = 300_000_000  # of an event, while we keep up with its client


class Totals(NamedTuple):
    frames: int
    zones: int
    duration_ns: int
    is_whole: bool  # all of it could be written


class _Direct:
    def __init__(self, sink: Sink) -> None:
        self.take_events = sink.zone_events
        self.take_attributes = lambda columns: sink.batch("attributes", columns)


class Capture:
    """It ends when each address has had a client and all have gone, unless it is to stay."""

    def __init__(
        self, addresses: Sequence[Address], tell: Callable[[str], None], *, stays: bool = False
    ) -> None:
        self._addresses, self._tell, self._stays = addresses, tell, stays
        self._dialer = Dialer()
        self._served: set[Address] = set()
        self._refusals: dict[Address, HandshakeError] = {}
        self._ends_at = 0.0
        self.stop_requests = 0  # a second one does not wait for answers
        self.event_count = self.behind_ns = self._caught_up_ns = 0
        self._flight: FlightRecorder | None = None
        self._notice = ""
        for address in addresses:
            self._dialer.call(address)

    def stop(self) -> None:
        self.stop_requests += 1

    def _new_links(self, seconds: float = 0) -> list[Link]:
        links = []
        for address, outcome in self._dialer.outcomes(seconds):
            if isinstance(outcome, Link):
                self._served.add(address)
                links.append(outcome)
            elif isinstance(outcome, socket.gaierror):
                self._tell(f"cannot find {address.host}: {outcome.strerror}; still trying")
            elif isinstance(outcome, HandshakeError) and not self.stop_requests:
                is_news = address not in self._served and address not in self._refusals
                self._refusals[address] = outcome
                if not (self._served or self._stays) and len(self._refusals) == len(
                    self._addresses
                ):
                    raise outcome
                if is_news:
                    self._tell(str(outcome))
                self._dialer.call(address, delay=_REFUSED_SECONDS)
        return links

    def wait_for_clients(self) -> list[Link]:
        """Empty if it is stopped first. Raises HandshakeError if every address refuses."""
        links, hint_at = list[Link](), time.monotonic() + _SILENT_SECONDS
        while not links and not self.stop_requests:
            links = self._new_links(_STEP_SECONDS)
            if time.monotonic() > hint_at:
                hint_at = float("inf")
                self._tell("no client answers yet; it must be running, and free of other profilers")
        deadline = time.monotonic() + _ROLL_CALL_SECONDS
        while 0 < len(links) < len(self._addresses) and time.monotonic() < deadline:
            links += self._new_links(_STEP_SECONDS)
        return links

    def record(
        self,
        links: list[Link],
        writer: TraceWriter,
        on_link: Callable[[Link], None],
        on_step: Callable[[], None],
        fly: Callable[[Channel], "FlightRecorder"] | None = None,
    ) -> Totals:
        """Closes the trace."""
        clocks, destination = Clocks.starting_with(links), Destination(writer)
        clients, is_whole = Clients(destination, clocks), True
        _describe(writer, links[0], clocks)
        # No program writes to it. It is how a viewer follows and stops this capture.
        with arena.create(SMALLEST_BUFFER) as channel:
            channel["origin_ns"], channel["state"] = clocks.origin_ns, RECORDING
            channel["collector_pid"] = os.getpid()
            self._flight = fly(channel) if fly else None
            try:
                self._follow(links, clients, channel, on_link, on_step)
                if self._flight is not None:
                    self._flight.before_close(destination.sink.end_ns)
                destination.sink.close()
            except StoppedError as error:
                writer.abort(error.reason, error.detail)
                is_whole = False
            finally:
                self._dialer.close()
                clients.hang_up()
                os.unlink(channel.path)
            if self._flight is not None:
                end_ns = destination.sink.end_ns if is_whole else clocks.now_ns()
                for line in self._flight.finish(end_ns, is_whole=is_whole):
                    self._tell(line)
            channel["state"] = FINISHED
        return Totals(
            clients.frame_count, destination.next_zone_id, destination.sink.end_ns, is_whole
        )

    def _follow(
        self,
        links: list[Link],
        clients: Clients,
        channel: Channel,
        on_link: Callable[[Link], None],
        on_step: Callable[[], None],
    ) -> None:
        outlet, save_at = _Direct(clients.destination.sink), 0.0
        while links or clients.open or not self._is_over():
            for link in links:
                clients.admit(link, lambda _: outlet)
                on_link(link)
            if not clients.read():
                self._caught_up_ns = time.monotonic_ns()
                time.sleep(_PAUSE_SECONDS)
            clients.steer(channel)
            if self.stop_requests:
                self._dialer.close()
            for client in clients.open.values() if self.stop_requests else ():
                client.stop()
            for client in clients.close_done(forced=self.stop_requests > 1):
                self._call_again(client, is_last=not clients.open)
            if time.monotonic() >= save_at:
                save_at = time.monotonic() + self._save(clients, channel)
            on_step()
            links = [] if self.stop_requests else self._new_links()
        self.event_count = clients.event_count

    def _call_again(self, client: Client, *, is_last: bool) -> None:
        was_cut = not (client.peer.questions.has_terminated or client.damage)
        may_return = (
            len(self._addresses) > 1 or self._stays or (client.link.is_on_demand and was_cut)
        )
        self._ends_at = time.monotonic() + _LINGER_SECONDS * may_return
        if may_return and not self.stop_requests:
            self._dialer.call(client.link.address, delay=_STEP_SECONDS)
            if is_last and (self._stays or not self._has_met_all()):
                self._tell("all clients have gone; waiting for others, until Ctrl-C")

    def _has_met_all(self) -> bool:
        return len(self._served | self._refusals.keys()) == len(self._addresses)

    def _is_over(self) -> bool:
        is_left = self._has_met_all() and not self._stays and time.monotonic() >= self._ends_at
        return is_left or self.stop_requests > 0

    def _save(self, clients: Clients, channel: Channel) -> float:
        """Returns the time until the next."""
        clients.pass_on()
        clients.destination.writer.flush()
        channel["heartbeat_ns"] = now_ns = time.monotonic_ns()
        channel["event_count"] = self.event_count = clients.event_count
        is_behind = clients.behind_ns > _FAR_BEHIND_NS
        channel["behind_ns"] = self.behind_ns = clients.behind_ns * is_behind
        if self._flight is not None:
            origin_ns = channel["origin_ns"]
            saved_ns = max(self._caught_up_ns - origin_ns - _IN_TRANSIT_NS, 0)
            sweep = self._flight.sweep
            if self._flight.step(now_ns - origin_ns, saved_ns) and sweep.begin(
                clients.process_ids()
            ):
                clients.forget(sweep)
                if sweep.has_grown("stack_frames"):
                    sweep.thin("stack_frames", clients.loose_stacks().__contains__)
                    clients.destination.stacks.forget()
            if (notice := channel.read_notice()) != self._notice:
                self._notice = notice
                self._tell(notice)
        if channel["viewer_stop"] and not self.stop_requests:
            self.stop()
        return channel.save_seconds()


def _describe(writer: TraceWriter, link: Link, clocks: Clocks) -> None:
    describe_host(writer, decode(link.welcome.host_info))
    with contextlib.suppress(ValueError, OverflowError, OSError):
        started = datetime.fromtimestamp(time.time() - clocks.now_ns() / 1e9, UTC)
        writer.note("started", started.isoformat(timespec="milliseconds"))
    if clocks.is_shared_by(link):
        writer.note("monotonic_origin_ns", clocks.origin_ns)
    writer.note("owner_pid", os.getpid())
    writer.note("collector_pid", os.getpid())
