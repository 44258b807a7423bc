"""GPU zones on CUDA streams, and device memory, for PyTorch and CuPy."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from tickscope.integrations import gpu
from tickscope.integrations._cuda_libraries import Cupy, Library, Torch
from tickscope.integrations._gpu_profiler import BaseProfiler, Block, limited
from tickscope.model.errors import OptionError
from tickscope.recorder import _native

__all__ = ["Profiler"]

_LIBRARIES: dict[str, Callable[[], Library]] = {"torch": Torch, "cupy": Cupy}
_REMEDY = "synchronize more often, or raise the profiler's zones="
_MEMORY_SHARE = 0.02  # of the time, for looking at PyTorch's allocator


@dataclass
class _Stream:
    context: gpu.Context
    depth: int = 0
    begun: deque[_Begin] = field(default_factory=deque)
    closed: deque[tuple[gpu.Run, _Begin, Any]] = field(default_factory=deque)


@dataclass
class _Begin:
    event: Any
    ticks: int | None = None


class _Device:
    """CUDA has no clock to read, only the time between events, as a float of 24 bits.

    So the clock here is a chain of probes, and each event is measured from the latest.
    """

    def __init__(self, library: Library, number: int) -> None:
        self._library, self._number = library, number
        self._side_stream = library.side_stream(number)
        self.streams: dict[int, _Stream] = {}
        self._spare: list[Any] = []
        self._anchor: tuple[Any, int] | None = None
        self._probe: tuple[Any, int] | None = None

    def stream(self, handle: int) -> _Stream:
        if handle not in self.streams:
            title = f"stream {len(self.streams.keys() - {0}) + 1}" if handle else "default stream"
            name = f"cuda:{self._number} {title} ({self._library.device_name(self._number)})"
            self.streams[handle] = _Stream(gpu.Context(name))
        return self.streams[handle]

    def record(self, stream: Any) -> Any:
        return self._library.record(
            self._number, stream, self._spare.pop() if self._spare else None
        )

    def read(self) -> int:
        """Returns the number of zones that are done."""
        self._calibrate()
        if self._probe or not self._anchor:
            return 0
        count, is_done = 0, self._library.is_done
        for stream in self.streams.values():
            while stream.begun and is_done(stream.begun[0].event):
                begin = stream.begun.popleft()
                begin.ticks = self._take_ticks(begin.event)
            while stream.closed:
                run, begin, event = stream.closed[0]
                if begin.ticks is None or not is_done(event):
                    break
                run.resolve(begin.ticks, self._take_ticks(event))
                stream.closed.popleft()
                count += 1
        return count

    def _ticks(self, event: Any) -> int:
        anchor, ticks = self._anchor or (event, 0)
        return ticks + round(self._library.elapsed_ms(anchor, event) * 1e6)

    def _take_ticks(self, event: Any) -> int:
        self._spare.append(event)
        return self._ticks(event)

    def _calibrate(self) -> None:
        """A probe goes to a stream that is idle, so it runs at once however busy the others are."""
        # All are asked, so that they are due together.
        if not self._probe and sum(s.context.wants_calibration() for s in self.streams.values()):
            before = gpu.now()
            self._probe = (self.record(self._side_stream), before)
        if self._probe and self._library.is_done(self._probe[0]):
            after, (event, before) = gpu.now(), self._probe
            ticks = self._ticks(event)
            for stream in self.streams.values():
                stream.context.observe(ticks, before, after)
            self._anchor, self._probe = (event, ticks), None


class Profiler(BaseProfiler):
    """For all devices and streams. Up to `zones` zones may wait for their results."""

    def __init__(
        self, library: Literal["torch", "cupy"], *, memory: bool = False, zones: int = 4096
    ) -> None:
        if library not in _LIBRARIES:
            raise OptionError(f"the library must be 'torch' or 'cupy', not {library!r}")
        self._most, self._library = limited("zones", zones, 1 << 16), _LIBRARIES[library]()
        self._devices: dict[int, _Device] = {}
        self._waiting, self._has_memory, self._memory_due = 0, memory, 0.0
        if memory:
            self._library.follow_memory(True)
        super().__init__()

    def zone(
        self, name: str, stream: Any = None, *, color: int | None = None
    ) -> AbstractContextManager[None]:
        """The work that this `with` block gives a stream, by default the current one."""
        if self._library.is_compiling():
            return nullcontext()
        return Block(name, color, partial(self._begin, stream))

    def close(self) -> None:
        super().close()
        self._library.follow_memory(False)

    def _begin(
        self, given: Any, name: str, color: int | None, level: int
    ) -> Callable[[], None] | None:
        if not self._accepts_zone():
            return None
        with self._lock:
            try:
                raw = self._library.current_stream() if given is None else given
                if self._library.is_capturing(raw):
                    detail = "zones were left out because their stream was capturing a CUDA graph"
                    _native.write_fact("problem", "gpu_failed", detail)
                    return None
                number, handle = self._library.identify(raw)
                if number not in self._devices:
                    self._devices[number] = _Device(self._library, number)
                device = self._devices[number]
                stream = device.stream(handle)
                self.collect()
                if self._waiting >= self._most:
                    stream.context.out_of_queries(_REMEDY)
                    return None
                zone = gpu.Zone(name, depth=stream.depth, color=color, stacklevel=level)
                moment, begin = gpu.now(), _Begin(device.record(raw))
            except Exception as error:
                self._fail(error)
                return None
            (run,) = stream.context.submit([zone], moment)
            stream.begun.append(begin)
            stream.depth += 1
            self._waiting += 1

        def end() -> None:
            if not self._is_usable:
                return
            with self._lock:
                stream.depth -= 1
                zone.end()
                try:
                    if self._library.is_capturing(raw):
                        self._waiting -= 1
                        run.lose("GPU zones ended while their stream was capturing a CUDA graph")
                    else:
                        stream.closed.append((run, begin, device.record(raw)))
                except Exception as error:
                    self._fail(error)

        return end

    def _read(self, *, is_last: bool) -> bool:
        if self._library.is_capturing(self._library.current_stream()):
            return True
        self._waiting -= sum(device.read() for device in self._devices.values())
        streams = (each for device in self._devices.values() for each in device.streams.values())
        is_done = not any(stream.closed for stream in streams)
        began = time.monotonic()
        if (
            self._has_memory
            and self._is_active
            and (began >= self._memory_due or (is_last and is_done))
        ):
            try:
                self._library.look_at_memory()
            except RuntimeError as error:  # only PyTorch's own allocator can tell
                self._has_memory, detail = False, f"device memory is not recorded: {error}"
                _native.write_fact("problem", "gpu_failed", detail)
            self._memory_due = began + (time.monotonic() - began) / _MEMORY_SHARE
        return is_done
