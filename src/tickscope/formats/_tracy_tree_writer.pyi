from typing import Any, final

from numpy.typing import NDArray

@final
class Forest:
    def prepend(self, stays: NDArray[Any], /) -> int:
        """They are in end order, and precede all given so far. Returns the bytes held."""

    def finish(self) -> tuple[int, int]:
        """Counts the zones with children, and the open ones that had to be given an end."""

    def take(self) -> list[tuple[int, bytes, int, int]]:
        """Thread, the bytes that go before those last taken, and its roots and zones so far."""
