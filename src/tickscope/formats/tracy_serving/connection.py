"""One server's connection, from its handshake to the end. No wait in it is without a bound."""

import select
import socket
import time
from collections.abc import Callable, Iterator

import lz4.block

from tickscope.formats.tracy_serving.playback import Playback
from tickscope.formats.tracy_serving.recording import Recording
from tickscope.formats.tracy_wire.protocols import (
    ACCEPTED,
    LARGEST_FRAME,
    MAGIC,
    OTHER_VERSION,
    QUERY,
    RELEASES,
    Protocol,
    protocol,
)

HANDSHAKE_SECONDS = 2.0
SILENT_SECONDS = 30.0  # for a server that takes nothing, or does not leave at the end
LAST_QUERIES_SECONDS = 300.0
_PROGRAM_SECONDS = 2.0  # for the program to start, since the welcome names it
_POLL_SECONDS = 0.01
_KEEP_ALIVE_SECONDS = 0.25  # servers send the queries that they held back only after a frame
_KEEP_ALIVE_BYTES = 6  # as a frame
_ENOUGH_UNSENT, _MOST_UNSENT = 1 << 18, 1 << 22
_QUERY_BYTES = QUERY.size * 8192


def greet(peer: socket.socket, recording: Recording) -> Protocol | None:
    """The version that the peer offered, unless it is unknown or the peer is no Tracy server."""
    offer, deadline = b"", time.monotonic() + HANDSHAKE_SECONDS
    while missing := len(MAGIC) + 4 - len(offer):
        peer.settimeout(max(deadline - time.monotonic(), _POLL_SECONDS))
        offer += (part := peer.recv(missing))
        if not part or not MAGIC.startswith(offer[: len(MAGIC)]):
            return None
    peer.settimeout(HANDSHAKE_SECONDS)
    if (version := int.from_bytes(offer[len(MAGIC) :], "little")) not in RELEASES:
        peer.sendall(bytes([OTHER_VERSION]))
        return None
    peer.sendall(bytes([ACCEPTED]))
    deadline = time.monotonic() + _PROGRAM_SECONDS
    while not recording.has_begun() and time.monotonic() < deadline:
        recording.keep_fresh()
        time.sleep(_POLL_SECONDS)
        recording.refresh()
    peer.sendall(protocol(version).welcome.pack(*recording.welcome()))
    return protocol(version)


class Connection:
    """The file is read only as fast as the server takes it, so little is ever held here."""

    def __init__(self, peer: socket.socket, recording: Recording, offered: Protocol) -> None:
        self._peer, self._recording, self._queries = peer, recording, offered.queries
        self._playback = Playback(recording.reader, offered, lambda: recording.is_over)
        self._pieces: Iterator[bytes | None] = self._playback.pieces()
        self._asked, self._frame, self._unsent = bytearray(), bytearray(), bytearray()
        self._moved_at = self._framed_at = time.monotonic()
        self._ended_at: float | None = None
        self._is_cut_short = self._has_left = False

    def serve(self, each_turn: Callable[[], None] = lambda: None) -> bool:
        """Returns whether the server took the whole trace. Raises OSError if it is lost."""
        self._peer.setblocking(False)
        while not self._has_left:
            self._recording.refresh()
            self._recording.keep_fresh()
            each_turn()
            is_idle = self._play()
            self._keep_alive()
            self._close_frame()
            self._exchange(_POLL_SECONDS if is_idle else 0)
            self._check_patience()
            self._answer()
        return self._ended_at is not None and not (self._is_cut_short or self._is_behind())

    def _answer(self) -> None:
        answers = self._playback.answers
        while len(self._asked) >= QUERY.size and len(self._unsent) < _MOST_UNSENT:
            number, key, extra = QUERY.unpack_from(self._asked)
            del self._asked[: QUERY.size]
            if number >= len(self._queries):
                raise ConnectionError("the peer does not speak Tracy's protocol")
            if (query := self._queries[number]) == "end":
                self._has_left = True
            elif query != "disconnect":
                self._add(answers.to(query, key, extra))
            elif self._ended_at is None and not self._is_cut_short:
                self._pieces, self._is_cut_short = self._playback.ending(), True
        for answer in answers.overdue():
            self._add(answer)

    def _play(self) -> bool:
        """Adds about a frame of events. True if there is nothing to do but wait."""
        if self._ended_at is not None or len(self._unsent) >= _ENOUGH_UNSENT:
            return True
        room = LARGEST_FRAME
        for piece in self._pieces:
            if piece is None:
                return True
            self._add(piece)
            if (room := room - len(piece) - 1) <= 0:
                return False
        self._ended_at = self._moved_at = time.monotonic()
        return True

    def _keep_alive(self) -> None:
        is_quiet = not self._unsent and not self._frame
        if is_quiet and time.monotonic() > self._framed_at + _KEEP_ALIVE_SECONDS:
            self._add(self._playback.packer.event("KeepAlive"))

    def _add(self, piece: bytes) -> None:
        if len(self._frame) + len(piece) > LARGEST_FRAME:
            self._close_frame()
        self._frame += piece

    def _close_frame(self) -> None:
        if self._frame:
            block = lz4.block.compress(self._frame, store_size=False)
            self._unsent += len(block).to_bytes(4, "little") + block
            self._frame.clear()
            self._framed_at = time.monotonic()

    def _exchange(self, seconds: float) -> None:
        listening = [self._peer] if len(self._asked) < _QUERY_BYTES else []
        sending = [self._peer] if self._unsent else []
        can_read, can_write, _ = select.select(listening, sending, [], seconds)
        if can_read:
            if not (queries := self._peer.recv(_QUERY_BYTES)):
                raise ConnectionError("the server left without a word")
            self._asked += queries
        if can_write:
            self._send()

    def _send(self) -> None:
        try:
            sent = self._peer.send(self._unsent)
        except ConnectionError:  # its last word may still be there to read
            self._is_cut_short |= self._ended_at is None or self._is_behind()
            self._unsent.clear()
            return
        del self._unsent[:sent]
        # The system takes keep-alives whether or not anyone reads them.
        if self._ended_at is None or sent > _KEEP_ALIVE_BYTES:
            self._moved_at = time.monotonic()

    def _is_behind(self) -> bool:
        return len(self._unsent) > _KEEP_ALIVE_BYTES

    def _check_patience(self) -> None:
        now = time.monotonic()
        is_awaited = self._unsent or self._ended_at is not None
        if (is_awaited and now > self._moved_at + SILENT_SECONDS) or (
            self._ended_at is not None and now > self._ended_at + LAST_QUERIES_SECONDS
        ):
            raise TimeoutError("the server is stuck")
