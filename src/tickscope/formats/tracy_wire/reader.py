"""Turns the frames of one connection into a trace."""

from collections.abc import Callable, Sequence

import numpy as np

from tickscope.formats import _tracy_stream
from tickscope.formats.sink import ForeignDamageError, LimitError, check_track_count
from tickscope.formats.tracy_wire.dispatch import routes_of
from tickscope.formats.tracy_wire.facts import Facts
from tickscope.formats.tracy_wire.frames import Frames, Sections
from tickscope.formats.tracy_wire.gpu import Gpus
from tickscope.formats.tracy_wire.marks import Attributes, Machine, Messages, Plots
from tickscope.formats.tracy_wire.parameters import Parameters
from tickscope.formats.tracy_wire.peer import Peer
from tickscope.formats.tracy_wire.resources import Locks, Memory
from tickscope.formats.tracy_wire.rules import rules
from tickscope.formats.tracy_wire.scheduler import Externals, Samples, Switches
from tickscope.formats.tracy_wire.symbols import Symbols
from tickscope.model.tables import MOST_SITES
from tickscope.store import zone_layout
from tickscope.store.columns import Array, Columns

_MOST_UNANSWERED = 2_000_000


class Reader:
    def __init__(
        self, peer: Peer, first_ns: int, take_attributes: Callable[[Columns], None]
    ) -> None:
        """The first frame begins at `first_ns`."""
        self._peer, self._decoder = (
            peer,
            _tracy_stream.Decoder(peer.destination.is_guest, peer.link.welcome.start_ticks),
        )
        plots, symbols, self.facts = Plots(peer), Symbols(peer), Facts(peer)
        self._locks, self.parameters = Locks(peer), Parameters(peer, first_ns)
        self._handlers = [
            Attributes(peer, take_attributes),
            Messages(peer),
            plots,
            Machine(peer, plots),
            Frames(peer, first_ns),
            Sections(peer),
            self._locks,
            Memory(peer),
            Gpus(peer, plots),
            Samples(peer, symbols),
            Switches(peer),
            self.facts,
            self.parameters,
            symbols,
        ]
        answers = (peer.questions, peer.locations, peer.threads, symbols, Externals(peer))
        self._routes = [route for handler in answers for route in routes_of(handler)]
        self._answer_groups = [route.group for route in self._routes]
        self._routes += [route for handler in self._handlers[:-1] for route in routes_of(handler)]
        self._decoder.follow(rules(peer.link.protocol, [route.group for route in self._routes]))

        self.on_thread, self.on_fiber = peer.threads.on_thread, peer.threads.on_fiber
        self.on_location, self.on_stack = peer.locations.on_location, symbols.on_stack
        self.on_inline_location = peer.locations.on_inline_location
        self.held_events = self.row_count = self.recent_ns = 0
        self.latest_ns = first_ns

    def read(self, frame: bytes, knots: Sequence[int]) -> None:
        """Raises ForeignDamageError. Another reader's events must have been taken first."""
        destination = self._peer.destination
        try:
            self._decoder.read(frame, knots, destination.next_zone_id, self)
        except ValueError as error:
            raise ForeignDamageError(str(error)) from None
        finally:
            self.held_events, destination.next_zone_id, latest_ns, self.recent_ns = (
                self._decoder.progress()
            )
            self.latest_ns = max(self.latest_ns, latest_ns)
            for group, cells, text in self._decoder.take_rows():
                count = self._routes[group].deliver(cells, text)
                self.row_count += count * (group >= len(self._answer_groups))
            self._locks.hand_over(self.latest_ns)
        self._check_limits()

    def _check_limits(self) -> None:
        """Each of these takes memory for as long as the recording lasts."""
        check_track_count(self._peer.writer)
        if self._peer.questions.unanswered > _MOST_UNANSWERED:
            raise LimitError(f"it left over {_MOST_UNANSWERED:,} questions unanswered")
        if len(self._peer.writer.definitions.rows["sites"]) > 2 * MOST_SITES:
            raise LimitError(f"it named over {2 * MOST_SITES:,} places, locks and pools")

    def take_events(self) -> Array:
        for kind, count in self._decoder.take_repairs().items():
            if count:
                self._peer.writer.report(kind, count)
        self.held_events = 0
        return np.frombuffer(self._decoder.take_events(), zone_layout.EVENT)

    def mute(self) -> None:
        """From now on, only answers are heeded."""
        self._decoder.follow(rules(self._peer.link.protocol, self._answer_groups, is_muted=True))

    def finish(self, end_ns: int) -> int:
        """Returns how many zones were open. Their ends are still to be taken."""
        self._peer.questions.release(-1)
        self._peer.locations.forget_unanswered()
        for handler in self._handlers:
            handler.finish(end_ns)
        destination = self._peer.destination
        open_zones = self._decoder.abandon(end_ns, destination.next_zone_id, self)
        destination.next_zone_id = self._decoder.progress()[1]
        return open_zones
