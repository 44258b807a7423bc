"""Vulkan's timestamp queries, and the commands that read them back and reset them.

The queue itself copies results to mapped memory, since some drivers wait for the whole device in
`vkGetQueryPoolResults`. So no query has to be reset inside the program's render passes either.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import vulkan as vk

_RESULT = struct.Struct("QQ")  # ticks, and whether they were written
_FLAGS = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WITH_AVAILABILITY_BIT
_MESA = 0x10005
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT


def _stretches(slots: Iterable[int], width: int) -> Iterator[tuple[int, int]]:
    """The first query and the number of queries in each run of neighbouring slots."""
    first = count = 0
    for query in sorted(slots):
        if count and query != first + count:
            yield first, count
            count = 0
        first, count = first if count else query, count + width
    if count:
        yield first, count


class Errand:
    """A command buffer of our own, with its fence."""

    def __init__(self, device: Any, pool: Any) -> None:
        level = vk.VK_COMMAND_BUFFER_LEVEL_PRIMARY
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, level=level, commandBufferCount=1)
        self._buffers = vk.vkAllocateCommandBuffers(device, info)
        self.commands = self._buffers[0]
        self.fence = vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)
        self.submit_info = vk.VkSubmitInfo(pCommandBuffers=[self.commands])


class Queries:
    """A zone has a slot of queries. There is room for the results of `rooms` submissions."""

    def __init__(
        self, physical_device: Any, device: Any, queue: Any, family: int, zones: int, rooms: int
    ) -> None:
        # Mesa's software driver takes a timestamp only at the next, so each is written twice.
        # A real GPU is not told to wait for results, since one that is never written would hang it.
        # Mesa's driver for Apple's GPUs names the same vendor.
        found = vk.vkGetPhysicalDeviceProperties(physical_device)
        is_lazy = (found.vendorID, found.deviceType) == (_MESA, vk.VK_PHYSICAL_DEVICE_TYPE_CPU)
        self._repeats = 2 if is_lazy else 1
        self._flags = _FLAGS | vk.VK_QUERY_RESULT_WAIT_BIT * is_lazy
        self._width = 2 * self._repeats
        count = zones * self._width
        self._device, self._queue, self._room_bytes = device, queue, count * _RESULT.size
        kind = vk.VK_QUERY_TYPE_TIMESTAMP
        self._pool = vk.vkCreateQueryPool(
            device, vk.VkQueryPoolCreateInfo(queryType=kind, queryCount=count), None
        )
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        self._command_pool = vk.vkCreateCommandPool(
            device, vk.VkCommandPoolCreateInfo(flags=flags, queueFamilyIndex=family), None
        )
        self._make_buffer(physical_device, rooms * self._room_bytes)
        self._once = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._to_host = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
        )
        self._errands: list[Errand] = []
        self._idle: list[Errand] = []
        self.free_rooms = list(range(rooms))
        self.free_slots = list(range(0, count, self._width))[::-1]

    def _make_buffer(self, physical_device: Any, size: int) -> None:
        device, usage = self._device, vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        self._buffer = vk.vkCreateBuffer(
            device, vk.VkBufferCreateInfo(size=size, usage=usage), None
        )
        needs = vk.vkGetBufferMemoryRequirements(device, self._buffer)
        memory = vk.vkGetPhysicalDeviceMemoryProperties(physical_device)
        kind = next(  # every buffer may use one such
            index
            for index in range(memory.memoryTypeCount)
            if needs.memoryTypeBits >> index & 1
            and memory.memoryTypes[index].propertyFlags & _MAPPABLE == _MAPPABLE
        )
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        self._memory = vk.vkAllocateMemory(device, info, None)
        vk.vkBindBufferMemory(device, self._buffer, self._memory, 0)
        self._mapped = vk.vkMapMemory(device, self._memory, 0, size, 0)

    def stamp(self, command_buffer: Any, slot: int, *, is_end: bool) -> None:
        """Once all earlier commands are done, so that a zone does not include its wait for them."""
        stage, first = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, slot + is_end * self._repeats
        for query in range(first, first + self._repeats):
            vk.vkCmdWriteTimestamp(command_buffer, stage, self._pool, query)

    def send(self, slots: list[int], room: int | None) -> Errand:
        """Have the queue copy these queries to a room, if there is one, and then reset them."""
        if not self._idle:
            self._errands.append(Errand(self._device, self._command_pool))
            self._idle.append(self._errands[-1])
        errand = self._idle.pop()
        commands, transfer = errand.commands, vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        vk.vkBeginCommandBuffer(commands, self._once)
        if room is not None:
            everything, host = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
            vk.vkCmdPipelineBarrier(commands, everything, transfer, 0, 0, None, 0, None, 0, None)
            for first, count in _stretches(slots, self._width):
                goal = (self._buffer, room * self._room_bytes + first * _RESULT.size, _RESULT.size)
                vk.vkCmdCopyQueryPoolResults(commands, self._pool, first, count, *goal, self._flags)
            barriers = (1, [self._to_host], 0, None, 0, None)
            vk.vkCmdPipelineBarrier(commands, transfer, host, 0, *barriers)
        for first, count in _stretches(slots, self._width):
            vk.vkCmdResetQueryPool(commands, self._pool, first, count)
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(self._queue, 1, [errand.submit_info], errand.fence)
        return errand

    def is_done(self, errand: Errand) -> bool:
        """If so, it is taken back."""
        try:
            vk.vkGetFenceStatus(self._device, errand.fence)
        except vk.VkNotReady:
            return False
        vk.vkResetFences(self._device, 1, [errand.fence])
        self._idle.append(errand)
        return True

    def ticks(self, room: int, slot: int, *, is_end: bool) -> int | None:
        offset = room * self._room_bytes + (slot + is_end * self._repeats) * _RESULT.size
        ticks, is_written = _RESULT.unpack_from(self._mapped, offset)
        return int(ticks) if is_written else None

    def destroy(self) -> None:
        for errand in self._errands:
            vk.vkDestroyFence(self._device, errand.fence, None)
        vk.vkDestroyCommandPool(self._device, self._command_pool, None)
        vk.vkDestroyQueryPool(self._device, self._pool, None)
        vk.vkDestroyBuffer(self._device, self._buffer, None)
        vk.vkFreeMemory(self._device, self._memory, None)
