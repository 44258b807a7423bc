"""Zones in a Vulkan command buffer: tickscope run --view examples/gpu_vulkan.py"""

import vulkan as vk

import tickscope as ts
from tickscope.integrations.vulkan import Profiler, extensions

SIZE, FAMILY = 16 << 20, 0

application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 1, 0))
instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
physical_device = vk.vkEnumeratePhysicalDevices(instance)[0]
queues = [vk.VkDeviceQueueCreateInfo(queueFamilyIndex=FAMILY, pQueuePriorities=[1.0])]
device_info = vk.VkDeviceCreateInfo(
    pQueueCreateInfos=queues, ppEnabledExtensionNames=extensions(physical_device)
)
device = vk.vkCreateDevice(physical_device, device_info, None)
queue = vk.vkGetDeviceQueue(device, FAMILY, 0)

buffer_info = vk.VkBufferCreateInfo(size=SIZE, usage=vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT)
buffer = vk.vkCreateBuffer(device, buffer_info, None)
needs = vk.vkGetBufferMemoryRequirements(device, buffer)
kind = next(index for index in range(32) if needs.memoryTypeBits >> index & 1)
memory_info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
memory = vk.vkAllocateMemory(device, memory_info, None)
vk.vkBindBufferMemory(device, buffer, memory, 0)

reusable = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
pool_info = vk.VkCommandPoolCreateInfo(flags=reusable, queueFamilyIndex=FAMILY)
pool = vk.vkCreateCommandPool(device, pool_info, None)
commands_info = vk.VkCommandBufferAllocateInfo(
    commandPool=pool, level=vk.VK_COMMAND_BUFFER_LEVEL_PRIMARY, commandBufferCount=1
)
(commands,) = vk.vkAllocateCommandBuffers(device, commands_info)
fence = vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)


def fill(times: int) -> None:
    stage, write = vk.VK_PIPELINE_STAGE_TRANSFER_BIT, vk.VK_ACCESS_TRANSFER_WRITE_BIT
    barrier = vk.VkMemoryBarrier(srcAccessMask=write, dstAccessMask=write)
    for value in range(times):
        vk.vkCmdFillBuffer(commands, buffer, 0, SIZE, value + 1)
        vk.vkCmdPipelineBarrier(commands, stage, stage, 0, 1, [barrier], 0, None, 0, None)


with Profiler(physical_device, device, queue, FAMILY) as gpu:
    for _ in range(12):
        with ts.zone("record"):
            vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
            with gpu.zone(commands, "frame"):
                with gpu.zone(commands, "small job"):
                    fill(1)
                with gpu.zone(commands, "large job"):
                    fill(4)
            vk.vkEndCommandBuffer(commands)
        with ts.zone("submit"), gpu.submitting(commands):
            vk.vkQueueSubmit(queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], fence)
        with ts.zone("wait"):
            vk.vkWaitForFences(device, 1, [fence], True, 2**64 - 1)
            vk.vkResetFences(device, 1, [fence])
        ts.frame()

vk.vkDestroyFence(device, fence, None)
vk.vkDestroyCommandPool(device, pool, None)
vk.vkDestroyBuffer(device, buffer, None)
vk.vkFreeMemory(device, memory, None)
vk.vkDestroyDevice(device, None)
vk.vkDestroyInstance(instance, None)
