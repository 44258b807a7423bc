"""wgpu, Vulkan and OpenCL, on whatever driver there is: in CI, lavapipe and PoCL."""

import glob
from collections import Counter
from statistics import median

import pytest
from gpus import check_example, named
from support import EXAMPLES, need, need_module

pytestmark = pytest.mark.once


def need_driver(module):
    need_module(module)
    if module == "pyopencl":
        need(glob.glob("/etc/OpenCL/vendors/*"), "an OpenCL driver, such as pocl-opencl-icd")
    else:
        drivers = glob.glob("/usr/share/vulkan/icd.d/*") + glob.glob("/etc/vulkan/icd.d/*")
        need(drivers, "a Vulkan driver, such as mesa-vulkan-drivers")


def setting_of(example, loop):
    """What an example does before its loop."""
    return (EXAMPLES / example).read_text().partition(loop)[0]


def timed(recorded):
    return Counter(row["name"] for row in recorded.rows("gpu_zones") if row["dur_ns"] is not None)


def test_wgpu_example(work):
    need_driver("wgpu")
    recorded = work.example("gpu_wgpu.py")
    check_example(recorded, "gpu_wgpu.py", "submit")
    depths = {row["name"]: row["depth"] for row in recorded.rows("gpu_zones")}
    assert [depths[name] for name in ("simulate", "large job", "scene", "background")] == [
        1,
        2,
        1,
        2,
    ]
    assert all(row["file"].endswith("gpu_wgpu.py") for row in recorded.rows("gpu_zones"))


def test_vulkan_example(work):
    need_driver("vulkan")
    check_example(work.example("gpu_vulkan.py"), "gpu_vulkan.py", "submit")


def test_opencl_example(work):
    need_driver("pyopencl")
    recorded = work.example("gpu_opencl.py")
    check_example(recorded, "gpu_opencl.py", "enqueue")
    assert timed(recorded)["upload"] == timed(recorded)["download"] == 12


def test_wgpu_never_waits_and_counts_what_it_cannot_time(work):
    need_driver("wgpu")
    recorded = work.run(
        setting_of("gpu_wgpu.py", "for _ in range(12)")
        + """
def dispatch(encoder, label, times=1):
    job = encoder.begin_compute_pass(label=label)
    job.set_pipeline(stir); job.set_bind_group(0, bindings)
    for _ in range(times): job.dispatch_workgroups(GROUPS)
    job.end()
    return encoder.finish()

gpu.submit([dispatch(gpu.create_command_encoder(), "long", 80)])
gpu.end_frame(); gpu.end_frame()
assert not gpu.finish(0), "the program was held up until the GPU was done"
gpu.finish(60)

small = Profiler(device, "small", zones=16, frames=1)
small.finish(60)
encoder = small.create_command_encoder()
for _ in range(20):
    with encoder.zone("many"): pass
held = encoder.finish()
small.end_frame()  # a command buffer may wait for a later frame
small.submit([held]); small.finish(60)
for _ in range(12):
    small.submit([dispatch(small.create_command_encoder(), "unawaited")]); small.end_frame()
small.finish(60)
small.create_command_encoder(label="dropped")
device.queue.submit([dispatch(small.create_command_encoder(), "past the profiler")])
small.submit([dispatch(small.create_command_encoder(), "again")]); small.close()
small.submit([dispatch(small.create_command_encoder(), "closed")])

try: Profiler(adapter.request_device_sync())
except ts.TickscopeError as error: print(error)

device = adapter.request_device_sync(required_features=["timestamp-query"])
with Profiler(device, "plain") as plain:
    encoder = plain.create_command_encoder(label="plain encoder")
    job = encoder.begin_compute_pass()
    with job.zone("inside"): pass
    job.end(); plain.submit([encoder.finish()])
""",
        problems=None,
    )
    unawaited = timed(recorded)["unawaited"]
    assert recorded.problems == {
        "no_gpu_queries": 16 - unawaited,
        "lost_gpu_times": 1,
        "gpu_failed": 1,
    }
    expected = {"long": 1, "many": 16, "again": 1, "plain encoder": 1, "compute pass": 1}
    assert timed(recorded) == expected | {"unawaited": unawaited}
    assert "required_features=" in recorded.process.stdout


def test_wgpu_with_a_destroyed_device_and_with_no_recording(work):
    need_driver("wgpu")
    work.python(
        setting_of("gpu_wgpu.py", "with ts.zone(")
        + """
def frame(name):
    encoder = gpu.create_command_encoder(label=name)
    with encoder.zone("inner"): encoder.begin_compute_pass().end()
    gpu.submit([encoder.finish()])
frame("unrecorded"); gpu.end_frame()
def main():
    local = Profiler(device)
    local.submit([local.create_command_encoder(label="local").finish()])
with ts.record("out.tick"):
    frame("recorded"); main()
    try:
        with (doomed := gpu.create_command_encoder()).zone("doomed"):
            unended = doomed.begin_compute_pass()
            raise KeyError
    except KeyError: pass
    if not os.fork():
        gpu.end_frame(); gpu.close(); os._exit(0)
    assert os.wait()[1] == 0
with ts.record("lost.tick"):
    frame("lost"); device.destroy()
"""
    )
    assert timed(work.read()) == {"recorded": 1, "inner": 1, "compute pass": 1, "local": 1}
    assert work.read("lost.tick").problems["lost_gpu_times"] == 3


