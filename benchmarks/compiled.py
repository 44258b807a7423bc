"""What a zone costs in Numba's code, and what `--torch` adds to a step of training."""

import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import tickscope as ts
from benchmarks.results import Result
from benchmarks.turns import with_quartiles

_ZONES, _TURNS = 200_000, 5


def _time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(1 + _TURNS):
        start = time.thread_time_ns()
        work()
        times.append(time.thread_time_ns() - start)
    return median(times[1:])


def _pairs(trace: Path, rounds: int, work: Callable[[], object]) -> list[tuple[float, float]]:
    """The time with no recording, and with one."""
    pairs = []
    for _ in range(max(rounds, 2)):
        idle = _time(work)
        with ts.record(trace, force=True, torch=True):
            pairs.append((idle, _time(work)))
    return pairs


def _zones(count: int) -> None:
    for _ in range(count):
        with ts.zone("empty"):
            pass


def _numba(trace: Path, rounds: int) -> Iterator[Result]:
    from numba import njit

    zones = njit(_zones)
    pairs = _pairs(trace, rounds, lambda: zones(_ZONES))
    counts = {row["name"]: row["count"] for row in ts.open(trace).stats()["zones"]}
    assert counts["empty"] == (1 + _TURNS) * _ZONES
    idle, recorded = (median(times) / _ZONES for times in zip(*pairs, strict=True))
    yield Result("zone in Numba; with no recording", f"{recorded:.0f} ns; {idle:.1f} ns", "-", None)


def _training(trace: Path, rounds: int, what: str, model: Any, batch: Any) -> Result:
    import torch

    optimizer = torch.optim.SGD(model.parameters(), lr=0)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    pairs = _pairs(trace, rounds, step)
    added = median(recorded - idle for idle, recorded in pairs) / len(list(model.modules()))
    ratios = with_quartiles([recorded / idle for idle, recorded in pairs])
    return Result(f"`--torch`, {what}", f"{ratios}, {added / 1000:.0f} us a module", "-", None)


def _torch(trace: Path, rounds: int) -> Iterator[Result]:
    import torch
    from torch import nn

    torch.set_num_threads(1)
    tiny = nn.Sequential(*(nn.Linear(4, 4) for _ in range(100)))
    yield _training(trace, rounds, "100 tiny layers", tiny, torch.ones(4))
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 4)
    yield _training(trace, rounds, "a small transformer", encoder, torch.ones(8, 64, 128))


def run(folder: Path, rounds: int) -> Iterator[Result]:
    for library, measure in (("numba", _numba), ("torch", _torch)):
        if find_spec(library):
            yield from measure(folder / "compiled.tick", rounds)
        else:
            yield Result(library, "is not installed", "-", None)
