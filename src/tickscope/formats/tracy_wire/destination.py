"""What all the Tracy clients of one trace share: its writer, and the ids that are still free."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from tickscope.formats.sink import Sink
from tickscope.formats.stacks import FIRST_STACK_ID, Stacks
from tickscope.model.tables import FIRST_NATIVE_ID
from tickscope.store.writer import TraceWriter

_MOST_SOURCE_BYTES = 64 << 20


@dataclass
class Program:
    """What outlasts a connection, since an on-demand client may have several."""

    process_id: int
    python_tracks: Mapping[int, int] = field(default_factory=dict)  # both by thread id
    tracks: dict[int, int] = field(default_factory=dict)
    frame_counts: Counter[int] = field(default_factory=Counter)  # by site id
    notes: set[tuple[str, str]] = field(default_factory=set)
    is_nameless: Callable[[int], bool] = lambda tid: False  # though among `python_tracks`
    refresh_python_tracks: Callable[[], None] = lambda: None


class Destination:
    def __init__(
        self, writer: TraceWriter, *, is_guest: bool = False, keeps_sources: bool = True
    ) -> None:
        """A guest shares the trace with recorded Python, whose collector says when to save."""
        rows, first_id = writer.definitions.rows, FIRST_NATIVE_ID if is_guest else 1
        self.is_guest, self.takes_switches = is_guest, True

        def unused(table: str, least: int = first_id) -> Iterator[int]:
            return itertools.count(max(least, max(rows[table], default=0) + 1))

        self.writer, self.sink = writer, Sink(writer, next(unused("sites")), saves=not is_guest)
        self.process_ids, self.track_ids = unused("processes"), unused("tracks")
        self.section_ids = unused("sections")
        self.stack_ids = unused("stack_frames", FIRST_STACK_ID)
        shared = [key for key in rows["stack_frames"] if key < FIRST_STACK_ID]
        self.stacks = Stacks(writer, max([first_id - 1, *shared]) + 1)
        # No table says which of these an earlier collector took. But it began in a shorter file.
        first_row = is_guest * FIRST_NATIVE_ID * min(writer.size, 1 << 34)
        self.allocation_ids, self.gpu_zone_ids = (itertools.count(first_row) for _ in "ag")
        self.next_zone_id = 0
        self.source_paths: set[str] = set()
        self.room_for_sources = _MOST_SOURCE_BYTES * keeps_sources
