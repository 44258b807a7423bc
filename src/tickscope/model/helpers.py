"""Both ends of starting a helper process: the collector, a viewer, or what serves Tracy's.

A helper is nobody's child, so `os.wait()` and Ctrl-C in the program never meet it.
"""

from __future__ import annotations

import os
import select
import sys
import time

from tickscope.model import errors
from tickscope.model.channel import SESSION_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

VIEWER_LINGER_SECONDS = 900

_MODULES = {
    "collector": "tickscope.collector.main",
    "viewer": "tickscope.cli.detached_viewer",
    "helper for Tracy": "tickscope.cli.detached_tracy",
}
_REQUEST, _PATH = "TICKSCOPE_REQUEST", "TICKSCOPE_REQUEST_PATH"
_START_SECONDS = 60

# No BLAS threads. And glibc keeps the large buffers of each pass, rather than fault in new ones.
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}

BOOTSTRAP_END = " as helper; helper.main()"
_BOOTSTRAP = (
    "import os, sys; os.fork() and os._exit(0); os.setsid(); "
    f"sys.path += os.environ.pop('{_PATH}').split(os.pathsep); "
    "import {}" + BOOTSTRAP_END
)


def _spawn(role: str, request: object, reply_descriptor: int) -> None:
    environment = {**os.environ, **_TUNING, _REQUEST: ascii(request)}
    environment.pop(SESSION_VARIABLE, None)
    environment.pop("TICKSCOPE", None)
    environment[_PATH] = os.pathsep.join(map(str, filter(None, sys.path)))
    if not sys.executable:
        raise OSError("sys.executable is not set")
    pid = os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-W", "ignore", "-c", _BOOTSTRAP.format(_MODULES[role])],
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
    """Everything that the helper prints. Its last line is the answer, and ends with a NUL."""
    reply, deadline = b"", time.monotonic() + _START_SECONDS
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    while not reply.endswith(b"\0") and poller.poll(max(0, deadline - time.monotonic()) * 1000):
        if not (part := os.read(descriptor, 65536)):
            break
        reply += part
    return reply


def launch(role: str, request: object) -> list[str]:
    """Returns what the helper passes to `reply`, or raises what it passes to `refuse`."""
    reader, writer = os.pipe()
    try:
        try:
            _spawn(role, request, writer)
        finally:
            os.close(writer)
        printed = _read_reply(reader)
    except OSError as error:
        raise errors.RecordingError(f"cannot start the {role}: {error}") from None
    finally:
        os.close(reader)
    last_line = printed.rstrip(b"\n\0").rpartition(b"\n")[2]
    if not printed.endswith(b"\0"):
        reason = last_line.decode(errors="replace") or "it gave no answer"
        raise errors.RecordingError(f"cannot start the {role} with {sys.executable}: {reason}")
    outcome, *fields = [os.fsdecode(bytes.fromhex(field)) for field in last_line.decode().split()]
    if outcome != "ready":
        raise getattr(errors, outcome)(*fields)
    return fields


def start_viewer(path: str, port: int = 0, *, opens_browser: bool = False) -> tuple[str, int]:
    """Returns its URL and its pid."""
    url, pid = launch("viewer", (os.path.abspath(path), port, opens_browser))
    return url, int(pid)


def take_request() -> Any:
    """A helper's first step."""
    import ast
    import resource

    # A pipe or a lock of the program's must not stay open because of us.
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.closerange(3, min(max(soft_limit, 1024), 1 << 20))
    os.chdir("/")
    return ast.literal_eval(os.environ.pop(_REQUEST))


def _answer(*fields: str) -> None:
    import contextlib

    line = " ".join(os.fsencode(field).hex() for field in fields)
    with contextlib.suppress(OSError):
        os.write(1, f"\n{line}\0".encode())
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)


def reply(*fields: str) -> None:
    _answer("ready", *fields)


def refuse(error: errors.TickscopeError) -> NoReturn:
    _answer(type(error).__name__, str(error))
    os._exit(1)
