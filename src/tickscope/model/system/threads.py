"""What the system says of the threads of a process. Outside Linux, nothing."""

import os
import time

from tickscope.model.system import kernel_path, read_kernel_file
from tickscope.model.system.processes import listing

_STATE, _USER_TIME, _SYSTEM_TIME, _START = 0, 11, 12, 19  # fields after the name


def _name(pid: int | None, tid: int | str | None) -> bytes:
    return read_kernel_file(f"/proc/{pid}/task/{tid}/comm").strip()


def count_threads(pid: int) -> int:
    try:
        return os.stat(kernel_path(f"/proc/{pid}/task")).st_nlink - 2
    except OSError:
        return 0


def has_thread(pid: int, name: bytes, newest: int = 0) -> bool:
    return any(_name(pid, tid) == name for tid in listing(f"/proc/{pid}/task")[-newest:])


def thread_name(pid: int | None, tid: int) -> str:
    if tid == pid:
        return "MainThread"
    name, program = _name(pid, tid), _name(pid, pid)
    return f"thread {tid}" if name in (b"", program) else name.decode(errors="backslashreplace")


def is_own_thread(tid: int) -> bool:
    try:
        return os.path.exists(kernel_path(f"/proc/self/task/{tid}"))
    except OSError:
        return False


def newest_own_threads(count: int) -> list[tuple[int, bytes, float, bool]]:
    """The id, name and age of each, and whether it may still be on its way to naming itself."""
    found = []
    for tid in listing("/proc/self/task")[1:][-count:]:
        head, _, rest = read_kernel_file(f"/proc/self/task/{tid}/stat").rpartition(b")")
        if fields := rest.split():  # or it has ended
            started = int(fields[_START]) / os.sysconf("SC_CLK_TCK")
            age = max(time.clock_gettime(time.CLOCK_BOOTTIME) - started, 0)
            is_new = fields[_STATE] in b"RD" and fields[_USER_TIME] == fields[_SYSTEM_TIME] == b"0"
            found.append((int(tid), head.partition(b"(")[2], age, is_new))
    return found
