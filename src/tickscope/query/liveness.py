"""Whether an unfinished trace is still being written, as far as this machine can tell."""

import contextlib
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tickscope.model.channel import Channel, own_prefix
from tickscope.model.system import is_linux
from tickscope.model.system.files import user_id
from tickscope.model.system.locks import is_held
from tickscope.model.system.processes import birth_of, files_beside
from tickscope.store.framing import FILE_HEADER
from tickscope.store.reader import TraceReader

_FINISHING_SECONDS = 3.0


def is_running(pid: object) -> bool:
    return type(pid) is int and birth_of(pid) is not None


def _arenas_of(collector: int) -> Iterator[str]:
    """Those of this user that it has locked."""
    for path in Path(tempfile.gettempdir()).glob(own_prefix() + "*.arena"):
        with contextlib.suppress(OSError), Channel(str(path)) as channel:
            is_own = os.fstat(channel.descriptor).st_uid == user_id()
            if is_own and channel["collector_pid"] == collector and is_held(channel.descriptor):
                yield str(path)


def _held_by_collector(reader: TraceReader) -> list[str]:
    """The files that the process named in the trace has open, if it is writing this trace."""
    collector = reader.notes().get("collector_pid")
    if type(collector) is not int:
        return []
    status = os.fstat(reader.fileno())
    if is_linux():
        return files_beside(collector, status)
    # Elsewhere nothing tells the trace from a copy of it.
    return list(_arenas_of(collector)) if status.st_nlink else []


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
    owner = reader.notes().get("owner_pid")
    roots = [row.pid for row in reader.definitions["processes"].values() if row.parent_pid == owner]
    if any(map(is_running, [owner, *roots])):
        return reader
    deadline = time.monotonic() + _FINISHING_SECONDS
    while is_being_written(reader) and time.monotonic() < deadline:
        time.sleep(0.01)
    return TraceReader(path)
