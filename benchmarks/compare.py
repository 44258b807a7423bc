"""How often `compare` is right, on real runs of `compare_worker.py` that take turns."""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import tickscope
from benchmarks import compare_worker
from benchmarks.results import Result

_RUNS, _PLANTED_TRIALS, _UNCHANGED_TRIALS = 5, 10, 20


def _record(folder: Path, sides: dict[str, str]) -> None:
    """`sides` has the stage that each slows."""
    for run in range(_RUNS):
        for side, slowed in sides.items():
            (folder / side).mkdir(parents=True, exist_ok=True)
            command = [
                sys.executable,
                "-m",
                "tickscope",
                "run",
                "-o",
                f"{folder}/{side}/{run}.tick",
            ]
            subprocess.run(
                [*command, compare_worker.__file__, slowed], check=True, capture_output=True
            )


def run(folder: Path, rounds: int) -> Iterator[Result]:
    counts, stages = Counter[str](), compare_worker.STAGES
    for trial in range(_UNCHANGED_TRIALS):
        here, stage = folder / f"compare-{trial}", stages[trial % len(stages)].__name__
        planted = {"one": stage, "all": "all"} if trial < _PLANTED_TRIALS else {}
        _record(here, {"before": "none", "same": "none"} | planted)
        for side in ("same", *planted):
            found = tickscope.compare(here / "before", here / side, fail_above="10%")
            first = found["zones"][0]
            is_flagged = {
                "same": found["verdict"] != "same",
                "one": (first["name"], first["verdict"]) == (stage, "slower"),
                "all": found["verdict"] == "slower",
            }
            counts[side] += is_flagged[side]
            counts[f"{side} failed"] += bool(found["failures"])
    for side, what, trials, is_met in (
        ("one", "one zone 15% slower, and ranks it first", _PLANTED_TRIALS, counts["one"] >= 9),
        ("all", "all zones 15% slower", _PLANTED_TRIALS, counts["all"] >= 9),
        ("same", "an unchanged program", _UNCHANGED_TRIALS, counts["same"] <= 1),
    ):
        measured = f"{counts[side]} of {trials}; a gate of 10% failed {counts[f'{side} failed']}"
        target = "at most 1 of 20" if side == "same" else "9 of 10"
        yield Result(f"`compare` flags {what}", measured, target, is_met)
