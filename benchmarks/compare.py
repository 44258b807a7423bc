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
    for side, what in {
        "one": "one zone 15% slower, ranked first",
        "all": "all zones 15% slower",
    }.items():
        measured = f"{counts[side]} of {_PLANTED_TRIALS}; the gate of 10% failed {counts[f'{side} failed']}"
        yield Result(f"`compare` flags {what}", measured, "9 of 10", counts[side] >= 9)
    measured = (
        f"{counts['same']} of {_UNCHANGED_TRIALS}; the gate of 10% failed {counts['same failed']}"
    )
    yield Result(
        "`compare` flags an unchanged program", measured, "at most 1 of 20", counts["same"] <= 1
    )
