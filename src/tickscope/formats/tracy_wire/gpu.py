"""GPU contexts, their zones, and the timestamps that come later on the GPU's own clock."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from tickscope.formats.gpu_runs import GpuRuns, GpuZone
from tickscope.formats.tracy_terms import gpu_context_name
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.marks import Plots
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.formats.tracy_wire.protocols import decode

_LARGEST_FALL = 1 << 31  # of the ticks, short of a wrap
_LATEST_NS = 1 << 60


@dataclass
class _Zone:
    row: GpuZone
    gpu_start_ns: float | None = None


@dataclass
class _Context:
    track_id: int
    name: str
    owner: int  # the one thread that uses it, or 0
    ns_per_tick: float
    ticks: int  # these two were read at one moment
    time_ns: int
    runs: GpuRuns
    last_ticks: int = 0
    wrap: int = 0
    wrapped: int = 0
    stacks: dict[int, list[_Zone]] = field(default_factory=lambda: defaultdict(list))
    queries: dict[int, _Zone] = field(default_factory=dict)
    begins: dict[int, int] = field(default_factory=dict)  # the latest time of each query
    counters: dict[int, str] = field(default_factory=dict)

    def to_ns(self, ticks: int) -> float:
        if ticks < self.last_ticks - _LARGEST_FALL:
            self.wrap = self.wrap or 1 << self.last_ticks.bit_length()
            self.wrapped += self.wrap
        self.last_ticks = ticks
        return self.time_ns + (ticks + self.wrapped - self.ticks) * self.ns_per_tick


class Gpus(Handler):
    def __init__(self, peer: Peer, plots: Plots) -> None:
        super().__init__(peer)
        self._plots = plots
        self._contexts: dict[int, _Context] = {}

    def _find(self, number: int) -> _Context | None:
        if number not in self._contexts:
            self._peer.writer.report("bad_events", 1, "GPU events named no context")
        return self._contexts.get(number)

    @handles()
    def gpu_context(
        self, context: int, time: int, gpu: int, thread: int, real: float, type: int
    ) -> None:
        name = gpu_context_name(type, context)
        period = real if math.isfinite(real) else 0
        track_id = self._peer.new_track(name, "gpu")
        runs = GpuRuns(self._sink, by_thread=True)
        self._contexts[context] = _Context(track_id, name, thread, period, gpu, time, runs)

    @handles()
    def gpu_name(self, context: int, text: bytes) -> None:
        if found := self._find(context):
            found.name = decode(text)
            self._peer.threads.rename(found.track_id, found.name)

    @handles()
    def gpu_calibration(self, context: int, time: int, gpu: int, elapsed: int) -> None:
        if found := self._find(context):
            if gpu > found.ticks and elapsed > 0:
                found.ns_per_tick = elapsed / (gpu - found.ticks)
            found.ticks, found.time_ns = gpu, time

    @handles()
    def gpu_sync(self, context: int, time: int, gpu: int) -> None:
        if found := self._find(context):
            found.ticks, found.time_ns, found.last_ticks, found.wrapped = gpu, time, 0, 0

    @handles()
    def gpu_begin(
        self, context: int, time: int, thread: int, query: int, site_id: int, stack_id: int
    ) -> None:
        if found := self._find(context):
            tid = found.owner or thread
            stack, thread_id = found.stacks[tid], tid and self._peer.threads.on_thread(tid)
            row = (next(self._peer.destination.gpu_zone_ids), site_id, found.track_id, time)
            stack.append(_Zone(GpuZone(*row, 0, len(stack), thread_id, stack_id)))
            found.queries[query], found.begins[query] = stack[-1], time

    @handles()
    def gpu_end(self, context: int, time: int, thread: int, query: int) -> None:
        if (found := self._find(context)) and (stack := found.stacks[found.owner or thread]):
            found.queries[query] = zone = stack.pop()
            self._write(zone, time)
        elif found:
            self._peer.writer.report("unmatched_ends")

    def _write(self, zone: _Zone, end_ns: int) -> None:
        dur_ns = max(end_ns - zone.row.cpu_start_ns, 0)
        self._sink.row("gpu_zones", *zone.row._replace(cpu_dur_ns=dur_ns))

    @handles()
    def gpu_time(self, context: int, time: int, query: int) -> None:
        """A zone's first is its start, and its second its end."""
        if not (found := self._find(context)):
            return
        time_ns, zone = found.to_ns(time), found.queries.pop(query, None)
        if zone is None:
            return
        if zone.gpu_start_ns is None:
            zone.gpu_start_ns = time_ns
        elif 0 <= zone.gpu_start_ns < _LATEST_NS and time_ns < _LATEST_NS:
            found.runs.add(zone.row, int(zone.gpu_start_ns), int(time_ns))
        else:
            self._peer.writer.report("bad_times")

    @handles()
    def gpu_counter_name(self, context: int, id: int, text: bytes) -> None:
        if found := self._find(context):
            found.counters[id] = decode(text)

    @handles()
    def gpu_counter(self, context: int, id: int, query: int, real: float) -> None:
        if (found := self._find(context)) and query in found.begins:
            name = f"{found.name}: {found.counters.get(id, id)}"
            self._plots.add_point(name, found.begins[query], real)

    def finish(self, end_ns: int) -> None:
        for context in self._contexts.values():
            for zone in (zone for stack in context.stacks.values() for zone in stack):
                self._write(zone, end_ns)
