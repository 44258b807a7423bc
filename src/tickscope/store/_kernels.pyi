from typing import Any, TypeAlias, final

from numpy.typing import NDArray

_Buffer: TypeAlias = bytes | NDArray[Any]

@final
class Nesting:
    """The open zones of all tracks."""

    def __new__(cls, open_zones: _Buffer, next_zone_id: int, /) -> Nesting: ...
    def apply(self, events: _Buffer, rows: _Buffer, /) -> int:
        """Write the zones that end to `rows`, and return their number."""

    def open_zones(self) -> bytes:
        """Each stack from the outside in, then the suspended zones."""

    def needed_by(self, events: _Buffer, /) -> bytes:
        """The open zones without which `events` could not be applied."""

    def next_zone_id(self) -> int: ...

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
