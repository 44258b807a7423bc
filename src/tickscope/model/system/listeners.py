"""The TCP sockets that listen on this machine, by Linux's sock_diag, which alone tells backlogs."""

import contextlib
import socket
import struct
from collections.abc import Iterator

_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10
_HEADER = struct.Struct("=IHH8x")
_REQUEST = struct.Struct("=BBxxI48x")
_SOCKET = struct.Struct("=4x2s2x16s36xI4xI")  # port, address, backlog, inode


def listeners(family: int, wanted_backlog: int) -> Iterator[tuple[int, str, int]]:
    """The inode, host and port of each."""
    with (
        contextlib.suppress(OSError),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel,
    ):
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, _LISTENING)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP) + request)
        while data := memoryview(kernel.recv(1 << 15, socket.MSG_DONTWAIT)):
            while data:
                length, kind, _ = _HEADER.unpack_from(data)
                if kind != _BY_FAMILY:
                    return
                port, address, backlog, inode = _SOCKET.unpack_from(data, _HEADER.size)
                if backlog == wanted_backlog:
                    bound = address[: 4 if family == socket.AF_INET else 16]
                    host = socket.inet_ntop(family, bound) if any(bound) else "127.0.0.1"
                    yield inode, host, int.from_bytes(port)
                data = data[(length + 3) & ~3 :]
