"""Starts, watches and stops the collector of a recording, from the process that owns it."""

from __future__ import annotations

import fcntl
import os
import select
import sys
import time

from tickscope.model import errors
from tickscope.model.channel import COLLECTOR_VARIABLE, FINISHED, SESSION_VARIABLE, Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickscope.model.options import Options

_START_SECONDS = 60
_SILENT_SECONDS = 10
_MOST_RESTARTS = 3

# No BLAS threads. And glibc keeps the large buffers of each pass, rather than fault in new ones.
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}

# It forks at once, so the collector is nobody's child: `os.wait()` and Ctrl-C never meet it.
_BOOTSTRAP = (
    "import os, sys; os.fork() and os._exit(0); os.setsid(); "
    f"sys.path += os.environ['{COLLECTOR_VARIABLE}_PATH'].split(os.pathsep); "
    "import tickscope.collector.main as collector; collector.main()"
)


def _spawn(request: object, reply_descriptor: int) -> None:
    environment = {**os.environ, **_TUNING}
    environment.pop(SESSION_VARIABLE, None)
    environment[COLLECTOR_VARIABLE] = ascii(request)
    environment[COLLECTOR_VARIABLE + "_PATH"] = os.pathsep.join(map(str, filter(None, sys.path)))
    if not sys.executable:
        raise OSError("sys.executable is not set")
    pid = os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-W", "ignore", "-c", _BOOTSTRAP],
        environment,
        file_actions=[
            (os.POSIX_SPAWN_DUP2, reply_descriptor, 1),
            (os.POSIX_SPAWN_DUP2, 1, 2),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        ],
        setpgroup=0,
        setsigmask=(),
    )
    try:  # noqa: SIM105 - importing contextlib would slow every start
        os.waitpid(pid, 0)
    except ChildProcessError:  # the program ignores SIGCHLD, or reaps children itself
        pass


def _read_reply(descriptor: int) -> bytes:
    """Everything that the collector prints. Its last line is the answer, and ends with a NUL."""
    reply, deadline = b"", time.monotonic() + _START_SECONDS
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    while not reply.endswith(b"\0") and poller.poll(max(0, deadline - time.monotonic()) * 1000):
        if not (part := os.read(descriptor, 65536)):
            break
        reply += part
    return reply


def _launch(request: object) -> list[str]:
    reader, writer = os.pipe()
    try:
        try:
            _spawn(request, writer)
        finally:
            os.close(writer)
        reply = _read_reply(reader)
    except OSError as error:
        raise errors.RecordingError(f"cannot start the collector: {error}") from None
    finally:
        os.close(reader)
    last_line = reply.rstrip(b"\n\0").rpartition(b"\n")[2]
    if not reply.endswith(b"\0"):
        reason = last_line.decode(errors="replace") or "it gave no answer"
        raise errors.RecordingError(f"cannot start the collector with {sys.executable}: {reason}")
    outcome, *fields = [os.fsdecode(bytes.fromhex(field)) for field in last_line.decode().split()]
    if outcome != "ready":
        raise getattr(errors, outcome)(*fields)
    return fields


def _is_alive(channel: Channel) -> bool:
    """A collector locks its arena for as long as it lives."""
    try:
        fcntl.flock(channel.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    fcntl.flock(channel.descriptor, fcntl.LOCK_UN)
    return False


class Collector:
    def __init__(self, arena: str, output: str) -> None:
        self.arena, self.output = arena, output
        self._restarts = 0

    @classmethod
    def start(cls, options: Options) -> Collector:
        return cls(*_launch(options))

    def take_over(self) -> None:
        """Start a collector that goes on where a dead one left off."""
        _launch((self.arena, self.output))

    def revive(self, channel: Channel) -> bool:
        """Replace the collector if it has died. False if there is none, and will be none."""
        if _is_alive(channel):
            return True
        if channel["state"] == FINISHED or self._restarts >= _MOST_RESTARTS:
            return False
        self._restarts += 1
        try:
            self.take_over()
        except errors.TickscopeError as error:
            self._restarts = _MOST_RESTARTS
            channel.write_notice(f"the collector died, and the trace is cut short ({error})")
            return False
        return True

    def stop(self, channel: Channel, request: int) -> str:
        """Wait for the whole trace, but never for a silent collector. Returns any notice."""
        channel["stop_request"] = request
        heartbeat, deadline = -1, 0.0
        while channel["state"] != FINISHED:
            if not self.revive(channel):
                if channel["state"] == FINISHED:
                    break
                return channel.read_notice() or "the collector died, and the trace is cut short"
            if heartbeat != channel["heartbeat_ns"]:
                heartbeat, deadline = channel["heartbeat_ns"], time.monotonic() + _SILENT_SECONDS
            elif time.monotonic() > deadline:
                return "the collector does not answer, so the trace is not complete yet"
            time.sleep(0.002)
        return channel.read_notice()
