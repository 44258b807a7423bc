from typing import Any, Protocol, final

from numpy.typing import NDArray

class _Guide(Protocol):
    def own_thread(self, track_id: int, /) -> int:
        """Asked once. With 0, the track borrows a shared thread for each outermost zone."""

    def locate(self, site_id: int, /) -> tuple[bytes, int, bytes]:
        """Asked once: what precedes each begin, its key or 0, and what follows it."""

    def annotate(self, zone_id: int, moment: int, /) -> bytes:
        """What precedes a begin (0), which must stage a stack; a pause (1); or the end (2)."""

@final
class Encoder:
    def __new__(
        cls, forms: bytes, thread_event: int, first_shared: int, shared_count: int, /
    ) -> Encoder:
        """`forms` is int64 id, width and bias, for three widths of each kind in the source."""

    def encode(
        self, events: NDArray[Any], guide: _Guide, annotated: dict[int, Any], newest: int, /
    ) -> tuple[int, bytes]:
        """The number of events used, and what they became. `newest` is the highest annotated id."""

    def number_from(self, zone_id: int, /) -> bool:
        """Sets the id of the next begin. True if it was that already."""

    def open_zones(self) -> bytes:
        """Events with ids and no times: an abandon for each that runs, a resume for the others."""
