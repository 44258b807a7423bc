"""The time and memory of SQL, and of writing Parquet, on a long trace."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import tickscope
from benchmarks import engine_trace
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE

_MOST_MEGABYTES = 500
# Each counts every zone once, in `calls`.
_QUERIES = {
    "a group-by of name": "select name, count(*) as calls, sum(dur_ns), max(self_ns) "
    "from zones group by name",
    "a group-by of thread and name, with a percentile": "select sum(n) as calls, max(p) "
    "from (select count(*) as n, approx_quantile(dur_ns, 0.99) as p from zones "
    "group by track, name)",
    "a group-by of parent, which spills": "select count(*), sum(n) as calls "
    "from (select count(*) as n from zones group by parent_id)",
}


def _measured(*arguments: str) -> tuple[str, float, bytes]:
    """The figures as text, peak megabytes, and what the command printed."""
    start = time.perf_counter()
    child = subprocess.Popen([*TICKSCOPE, *arguments], stdout=subprocess.PIPE)
    assert child.stdout is not None
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"`tickscope {arguments[0]}` failed")
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return f"{megabytes:.0f} MB; {seconds:.1f} s, {cpu_seconds:.1f} s of CPU", megabytes, printed


def run(folder: Path, rounds: int, zones: int) -> Iterator[Result]:
    path = folder / "sql.tick"
    if not path.exists():
        engine_trace.write_apart(path, zones)
    with tickscope.open(path) as trace:
        count = trace.info()["counts"]["zones"]
    for what, query in _QUERIES.items():
        figures, megabytes, printed = _measured("sql", str(path), query, "--format=jsonl")
        if sum(json.loads(line)["calls"] for line in printed.splitlines()) != count:
            raise SystemExit(f"{what} did not count {count:,} zones")
        target = f"under {_MOST_MEGABYTES} MB"
        yield Result(f"{zones:,} zones: {what}", figures, target, megabytes < _MOST_MEGABYTES)
    output = folder / "zones.parquet"
    figures, *_ = _measured("convert", "-f", "--table=zones", str(path), str(output))
    size = f"{output.stat().st_size / count:.1f} bytes per zone"
    output.unlink()
    yield Result(f"{zones:,} zones: to Parquet", f"{figures}; {size}", "-", None)
