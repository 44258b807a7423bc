"""Traces with made-up samples."""

import numpy as np
from builders import new_writer

from tickscope.model.tables import Site, StackFrame
from tickscope.store import zone_layout
from tickscope.store.columns import Texts
from tickscope.store.sources import Source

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


APP = "/app/game.py"
SOURCE = """def main():
    while True:
        update()
        draw()
        time.sleep(0.01)
def update():
    collide()
def collide():
    near = broad_phase()
    return sum(hit(a, b) for a, b in near)  # planted
def draw():
    numpy.dot(points, camera)
"""
COLLIDE = [("main", APP, 3), ("update", APP, 7)]
DOT = ("dgemm <b>", None, None, "/venv/site-packages/numpy/blas.so", 4096)


def game(path, frames=20):
    """Track 1 has frames of 50 ms: 30 in the zone `update`, 10 drawing and 10 asleep. It crashes.

    Track 2 only runs, and track 3 only waits.
    """
    trace = Sampled(path)
    writer = trace.writer
    writer.define("sites", 1, Site("zone", "update", "update", APP, 6))
    writer.define("sites", 2, Site("message", "", level="fatal"))
    writer.add_source(Source(APP, SOURCE))
    for start in range(0, frames * 50 * MS, 50 * MS):
        events = [(start, 0, 1, zone_layout.BEGIN + 1), (start + 30 * MS, 0, 1, zone_layout.END)]
        writer.add_zone_events(np.array(events, zone_layout.EVENT))
        trace.add(1, start, [*COLLIDE, ("collide", APP, 9)], count=5)
        trace.add(1, start + 5 * MS, [*COLLIDE, ("collide", APP, 10)], count=25)
        trace.add(1, start + 30 * MS, [("main", APP, 4), ("draw", APP, 12), DOT], count=10)
        trace.add(1, start + 40 * MS, [("main", APP, 5)], 10 * MS, waiting=True)
        trace.add(2, start, [("=worker", "/app/worker.py", 8)], count=5)
        idle = [("serve", "/app/net.py", 2), ("select", "/usr/lib/python3.11/selectors.py", 468)]
        trace.add(3, start, idle, 50 * MS, waiting=True)
        writer.flush()
    crash = [2, 1, frames * 50 * MS, trace.stack([("main", APP, 4), ("draw", APP, 12), DOT])]
    columns = zip(("site_id", "track_id", "time_ns", "stack_id"), np.c_[crash], strict=True)
    writer.add_rows("messages", {**dict(columns), "text": Texts.of(["SIGSEGV in <i>draw"])})
    writer.report("process_killed")
    return trace.close()
