"""What the programs share. Each marks `FRAMES` frames, and is slow in those of `SLOW`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import tickscope as ts

FRAMES, SLOW = 80, (23, 47, 66)


class Expected(NamedTuple):
    """Either text may be a part of the one reported."""

    kind: str
    name: str = ""
    culprit: str = ""


class Program(NamedTuple):
    run: Callable[[], None]
    causes: tuple[Expected, ...]  # largest first; none for a steady program
    flags: tuple[str, ...]  # for `tickscope run`
    zone: str | None  # for `explain --zone`


PROGRAMS: dict[str, Program] = {}


def planted(
    *causes: Expected, flags: tuple[str, ...] = (), zone: str | None = None
) -> Callable[[Callable[[], None]], None]:
    def register(run: Callable[[], None]) -> None:
        module = run.__module__.rpartition(".")[2]
        PROGRAMS[f"{module}.{run.__name__}"] = Program(run, causes, flags, zone)

    return register


def frames() -> Iterator[bool]:
    """Marks the frames, and says of each whether it is to be slow."""
    ts.frame()
    for index in range(FRAMES):
        yield index in SLOW
        ts.frame()


def work(ms: float) -> None:
    """A fixed amount, which takes about that long. Unlike a deadline, it suffers from any delay."""
    total = 0
    for number in range(int(ms * 22_000)):
        total += number * number
