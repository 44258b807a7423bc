from typing import final

@final
class Tree:
    def __new__(cls, track_id: int, roots: int, end_ns: int, /) -> Tree:
        """Zones that are not finished are abandoned at `end_ns`."""

    def read(self, data: bytes | memoryview, /) -> tuple[int, bytes, int, bytes]:
        """The bytes used, the events, the number of begins, and int64 pairs of begin and extra."""

    def is_done(self) -> bool: ...
    def faults(self) -> tuple[int, int]:
        """Times that ran backwards and were held, and zones that were not finished."""
