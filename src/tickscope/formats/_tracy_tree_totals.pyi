from typing import final

@final
class Totals:
    """Leaves out unfinished zones, and those of no length."""

    def __new__(cls, end_ns: int, is_self: bool, most_lengths: int, /) -> Totals: ...
    def begin_thread(self, roots: int, /) -> None: ...
    def read(self, data: bytes | memoryview, /) -> int:
        """Returns the bytes used."""

    def is_done(self) -> bool: ...
    def faults(self) -> tuple[int, int]:
        """Times that ran backwards and were held, and zones that were not finished."""

    def export(self) -> list[tuple[int, ...]]:
        """Site, count, total, least, most, and the two halves of the sum of squares, high first."""

    def lengths(self) -> bytes | None:
        """Pairs of uint64: `site << 47 | length`, and its count. None if there were too many."""
