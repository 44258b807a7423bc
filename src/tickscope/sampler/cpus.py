"""The machine's CPUs, and what /proc says of a thread's time on them."""

import os

from tickscope.model.system import read_kernel_file
from tickscope.model.system.processes import listing

_CPUS = "/sys/devices/system/cpu"


def online_cpus() -> list[int]:
    ranges = [
        each.split(b"-") for each in read_kernel_file(f"{_CPUS}/online").strip().split(b",") if each
    ]
    cpus = [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]
    return cpus or list(range(os.cpu_count() or 1))


def topology() -> list[list[int]]:
    """The CPU, package, die and core of each that the system describes."""
    found = []
    for cpu in online_cpus():
        package, die, core = (
            read_kernel_file(f"{_CPUS}/cpu{cpu}/topology/{name}_id")
            for name in ("physical_package", "die", "core")
        )
        if core:
            found.append([cpu, *(max(int(each or 0), 0) for each in (package, die, core))])
    return found


def threads_of(pid: int) -> list[int]:
    return sorted(map(int, listing(f"/proc/{pid}/task")))


def state_of(pid: int, tid: int) -> tuple[bytes, int]:
    """The kernel's letter for it, and its latest CPU."""
    fields = read_kernel_file(f"/proc/{pid}/task/{tid}/stat").rpartition(b")")[2].split()
    return (fields[0], int(fields[36])) if len(fields) > 36 else (b"X", -1)


def times_of(pid: int, tid: int) -> tuple[int, int] | None:
    """How long it has run, and waited for a CPU. A kernel that does not count gives zeros."""
    fields = read_kernel_file(f"/proc/{pid}/task/{tid}/schedstat").split()
    return (int(fields[0]), int(fields[1])) if len(fields) == 3 and fields[2] != b"0" else None


def name_of(pid: int, tid: int) -> bytes:
    return read_kernel_file(f"/proc/{pid}/task/{tid}/comm").removesuffix(b"\n")
