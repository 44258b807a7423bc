"""One connection, from its welcome to an end that leaves neither side waiting."""

import time
from typing import Protocol

from tickscope.collector.tracy.clocks import Placement
from tickscope.formats.sink import ForeignDamageError
from tickscope.formats.tracy_wire.peer import Peer
from tickscope.formats.tracy_wire.protocols import LARGEST_FRAME
from tickscope.formats.tracy_wire.reader import Reader
from tickscope.store.columns import Array, Columns
from tickscope.store.log import StoppedError

# For the first and the next event from before a stop.
_CATCH_UP_SECONDS, _BACKLOG_SECONDS = 1.0, 0.5
_FRAME_WEIGHT = 512  # in bytes; it bounds the number of empty ones in a turn
# For the next answer. A large program takes long to load its symbols.
_PATIENCE_AT_EXIT, _PATIENCE_AT_STOP = 20.0, 3.0


class Outlet(Protocol):
    """Where a client's zones go."""

    def take_events(self, events: Array) -> None: ...
    def take_attributes(self, columns: Columns) -> None: ...


class Client:
    def __init__(self, peer: Peer, placement: Placement, origin_ns: int, outlet: Outlet) -> None:
        self.peer, self.link, self.outlet, self._knots = peer, peer.link, outlet, placement.knots
        self.reader = Reader(peer, placement.ready_ns, outlet.take_attributes)
        self._origin_ns, self._cut_at, self.event_count = origin_ns, 0.0, 0
        self.settled_ns = 0  # on CLOCK_MONOTONIC: all its events before then have arrived
        self.damage: str | None = None
        self._stopped_ns: int | None = None
        self._patience: float | None = None  # set once only answers are awaited
        self._answers, self._answered_at = 0, 0.0

    def read_frame(self) -> bool:
        """False if there was none."""
        try:
            if self.damage or (frame := self._read_some()) is None:
                return False
        except StoppedError:
            raise
        except Exception as error:  # one client must not end the recording of all
            is_expected = isinstance(error, ForeignDamageError)
            self.damage = str(error) if is_expected else f"its events caused {error!r}"
            return False
        # A client sends a frame that is not full only when its queues are empty.
        if len(frame) < LARGEST_FRAME // 2:
            self.settled_ns = self.peer.threads.pinged_ns
        if self._stopped_ns and self.reader.recent_ns < self._stopped_ns - self._origin_ns:
            self._cut_at = max(self._cut_at, time.monotonic() + _BACKLOG_SECONDS)
        return True

    def _read_some(self) -> bytes | None:
        """Returns the last. Small ones are read as one, or a backlog of them would never clear."""
        frames, room = list[bytes](), LARGEST_FRAME // 2
        try:
            while room > 0 and (frame := self.link.next_frame()) is not None:
                frames.append(frame)
                room -= len(frame) + _FRAME_WEIGHT
        finally:
            if frames:
                self.reader.read(b"".join(frames), self._knots)
        return frames[-1] if frames else None

    def pass_on(self) -> None:
        events = self.reader.take_events()
        self.event_count += len(events)
        self.outlet.take_events(events)

    def stop(self) -> None:
        """What it recorded until now is still taken, however far behind we are."""
        if self._stopped_ns is None:
            self._stopped_ns, self._cut_at = (
                time.monotonic_ns(),
                time.monotonic() + _CATCH_UP_SECONDS,
            )

    @property
    def is_cut_short(self) -> bool:
        return self.was_stopped and self._patience is None

    @property
    def was_stopped(self) -> bool:
        has_left = self.link.is_closed or self.peer.questions.has_terminated
        return self._stopped_ns is not None and not has_left

    def is_done(self) -> bool:
        """Also takes the next step towards that."""
        questions, now = self.peer.questions, time.monotonic()
        if self._patience is None and questions.has_terminated:
            self._wind_down(_PATIENCE_AT_EXIT)
        elif self._patience is None and self._stopped_ns is not None:
            self.peer.threads.ping()
            if now > self._cut_at or self.settled_ns >= self._stopped_ns:
                self.reader.mute()
                self._wind_down(_PATIENCE_AT_STOP)
        if questions.answers != self._answers:
            self._answers, self._answered_at = questions.answers, now
        self.link.send()
        if self.link.is_closed or self.damage:
            return True
        patience = self._patience and (_PATIENCE_AT_STOP if self._stopped_ns else self._patience)
        return bool(patience and (not questions.unanswered or now > self._answered_at + patience))

    def _wind_down(self, patience: float) -> None:
        self._patience, self._answered_at = patience, time.monotonic()
        self.peer.threads.ask_for_renames()
