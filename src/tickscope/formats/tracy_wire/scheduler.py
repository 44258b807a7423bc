"""Samples, context switches, and which thread ran a fiber when."""

import numpy as np

from tickscope.formats.fibers import Fibers
from tickscope.formats.off_cpu import STATE_AFTER
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.formats.tracy_wire.protocols import SPLITS_SAMPLES, decode
from tickscope.formats.tracy_wire.questions import UNKNOWN
from tickscope.formats.tracy_wire.symbols import Symbols
from tickscope.model.tables import HARDWARE_EVENTS
from tickscope.model.thread_states import NO_REASON, READY
from tickscope.store.columns import Array, each_distinct

_UNTIMED = -(2**63)


class Samples(Handler):
    def __init__(self, peer: Peer, symbols: Symbols) -> None:
        super().__init__(peer)
        self._symbols, self._welcome = symbols, peer.link.welcome

    @handles("sample", "wait_sample", in_bulk=True)
    def add(self, kind: Array, time: Array, thread: Array, stack_id: Array) -> None:
        is_kept, stack_id = np.ones(len(time), bool), stack_id.copy()
        if self._welcome.flags & SPLITS_SAMPLES:  # the kernel's part comes first, by itself
            for place in np.flatnonzero((np.diff(time) == 0) & (np.diff(thread) == 0)).tolist():
                stack_id[place + 1] = self._symbols.joined(*stack_id[place : place + 2].tolist())
                is_kept[place] = False
        self._sink.columns(
            "samples",
            track_id=each_distinct(thread[is_kept], self._peer.threads.on_thread),
            time_ns=time[is_kept],
            weight_ns=(kind[is_kept] == 0) * max(self._welcome.sampling_period_ns, 0),
            waiting=kind[is_kept],
            stack_id=stack_id[is_kept],
        )

    @handles(*HARDWARE_EVENTS, in_bulk=True)
    def count(self, kind: Array, time: Array, address: Array) -> None:
        process_id = self._peer.process_id
        self._sink.columns(
            "hardware_samples", process_id=process_id, time_ns=time, address=address, event=kind
        )
        for each in np.unique(address).tolist():
            self._symbols.resolve(each)


class Switches(Handler):
    """They cover the whole machine. Thread 0 is idleness."""

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._tracks = peer.writer.definitions.rows["tracks"]
        # The track, start, delay and `from_cpu`, by CPU.
        self._running: dict[int, tuple[int, int, int, int]] = {}
        self._left: dict[int, tuple[int, int, int]] = {}  # when, which CPU and how, by track
        self._woken: dict[int, int] = {}
        self._fibers: dict[int, tuple[int, int, int]] = {}  # track, start and host, by thread
        self._lives = Fibers(self._sink)
        self._asked: set[int] = set()

    @handles()
    def wakeup(self, time: int, thread: int) -> None:
        if self._peer.destination.takes_switches and time != _UNTIMED:
            self._woken.setdefault(thread, max(time, 0))

    @handles()
    def switch(self, time: int, old: int, thread: int, cpu: int, reason: int, state: int) -> None:
        if not self._peer.destination.takes_switches or time == _UNTIMED:
            return
        time = max(time, 0)
        self._end_slice(cpu, time, reason, state)
        self._woken.pop(old, None)
        if not thread:
            return
        if thread not in self._asked:
            self._asked.add(thread)
            self._questions.ask("external_name", thread)
        ready_ns = max(time - self._woken.pop(thread, time), 0)
        track_id = self._peer.threads.any_thread(thread)
        before = self._left.get(track_id, (0, cpu, 0))[1]
        self._end_absence(track_id, time - ready_ns, time)
        self._running[cpu] = (track_id, time, ready_ns, 0 if before == cpu else before + 1)

    def _end_slice(self, cpu: int, end_ns: int, reason: int, state: int) -> None:
        track_id, start_ns, ready_ns, from_cpu = self._running.pop(cpu, (0, end_ns, 0, 0))
        self._left[track_id] = (end_ns, cpu, state)
        if end_ns > start_ns:
            row = (track_id, start_ns, end_ns - start_ns, ready_ns, reason, state, 0, from_cpu)
            self._sink.row("cpu_slices", cpu, *row)

    def _end_absence(self, track_id: int, woken_ns: int, end_ns: int) -> None:
        if not track_id or self._tracks[track_id].kind == "external":
            return
        left_ns, _, ending = self._left.get(track_id, (woken_ns, 0, 0))
        woken_ns = max(woken_ns, left_ns)
        if woken_ns > left_ns and ending in STATE_AFTER:
            self._sink.row("off_cpu", track_id, left_ns, woken_ns - left_ns, STATE_AFTER[ending])
        if end_ns > woken_ns:
            self._sink.row("off_cpu", track_id, woken_ns, end_ns - woken_ns, READY)

    @handles("fiber_enter", "fiber_leave")
    def change_fiber(self, kind: str, time: int, thread: int, track_id: int) -> None:
        if thread in self._fibers:
            fiber_id, start_ns, host_id = self._fibers.pop(thread)
            self._lives.add_turn(fiber_id, host_id, start_ns, max(time - start_ns, 0))
        if kind == "fiber_enter":
            self._fibers[thread] = (track_id, time, self._peer.threads.on_thread(thread))

    def finish(self, end_ns: int) -> None:
        for cpu in list(self._running):
            self._end_slice(cpu, end_ns, NO_REASON, 0)
        for track_id in self._left:
            self._end_absence(track_id, end_ns, end_ns)
        for thread in list(self._fibers):
            self.change_fiber("fiber_leave", end_ns, thread, 0)
        self._lives.finish()


class Externals(Handler):
    """Whose threads those of the context switches are."""

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._thread_names: dict[int, str] = {}

    @handles()
    def thread_owner(self, thread: int, pid: int) -> None:
        if pid == self._peer.link.welcome.pid and thread in self._peer.program.tracks:
            self._peer.threads.on_thread(thread)

    @handles()
    def external_thread(self, key: int, text: bytes) -> None:
        self._thread_names[key] = decode(text)

    @handles()
    def external_process(self, key: int, text: bytes) -> None:
        self._questions.count_answer()
        name, track_id = self._thread_names.pop(key, UNKNOWN), self._peer.program.tracks.get(key)
        if track_id and self._peer.writer.definitions.rows["tracks"][track_id].kind == "external":
            thread = f"thread {key}" if name == UNKNOWN else name
            self._peer.threads.rename(track_id, f"{decode(text)}: {thread}")
