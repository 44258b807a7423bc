"""GPU zones for wgpu's command encoders and passes."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from tickscope.integrations import gpu
from tickscope.integrations._gpu_profiler import BaseProfiler, Block, limited
from tickscope.model.errors import MissingFeatureError
from tickscope.model.libraries import require
from tickscope.recorder import _native

require("wgpu")

from wgpu import GPURenderPassEncoder  # noqa: E402
from wgpu.backends.wgpu_native.extras import write_timestamp  # noqa: E402

from tickscope.integrations import _wgpu_queries as queries  # noqa: E402

__all__ = ["Encoder", "Pass", "Profiler", "features"]

_TIMESTAMPS = "timestamp-query"
_IN_ENCODERS, _IN_PASSES = "timestamp-query-inside-encoders", "timestamp-query-inside-passes"
_PROBES, _PROBE_SECONDS = 3, 0.1
_REMEDY = "call end_frame() more often, or raise the profiler's frames= or zones="


def features(adapter: Any) -> list[str]:
    """Those to give `request_device` as `required_features`."""
    if _TIMESTAMPS not in adapter.features:
        raise MissingFeatureError(
            f"{adapter.summary} lacks the feature {_TIMESTAMPS}; update its driver, or use another"
        )
    return [name for name in (_TIMESTAMPS, _IN_ENCODERS, _IN_PASSES) if name in adapter.features]


class Profiler(BaseProfiler):
    """Keeps the results of `frames` frames under way, each of up to `zones` zones."""

    def __init__(
        self, device: Any, name: str | None = None, *, frames: int = 4, zones: int = 2048
    ) -> None:
        if _TIMESTAMPS not in device.features:
            raise MissingFeatureError(
                f"the device was made without the feature {_TIMESTAMPS}; give request_device "
                "required_features=tickscope.integrations.wgpu.features(adapter)"
            )
        count = 2 * limited("zones", zones, queries.MOST_QUERIES // 2)
        name = f"wgpu: {device.adapter.info['device']}" if name is None else name
        self._device, self._context = device, gpu.Context(name, period_ns=queries.period_ns(device))
        self._queries = queries.Queries(device, self._context, count, limited("frames", frames, 64))
        # Mesa's software driver takes a timestamp only at the next, which may be after a dispatch.
        is_lazy = device.adapter.info["vendor"] == "llvmpipe"
        self._scratch = device.create_query_set(type="timestamp", count=1) if is_lazy else None
        self._finished: weakref.WeakKeyDictionary[Any, queries.Batch] = weakref.WeakKeyDictionary()
        super().__init__()
        self._probe()

    def create_command_encoder(self, *, label: str = "") -> Encoder:
        """With a label, the whole encoder is a zone."""
        return Encoder(self, self._device.create_command_encoder(label=label), label)

    def submit(self, command_buffers: Iterable[Any]) -> None:
        """In place of `device.queue.submit`."""
        buffers = list(command_buffers)
        if not self._is_usable or not any(each in self._finished for each in buffers):
            self._device.queue.submit(buffers)
            return
        with self._lock:
            batches = [self._finished[each] for each in buffers if each in self._finished]
            was_idle = self._queries.is_idle()
            moment = self._queries.submit(buffers, batches)
            for each in buffers:
                self._finished.pop(each, None)
            zones = [zone for batch in batches for zone in batch.zones]
            runs = iter(self._context.submit(zones, moment))
            for batch in batches:
                batch.submitted = (moment, was_idle and batch is batches[0])
                batch.runs = [next(runs) for _ in batch.zones]

    def end_frame(self) -> None:
        """Ask for this frame's timestamps, and take those of earlier ones. It never waits."""
        self.collect()

    def _probe(self) -> None:
        """A program's first submissions start late, and would give a poor idea of the clock."""
        for _ in range(_PROBES if self._is_active else 0):
            buffer = self.create_command_encoder(label="tickscope").finish()
            if batch := self._finished.pop(buffer, None):
                batch.submitted = (self._queries.submit([buffer], [batch]), True)
            if not self.finish(_PROBE_SECONDS):
                break

    def _read(self, *, is_last: bool) -> bool:
        self._queries.read()
        self._queries.end_frame(is_last=is_last)
        return self._queries.are_all_read


