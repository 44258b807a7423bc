"""Gives one id to each distinct call stack of a recording, whoever saw it."""

from collections.abc import Iterable

from tickscope.model.tables import FIRST_NATIVE_ID, StackFrame
from tickscope.store.writer import TraceWriter

_MOST_FRAMES = 1_000_000


class StackTable:
    def __init__(self, writer: TraceWriter) -> None:
        self._writer = writer
        rows = writer.definitions.rows["stack_frames"]
        self._ids: dict[StackFrame, int] = {
            row: key for key, row in rows.items() if key < FIRST_NATIVE_ID
        }
        self._next_id = max(self._ids.values(), default=0) + 1

    def child(self, frame: StackFrame) -> int:
        """Once the table is full, a new stack is cut to the part that is known."""
        if stack_id := self._ids.get(frame):
            return stack_id
        if len(self._ids) >= _MOST_FRAMES:
            self._writer.report("too_many_stacks")
            return frame.parent_id
        self._ids[frame] = stack_id = self._next_id
        self._next_id += 1
        self._writer.define("stack_frames", stack_id, frame)
        return stack_id

    def forget(self) -> None:
        """Call when the writer has forgotten frames."""
        rows = self._writer.definitions.rows["stack_frames"]
        self._ids = {frame: key for frame, key in self._ids.items() if key in rows}

    def extend(self, parent_id: int, frames: Iterable[StackFrame]) -> int:
        """The frames are outermost first, and their own parents are ignored."""
        for frame in frames:
            parent_id = self.child(StackFrame(parent_id, *frame[1:]))
        return parent_id
