"""How much a recording with all its defaults slows a mixed workload."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE

_WORKER = str(Path(__file__).with_name("defaults_worker.py"))
_TURNS = 7
_ALL_BUT_GIL = "--disable=flows,samples,scheduler,tasks,usage"


def _turn_ns(command: list[str]) -> float:
    """One process at a time, so that no idle collector slows the bare program."""
    output = subprocess.run([*command, _WORKER, str(_TURNS)], check=True, capture_output=True)
    return median(map(int, output.stdout.split()[1:]))


def slowdowns(folder: Path, rounds: int, *flags: str) -> list[float]:
    recorded = [*TICKSCOPE, "run", *flags, "-fo", str(folder / "defaults.tick")]
    ratios, before = [], _turn_ns([sys.executable])
    for _ in range(max(rounds, 2)):
        during, after = _turn_ns(recorded), _turn_ns([sys.executable])
        ratios.append(2 * during / (before + after))
        before = after
    return ratios


def run(folder: Path, rounds: int) -> Iterator[Result]:
    for what, flags in {"all defaults": [], "zones and GIL waits only": [_ALL_BUT_GIL]}.items():
        low, middle, high = quantiles(slowdowns(folder, 2 * rounds, *flags))
        figure = f"{middle:.3f}x ({low:.3f}-{high:.3f})"
        yield Result(f"mixed workload, {what}", figure, "at most 1.05x", middle <= 1.05)
