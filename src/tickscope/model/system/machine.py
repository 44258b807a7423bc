"""What the machine has, and how much of it this process takes."""

import contextlib
import os
import re
import resource

from tickscope.model import system
from tickscope.model.system import is_linux, kernel_path, read_kernel_file


def kernel_trusts_cycle_counter() -> bool:
    source = read_kernel_file("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    return source.strip() == b"tsc" and architecture() == "x86_64"


def architecture() -> str:
    return os.uname().machine


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if is_linux() else os.cpu_count() or 1


def has_display() -> bool:
    return system.PLATFORM == "darwin" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))


def peak_memory_share() -> float:
    """Of all that the machine has."""
    unit = 1 if system.PLATFORM == "darwin" else 1024
    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return used / (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def release_free_memory() -> None:
    """Otherwise glibc's heap stays as large as its worst moment made it."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def confine(more_bytes: int) -> None:
    """From now on this process gives way, writes no file and, on Linux, grows only so much."""
    os.nice(10)
    with contextlib.suppress(OSError), open(kernel_path("/proc/self/oom_score_adj"), "w") as file:
        file.write("1000")
    limits = {resource.RLIMIT_FSIZE: 0, resource.RLIMIT_CORE: 0}
    if used := re.search(rb"VmData:\s*(\d+)", read_kernel_file("/proc/self/status")):
        limits[resource.RLIMIT_DATA] = int(used[1]) * 1024 + more_bytes
    for kind, most in limits.items():
        with contextlib.suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))
