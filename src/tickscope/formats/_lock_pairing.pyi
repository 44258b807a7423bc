from collections.abc import Callable
from typing import Any, final

from numpy.typing import NDArray

@final
class Pairer:
    def pair(self, events: NDArray[Any], on_interrupt: Callable[[int, int], None], /) -> None:
        """`events` has a row of int64 for each of `contention.FIELDS`.

        `on_interrupt` gets a track and a time, before a wait that may be part of a cycle is broken.
        """

    def end_process(self, process_id: int, time_ns: int, /) -> None:
        """Its waits and holds become open rows."""

    def take_rows(self) -> tuple[bytes, bytes]:
        """Rows of `holds` and of `waits`, as int64 in the order of the stored columns."""

    def stuck(self) -> list[int]:
        """The tracks that wait for a lock whose holder waits too, or that block a thread."""

    def obstacles(self, track_id: int, /) -> list[tuple[int, ...]]:
        """A `deadlocks.Obstacle` for each hold that keeps the track waiting."""
