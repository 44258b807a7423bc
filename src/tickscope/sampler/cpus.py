"""The machine's CPUs, and what /proc says of a thread's time on them."""

import contextlib
import os
from pathlib import Path

_CPUS = Path("/sys/devices/system/cpu")


def _read(path: str | Path) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(4096)
    return b""


def online_cpus() -> list[int]:
    ranges = [each.split(b"-") for each in _read(_CPUS / "online").strip().split(b",") if each]
    cpus = [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]
    return cpus or list(range(os.cpu_count() or 1))


def topology() -> list[list[int]]:
    """The CPU, package, die and core of each that the system describes."""
    found = []
    for cpu in online_cpus():
        package, die, core = (
            _read(_CPUS / f"cpu{cpu}/topology/{name}_id")
            for name in ("physical_package", "die", "core")
        )
        if core:
            found.append([cpu, *(max(int(each or 0), 0) for each in (package, die, core))])
    return found


def threads_of(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        return sorted(map(int, os.listdir(f"/proc/{pid}/task")))
    return []


def state_of(pid: int, tid: int) -> tuple[bytes, int]:
    """The kernel's letter for it, and its latest CPU."""
    fields = _read(f"/proc/{pid}/task/{tid}/stat").rpartition(b")")[2].split()
    return (fields[0], int(fields[36])) if len(fields) > 36 else (b"X", -1)


def times_of(pid: int, tid: int) -> tuple[int, int] | None:
    """How long it has run, and waited for a CPU. A kernel that does not count gives zeros."""
    fields = _read(f"/proc/{pid}/task/{tid}/schedstat").split()
    return (int(fields[0]), int(fields[1])) if len(fields) == 3 and fields[2] != b"0" else None


def name_of(pid: int, tid: int) -> bytes:
    return _read(f"/proc/{pid}/task/{tid}/comm").removesuffix(b"\n")
