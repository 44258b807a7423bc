"""Creating, locking and clearing away the shared memory of recordings."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from tickscope.collector import checkpoints
from tickscope.model.channel import BLOCK_BYTES, MAGIC, Channel, own_prefix
from tickscope.model.errors import RecordingError
from tickscope.model.options import SMALLEST_BUFFER
from tickscope.model.system.files import memory_folder, reserve
from tickscope.model.system.locks import try_lock

_DEFAULT_BYTES = 64 << 20
_COMFORTABLE_BYTES = 4 << 20
# An orphan holds events that `tickscope recover` can still save.
_ORPHAN_SECONDS = 3600


def lock(channel: Channel) -> bool:
    """Become this arena's one collector. Others probe the lock, so a first refusal is not final."""
    for _ in range(20):
        if try_lock(channel.descriptor):
            return True
        time.sleep(0.005)
    return False


def journal_path(arena: str) -> str:
    return os.path.join(tempfile.gettempdir(), os.path.basename(arena) + ".sites")


def remove(arena: str, journal: str) -> None:
    for path in (arena, *(journal + end for end in ("", ".new", *checkpoints.SUFFIXES))):
        with contextlib.suppress(OSError):
            os.unlink(path)


def _remove_orphans(folder: str, older_than: float) -> None:
    for path in Path(folder).glob(own_prefix() + "*.arena"):
        with contextlib.suppress(OSError), Channel(str(path)) as channel:
            is_old = time.time() - path.stat().st_mtime > older_than
            if is_old and try_lock(channel.descriptor, shared=True):
                remove(str(path), journal_path(str(path)))


def _size_for(folder: str, wanted: int) -> int:
    """A quarter of what is free at most, since the program may need shared memory too."""
    _remove_orphans(folder, _ORPHAN_SECONDS)
    if shutil.disk_usage(folder).free < 2 * (wanted or _COMFORTABLE_BYTES):
        _remove_orphans(folder, 10)
    size = wanted or min(_DEFAULT_BYTES, shutil.disk_usage(folder).free // 4)
    return size // BLOCK_BYTES * BLOCK_BYTES


def _create_in(folder: str, size: int) -> Channel:
    descriptor, path = tempfile.mkstemp(".arena", own_prefix(), folder)
    try:
        reserve(descriptor, size)
        channel = Channel(path)
    except OSError:
        os.unlink(path)
        raise
    finally:
        os.close(descriptor)
    lock(channel)
    channel["next_flow"] = int.from_bytes(os.urandom(7)) % 2**51 + 1
    channel["magic"] = MAGIC
    return channel


def create(wanted_bytes: int) -> Channel:
    """In `/dev/shm`, or in the temporary folder if that is missing or nearly full."""
    failure = "there is no room"
    for least in (_COMFORTABLE_BYTES, SMALLEST_BUFFER):
        for place in dict.fromkeys((memory_folder(), None)):
            try:
                folder = place or tempfile.gettempdir()
                size = _size_for(folder, wanted_bytes)
                if least == SMALLEST_BUFFER and not wanted_bytes:
                    size = min(size, _COMFORTABLE_BYTES // 4)
                if size >= least:
                    return _create_in(folder, size)
            except OSError as error:
                failure = error.strerror or str(error)
    raise RecordingError(
        f"cannot reserve shared memory ({failure}); free some space in /dev/shm or TMPDIR, "
        "or lower --buffer-size"
    )
