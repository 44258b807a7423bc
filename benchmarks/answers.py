"""`explain` and `compare` on a long trace, beside `tracy-csvexport` on the same zones."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import engine_trace
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE


def _cost(command: list[str | Path]) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def run(folder: Path, rounds: int, zones: int) -> Iterator[Result]:
    if not (stock := os.environ.get("TRACY_CSVEXPORT")):
        yield Result("answers on a long trace", "needs TRACY_CSVEXPORT", "-", None)
        return
    tick, other, tracy = (folder / name for name in ("a.tick", "b.tick", "a.tracy"))
    engine_trace.write_apart(tick, zones)
    shutil.copyfile(tick, other)
    subprocess.run([*TICKSCOPE, "convert", tick, tracy], check=True)
    commands: dict[str, list[str | Path]] = {
        "stock": [stock, tracy],
        "`explain`": [*TICKSCOPE, "explain", tick],
        "`explain --zone`": [*TICKSCOPE, "explain", "--zone", "site 9", tick],
        "`compare`": [*TICKSCOPE, "compare", tick, other],
    }
    costs = [{what: _cost(command) for what, command in commands.items()} for _ in range(rounds)]
    stock_seconds = median(each["stock"][0] for each in costs)
    for what in list(commands)[1:]:
        seconds, megabytes = median(c[what][0] for c in costs), max(c[what][1] for c in costs)
        yield Result(
            f"{what} on {zones // 10**6} million zones",
            f"{seconds:.2f} s against {stock_seconds:.1f} s; {megabytes:.0f} MB",
            "no longer; under 500 MB",
            seconds <= stock_seconds and megabytes < 500,
        )
