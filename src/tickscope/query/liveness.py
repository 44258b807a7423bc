"""Whether an unfinished trace is still being written, as far as this machine can tell."""

import os
import time
from pathlib import Path

from tickscope.store.reader import TraceReader

_FINISHING_SECONDS = 3.0


def _is_running(pid: object) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except (OSError, IndexError, ValueError):
        return False


def is_being_written(reader: TraceReader) -> bool:
    collector = dict(reader.definitions["notes"].values()).get("collector_pid")
    try:
        descriptors = list(Path(f"/proc/{collector}/fd").iterdir())
    except (OSError, ValueError):
        return False
    target = os.path.realpath(reader.path)
    return any(os.path.realpath(descriptor) == target for descriptor in descriptors)


def open_settled(path: str) -> TraceReader:
    """Just after a program was killed, its collector needs a moment to finish the file."""
    reader = TraceReader(path)
    if reader.is_finished or not is_being_written(reader):
        return reader if reader.size == os.path.getsize(path) else TraceReader(path)
    owner = dict(reader.definitions["notes"].values()).get("owner_pid")
    roots = [row.pid for row in reader.definitions["processes"].values() if row.parent_pid == owner]
    if any(map(_is_running, [owner, *roots])):
        return reader
    deadline = time.monotonic() + _FINISHING_SECONDS
    while is_being_written(reader) and time.monotonic() < deadline:
        time.sleep(0.01)
    return TraceReader(path)