class _Commands:
    """All that is not about zones goes to wgpu's own object, which is `raw`."""

    def __init__(self, profiler: Profiler, raw: Any, batch: queries.Batch, depth: int) -> None:
        self.raw, self._profiler, self._batch, self._depth = raw, profiler, batch, depth
        self._open: list[tuple[gpu.Zone, int]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "raw"), name)

    def zone(self, name: str, *, color: int | None = None) -> AbstractContextManager[None]:
        """The commands that are recorded in this `with` block."""
        return Block(name, color, self._begin)

    def _reserve(self, name: str, color: int | None, level: int) -> tuple[gpu.Zone, int] | None:
        if not self._profiler._accepts_zone():
            return None
        depth = self._depth + len(self._open)
        zone = gpu.Zone(name, depth=depth, color=color, stacklevel=level + 1)
        if (query := self._batch.add(zone)) is None:
            self._profiler._context.out_of_queries(_REMEDY)
            return None
        return zone, query

    def _begin(self, name: str, color: int | None, level: int) -> Callable[[], None] | None:
        if (begun := self._reserve(name, color, level + 1)) is None:
            return None
        self._open.append(begun)
        self._stamp(begun[1])
        return partial(self._end, begun)

    def _end(self, begun: tuple[gpu.Zone, int]) -> None:
        if begun in self._open:
            self._open.remove(begun)
            self._stamp(begun[1] + 1)
            begun[0].end()

    def _end_all(self) -> None:
        while self._open:
            self._end(self._open[-1])

    def _stamp(self, query: int) -> None:
        self._write(self._profiler._queries.set, query)
        if self._profiler._scratch and not isinstance(self.raw, GPURenderPassEncoder):
            self._write(self._profiler._scratch, 0)

    def _write(self, query_set: Any, query: int) -> None:
        write_timestamp(self.raw, query_set, query)


class Encoder(_Commands):
    """A `GPUCommandEncoder` whose passes are zones, named by their labels."""

    def __init__(self, profiler: Profiler, raw: Any, label: str) -> None:
        super().__init__(profiler, raw, queries.Batch(profiler._queries.free_blocks), 0)
        self._has_stamps = _IN_ENCODERS in profiler._device.features
        if label:
            self._begin(label, None, 3)

    def begin_compute_pass(self, **descriptor: Any) -> Pass:
        return self._begin_pass(self.raw.begin_compute_pass, "compute pass", descriptor)

    def begin_render_pass(self, **descriptor: Any) -> Pass:
        return self._begin_pass(self.raw.begin_render_pass, "render pass", descriptor)

    def finish(self, **descriptor: Any) -> Any:
        self._end_all()
        buffer, batch = self.raw.finish(**descriptor), self._batch
        self._batch, batch.is_finished = queries.Batch(self._profiler._queries.free_blocks), True
        if batch.zones:
            self._profiler._finished[buffer] = batch
        return buffer

    def _begin_pass(self, begin: Callable[..., Any], kind: str, descriptor: dict[str, Any]) -> Pass:
        name, depth = descriptor.get("label") or kind, self._depth + len(self._open) + 1
        if self._has_stamps or self._profiler._scratch or descriptor.get("timestamp_writes"):
            end = self._begin(name, None, 3)
            return Pass(self, begin(**descriptor), depth, end)
        if (begun := self._reserve(name, None, 3)) is None:
            return Pass(self, begin(**descriptor), depth, None)
        zone, query = begun
        descriptor["timestamp_writes"] = {
            "query_set": self._profiler._queries.set,
            "beginning_of_pass_write_index": query,
            "end_of_pass_write_index": query + 1,
        }
        try:
            return Pass(self, begin(**descriptor), depth, zone.end)
        except Exception:  # the encoder may go on, and a query must not stay unwritten
            self._stamp(query)
            self._stamp(query + 1)
            raise

    def _write(self, query_set: Any, query: int) -> None:
        if self._has_stamps:
            super()._write(query_set, query)
        else:
            writes = {"query_set": query_set, "end_of_pass_write_index": query}
            self.raw.begin_compute_pass(timestamp_writes=writes).end()


class Pass(_Commands):
    """A `GPUComputePassEncoder` or `GPURenderPassEncoder`."""

    def __init__(
        self, encoder: Encoder, raw: Any, depth: int, end_zone: Callable[[], None] | None
    ) -> None:
        super().__init__(encoder._profiler, raw, encoder._batch, depth)
        self._end_zone = end_zone

    def end(self) -> None:
        self._end_all()
        self.raw.end()
        end_zone, self._end_zone = self._end_zone, None
        self._batch = queries.Batch(self._profiler._queries.free_blocks)
        if end_zone:
            end_zone()

    def _begin(self, name: str, color: int | None, level: int) -> Callable[[], None] | None:
        if _IN_PASSES in self._profiler._device.features:
            return super()._begin(name, color, level + 1)
        detail = f"zones inside passes were left out; they need the device feature {_IN_PASSES}"
        _native.write_fact("problem", "gpu_failed", detail)
        return None
