"""The broadcast by which a Tracy viewer lists the programs that wait for it."""

import contextlib
import socket
import time

from tickscope.formats.tracy_serving.packing import wire_text
from tickscope.formats.tracy_serving.recording import Recording
from tickscope.formats.tracy_wire.announcements import FORMAT, HEAD
from tickscope.formats.tracy_wire.protocols import DEFAULT_PORT, RELEASES
from tickscope.model.errors import OptionError

_WITHDRAWN = -1
_REPEAT_SECONDS = 3.0


def _version_of(release: str) -> int:
    """An announcement has room for one, and viewers offer only entries with their own."""
    for version, known in RELEASES.items():
        if f"{release}.".startswith(f"{known}."):
            return version
    raise OptionError(
        f"cannot announce to Tracy {release}; name one of {', '.join(RELEASES.values())}"
    )


class Announcer:
    def __init__(self, host: str, port: int, release: str) -> None:
        if ":" in host:
            raise OptionError(
                "Tracy announces over IPv4 only; give --tracy-address such an address"
            )
        self._port, self._version = port, _version_of(release)
        # Nobody who could not connect is told.
        self._everyone = "127.255.255.255" if host.startswith("127.") else "255.255.255.255"
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        self._socket.setblocking(False)
        self._socket.bind((host, 0))
        self._listed: tuple[int, bytes] | None = None
        self._due = 0.0

    def repeat(self, recording: Recording) -> None:
        if time.monotonic() >= self._due and recording.has_begun():
            self._due, program = time.monotonic() + _REPEAT_SECONDS, recording.program()
            self._listed = (program.pid, wire_text(program.name, 63))
            self._send(*self._listed, max(int(time.time()) - recording.started(), 0))

    def withdraw(self) -> None:
        if self._listed is not None:
            self._send(*self._listed, _WITHDRAWN)
        self._listed, self._due = None, 0.0

    def close(self) -> None:
        self.withdraw()
        self._socket.close()

    def _send(self, pid: int, name: bytes, seconds: int) -> None:
        head = HEAD.pack(FORMAT, self._port, self._version, pid, seconds)
        with contextlib.suppress(OSError):  # there may be no network now, and one later
            self._socket.sendto(head + name + b"\0", (self._everyone, DEFAULT_PORT))