def test_vulkan_resubmits_never_waits_and_counts(work):
    need_driver("vulkan")
    recorded = work.run(
        setting_of("gpu_vulkan.py", "with Profiler(")
        + """
def record(gpu, *names, flags=0, before=lambda: None):
    vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo(flags=flags))
    before()
    for name in names:
        with gpu.zone(commands, name): vk.vkCmdFillBuffer(commands, buffer, 0, SIZE, 1)
    vk.vkEndCommandBuffer(commands)
def submit(gpu):
    with gpu.submitting(commands):
        vk.vkQueueSubmit(queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], None)

with Profiler(physical_device, device, queue, FAMILY, zones=2, submissions=3) as gpu:
    record(gpu, "reused")
    for _ in range(5): submit(gpu); vk.vkQueueWaitIdle(queue)
    record(gpu, "a", "b", "no query"); submit(gpu); vk.vkQueueWaitIdle(queue); gpu.finish(60)

    # The queue can get nowhere until the event is set, so any wait for it would never end.
    event, host = vk.vkCreateEvent(device, vk.VkEventCreateInfo(), None), vk.VK_PIPELINE_STAGE_HOST_BIT
    wait = lambda: vk.vkCmdWaitEvents(commands, 1, [event], host, vk.VK_PIPELINE_STAGE_TRANSFER_BIT, 0, None, 0, None, 0, None)
    record(gpu, "held", flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, before=wait)
    for _ in range(5): submit(gpu); gpu.collect()
    assert not gpu.finish(0)
    vk.vkSetEvent(device, event)

with Profiler(physical_device, device, queue, FAMILY, calibrated=False) as gpu:
    record(gpu, "uncalibrated"); submit(gpu)

plain = vk.vkCreateDevice(physical_device, vk.VkDeviceCreateInfo(pQueueCreateInfos=queues), None)
try: Profiler(physical_device, plain, vk.vkGetDeviceQueue(plain, FAMILY, 0), FAMILY)
except ts.TickscopeError as error: print(error)
""",
        problems=None,
    )
    assert recorded.problems == {"no_gpu_queries": 3}
    assert timed(recorded) == {"reused": 5, "a": 1, "b": 1, "held": 3, "uncalibrated": 1}
    reused = named(recorded, "reused")
    assert len({row["submit_ns"] for row in reused}) == 5
    assert median(row["dur_ns"] for row in reused) > 20_000  # 16 MB at under 800 GB/s
    assert "VK_EXT_calibrated_timestamps" in recorded.process.stdout


def test_opencl_never_waits_and_counts(work):
    need_driver("pyopencl")
    recorded = work.run(
        setting_of("gpu_opencl.py", "with ts.zone(")
        + """
values = np.ones(1 << 20, np.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)
with ts.zone("blocking"): gpu.add(cl.enqueue_copy(queue, buffer, values))
gpu.finish(60)

small, gate = Profiler(queue, "small", zones=3), cl.UserEvent(context)
events = [
    small.add(cl.enqueue_copy(queue, buffer, values, is_blocking=False, wait_for=[gate]), "held")
    for _ in range(5)
]
assert not small.finish(0)
gate.set_status(cl.command_execution_status.COMPLETE)
queue.finish()

other = cl.CommandQueue(context)
for mistake in (lambda: Profiler(other), lambda: gpu.add(cl.enqueue_marker(other)), lambda: gpu.add(None)):
    try: mistake()
    except (ts.TickscopeError, TypeError) as error: print(error)
""",
        problems=None,
    )
    assert recorded.problems == {"no_gpu_queries": 2}
    assert timed(recorded) == {"write_buffer": 1, "held": 3}
    # It is told of only when it is over, yet dates from when it was enqueued.
    (write,), call = named(recorded, "write_buffer"), recorded.zone("blocking")
    assert call["start_ns"] - 1_000_000 < write["submit_ns"] < write["start_ns"]
    said = recorded.process.stdout.splitlines()
    assert ["PROFILING_ENABLE" in said[0], "another queue" in said[1], "Event" in said[2]] == [
        True
    ] * 3


@pytest.mark.parametrize(
    ("module", "library"), [("wgpu", "wgpu"), ("vulkan", "vulkan"), ("opencl", "pyopencl")]
)
def test_a_missing_library_is_named(work, module, library):
    source = f"sys.modules[{library!r}] = None\nimport tickscope.integrations.{module}"
    assert f"pip install {library}\n" in work.python(source, status=1).stderr
