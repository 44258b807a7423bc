"""Samples the native stacks of running threads, a little work at a time."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from tickscope.sampler import _unwind
from tickscope.sampler.address_space import AddressSpace, Mapping
from tickscope.sampler.dwarf_helper import DwarfHelper
from tickscope.sampler.generated_code import Generated
from tickscope.sampler.images import Image
from tickscope.sampler.native_names import NativeNames, Runs
from tickscope.sampler.perf_events import NewMapping, PerfEvents, RawSample
from tickscope.sampler.perf_rings import remedy_for
from tickscope.sampler.symbol_rows import SymbolRows
from tickscope.store.writer import TraceWriter

# A sample's interrupt can cost the program 35 us in a virtual machine, whatever is copied.
USUAL_HZ, MOST_HZ = 250, 1000
LINES_WAIT_NS = 3 * 10**9  # after which a sample makes do with the names of functions

_TURN_SECONDS = 0.002
_BATCH_NS = 50_000_000  # a lone sample finds the caches cold
_FRAME_WORDS, _LARGEST_FRAME = 7, 1024
REGISTER_WORDS = _FRAME_WORDS - 1  # at the start of `interpreter_words`
_MOST_RAW = 2048
_LOOK_AGAIN_NS = 10**9
_LOSS = "samples show only Python frames, and not the C functions below them"


class NativeSample(NamedTuple):
    process_id: int
    tid: int
    time_ns: int  # on CLOCK_MONOTONIC
    runs: Runs
    is_whole: bool  # if not, the outermost runs are missing, and the first is cut short
    interpreter_words: bytes  # the registers and locals of the innermost evaluator, if any


@dataclass
class _Process:
    process_id: int
    space: AddressSpace
    names: NativeNames
    unwinder: _unwind.Unwinder = field(default_factory=_unwind.Unwinder)
    looked_ns: int = 0

    def forget_addresses(self) -> None:
        self.unwinder = _unwind.Unwinder()
        self.names.forget_addresses()


class _Unnamed(NamedTuple):
    time_ns: int
    process: _Process
    tid: int
    addresses: bytes
    is_whole: bool
    interpreter_words: bytes


def _words_of(depth: int | None, registers: bytes, stack: bytes) -> bytes:
    if depth is None:
        return b""
    frames = memoryview(registers).cast("Q")
    pointers, own = frames[::_FRAME_WORDS], frames[depth * _FRAME_WORDS :][1:_FRAME_WORDS]
    start, end = (
        pointers[min(each, len(pointers) - 1)] - pointers[0] for each in (depth, depth + 1)
    )
    local = stack[start:end][:_LARGEST_FRAME]
    return own.tobytes() + local[: len(local) // 8 * 8]


class NativeStacks:
    """It samples once in `period_ns` of a thread's CPU time, which may be less often than `hz`.

    All samples from before `settled_ns` have been taken.
    """

    def __init__(self, writer: TraceWriter, hz: float) -> None:
        self._writer = writer
        self.period_ns = round(1e9 / min(hz, max(USUAL_HZ, hz / 10), MOST_HZ))
        self.settled_ns = self._read_ns = 0
        self._events = PerfEvents(self.period_ns)
        self._dwarf, self._rows = DwarfHelper(), SymbolRows(writer)
        self._images: dict[tuple[str, int], Image] = {}
        self._processes: dict[int, _Process] = {}  # by pid
        self._raw: deque[tuple[RawSample | NewMapping, _Process]] = deque()
        self._unnamed: deque[_Unnamed] = deque()
        self._has_reported = False

    def watch(self, process_id: int, pid: int) -> None:
        if earlier := self._processes.get(pid):  # which has called exec
            self.forget(earlier.process_id)
        space = AddressSpace(pid, self._images)
        names = NativeNames(process_id, space, self._dwarf, self._rows)
        self._processes[pid] = _Process(process_id, space, names)
        try:
            self._events.start(pid)
            space.read_mappings()
        except (ProcessLookupError, FileNotFoundError):
            pass
        except OSError as error:
            if not self._has_reported:
                self._has_reported = True
                self._writer.report("no_native_stacks", 1, f"{_LOSS}: {remedy_for(error)}")

    def forget(self, process_id: int) -> None:
        """Its last samples still come out."""
        for pid in [pid for pid, each in self._processes.items() if each.process_id == process_id]:
            self._events.stop(pid)
            self._read()
            del self._processes[pid]

    def learn(self, generated: dict[int, list[Generated]]) -> None:
        """Takes out the functions of the processes that it watches."""
        for process in self._processes.values() if generated else ():
            if functions := generated.pop(process.process_id, None):
                for function in functions:
                    process.space.generated.add(function)
                process.forget_addresses()

    def forget_stacks(self) -> None:
        self._rows.forget_images()
        for process in self._processes.values():
            process.names.forget_stacks()

    def pending(self) -> bool:
        return bool(self._raw or self._unnamed)

    def take(self) -> list[NativeSample]:
        now_ns = time.monotonic_ns()
        if now_ns >= self._read_ns + min(self._events.room_ns() // 4, _BATCH_NS):
            self._read()
        samples = self._advance(now_ns - LINES_WAIT_NS) if self.pending() else []
        oldest = self._unnamed[0] if self._unnamed else self._raw[0][0] if self._raw else None
        self.settled_ns = oldest.time_ns if oldest else self._read_ns
        return samples

    def finish(self, seconds: float) -> list[NativeSample]:
        """The remaining samples. It waits this long for their lines."""
        deadline, samples = time.monotonic() + seconds, []
        for process in list(self._processes.values()):
            self.forget(process.process_id)
        self._events.close()
        while self.pending():
            samples += (more := self._advance(0 if time.monotonic() < deadline else 2**63))
            if not more and not self._raw:
                time.sleep(_TURN_SECONDS)
        self._dwarf.close()
        self.settled_ns = time.monotonic_ns()
        return samples

    def _read(self) -> None:
        lost, self._read_ns = self._events.lost, time.monotonic_ns()
        for record in self._events.read():
            process = self._processes.get(record.pid)
            if process and (len(self._raw) < _MOST_RAW or isinstance(record, NewMapping)):
                self._raw.append((record, process))
        if self._events.lost > lost:  # perhaps mappings too
            for process in self._processes.values():
                process.space.is_stale = True

    def _advance(self, overdue_ns: int) -> list[NativeSample]:
        self._unwind_some(time.monotonic() + _TURN_SECONDS)
        self._dwarf.exchange()
        samples, deadline = [], time.monotonic() + _TURN_SECONDS
        while self._unnamed:
            time_ns, process, tid, addresses, is_whole, words = self._unnamed[0]
            if not (runs := process.names.runs_of(addresses, may_wait=time_ns > overdue_ns)):
                break
            self._unnamed.popleft()
            samples.append(NativeSample(process.process_id, tid, time_ns, runs, is_whole, words))
            if time.monotonic() > deadline:
                break
        self._rows.hand_over()
        return samples

    def _unwind_some(self, deadline: float) -> None:
        while self._raw:
            record, process = self._raw.popleft()
            space = process.space
            if space.is_stale and space.read_mappings():
                process.forget_addresses()
            if isinstance(record, NewMapping):
                if space.add(Mapping(*record[2:])):
                    process.forget_addresses()
            else:
                self._unwind_one(record, process)
            if time.monotonic() > deadline:
                break

    def _unwind_one(self, record: RawSample, process: _Process) -> None:
        locate, names = process.space.locate, process.names
        addresses, is_whole, kept = process.unwinder.unwind(record.registers, record.stack, locate)
        if addresses:
            # So that the helper has the next questions while earlier samples wait.
            names.runs_of(addresses, may_wait=True)
            words = _words_of(names.innermost_evaluator(addresses), kept, record.stack)
            self._unnamed.append(
                _Unnamed(record.time_ns, process, record.tid, addresses, is_whole, words)
            )
        elif record.time_ns > process.looked_ns + _LOOK_AGAIN_NS:
            # The kernel does not announce all code, such as what mremap has moved.
            process.looked_ns, process.space.is_stale = record.time_ns, True
