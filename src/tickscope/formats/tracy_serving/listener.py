"""The port that Tracy servers connect to, one after another."""

import contextlib
import errno
import select
import socket
import time

from tickscope.formats.tracy_serving.announcer import Announcer
from tickscope.formats.tracy_serving.connection import Connection, greet
from tickscope.formats.tracy_serving.recording import Recording
from tickscope.model.errors import RecordingError

_POLL_SECONDS = 0.05
_RELEASE_SECONDS = 0.5  # for the helper of a recording that has just ended to let go of the port


def _listen(address: str, port: int) -> socket.socket:
    deadline = time.monotonic() + _RELEASE_SECONDS
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    while True:
        listening = socket.socket(family)
        try:
            listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listening.bind((address, port))
            listening.listen()
            return listening
        except OSError as error:
            listening.close()
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
        time.sleep(_POLL_SECONDS)


class Listener:
    def __init__(self, address: str, port: int, announce: str = "") -> None:
        try:
            self._socket = _listen(address, port)
        except (OSError, TypeError, ValueError) as error:
            is_about_port = getattr(error, "errno", 0) in (errno.EADDRINUSE, errno.EACCES)
            remedy = (
                "choose another with --tracy-port or TRACY_PORT, or use --disable tracy"
                if is_about_port
                else "give --tracy-address one of this machine's addresses"
            )
            cause = getattr(error, "strerror", None) or error
            raise RecordingError(
                f"cannot serve Tracy viewers on port {port} of {address}: {cause}; {remedy}"
            ) from None
        self._socket.setblocking(False)
        host, self.port = self._socket.getsockname()[:2]
        self.place = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self._announcer = Announcer(host, self.port, announce) if announce else None

    def serve(self, recording: Recording, *, until_taken: bool) -> None:
        """Until the recording is over; or beyond, until a server has all or the owner is gone."""
        is_done = False
        while not is_done:
            recording.refresh()
            # One that connected just before the end is still served.
            is_done = recording.is_over and not (until_taken and recording.has_owner())
            if self._announcer is not None and not is_done:
                self._announcer.repeat(recording)
            if select.select([self._socket], [], [], 0 if is_done else _POLL_SECONDS)[0]:
                is_done |= self._serve_next(recording, until_taken) and recording.is_over
            is_done |= self._socket.fileno() < 0

    def _serve_next(self, recording: Recording, until_taken: bool) -> bool:
        def free_port_at_end() -> None:
            if recording.is_over and not until_taken:
                self._socket.close()

        with contextlib.suppress(OSError), self._socket.accept()[0] as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if offered := greet(peer, recording):
                if self._announcer is not None:
                    self._announcer.withdraw()
                return Connection(peer, recording, offered).serve(free_port_at_end)
        return False

    def close(self) -> None:
        self._socket.close()
        if self._announcer is not None:
            self._announcer.close()
