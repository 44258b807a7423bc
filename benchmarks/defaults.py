"""How much a recording with all its defaults slows mixed workloads."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import quantiles

import tickscope
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE

_WORKER = str(Path(__file__).with_name("defaults_worker.py"))
_WARM_TURNS, _TURNS = 2, 6
_LOSSES = {"dropped_zones", "dropped_events", "lost_switches", "coarse_scheduler", "not_sampled"}


class _Worker(subprocess.Popen[bytes]):
    """Its collector is stopped between its turns, so as not to slow the bare program."""

    def __init__(self, command: list[str], workload: str) -> None:
        pipe = subprocess.PIPE
        super().__init__([*command, _WORKER, workload], stdin=pipe, stdout=pipe, bufsize=0)
        self._collector_pid = self._number()

    def _number(self) -> int:
        assert self.stdout is not None
        return int(self.stdout.readline())

    def _tell_collector(self, what: signal.Signals) -> None:
        if self._collector_pid:
            os.kill(self._collector_pid, what)

    def turn(self) -> int:
        assert self.stdin is not None
        self._tell_collector(signal.SIGCONT)
        self.stdin.write(b"\n")
        length_ns = self._number()
        self._tell_collector(signal.SIGSTOP)
        return length_ns

    def __exit__(self, *exception: object) -> None:
        self._tell_collector(signal.SIGCONT)
        self.communicate()


def _slowdowns(command: list[str], workload: str) -> Iterator[float]:
    """Turns alternate, since the machine's speed shifts within seconds."""
    with _Worker([sys.executable], workload) as bare, _Worker(command, workload) as recorded:
        for _ in range(_WARM_TURNS):
            _, before = recorded.turn(), bare.turn()
        for _ in range(_TURNS):
            during, after = recorded.turn(), bare.turn()
            yield 2 * during / (before + after)
            before = after


def _measure(path: Path, rounds: int, workload: str, *flags: str) -> tuple[float, str]:
    """Each round has fresh processes, since a process's layout alone shifts its speed."""
    ratios, problems = list[float](), set[str]()
    for _ in range(rounds):
        ratios += _slowdowns([*TICKSCOPE, "run", *flags, "-fo", str(path)], workload)
        with tickscope.open(path) as trace:
            problems.update(trace.table("problems")["kind"])
    low, middle, high = quantiles(ratios)
    return middle, ", ".join([f"{middle:.3f}x ({low:.3f}-{high:.3f})", *sorted(problems & _LOSSES)])


def run(folder: Path, rounds: int) -> Iterator[Result]:
    path = folder / "defaults.tick"
    for workload in ("frame loop", "service"):
        ratio, figure = _measure(path, rounds, workload)
        yield Result(f"{workload}, all defaults", figure, "at most 1.05x", ratio <= 1.05)
    _, figure = _measure(path, rounds, "service", "--disable=samples,scheduler")
    yield Result("service, without samples and scheduler", figure, "-", None)
