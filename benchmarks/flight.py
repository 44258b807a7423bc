"""Whether the flight recorder's memory and disk use stay flat under a long, heavy load."""

import contextlib
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import tickscope
from benchmarks.flight_worker import FRAMES_PER_SECOND, ZONES_PER_FRAME
from benchmarks.results import Result
from tickscope.model.system.processes import children_of
from tickscope.model.units import format_size
from tickscope.store.reader import TraceReader

_KEEP_SHARE, _SNAPSHOTS = 20, 3  # 30 s of 10 minutes
_FLAT = 1.1
_SLACK_BYTES = 64 << 10


def _resident(pid: int) -> int:
    """Without the libraries, and without the arena, whose size is fixed."""
    with contextlib.suppress(OSError):
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
    return 0


def _size(paths: Iterator[Path]) -> int:
    total = 0
    for path in paths:
        with contextlib.suppress(OSError):
            total += path.stat().st_size
    return total


def _cpu_seconds(pid: int) -> float:
    """With that of its jobs."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def _pids(process: subprocess.Popen[bytes], output: Path) -> tuple[int, int]:
    """The collector's and the program's."""
    while process.poll() is None:
        time.sleep(0.5)
        with contextlib.suppress(tickscope.TickscopeError, KeyError):
            rows = TraceReader(str(output)).definitions
            return dict(rows["notes"].values())["collector_pid"], rows["processes"][1].pid
    raise RuntimeError("the recording did not start")


def run(folder: Path, rounds: int, seconds: int = 600) -> Iterator[Result]:
    kept, journals, output = folder / "kept", folder / "journals", folder / "kept" / "flight.tick"
    kept.mkdir()
    journals.mkdir()
    flags = ["--keep", f"{seconds / _KEEP_SHARE}s", "--budget", "1s"]
    command = [sys.executable, "-m", "tickscope", "run", "-o", str(output), *flags]
    command += ["--max-snapshots", str(_SNAPSHOTS), "-m", "benchmarks.flight_worker", str(seconds)]
    process = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(journals)})
    collector, program = _pids(process, output)
    began, peaks = time.monotonic(), defaultdict[str, list[int]](lambda: [0] * 5)
    while (fifth := int((time.monotonic() - began + 1) * 5 / seconds)) < 5:
        jobs = map(_resident, children_of(collector))
        for what, size in {
            "memory of the collector": _resident(collector),
            "memory of its largest job": max(jobs, default=0),
            "memory of the program": _resident(program),
            "the trace": _size(iter([output])),
            "all files, with drafts and snapshots": _size(kept.iterdir()),
            "journals": _size(journals.iterdir()),
        }.items():
            peaks[what][fifth] = max(peaks[what][fifth], size)
        cpu_share = _cpu_seconds(collector) / (time.monotonic() - began)
        time.sleep(0.1)

    for what, sizes in peaks.items():
        # The first fifth fills the ring and the shelf of snapshots.
        is_flat = max(sizes[3:]) <= _FLAT * max(sizes[1:3]) + _SLACK_BYTES
        measured = ", ".join(map(format_size, sizes))
        yield Result(f"flight recorder, peak in each fifth: {what}", measured, "flat", is_flat)
    status, took = process.wait(), time.monotonic() - began
    with tickscope.open(max(kept.glob("*-snapshot-*"))) as trace:
        causes = trace.explain(limit=1)["frames"][0]["causes"]
    with tickscope.open(output) as trace:
        info = trace.info()
    dropped = sum(row["count"] for row in info["problems"] if row["kind"].startswith("dropped"))
    rate = info["counts"]["zones"] / info["processes"][0]["end_ns"] * 1e9
    yield Result(
        f"zones a second at the end of {took:.0f} s",
        f"{rate:,.0f}, and {dropped:,} dropped",
        f"{FRAMES_PER_SECOND * ZONES_PER_FRAME:,}",
        rate > 0.95 * FRAMES_PER_SECOND * ZONES_PER_FRAME and not dropped and not status,
    )
    yield Result("CPU of the collector and its jobs", f"{cpu_share:.0%} of a core", "", None)
    text = causes[0]["text"]
    yield Result("`explain` on the last snapshot", text, "`load_level`", "load_level" in text)
