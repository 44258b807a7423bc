"""Whether an unfinished trace is still being written, as far as this machine can tell."""

import contextlib
import os
import stat
import time
from pathlib import Path

from tickscope.store.framing import FILE_HEADER
from tickscope.store.reader import TraceReader

_FINISHING_SECONDS = 3.0


def is_running(pid: object) -> bool:
    try:
        return (
            type(pid) is int
            and Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
        )
    except (OSError, IndexError, ValueError):
        return False


def _held_by_collector(reader: TraceReader) -> list[str]:
    """The files that the process named in the trace has open, if it is writing this trace."""
    collector = dict(reader.definitions["notes"].values()).get("collector_pid")
    held, is_writer = [], False
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{collector}/fd").iterdir() if type(collector) is int else ():
            with contextlib.suppress(OSError):
                held.append(os.readlink(descriptor))
                can_write = descriptor.lstat().st_mode & stat.S_IWUSR
                is_writer |= bool(can_write) and reader.is_same_file(descriptor.stat())
    return held if is_writer else []


def is_being_written(reader: TraceReader) -> bool:
    return bool(_held_by_collector(reader))


def find_arena(reader: TraceReader) -> str | None:
    """The system says where it is, since a trace could name any file."""
    return next((path for path in _held_by_collector(reader) if path.endswith(".arena")), None)


def is_trimmed(reader: TraceReader, path: str) -> bool:
    """Whether the path leads to the same recording, but not to the frames that were read."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        if not reader.is_finished and (not reader.is_same_file(status) or reader.is_cut_back()):
            with open(path if stat.S_ISREG(status.st_mode) else "", "rb") as file:
                return file.read(FILE_HEADER.size)[-4:] == reader.salt.to_bytes(4, "little")
    return False


def open_settled(path: str) -> TraceReader:
    """Just after a program was killed, its collector needs a moment to finish the file."""
    reader = TraceReader(path)
    if reader.is_finished or not is_being_written(reader):
        return reader if reader.size == os.path.getsize(path) else TraceReader(path)
    owner = dict(reader.definitions["notes"].values()).get("owner_pid")
    roots = [row.pid for row in reader.definitions["processes"].values() if row.parent_pid == owner]
    if any(map(is_running, [owner, *roots])):
        return reader
    deadline = time.monotonic() + _FINISHING_SECONDS
    while is_being_written(reader) and time.monotonic() < deadline:
        time.sleep(0.01)
    return TraceReader(path)
