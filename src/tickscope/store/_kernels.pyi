from typing import Any, TypeAlias, final

from numpy.typing import NDArray

_Buffer: TypeAlias = bytes | NDArray[Any]

@final
class Nesting:
    """The open zones of all tracks."""

    def __new__(cls, open_zones: _Buffer, next_zone_id: int, /) -> Nesting: ...
    def apply(self, events: _Buffer, rows: _Buffer, slices: _Buffer, /) -> tuple[int, int]:
        """Write the zones and slices that end, and count them. An empty buffer gets none."""

    def open_zones(self) -> bytes:
        """Each stack from the outside in, then the suspended zones."""

    def needed_by(self, events: _Buffer, /) -> bytes:
        """The open zones without which `events` could not be applied."""

    def next_zone_id(self) -> int: ...

@final
class Outline:
    def __new__(
        cls,
        shift: int,
        cell_bits: int,
        *,
        start_ns: int = ...,
        end_ns: int = ...,
        only: _Buffer = ...,
        seals_first: bool = False,
        folds_outside: bool = False,
        last_lane: int = ...,
    ) -> Outline:
        """`seals_first` keeps each lane's first event apart.

        `folds_outside` makes one span of all before the range and one of all after it.
        """

    def add(self, slices: _Buffer, values: _Buffer = ..., /) -> None: ...
    def merge(self, spans: _Buffer, /) -> None: ...
    def export(self) -> bytes: ...
    def size(self) -> int: ...

@final
class CallPaths:
    def __new__(cls, most: int, /) -> CallPaths: ...
    def number(self, slices: _Buffer, /) -> bytes:
        """A uint32 for each slice; 0 once there are too many. Parents must follow children."""

    def export(self) -> bytes:
        """The parent and site of each path from number 1 on, as uint32."""

@final
class Tally:
    def add(self, rows: _Buffer, /) -> None: ...
    def merge(self, groups: _Buffer, bins: _Buffer, first_ns: int, last_ns: int, /) -> None:
        """Groups with a count of 0 are left out, with their bins."""

    def export(self) -> tuple[bytes, bytes, int, int]:
        """Groups; unsorted pairs of `group << 16 | bucket` and count; the first and last time."""

    def size(self) -> int:
        """A measure of the memory in use, in bins."""

def pack_numbers(numbers: NDArray[Any], /) -> bytes:
    """One byte for the width, then a plane for each byte of the values or their differences."""

def encode_events(events: _Buffer, /) -> tuple[list[bytes], bytes, bytes, int, int]:
    """The byte streams, the sites, the events that matter to `needed_by`, and the time range."""

def decode_events(
    streams: tuple[bytes, ...], sites: _Buffer, first_ns: int, events: _Buffer, /
) -> int: ...
