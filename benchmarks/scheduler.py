"""What one context switch costs the program, the collector and the file."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import tickscope
from benchmarks import scheduler_worker
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE

_ROUND_TRIPS = 150_000
_OTHER_SOURCES = "gil,samples,usage"


def _per_switch(path: Path, disabled: str) -> dict[str, float]:
    flags = ["-fo", str(path), f"--disable={disabled}"]
    command = [*TICKSCOPE, "run", *flags, scheduler_worker.__file__, str(_ROUND_TRIPS)]
    totals = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    totals["bytes"] = path.stat().st_size
    return {key: total / totals["switches"] for key, total in totals.items()}


def run(folder: Path, rounds: int) -> Iterator[Result]:
    path, pairs = folder / "switches.tick", []
    for _ in range(rounds):
        without = _per_switch(path, f"{_OTHER_SOURCES},scheduler")
        pairs.append((without, _per_switch(path, _OTHER_SOURCES)))
        with tickscope.open(path) as trace:
            if kinds := {"coarse_scheduler", "lost_switches"} & {*trace.table("problems")["kind"]}:
                yield Result("a context switch", f"not measured: {min(kinds)}", "-", None)
                return
    program, collector, size = (
        median(recorded[key] - without[key] for without, recorded in pairs)
        for key in ("program_ns", "collector_ns", "bytes")
    )
    plain = median(without["program_ns"] for without, _ in pairs)
    for where, measured in (
        ("program", f"{program:.0f} ns added to {plain:.0f}"),
        ("collector", f"{collector:.0f} ns: {collector / 10**4:.1%} of a core at 100,000 a second"),
        ("file", f"{size:.1f} bytes"),
    ):
        yield Result(f"a context switch, in the {where}", measured, "-", None)
