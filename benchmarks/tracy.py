"""`capture` and `csvexport` beside the stock tools, on a flood of zones from Tracy's C++ client."""

import csv
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.overhead import has_only_loopback
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE

_READY_SECONDS = 1  # for either capture to be waiting before the program starts


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    file_megabytes: float = 0


def _finish(process: subprocess.Popen[bytes], start: float) -> Run:
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, process.args
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def _capture(tool: list[str], output: Path, flood: list[str]) -> Run:
    process = subprocess.Popen([*tool, "-f", "-o", output], stdout=subprocess.DEVNULL)
    time.sleep(_READY_SECONDS)
    start, quiet = time.perf_counter(), {**os.environ, "TRACY_NO_SYS_TRACE": "1"}
    with subprocess.Popen(flood, stdout=subprocess.DEVNULL, env=quiet):
        return _finish(process, start)._replace(file_megabytes=output.stat().st_size / 1e6)


def _export(tool: list[str], path: Path, zones: int) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen([*tool, path], stdout=subprocess.PIPE)
    assert process.stdout is not None
    rows = list(csv.DictReader(process.stdout.read().decode().splitlines()))
    # Both leave out zones of no length, which a coarse clock makes.
    assert zones / 2 < sum(int(row["counts"]) for row in rows) <= zones
    return _finish(process, start)


def _build(client: Path, folder: Path) -> str:
    paths = [f"-I{client}/include/tracy", f"-L{client}/lib", f"-Wl,-rpath,{client}/lib"]
    source, program = str(Path(__file__).with_name("flood.cpp")), str(folder / "flood")
    command = ["g++", "-O2", "-DTRACY_ENABLE", *paths, source, "-lTracyClient", "-pthread"]
    subprocess.run([*command, "-o", program], check=True)
    return program


def _compare(
    what: str,
    pairs: list[tuple[Run, Run]],
    field: str,
    target: str,
    is_met: Callable[[float], bool],
) -> Result:
    ours, theirs = (list(map(attrgetter(field), side)) for side in zip(*pairs, strict=True))
    ratios, unit = sorted(map(float.__truediv__, ours, theirs)), "s" if "seconds" in field else "MB"
    figures = f"{median(ours):.3g} {unit} against {median(theirs):.4g} {unit}"
    spread = f"{median(ratios):.3f} ({ratios[0]:.3f}-{ratios[-1]:.3f})"
    return Result(what, f"{figures}: {spread}", target, is_met(median(ratios)))


def _measure(zones: int, rounds: int, folder: Path, flood: str, is_long: bool) -> Iterator[Result]:
    stock_capture, stock_export = (
        [os.environ[name]] for name in ("TRACY_CAPTURE", "TRACY_CSVEXPORT")
    )
    tick, tracy, program = folder / "flood.tick", folder / "flood.tracy", [flood, str(zones), "1"]
    our_export, size = [*TICKSCOPE, "csvexport"], f"{zones // 10**6} million"
    pairs = [
        (_capture([*TICKSCOPE, "capture"], tick, program), _capture(stock_capture, tracy, program))
        for _ in range(rounds)
    ]
    yield _compare(
        f"{size}: CPU time of `capture`", pairs, "cpu_seconds", "at most 0.333", (1 / 3).__ge__
    )
    yield _compare(f"{size}: start to finished file", pairs, "seconds", "at most 0.8", (0.8).__ge__)
    is_small = max(ours.megabytes for ours, _ in pairs) < 200
    yield _compare(f"{size}: peak memory", pairs, "megabytes", "under 200 MB", lambda _: is_small)
    yield _compare(f"{size}: file size", pairs, "file_megabytes", "at most 1.5", (1.5).__ge__)

    runs = [
        (
            _export(our_export, tick, zones),
            _export(our_export, tracy, zones),
            _export(stock_export, tracy, zones),
        )
        for _ in range(rounds)
    ]
    if is_long:
        own = [(ours, stock) for ours, _, stock in runs]
        yield _compare(
            f"{size}: `csvexport` on its own file", own, "seconds", "at most 0.1", (0.1).__ge__
        )
    pairs, what = [run[1:] for run in runs], f"{size}: `csvexport` on `.tracy`"
    yield _compare(what, pairs, "seconds", "at most 1", (1.0).__ge__)
    yield _compare(f"{what}, memory", pairs, "megabytes", "at most 0.1", (0.1).__ge__)


def run(folder: Path, rounds: int, zones: int) -> Iterator[Result]:
    needed = ("TICKSCOPE_PEERS", "TRACY_CAPTURE", "TRACY_CSVEXPORT")
    if not (all(map(os.getenv, needed)) and has_only_loopback()):
        yield Result("Tracy's tools", f"needs {', '.join(needed)} and only loopback", "-", None)
        return
    flood = _build(Path(os.environ["TICKSCOPE_PEERS"], "tracy-0.13.1"), folder)
    for count in (zones // 10, zones):
        yield from _measure(count, rounds, folder, flood, count == zones)
