"""Long recordings: losses, memory, file size, and the time that `stats` takes on them."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.results import Result
from tickscope.model.system.processes import children_of

TICKSCOPE = [sys.executable, "-m", "tickscope"]
_BYTES_PER_ZONE = {"tight": 2.5, "varied": 3.0}


class Recorded(NamedTuple):
    path: Path
    lost: int
    megabytes: float
    bytes_per_zone: float
    zones_per_second: float


def peak_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def _find_collector(output: Path) -> int | None:
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if descriptor.readlink() == output:
                return int(descriptor.parts[2])
    return None


def _stats(path: Path) -> tuple[float, float, int]:
    """Seconds, peak megabytes, and the number of the program's zones."""
    start = time.perf_counter()
    child = subprocess.Popen([*TICKSCOPE, "stats", "--json", str(path)], stdout=subprocess.PIPE)
    assert child.stdout is not None
    zones = json.load(child.stdout)["zones"]
    usage = os.wait4(child.pid, 0)[2]
    count = sum(zone["count"] for zone in zones if zone["name"].startswith("site "))
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, count


def _record(program: str, count: int, folder: Path) -> Recorded:
    """Memory is the sum of each process's peak, with all of the shared buffer counted once more."""
    path = folder.resolve() / f"{program}-{count}.tick"
    script = Path(__file__).with_name("flood.py")
    start = time.perf_counter()
    run = subprocess.Popen(
        [*TICKSCOPE, "run", "-f", "-o", str(path), str(script), program, str(count)],
        stderr=subprocess.DEVNULL,
    )
    peaks: dict[int, int] = {}
    collector, buffer_bytes = None, 0
    while run.poll() is None:
        if collector is None and (collector := _find_collector(path)):
            opened = Path(f"/proc/{collector}/fd").iterdir()
            buffer_bytes = max(
                each.stat().st_size for each in opened if each.resolve().suffix == ".arena"
            )
        for pid in [run.pid, *children_of(run.pid), *([collector] if collector else [])]:
            peaks[pid] = max(peaks.get(pid, 0), peak_bytes(pid))
        time.sleep(0.02)
    seconds = time.perf_counter() - start
    if run.returncode or collector is None:
        raise SystemExit(f"the {program} recording failed, or was too short to watch")
    megabytes = (sum(peaks.values()) + buffer_bytes) / 1e6
    return Recorded(
        path, count - _stats(path)[2], megabytes, path.stat().st_size / count, count / seconds
    )


def run(folder: Path, rounds: int, zones: int) -> Iterator[Result]:
    for program, most_bytes in _BYTES_PER_ZONE.items():
        small, large = _record(program, zones // 10, folder), _record(program, zones, folder)
        what = f"{zones:,} zones, {program}"
        rate = f"{large.lost:,}, at {large.zones_per_second / 1e6:.1f} million a second"
        yield Result(f"{what}: dropped", rate, "none", not (large.lost or small.lost))
        size = large.bytes_per_zone
        yield Result(
            f"{what}: bytes per zone", f"{size:.2f}", f"at most {most_bytes}", size <= most_bytes
        )
        memory = f"{large.megabytes:.0f} MB; {small.megabytes:.0f} MB at a tenth"
        met = max(large.megabytes, small.megabytes) < 300
        yield Result(f"{what}: memory of all processes", memory, "under 300 MB", met)

        pairs = [(_stats(small.path), _stats(large.path)) for _ in range(rounds)]
        short, long = (median(pair[side][0] for pair in pairs) for side in (0, 1))
        peak = max(pair[1][1] for pair in pairs)
        measured = (
            f"{peak:.0f} MB; {long:.2f} s against {short:.2f} s at a tenth: {long / short:.1f}x"
        )
        yield Result(
            f"{what}: `stats`",
            measured,
            "under 200 MB; at most 2x",
            peak < 200 and long <= 2 * short,
        )
