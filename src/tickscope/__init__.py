"""A real-time frame profiler with nanosecond timestamps.

PYTEST_DONT_REWRITE, or pytest would warn in each recorded process that this was imported before it.
"""

from __future__ import annotations

from tickscope.model.errors import TickscopeError
from tickscope.recorder._native import (
    Lock,
    LockMarks,
    RLock,
    Zone,
    alloc,
    flow,
    frame,
    frame_span,
    free,
    message,
    parameter,
    plot,
    section,
    zone,
)
from tickscope.recorder.control import app_info, is_recording, listen, record, snapshot, start, stop
from tickscope.recorder.fibers import fiber
from tickscope.recorder.images import frame_image
from tickscope.recorder.locks import AsyncLock, Condition
from tickscope.recorder.shared_lock import SharedLock

TYPE_CHECKING = False  # importing `typing` would take longer than all of this package
if TYPE_CHECKING:
    from os import PathLike
    from typing import Any

    from tickscope.fleet.files import Paths
    from tickscope.fleet.fleet import Fleet
    from tickscope.query.trace import Trace

__version__ = "0.1.0"

__all__ = [
    "AsyncLock",
    "Condition",
    "Lock",
    "LockMarks",
    "RLock",
    "SharedLock",
    "TickscopeError",
    "Zone",
    "alloc",
    "app_info",
    "compare",
    "fiber",
    "flow",
    "frame",
    "frame_image",
    "frame_span",
    "free",
    "get_include",
    "is_recording",
    "listen",
    "message",
    "open",
    "open_many",
    "parameter",
    "plot",
    "record",
    "section",
    "snapshot",
    "start",
    "stop",
    "zone",
]


def get_include() -> str:
    """The folder of `tickscope.h`, the interface for C and C++."""
    from os.path import dirname, join

    return join(dirname(__file__), "include")


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext tickscope`, which adds the magic `%%tickscope`."""
    from tickscope.cli.cell_magic import register

    register(shell)


def open(path: str | PathLike[str]) -> Trace:
    """Open a `.tick`, `.tracy` or Chrome JSON file. It may be cut short, damaged or growing."""
    from os import fsdecode

    from tickscope.formats.opening import converted
    from tickscope.query.trace import Trace

    return Trace(path, converted(fsdecode(path)))


def open_many(paths: Paths, *, jobs: int | None = None, scheduler: str | None = None) -> Fleet:
    """Files or folders of traces, to be read on `jobs` cores or by the Dask cluster `scheduler`."""
    from tickscope.fleet.fleet import Fleet

    return Fleet(paths, jobs=jobs, scheduler=scheduler)


def compare(
    a: Paths,
    b: Paths,
    *,
    name: str | None = None,
    track: str | None = None,
    start: int | str | None = None,
    end: int | str | None = None,
    fail_above: float | str | None = None,
    barrier: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """What `tickscope compare --json` prints. Each side is a trace, a folder, or a list of them."""
    return open_many(a, jobs=jobs, scheduler=scheduler).compare(
        b, name=name, track=track, start=start, end=end, fail_above=fail_above, barrier=barrier
    )
