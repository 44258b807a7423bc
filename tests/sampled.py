"""Traces with made-up samples."""

import numpy as np
from builders import new_writer

from tickscope.model.tables import StackFrame

MS = 1_000_000
_COLUMNS = ("track_id", "time_ns", "weight_ns", "waiting", "stack_id")


class Sampled:
    """A frame is the fields of a StackFrame after its parent. Stacks are outermost first."""

    def __init__(self, path, **limits):
        self.path, self.writer, self.rows, self._ids = path, new_writer(path, **limits), [], {}

    def stack(self, frames):
        stack_id = 0
        for fields in frames:
            frame = StackFrame(stack_id, *fields)
            if frame not in self._ids:
                self._ids[frame] = len(self._ids) + 1
                self.writer.define("stack_frames", self._ids[frame], frame)
            stack_id = self._ids[frame]
        return stack_id

    def add(self, track_id, time_ns, frames, weight_ns=MS, *, waiting=False, count=1):
        starts = range(time_ns, time_ns + count * (weight_ns or 1), weight_ns or 1)
        rows = [(track_id, start, weight_ns, waiting, self.stack(frames)) for start in starts]
        self.rows += [(*row[:-1], frames) for row in rows]
        self.writer.add_rows("samples", dict(zip(_COLUMNS, np.array(rows).T, strict=True)))

    def close(self):
        self.writer.close(max(row[1] + row[2] for row in self.rows))
        return self.path
