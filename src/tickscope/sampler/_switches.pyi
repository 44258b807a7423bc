import mmap
from typing import final

@final
class Pairer:
    def __new__(
        cls, rings: tuple[tuple[int, mmap.mmap, int], ...], wakee_offset: int, machine_ns: int, /
    ) -> Pairer:
        """Each ring is a CPU, its memory, and where the records begin in that.

        `machine_ns` is since when they hold the switches of all threads, or 0.
        """

    def read(self, until_ns: int, now_ns: int, /) -> int:
        """How many stretches are waiting to be taken."""

    def take(
        self, running_ns: int, off_ns: int, /
    ) -> tuple[bytes, bytes, bytes, list[tuple[int, bytes]], int]:
        """The fields of `switch_events.Taken`.

        Stretches on and off a CPU that have lasted longer than these are cut.
        """

    def assume(self, pid: int, tid: int, time_ns: int, state: int, cpu: int, /) -> None:
        """For a thread that is watched from then on. A record of it counts for more."""

    def forget(self, pid: int, /) -> None:
        """For a process whose events have been closed."""

    def knows(self, tid: int, /) -> bool: ...
    def census(self) -> tuple[set[int], int]:
        """The watched processes that living threads stem from, and how many those threads are."""
