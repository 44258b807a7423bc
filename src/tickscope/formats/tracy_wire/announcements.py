"""The datagrams by which clients make themselves known while they wait for a server."""

import contextlib
import socket
import struct
import time
from typing import NamedTuple

from tickscope.formats.tracy_wire.protocols import DEFAULT_PORT, decode

HEAD = struct.Struct("<HHIQi")  # format, port, protocol, pid, seconds since its start or -1
FORMAT = 3
_LONGEST_NAME = 64
_FORGOTTEN_SECONDS = 7  # each comes every 3
_MOST_CLIENTS = 1000


class Announcement(NamedTuple):
    host: str
    port: int
    protocol: int
    pid: int
    seconds: int
    program: str


class Listener:
    """On every interface, as a broadcast needs. It shares the port with stock viewers."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._heard: dict[tuple[str, int], tuple[float, Announcement]] = {}
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.setblocking(False)
        try:
            self._socket.bind(("", DEFAULT_PORT))
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def clients(self) -> list[Announcement]:
        now = time.monotonic()
        with contextlib.suppress(OSError):
            for _ in range(_MOST_CLIENTS):
                data, (host, _) = self._socket.recvfrom(HEAD.size + _LONGEST_NAME)
                if len(data) >= HEAD.size and (fields := HEAD.unpack_from(data))[0] == FORMAT:
                    heard = Announcement._make((host, *fields[1:], decode(data[HEAD.size :])))
                    self._heard[host, heard.port] = (now, heard)
        self._heard = {
            key: (when, heard)
            for key, (when, heard) in sorted(self._heard.items())[:_MOST_CLIENTS]
            if heard.seconds >= 0 and now < when + _FORGOTTEN_SECONDS
        }
        return [heard for _, heard in self._heard.values()]
