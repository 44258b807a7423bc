"""GPU zones in Vulkan's command buffers, for the package `vulkan`."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tickscope.integrations import gpu
from tickscope.integrations._gpu_profiler import BaseProfiler, Block, limited
from tickscope.model.errors import MissingFeatureError, MissingLibraryError, OptionError
from tickscope.model.libraries import require

try:
    require("vulkan")
except OSError:
    raise MissingLibraryError(
        "this needs Vulkan's loader and a driver; on Debian, install libvulkan1 and "
        "mesa-vulkan-drivers",
        name="vulkan",
    ) from None

import vulkan as vk

from tickscope.integrations._vulkan_queries import Errand, Queries

__all__ = ["Profiler", "extensions"]

_CALIBRATION = ("VK_EXT_calibrated_timestamps", "VK_KHR_calibrated_timestamps")
_TIMESTAMP_INFO = 1000184000  # the package has none for the one, and a wrong one for the other
_FEW_SLOTS = "forget() command buffers that are freed, or raise the profiler's zones="
_FEW_ROOMS = "raise the profiler's submissions="
_UNWRITTEN = "GPU zones were in command buffers that did not run, or were recorded anew"


def extensions(physical_device: Any) -> list[str]:
    """Those to enable on the device."""
    offered = {
        each.extensionName
        for each in vk.vkEnumerateDeviceExtensionProperties(physical_device, None)
    }
    return [name for name in _CALIBRATION if name in offered][:1]


def _clock_reader(device: Any) -> Callable[[], int]:
    """It calls the driver directly, since the time that a reading takes is its error."""
    for name in (b"vkGetCalibratedTimestampsEXT", b"vkGetCalibratedTimestampsKHR"):
        if address := vk.lib.vkGetDeviceProcAddr(device, name):
            break
    else:
        raise MissingFeatureError(
            f"the device was made without the extension {_CALIBRATION[0]}; enable it, "
            "or give the profiler calibrated=False"
        )
    read = vk.ffi.cast("PFN_vkGetCalibratedTimestampsKHR", address)
    fields = {"sType": _TIMESTAMP_INFO, "timeDomain": vk.VK_TIME_DOMAIN_DEVICE_KHR}
    info = vk.ffi.new("VkCalibratedTimestampInfoKHR *", fields)
    ticks, deviation = vk.ffi.new("uint64_t *"), vk.ffi.new("uint64_t *")

    def read_ticks() -> int:
        if status := read(device, 1, info, ticks, deviation):
            raise RuntimeError(f"vkGetCalibratedTimestamps gave {status}")
        return int(ticks[0])

    return read_ticks


def _key(command_buffer: Any) -> int:
    return int(vk.ffi.cast("uintptr_t", command_buffer))


@dataclass
class _Recorded:
    """What one command buffer holds. Each zone has a slot of queries."""

    zones: list[gpu.Zone] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    depth: int = 0
    was_submitted: bool = False


class _Submission(NamedTuple):
    errand: Errand
    room: int | None
    runs: list[gpu.Run]
    slots: list[int]
    idle_at: int = 0  # when it was submitted, if all that the profiler knew of was done by then


class Profiler(BaseProfiler):
    """For one queue. Close it before the device is destroyed.

    Its command buffers may hold `zones` zones, and `submissions` may wait for their results.
    """

    def __init__(
        self,
        physical_device: Any,
        device: Any,
        queue: Any,
        family: int,
        name: str | None = None,
        *,
        zones: int = 1024,
        submissions: int = 32,
        calibrated: bool = True,
    ) -> None:
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical_device)
        if not 0 <= family < len(families):
            raise OptionError(f"the device has no queue family {family}")
        bits, flags = families[family].timestampValidBits, families[family].queueFlags
        if not bits or not flags & (vk.VK_QUEUE_GRAPHICS_BIT | vk.VK_QUEUE_COMPUTE_BIT):
            raise MissingFeatureError(
                f"queue family {family} cannot be timed; use a graphics or compute family "
                "whose timestampValidBits is above 0"
            )
        properties = vk.vkGetPhysicalDeviceProperties(physical_device)
        name = f"Vulkan: {properties.deviceName}" if name is None else name
        self._context = gpu.Context(name, period_ns=properties.limits.timestampPeriod, bits=bits)
        self._read_ticks = _clock_reader(device) if calibrated else None
        sizes = limited("zones", zones, 1 << 15), limited("submissions", submissions, 1024)
        self._queries = Queries(physical_device, device, queue, family, *sizes)
        self._queue, self._unreset = queue, list(self._queries.free_slots)
        self._recorded: dict[int, _Recorded] = {}
        self._under_way: deque[_Submission] = deque()
        super().__init__(keeps_device=False)

    def zone(
        self, command_buffer: Any, name: str, *, color: int | None = None
    ) -> AbstractContextManager[None]:
        """The commands that are recorded in this `with` block."""
        return Block(name, color, partial(self._begin, command_buffer))

    @contextmanager
    def submitting(self, *command_buffers: Any) -> Iterator[None]:
        """Goes around `vkQueueSubmit`. Name secondary command buffers too, if they have zones."""
        recorded = [each for each in map(self._recorded.get, map(_key, command_buffers)) if each]
        if not recorded or not self._is_usable:
            yield
            return
        self.collect()
        with self._lock:
            was_idle = not self._under_way
            if self._unreset:
                self._send(self._unreset, None, [], 0)
                self._unreset = []
        moment = gpu.now()
        yield
        with self._lock:
            zones, room = [zone for each in recorded for zone in each.zones], None
            if self._is_active and self._queries.free_rooms:
                room = self._queries.free_rooms.pop()
            for _ in zones if room is None and self._is_active else ():
                self._context.out_of_queries(_FEW_ROOMS)
            runs = [] if room is None else self._context.submit(zones, moment)
            slots = [slot for each in recorded for slot in each.slots]
            self._send(slots, room, runs, moment * was_idle)
            for each in recorded:
                each.was_submitted = True

    def forget(self, command_buffer: Any) -> None:
        """Take back the queries of one that is freed, or recorded anew without zones."""
        if self._is_usable:
            with self._lock:
                if recorded := self._recorded.pop(_key(command_buffer), None):
                    self._queries.free_slots += recorded.slots[::-1]

    def close(self) -> None:
        """Wait for the queue, and destroy the profiler's objects."""
        if self._is_closed or os.getpid() != self._pid:
            return
        with self._lock:
            try:
                vk.vkQueueWaitIdle(self._queue)
            except vk.VkError as error:
                self._fail(error)
            super().close()
            self._queries.destroy()

    def _send(self, slots: list[int], room: int | None, runs: list[gpu.Run], idle_at: int) -> None:
        try:
            errand = self._queries.send(slots, room)
        except vk.VkError as error:
            self._fail(error)
        else:
            self._under_way.append(_Submission(errand, room, runs, slots, idle_at))

    def _begin(
        self, command_buffer: Any, name: str, color: int | None, level: int
    ) -> Callable[[], None] | None:
        key = _key(command_buffer)
        if key in self._recorded and self._recorded[key].was_submitted:
            self.forget(command_buffer)
        if not self._is_active:
            return None
        with self._lock:
            if not self._queries.free_slots:
                self._context.out_of_queries(_FEW_SLOTS)
                return None
            recorded = self._recorded.setdefault(key, _Recorded())
            recorded.slots.append(slot := self._queries.free_slots.pop())
        zone = gpu.Zone(name, depth=recorded.depth, color=color, stacklevel=level)
        recorded.zones.append(zone)
        recorded.depth += 1
        self._queries.stamp(command_buffer, slot, is_end=False)

        def end() -> None:
            recorded.depth -= 1
            if not self._is_closed:
                self._queries.stamp(command_buffer, slot, is_end=True)
            zone.end()

        return end

    def _read(self, *, is_last: bool) -> bool:
        if self._read_ticks and self._context.wants_calibration():
            self._context.calibrate(self._read_ticks)
        while self._under_way and self._queries.is_done(self._under_way[0].errand):
            _, room, runs, slots, idle_at = self._under_way.popleft()
            if room is None:
                continue
            for run, slot in zip(runs, slots, strict=True):
                start, end = (self._queries.ticks(room, slot, is_end=it) for it in (False, True))
                if start is None or end is None:
                    run.lose(_UNWRITTEN)
                    continue
                if idle_at and not self._read_ticks and run is runs[0]:
                    self._context.observe(start, idle_at, gpu.now())
                run.resolve(start, end)
            self._queries.free_rooms.append(room)
        return not self._under_way
