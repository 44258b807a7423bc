"""What a zone of `tickscope.h` costs, beside one of Tracy's C++ client. They take turns."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import tickscope as ts
from benchmarks.overhead import has_only_loopback
from benchmarks.results import Result
from benchmarks.turns import with_quartiles

_ZONES, _TURNS, _REST_SECONDS = 200_000, 9, 0.03  # the rest lets each side's reader catch up
_TICKSCOPE = [sys.executable, "-m", "tickscope"]
_WHAT, _MOST = "zone in C++, against Tracy's client", 1.25
_WORKER = f"""
import ctypes, sys, time
library = ctypes.CDLL(sys.argv[1])
while sys.argv[2:] != ["idle"] and not library.is_ready():
    time.sleep(0.01)
while sys.stdin.readline():
    print(library.time_zones({_ZONES}), flush=True)
"""


def _build(output: Path, *flags: str) -> str:
    source = Path(__file__).with_suffix(".cpp")
    subprocess.run(["g++", "-O2", "-shared", "-fPIC", source, *flags, "-o", output], check=True)
    return str(output)


def _start(*command: str) -> subprocess.Popen[str]:
    # Tracy's sampling is off, which only makes it cheaper.
    environment = os.environ | {"TRACY_NO_EXIT": "1", "TRACY_NO_SYS_TRACE": "1"}
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=nowhere, text=True, env=environment
    )


def _turn(worker: subprocess.Popen[str]) -> float:
    assert worker.stdin is not None
    assert worker.stdout is not None
    time.sleep(_REST_SECONDS)
    print(file=worker.stdin, flush=True)
    return int(worker.stdout.readline()) / _ZONES


def _round(folder: Path, ours: str, theirs: str) -> list[list[float]]:
    script, traces = str(folder / "native_worker.py"), [folder / "ours.tick", folder / "tracy.tick"]
    Path(script).write_text(_WORKER)
    workers = [
        _start(*_TICKSCOPE, "run", "-fo", str(traces[0]), "--disable", "tracy", script, ours),
        _start(sys.executable, script, theirs),
        _start(sys.executable, "-c", "import tickscope" + _WORKER, ours, "idle"),
    ]
    server = _start(*_TICKSCOPE, "capture", "-f", "-a", "127.0.0.1", "-o", str(traces[1]))
    costs = [[_turn(worker) for worker in workers] for _ in range(1 + _TURNS)]
    for process in (*workers, server):
        process.communicate()
    for trace in traces:
        counts = {row["name"]: row["count"] for row in ts.open(trace).stats()["zones"]}
        assert counts["inner b"] == len(costs) * _ZONES // 4, (trace, counts)
    return costs[1:]


def run(folder: Path, rounds: int) -> Iterator[Result]:
    client, target = (
        Path(os.environ.get("TICKSCOPE_PEERS", ""), "tracy-0.13.1"),
        f"at most {_MOST}x",
    )
    if not (client.is_dir() and has_only_loopback()):
        yield Result(_WHAT, "needs TICKSCOPE_PEERS, and only a loopback network", target, None)
        return
    paths = [f"-I{client}/include/tracy", f"-L{client}/lib", f"-Wl,-rpath,{client}/lib"]
    theirs = _build(folder / "theirs.so", "-DTRACY_ENABLE", *paths, "-lTracyClient")
    ours = _build(folder / "ours.so", f"-I{ts.get_include()}")
    turns = [turn for _ in range(rounds) for turn in _round(folder, ours, theirs)]
    own, tracy, idle = (median(costs) for costs in zip(*turns, strict=True))
    ratios = [turn[0] / turn[1] for turn in turns]
    measured = f"{own:.0f} ns against {tracy:.0f} ns: {with_quartiles(ratios)}"
    yield Result(_WHAT, measured, target, median(ratios) <= _MOST)
    yield Result("the same with no recording", f"{idle:.1f} ns", "-", None)
