"""Workers that take turns, so that a machine whose speed drifts slows all of them alike."""

import subprocess
import sys
from statistics import quantiles

_TURNS_PER_ROUND = 4


class _Worker(subprocess.Popen[bytes]):
    def __init__(self, command: list[str]) -> None:
        pipe = subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0)

    def turn(self) -> int:
        assert self.stdin is not None
        assert self.stdout is not None
        self.stdin.write(b"t")
        while not (line := self.stdout.readline()).startswith(b"turn"):
            assert line, self.args
        return int(line.split()[1])

    def __exit__(self, *exception: object) -> None:
        self.communicate()


def slowdowns(profiler: list[str], *script: str) -> list[float]:
    """Both processes are fresh, since a process's layout alone shifts its speed."""
    ratios = []
    with _Worker([sys.executable, *script]) as bare, _Worker([*profiler, *script]) as profiled:
        bare.turn(), profiled.turn()
        for _ in range(_TURNS_PER_ROUND):
            before, during, after = bare.turn(), profiled.turn(), bare.turn()
            ratios.append(2 * during / (before + after))
    return ratios


def with_quartiles(ratios: list[float]) -> str:
    low, middle, high = quantiles(ratios)
    return f"{middle:.3f}x ({low:.3f}-{high:.3f})"
