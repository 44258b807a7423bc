"""Watches the end of a process that is not a child. Outside Linux it does not learn the status."""

import contextlib
import ctypes
import fcntl
import os
import select
import struct

from tickscope.model.system import is_linux
from tickscope.model.system.processes import exists, stat_of

_LIBC = ctypes.CDLL(None)
_PIDFD_OPEN = 434  # on every architecture
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 1 << 3
_PIDFD_INFO = struct.Struct("=Q52xi")  # mask, exit status


def _open_process(pid: int) -> int | None:
    """Interpreters that were built for old kernels, such as conda's, lack `os.pidfd_open`."""
    arguments = map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))
    descriptor: int = _LIBC.syscall(*arguments) if is_linux() else -1
    return descriptor if descriptor >= 0 else None


class ExitWatch:
    """Sees a process end, and often how, without being its parent."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.descriptor = _open_process(pid)

    def has_ended(self) -> bool:
        if self.descriptor is not None:
            poller = select.poll()
            poller.register(self.descriptor, select.POLLIN)
            return bool(poller.poll(0))
        return not exists(self.pid) or self._zombie_status() is not None

    def wait_status(self) -> int | None:
        """Known until the parent collects it, and from Linux 6.15 on, afterwards too."""
        status = self._zombie_status()
        if status is None and self.descriptor is not None:
            with contextlib.suppress(OSError):
                request = _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0)
                mask, found = _PIDFD_INFO.unpack(
                    fcntl.ioctl(self.descriptor, _PIDFD_GET_INFO, request)
                )
                status = found if mask & _PIDFD_INFO_EXIT else None
        return status

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def _zombie_status(self) -> int | None:
        fields = stat_of(self.pid)
        # A main thread that has left its siblings running is a zombie too.
        is_zombie = len(fields) > 49 and fields[0] == b"Z" and fields[17] == b"1"
        return int(fields[49]) if is_zombie else None
