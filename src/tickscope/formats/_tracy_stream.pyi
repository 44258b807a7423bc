from collections.abc import Sequence
from typing import Protocol, final

class _Listener(Protocol):
    """Each gives an id above 0, and is asked once. Keys are signed."""

    def on_thread(self, tid: int, /) -> int: ...
    def on_fiber(self, key: int, /) -> int: ...
    def on_location(self, key: int, /) -> int: ...
    def on_inline_location(self, payload: bytes, /) -> int: ...
    def on_stack(self, addresses: bytes, named_frames: bytes, /) -> int: ...

@final
class Decoder:
    def __new__(cls, is_guest: bool, start_ticks: int, /) -> Decoder: ...
    def follow(self, rules: bytes, /) -> None: ...
    def read(
        self, frame: bytes, knots: Sequence[int], next_zone_id: int, listener: _Listener, /
    ) -> None:
        """`knots` is a buffer. Raises ValueError at damage, and keeps what came before it."""

    def abandon(self, time_ns: int, next_zone_id: int, listener: _Listener, /) -> int:
        """End the open zones, and count them."""

    def progress(self) -> tuple[int, int, int, int]:
        """The zone events held, the next zone's id, the latest time, and the last event's."""

    def take_events(self) -> bytes | memoryview: ...
    def take_rows(self) -> list[tuple[int, bytes, bytes]]:
        """Each group that has any, with its cells and its text."""

    def take_repairs(self) -> dict[str, int]: ...
