from typing import Any, Protocol, final

from numpy.typing import NDArray

LOCK_GROUP: int

class _Listener(Protocol):
    def on_stream(self, stream: int, process: int, os_thread: int, /) -> tuple[int, list[int]]:
        """The stream's track id, and the zones that an earlier collector left open on it."""

    def on_site(self, site: int, process: int, fields: list[Any], /) -> None: ...
    def on_fact(self, process: int, track_id: int, time_ns: int, fields: list[Any], /) -> None: ...
    def on_pixels(
        self,
        process: int,
        track_id: int,
        time_ns: int,
        shape: tuple[int, int, int, int],
        offset: int,
        piece: bytes,
        /,
    ) -> None:
        """A piece of an image. Its shape is width, height, flipped, and its lag in frames."""

    def on_lane(self, thread_id: int, name: bytes | None, /) -> int:
        """A new track for a thread's tasks, or with a name for one fiber."""

    def on_late_guest(self, track_id: int, /) -> int:
        """A track beside this one."""

    def on_guest_zone(self, serial: int, zone_id: int, track_id: int, /) -> None:
        """The answer to a guest's event that asks for a zone's id."""

@final
class FlowStarts:
    def __new__(cls, remembered: int, /) -> FlowStarts:
        """It keeps at least this many starts, and at most twice as many."""

    def pair(
        self, ends: NDArray[Any], rows: NDArray[Any], is_unpaired: NDArray[Any], /
    ) -> tuple[int, int]:
        """Returns the number of rows that it filled, and of all the starts it has forgotten."""

@final
class Heaps:
    def pair(
        self, marks: NDArray[Any], processes: NDArray[Any], next_id: int, columns: NDArray[Any], /
    ) -> tuple[int, int, int, int]:
        """Fill the columns of `allocations` and then of `frees`, each as long as `marks`.

        `weight` only says whether the row is tracked. Returns the numbers of allocations, frees,
        double allocations and unmatched frees.
        """

    def inherit(self, process: int, site_id: int, address: int, id: int, stack_id: int, /) -> None:
        """An allocation that is in the trace already."""

    def take_pool(self, process: int, /) -> tuple[int, bytes] | None:
        """Forget one of the process's pools. Returns its site, and what was live in it."""

@final
class Drain:
    def __new__(cls, arena: int, listener: _Listener, min_duration_ns: int, /) -> Drain: ...
    def read(self, words: int, settled_ns: int, /) -> tuple[bool, int]:
        """Read about this many words. No event before `settled_ns` is still to be published.

        Returns whether nothing is left, and the earliest time that an unread event may have.
        """

    def retire(self, process: int, time_ns: int, forced: bool, /) -> int | None:
        """End a process's open zones and return when; None if it has unread events."""

    def discover(self) -> None:
        """Tell the listener of new streams now, rather than at the next read."""

    def hold(self, process: int, horizon_ns: int, /) -> None:
        """Its guests' events before that time have all been added. 0 ends the hold."""

    def add_guests(self, process: int, events: NDArray[Any], /) -> None: ...
    def count_events(self) -> int: ...
    def take_events(self) -> bytes | memoryview: ...
    def take_gil_waits(self) -> bytes: ...
    def take_marks(self, group: int, /) -> tuple[bytes | memoryview, bytes]: ...
    def take_tasks(self) -> tuple[tuple[bytes, bytes], bytes, bytes]:
        """Rows of tasks that have ended, with their names; of turns; and of flows."""

    def take_occupants(self) -> tuple[bytes, bytes]:
        """A row of tasks for each lane that has changed hands, with the number 0 if it is empty."""

    def take_repairs(self) -> dict[str, int]: ...
    def plan_release(self) -> tuple[bytes, bytes]:
        """Where the streams go on, and the blocks that were read. `release` must come next."""

    def release(self, progress: int, moves: bytes, blocks: bytes, /) -> None:
        """Carry out a plan. The events of its blocks must be in the file.

        `progress` is kept in the arena's field `release`. Its low half counts the blocks done.
        """

    def held_blocks(self) -> int: ...
    def bind_site(self, site: int, site_id: int, is_automatic: bool, /) -> None: ...
    def unbind_sites(self, sites: NDArray[Any], /) -> None:
        """They are sorted, and of type uint32."""

    def forget_track(self, track_id: int, /) -> list[int] | None:
        """Returns the tracks of its lanes, or None if it has a stream or a task is on one."""

    def zone_names(self) -> bytes:
        """What streams call the open zones."""

    def inherit(self, next_zone_id: int, zone_names: bytes, /) -> None:
        """Take up the streams of a collector that died."""

    def add_knot(self, ticks: int, ns: int, scale: int, /) -> None: ...
    def now_ns(self) -> int: ...
    def read_clocks(self) -> tuple[int, int]:
        """Ticks and CLOCK_MONOTONIC, at one moment."""

def read_client_clocks(is_raw: bool, /) -> tuple[int, int]:
    """The same of a clock that Tracy's clients read."""
