"""wgpu's timestamp queries: handing them out, and reading them back without waiting."""

from __future__ import annotations

import itertools
from collections import deque
from typing import Any

import wgpu
from wgpu.backends.wgpu_native._api import ffi, lib, libf

from tickscope.integrations import gpu
from tickscope.recorder import _native

MOST_QUERIES = 4096  # WebGPU's limit for one set
_BLOCK = 32  # queries, whose results fill the 256 bytes to which a resolve must be aligned

# Parsing a type takes cffi many milliseconds, which must not fall in a frame.
_MAP_INFO, _POINTER, _NUMBER = map(
    ffi.typeof, ("WGPUBufferMapCallbackInfo *", "void *", "uintptr_t")
)

_mapping: dict[int, _Readback] = {}
_numbers = itertools.count(1)


def _on_mapped(status: int, message: object, number: object, unused: object) -> None:
    """Any thread that polls the device or submits to it may call this."""
    if readback := _mapping.pop(int(ffi.cast(_NUMBER, number)), None):
        readback.done = (status == lib.WGPUMapAsyncStatus_Success, gpu.now())


_callback = ffi.callback("WGPUBufferMapCallback", _on_mapped)


def period_ns(device: Any) -> float:
    return float(libf.wgpuQueueGetTimestampPeriod(device.queue._internal))


class Batch:
    """The zones of one command encoder, each with the first of its two queries."""

    def __init__(self, free_blocks: deque[int]) -> None:
        self._free_blocks = free_blocks
        self.zones: list[gpu.Zone] = []
        self.queries: list[int] = []
        self.blocks: list[int] = []
        self.runs: list[gpu.Run] = []
        self.submitted: tuple[int, bool] | None = None  # when, and whether the queue was idle
        self.is_finished = False

    def add(self, zone: gpu.Zone) -> int | None:
        used = 2 * len(self.queries) % _BLOCK
        if not used:
            try:
                self.blocks.append(self._free_blocks.popleft())
            except IndexError:
                return None
        self.zones.append(zone)
        self.queries.append(self.blocks[-1] + used)
        return self.queries[-1]

    def release(self) -> None:
        blocks, self.blocks = self.blocks, []
        self._free_blocks.extend(blocks)

    def __del__(self) -> None:
        self.release()
        if self.is_finished and self.zones and not self.submitted:
            detail = "command buffers with GPU zones did not go through the profiler's submit()"
            _native.write_fact("problem", "lost_gpu_times", detail)


class _Readback:
    def __init__(self, device: Any, size: int) -> None:
        usage = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
        self._buffer = device.create_buffer(label="tickscope", size=size, usage=usage)
        self._size = size
        self.batches: list[Batch] = []
        self.done: tuple[bool, int] | None = None  # whether it is mapped, and since when

    def copy_from(self, encoder: Any, source: Any) -> None:
        encoder.copy_buffer_to_buffer(source, 0, self._buffer, 0, self._size)

    def begin_mapping(self) -> None:
        """`map_async` would make a submit of its own, and have a thread wait for the device."""
        self.done, _mapping[number := next(_numbers)] = None, self
        info = ffi.new(_MAP_INFO)
        info.mode, info.callback = lib.WGPUCallbackMode_AllowProcessEvents, _callback
        info.userdata1 = ffi.cast(_POINTER, number)
        libf.wgpuBufferMapAsync(
            self._buffer._internal, lib.WGPUMapMode_Read, 0, self._size, info[0]
        )

    def take_ticks(self) -> memoryview:
        start = libf.wgpuBufferGetConstMappedRange(self._buffer._internal, 0, self._size)
        data = bytes(ffi.buffer(start, self._size))
        libf.wgpuBufferUnmap(self._buffer._internal)
        return memoryview(data).cast("Q")


class Queries:
    def __init__(self, device: Any, context: gpu.Context, count: int, frames: int) -> None:
        self._device, self._context, count = device, context, -(-count // _BLOCK) * _BLOCK
        self.set = device.create_query_set(label="tickscope", type="timestamp", count=count)
        usage = wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC
        self._results = device.create_buffer(label="tickscope", size=8 * count, usage=usage)
        self.free_blocks = deque(range(0, count, _BLOCK))
        self._free = [_Readback(device, 8 * count) for _ in range(frames)]
        self._filling: _Readback | None = None  # this frame's
        self._under_way: deque[_Readback] = deque()
        self._unresolved: list[Batch] = []

    @property
    def are_all_read(self) -> bool:
        return not (self._unresolved or self._filling or self._under_way)

    def is_idle(self) -> bool:
        """As far as the profiler's own submissions go."""
        self._poll()
        return not (self._unresolved or self._filling) and all(it.done for it in self._under_way)

    def _poll(self) -> None:
        if self._under_way:
            libf.wgpuDevicePoll(self._device._internal, False, ffi.NULL)

    def submit(self, buffers: list[Any], batches: list[Batch]) -> int:
        """Our commands go along with the program's, since on some drivers a submit waits for the
        one before. With no buffer free, queries stay taken until later. Returns the moment."""
        batches, readback = (
            self._unresolved + batches,
            self._filling or next(iter(self._free), None),
        )
        if readback:
            buffers = [*buffers, self._resolving(batches, readback)]
        moment = gpu.now()
        self._device.queue.submit(buffers)
        self._unresolved = [] if readback else batches
        if readback:
            self._filling = self._filling or self._free.pop(0)
            readback.batches += batches
        return moment

    def _resolving(self, batches: list[Batch], readback: _Readback) -> Any:
        encoder = self._device.create_command_encoder(label="tickscope")
        for batch in batches:
            for number, first in enumerate(batch.blocks):
                # A driver may wait for ever for a query that was never written.
                count = min(2 * len(batch.queries) - number * _BLOCK, _BLOCK)
                encoder.resolve_query_set(self.set, first, count, self._results, 8 * first)
        readback.copy_from(encoder, self._results)
        return encoder.finish()

    def end_frame(self, *, is_last: bool) -> None:
        # With all queries taken, the program submits no more zones for ours to go along with.
        if self._unresolved and self._free and (is_last or not self.free_blocks):
            self.submit([], [])
        if readback := self._filling:
            readback.begin_mapping()
            self._filling = None
            self._under_way.append(readback)
            for batch in readback.batches:
                batch.release()

    def read(self) -> None:
        self._poll()
        while self._under_way and (done := self._under_way[0].done):
            readback, (is_mapped, done_at) = self._under_way.popleft(), done
            if not is_mapped:
                raise RuntimeError("wgpu could not map the buffer of timestamps")
            ticks = readback.take_ticks()
            self._calibrate(readback.batches, ticks, done_at)
            for batch in readback.batches:
                for run, query in zip(batch.runs, batch.queries, strict=False):  # a probe has none
                    run.resolve(ticks[query], ticks[query + 1])
            readback.batches = []
            self._free.append(readback)

    def _calibrate(self, batches: list[Batch], ticks: memoryview, done_at: int) -> None:
        """WebGPU cannot read the GPU's clock. But work starts at once if the queue is idle."""
        for batch in batches:
            moment, was_idle = batch.submitted or (0, False)
            if moment and ticks[batch.queries[0]] and (was_idle or batch is batches[-1]):
                self._context.observe(ticks[batch.queries[0]], moment, done_at, is_prompt=was_idle)
