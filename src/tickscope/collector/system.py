"""All that the collector asks of the operating system. Outside Linux it learns less."""

import contextlib
import ctypes
import fcntl
import os
import select
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_LIBC = ctypes.CDLL(None)
IS_LINUX = sys.platform == "linux"

_PIDFD_OPEN = 434  # on every architecture
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 1 << 3
_PIDFD_INFO = struct.Struct("=Q52xi")  # mask, exit status


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def kernel_trusts_cycle_counter() -> bool:
    source = _read("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    return source.strip() == b"tsc" and os.uname().machine == "x86_64"


def pid_namespace() -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def reserve(descriptor: int, size: int) -> None:
    """Claim real memory now. Once space ran out, a sparse file would mean SIGBUS."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)
    else:
        os.write(descriptor, bytes(size))


@contextlib.contextmanager
def lock_shared(path: str) -> Iterator[None]:
    """Marks a file as in use, where its file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            fcntl.flock(stack.enter_context(open(path, "rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def release_free_memory() -> None:
    """Otherwise glibc's heap stays as large as its worst moment made it."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(ctypes.c_size_t(0))


def children_of(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            yield from map(int, _read(f"/proc/{pid}/task/{thread}/children").split())


def family_of(roots: Iterable[int]) -> Iterator[int]:
    """These and their descendants, each once."""
    unvisited, seen = [*roots], set[int]()
    while unvisited:
        if (pid := unvisited.pop()) not in seen:
            seen.add(pid)
            unvisited += children_of(pid)
            yield pid


def parent_of(pid: int) -> int | None:
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else None


def command_of(pid: int) -> list[str]:
    command = _read(f"/proc/{pid}/cmdline").rstrip(b"\0").decode(errors="backslashreplace")
    return command.split("\0") if command else []


def variable_of(pid: int, name: str) -> str | None:
    """As it was when the process started."""
    pairs = (each.partition(b"=")[::2] for each in _read(f"/proc/{pid}/environ").split(b"\0"))
    value = dict(pairs).get(name.encode())
    return None if value is None else value.decode(errors="replace")


def python_command(pid: int) -> list[str] | None:
    """The command line of a process, if it is a Python interpreter."""
    try:
        program = Path(os.readlink(f"/proc/{pid}/exe")).name
    except OSError:
        return None
    return command_of(pid) if program.startswith(("python", "pypy")) else None


def has_mapped(pid: int, path: str) -> bool:
    return os.fsencode(os.path.basename(path)) in _read(f"/proc/{pid}/maps")


def count_threads(pid: int) -> int:
    try:
        return os.stat(f"/proc/{pid}/task").st_nlink - 2
    except OSError:
        return 0


def has_thread(pid: int, name: bytes, newest: int = 0) -> bool:
    with contextlib.suppress(OSError):
        threads = os.listdir(f"/proc/{pid}/task")[-newest:]
        return any(_read(f"/proc/{pid}/task/{each}/comm").strip() == name for each in threads)
    return False


def thread_name(pid: int | None, tid: int) -> str:
    if tid == pid:
        return "MainThread"
    name, program = (_read(f"/proc/{pid}/task/{each}/comm").strip() for each in (tid, pid))
    return f"thread {tid}" if name in (b"", program) else name.decode(errors="backslashreplace")


def missing_right(pid: int) -> str:
    """Why this process may not read that one's memory, and what would let it."""
    status = dict(line.partition(b":")[::2] for line in _read(f"/proc/{pid}/status").splitlines())
    scope = _read("/proc/sys/kernel/yama/ptrace_scope").strip().decode()
    if set(status.get(b"Uid", b"").split()) - {b"%d" % os.geteuid()}:
        return "it belongs to another user; run as that user, or with CAP_SYS_PTRACE"
    if scope not in ("", "0"):
        return f"kernel.yama.ptrace_scope is {scope}; set it to 0, or run with CAP_SYS_PTRACE"
    return (
        "reading its memory is denied; that needs CAP_SYS_PTRACE if it is not dumpable, "
        "and a seccomp profile that allows process_vm_readv"
    )


def sockets_of(pid: int) -> set[int]:
    """Their inodes."""
    inodes = set()
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if (target := os.readlink(descriptor)).startswith("socket:["):
                    inodes.add(int(target[8:-1]))
    return inodes


def _open_process(pid: int) -> int | None:
    """Interpreters that were built for old kernels, such as conda's, lack `os.pidfd_open`."""
    arguments = map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))
    descriptor: int = _LIBC.syscall(*arguments) if IS_LINUX else -1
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
        try:
            os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return self._zombie_status() is not None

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
        fields = _read(f"/proc/{self.pid}/stat").rpartition(b")")[2].split()
        # A main thread that has left its siblings running is a zombie too.
        is_zombie = len(fields) > 49 and fields[0] == b"Z" and fields[17] == b"1"
        return int(fields[49]) if is_zombie else None
