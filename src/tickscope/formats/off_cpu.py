"""What Tracy's slices imply of the time between them."""

import numpy as np

from tickscope.formats.sink import Sink
from tickscope.model.thread_states import BLOCKED, ENDINGS, PREEMPTED, READY, UNKNOWN
from tickscope.store.columns import Array

# By how the slice before has ended.
STATE_AFTER = {
    code: state
    for name, state in (("preempted", PREEMPTED), ("blocked", BLOCKED))
    for code in ENDINGS[name]
}


class ThreadSlices:
    """Writes the slices of one thread, which come in order, and the stretches between them."""

    def __init__(self, sink: Sink, track_id: int) -> None:
        self._sink, self._track_id = sink, track_id
        self._end_ns, self._cpu, self._state = 0, -1, UNKNOWN

    def add(self, switches: Array, lengths: Array) -> None:
        if not len(switches):
            return
        starts, cpus = switches["start"], switches["cpu"].astype(np.int64)
        ready = np.clip(starts - switches["wake"], 0, starts)
        states = np.full(len(starts), UNKNOWN)
        for code, state in STATE_AFTER.items():
            states[switches["state"] == code] = state
        cpus_before = np.append(self._cpu, cpus[:-1])
        self._sink.columns(
            "cpu_slices",
            cpu=cpus,
            track_id=self._track_id,
            start_ns=starts,
            dur_ns=lengths,
            ready_ns=ready,
            reason=switches["reason"],
            state=switches["state"],
            from_cpu=np.where(cpus_before == cpus, 0, cpus_before + 1),
        )
        ends = starts + lengths
        left = np.append(self._end_ns, ends[:-1])
        woken = np.maximum(starts - ready, left)
        self._write(left, woken, np.append(self._state, states[:-1]))
        self._write(woken, starts, np.full(len(starts), READY))
        self._end_ns, self._cpu, self._state = int(ends[-1]), int(cpus[-1]), int(states[-1])

    def finish(self, end_ns: int) -> None:
        self._write(*np.array([[self._end_ns], [end_ns], [self._state]]))

    def _write(self, starts: Array, ends: Array, states: Array) -> None:
        kept = (ends > starts) & (states != UNKNOWN)
        self._sink.columns(
            "off_cpu",
            track_id=self._track_id,
            start_ns=starts[kept],
            dur_ns=(ends - starts)[kept],
            state=states[kept],
        )
