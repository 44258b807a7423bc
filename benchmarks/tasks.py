"""How much following tasks slows an echo server."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import tickscope
from benchmarks import tasks_worker
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE
from benchmarks.turns import slowdowns, with_quartiles

_OTHER_SOURCES = "--disable=gil,samples,scheduler,usage"


def run(folder: Path, rounds: int) -> Iterator[Result]:
    path = folder / "echo.tick"
    profiler = [*TICKSCOPE, "run", _OTHER_SOURCES, "-fo", str(path)]
    for loop in filter(find_spec, ("asyncio", "uvloop")):
        ratios = []
        for _ in range(2 * rounds):
            ratios += slowdowns(profiler, tasks_worker.__file__, loop)
        with tickscope.open(path) as trace:
            turns = trace.info()["counts"]["turns"]
        assert turns > 40_000, turns
        what = f"echo server on {loop}, with tasks"
        yield Result(what, with_quartiles(ratios), "at most 1.10x", median(ratios) <= 1.10)
