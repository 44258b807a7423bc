"""The server's end of a connection: the handshake, frames in, and queries out."""

import contextlib
import socket
import threading
import time

import lz4.block

from tickscope.formats.sink import ForeignDamageError
from tickscope.formats.tracy_wire import protocols
from tickscope.formats.tracy_wire.addresses import Address
from tickscope.formats.tracy_wire.protocols import RELEASES, Protocol, Welcome
from tickscope.model.errors import TickscopeError

_HISTORY_BYTES = 1 << 16
_INBOX_BYTES = 1 << 20
_CONNECT_SECONDS, _LOOK_SECONDS, _WELCOME_SECONDS = 2, 0.05, 5
# Probes tell a peer that has gone without a word, such as an unplugged robot, from an idle one.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 5, "TCP_USER_TIMEOUT": 20_000}

# These are also the exit codes of `capture`.
UNKNOWN_VERSION, ALREADY_SERVED, DROPPED = 1, 2, 3


class HandshakeError(TickscopeError):
    def __init__(self, reason: int, text: str) -> None:
        super().__init__(text)
        self.reason = reason


class Link:
    """It never blocks: a client reads queries only between its own blocking writes."""

    def __init__(
        self, connection: socket.socket, address: Address, protocol: Protocol, asked_ns: int
    ) -> None:
        self.address, self.protocol, self._socket = address, protocol, connection
        self.is_local = connection.getpeername()[0] == connection.getsockname()[0]
        self.is_local |= connection.getpeername()[0].startswith("127.")
        self.welcome = Welcome(*protocol.welcome.unpack(self._take(protocol.welcome.size)))
        self.is_on_demand = bool(self.welcome.flags & protocols.ON_DEMAND)
        record = protocols.ON_DEMAND_RECORD
        self.missed_frames, self.first_ticks = (
            record.unpack(self._take(record.size))
            if self.is_on_demand
            else (0, self.welcome.start_ticks)
        )
        self.handshake_ns = (asked_ns, time.monotonic_ns())
        if not 1e-4 < self.welcome.ns_per_tick < 1e6:
            raise ConnectionError
        connection.setblocking(False)
        self._inbox, self._start, self._end = memoryview(bytearray(_INBOX_BYTES)), 0, 0
        self._history, self._outbox = b"", bytearray()
        self.is_closed = False

    def _take(self, length: int) -> bytes:
        data = b""
        self._socket.settimeout(_WELCOME_SECONDS)
        while len(data) < length:
            if not (part := self._socket.recv(length - len(data))):
                raise ConnectionError
            data += part
        return data

    def fileno(self) -> int:
        return self._socket.fileno()

    def ask(self, query: str, key: int = 0, extra: int = 0) -> None:
        self._outbox += protocols.QUERY.pack(self.protocol.queries.index(query), key % 2**64, extra)

    def send(self) -> None:
        """A failure shows when the rest has been read."""
        with contextlib.suppress(OSError):
            if self._outbox:
                del self._outbox[: self._socket.send(self._outbox)]

    def next_frame(self) -> bytes | None:
        """None until one has arrived. Raises ForeignDamageError at one that is not sound."""
        if self._frame_end() > self._end:
            self._receive()
        if (end := self._frame_end()) > self._end:
            return None
        start, self._start = self._start + 4, end
        return self._decompress(self._inbox[start:end])

    def _frame_end(self) -> int:
        if self._end - self._start < 4:
            return self._end + 1
        length = int.from_bytes(self._inbox[self._start : self._start + 4], "little")
        if length > protocols.LARGEST_BLOCK:
            raise ForeignDamageError(f"it announced a frame of {length:,} bytes")
        return self._start + 4 + length

    def _receive(self) -> None:
        rest = self._end - self._start
        self._inbox[:rest], self._start, self._end = self._inbox[self._start : self._end], 0, rest
        try:
            count = self._socket.recv_into(self._inbox[rest:])
        except BlockingIOError:
            return
        except OSError:
            count = 0
        self.is_closed, self._end = not count, rest + count

    def _decompress(self, block: memoryview) -> bytes:
        try:
            frame: bytes = lz4.block.decompress(block, protocols.LARGEST_FRAME, dict=self._history)
        except (lz4.block.LZ4BlockError, ValueError):
            raise ForeignDamageError("it sent a frame that cannot be decompressed") from None
        recent = frame if len(frame) >= _HISTORY_BYTES else self._history + frame
        self._history = recent[-_HISTORY_BYTES:]
        return frame

    def close(self) -> None:
        """A client that is exiting waits for this."""
        self.ask("end")
        self.send()
        self._socket.close()


def _connect(address: Address) -> socket.socket:
    connection = socket.create_connection(address, _CONNECT_SECONDS)
    if connection.getsockname() == connection.getpeername():  # a port can meet itself
        connection.close()
        raise ConnectionRefusedError
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        with contextlib.suppress(AttributeError, OSError):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


def _status(connection: socket.socket, cancelled: threading.Event) -> bytes:
    """A client that serves another profiler answers when that has left."""
    connection.settimeout(_LOOK_SECONDS)
    while not cancelled.is_set():
        with contextlib.suppress(TimeoutError):
            return connection.recv(1)
    return b""


def dial(address: Address, cancelled: threading.Event) -> Link:
    """Offers each version in turn. Raises OSError if nothing listens, or HandshakeError."""
    for version in RELEASES:
        connection, asked_ns, status = _connect(address), time.monotonic_ns(), -1
        with contextlib.suppress(OSError, ValueError):
            connection.sendall(protocols.MAGIC + version.to_bytes(4, "little"))
            (status,) = _status(connection, cancelled)
            if status == protocols.ACCEPTED:
                return Link(connection, address, protocols.protocol(version), asked_ns)
        connection.close()
        if status == protocols.ALREADY_SERVED:
            raise HandshakeError(
                ALREADY_SERVED,
                f"the program at {address} has already given its events to a profiler; "
                "start it again, or build it with TRACY_ON_DEMAND",
            )
        if status != protocols.OTHER_VERSION:
            raise HandshakeError(
                DROPPED,
                f"{address} dropped the handshake, or is not a Tracy client; check the port",
            )
    raise HandshakeError(
        UNKNOWN_VERSION,
        f"the program at {address} speaks none of the protocols "
        f"{', '.join(map(str, sorted(RELEASES)))}; build it with a release of Tracy from "
        f"{RELEASES[min(RELEASES)]} to {RELEASES[max(RELEASES)]}, or upgrade tickscope",
    )
