"""Call stacks that rows name before their frames are known."""

import itertools
from collections.abc import Sequence

from tickscope.model.tables import Site, StackFrame
from tickscope.store.writer import TraceWriter

# Each such stack gets an innermost frame of its own, numbered from here. A parent's id must be
# lower than its child's, so the outer frames, which stacks share, stay below.
FIRST_STACK_ID = 1 << 30
DEEPEST, _MOST_FRAMES = 10_000, 8_000_000
CUT_SHORT = f"call stacks were cut short, at {DEEPEST:,} deep or {_MOST_FRAMES:,} distinct frames"


class Stacks:
    def __init__(self, writer: TraceWriter, first_shared_id: int = 1) -> None:
        self._writer, self._unused_ids = writer, itertools.count(first_shared_id)
        self._shared: dict[StackFrame, int] = {}

    def forget(self) -> None:
        """Call when the writer has forgotten frames."""
        rows = self._writer.definitions.rows["stack_frames"]
        self._shared = {frame: key for frame, key in self._shared.items() if key in rows}

    def define_place(self, stack_id: int, site: Site) -> None:
        self.define(stack_id, [StackFrame(0, site.function or site.name, site.file, site.line)])

    def define(self, stack_id: int, frames: Sequence[StackFrame]) -> None:
        """The frames are innermost first."""
        parent_id = 0
        if len(frames) > (room := DEEPEST if len(self._shared) < _MOST_FRAMES else 1):
            self._writer.report("too_many_stacks", 1, CUT_SHORT)
        for frame in frames[room - 1 : 0 : -1]:
            linked = frame._replace(parent_id=parent_id)
            if not (parent_id := self._shared.get(linked, 0)):
                parent_id = self._shared[linked] = next(self._unused_ids)
                self._writer.define("stack_frames", parent_id, linked)
        if frames:
            self._writer.define_late(
                "stack_frames", stack_id, frames[0]._replace(parent_id=parent_id)
            )
