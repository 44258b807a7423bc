"""How much sampling slows a program, beside py-spy and pyinstrument."""

import os
import shutil
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import tickscope
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE
from benchmarks.turns import slowdowns, with_quartiles

_WORKER = str(Path(__file__).with_name("sampling_worker.py"))


def _commands(folder: Path) -> dict[str, list[str]]:
    commands = {"bare": [sys.executable]}
    for hz in (1000, 10_000):
        commands[f"{hz}"] = [*TICKSCOPE, "run", f"--sample-hz={hz}", "-fo", f"{folder}/{hz}.tick"]
    if spy := shutil.which("py-spy", path=f"{Path(sys.executable).parent}:{os.defpath}"):
        commands["py-spy"] = [spy, "record", "-r1000", "-o", f"{folder}/spy", "--", sys.executable]
    if find_spec("pyinstrument"):
        commands["pyinstrument"] = [
            sys.executable,
            "-m",
            "pyinstrument",
            "-i0.001",
            "-o",
            os.devnull,
        ]
    return commands


def _measure(folder: Path, rounds: int) -> dict[str, list[float]]:
    ratios: dict[str, list[float]] = {name: [] for name in (*_commands(folder), "delivered")}
    for _ in range(rounds):
        for name, command in list(_commands(folder).items())[1:]:
            ratios[name] += slowdowns(command, _WORKER)
        ratios["delivered"].append(_delivered(folder / "10000.tick", 10_000))
    return ratios


def _delivered(path: Path, hz: int) -> float:
    with tickscope.open(path) as trace:
        weights = [row["weight_ns"] for row in trace.table("samples") if "descend" in row["stack"]]
    return len(weights) / (int(sum(weights)) / 1e9 * hz)


def run(folder: Path, rounds: int) -> Iterator[Result]:
    ratios = _measure(folder, rounds)
    ours = median(ratios["1000"])
    yield Result("slowdown at 1 kHz", with_quartiles(ratios["1000"]), "at most 1.03x", ours <= 1.03)
    for peer in ("py-spy", "pyinstrument"):
        if peer in ratios:
            yield Result(
                f"{peer} at 1 kHz",
                with_quartiles(ratios[peer]),
                "more than ours",
                median(ratios[peer]) > ours,
            )
        else:
            yield Result(f"{peer} at 1 kHz", "not installed", "more than ours", None)
    fast, share = ratios["10000"], sorted(ratios["delivered"])
    yield Result("slowdown at 10 kHz", with_quartiles(fast), "at most 1.10x", median(fast) <= 1.1)
    shown = f"{median(share):.1%} ({share[0]:.0%}-{share[-1]:.0%})"
    yield Result("samples delivered at 10 kHz", shown, "at least 90%", median(share) >= 0.9)
