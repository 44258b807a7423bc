"""GPU zones from pyopencl's events."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tickscope.integrations import gpu
from tickscope.integrations._gpu_profiler import BaseProfiler, Block, limited
from tickscope.model.errors import MissingFeatureError, OptionError
from tickscope.model.libraries import require

require("pyopencl")

import pyopencl as cl  # noqa: E402

__all__ = ["Profiler"]

_Event = TypeVar("_Event")
_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
_REMEDY = "wait for the queue more often, or raise the profiler's zones="


class _Pending(NamedTuple):
    run: gpu.Run
    first: Any  # the marker before a block; None for a single command
    last: Any


def _is_over(event: Any) -> bool:
    return bool(event.command_execution_status <= cl.command_execution_status.COMPLETE)


class Profiler(BaseProfiler):
    """For one command queue. Up to `zones` zones may wait for their results."""

    def __init__(self, queue: Any, name: str | None = None, *, zones: int = 4096) -> None:
        if not queue.properties & _PROFILING:
            raise MissingFeatureError(
                "the queue does not time its commands; make it with "
                "properties=pyopencl.command_queue_properties.PROFILING_ENABLE"
            )
        self._queue, self._most = queue, limited("zones", zones, 1 << 16)
        self._context = gpu.Context(f"OpenCL: {queue.device.name}" if name is None else name)
        self._side_queue = cl.CommandQueue(queue.context, queue.device, _PROFILING)
        self._pending: deque[_Pending] = deque()
        self._probes: list[tuple[Any, int, int]] = []
        self._depth = 0
        super().__init__()

    def add(self, event: _Event, name: str | None = None, *, color: int | None = None) -> _Event:
        """Make a zone of the command behind an event, and return the event."""
        if not isinstance(event, cl.Event):
            raise TypeError(f"add takes a pyopencl.Event, not {type(event).__name__}")
        if event.command_queue != self._queue:
            raise OptionError("the event is of another queue; give each queue its own profiler")
        gpu.check("" if name is None else name, color)
        if self._accepts_zone():
            if name is None:
                name = cl.command_type.to_string(event.command_type, "command %d").lower()
            with self._lock:
                if self._has_room():
                    zone = gpu.Zone(name, depth=self._depth, color=color, stacklevel=2)
                    zone.end()
                    self._pending.append(_Pending(self._context.submit([zone])[0], None, event))
        return event

    def zone(self, name: str, *, color: int | None = None) -> AbstractContextManager[None]:
        """The commands that are enqueued in this `with` block."""
        return Block(name, color, self._begin)

    def _has_room(self) -> bool:
        self.collect()
        if len(self._pending) + self._depth >= self._most:
            self._context.out_of_queries(_REMEDY)
            return False
        return self._is_usable

    def _mark(self) -> Any:
        try:
            return cl.enqueue_marker(self._queue)
        except cl.Error as error:
            self._fail(error)
            return None

    def _begin(self, name: str, color: int | None, level: int) -> Callable[[], None] | None:
        if not self._accepts_zone():
            return None
        with self._lock:
            if not self._has_room():
                return None
            zone = gpu.Zone(name, depth=self._depth, color=color, stacklevel=level)
            (run,) = self._context.submit([zone])
            self._depth += 1
            return partial(self._end, zone, run, self._mark())

    def _end(self, zone: gpu.Zone, run: gpu.Run, first: Any) -> None:
        if self._is_usable:
            with self._lock:
                self._depth -= 1
                self._pending.append(_Pending(run, first, self._mark()))
                zone.end()

    def _calibrate(self) -> None:
        """Few drivers can read their clock, but each stamps a command as it is enqueued."""
        if not self._probes and self._context.wants_calibration():
            for _ in range(3):  # the first is slow, and any may be preempted
                before = gpu.now()
                self._probes.append((cl.enqueue_marker(self._side_queue), before, gpu.now()))
            self._side_queue.flush()
        while self._probes and _is_over(self._probes[0][0]):
            probe, before, after = self._probes.pop(0)
            self._context.observe(probe.profile.queued, before, after)

    def _read(self, *, is_last: bool) -> bool:
        if is_last and self._pending:
            self._queue.flush()
        self._calibrate()
        # Results wait for the probes, so that a recording's first have a clock to go by.
        while self._pending and not self._probes and _is_over(self._pending[0].last):
            run, first, last = self._pending.popleft()
            try:
                if first is None:
                    run.resolve(last.profile.start, last.profile.end, queued=last.profile.queued)
                else:
                    run.resolve(first.profile.end, last.profile.end)
            except cl.Error:
                run.lose("OpenCL commands failed, or their driver did not time them")
        return not self._pending
