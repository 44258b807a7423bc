"""Opening, reading and sharing files, where Python has no way that works on every system."""

import os

from tickscope.model.system import is_linux

# These leave the file's position alone, which threads, forks and copies of a descriptor share.
read_at, write_at = os.pread, os.pwrite


def open_no_link(path: str, *, writes: bool = False) -> int:
    """It refuses a link, and does not wait for a pipe."""
    return os.open(path, (os.O_RDWR if writes else os.O_RDONLY) | os.O_NOFOLLOW | os.O_NONBLOCK)


def path_of(descriptor: int) -> str:
    """It leads to the open file in this process and its children, even if that has no name."""
    return f"/proc/self/fd/{descriptor}" if is_linux() else f"/dev/fd/{descriptor}"


def user_id() -> int:
    return os.geteuid()


def memory_folder() -> str | None:
    """Where files are kept in memory alone."""
    return "/dev/shm" if is_linux() and os.path.isdir("/dev/shm") else None


def reserve(descriptor: int, size: int) -> None:
    """Claim real space for an empty file. Once that ran out, a sparse one would mean SIGBUS."""
    if is_linux():
        os.posix_fallocate(descriptor, 0, size)
        return
    while size:
        size -= os.write(descriptor, bytes(min(size, 1 << 20)))
