"""Kernels and transfers with pyopencl: tickscope run --view examples/gpu_opencl.py"""

import numpy as np
import pyopencl as cl

import tickscope as ts
from tickscope.integrations.opencl import Profiler

SOURCE = """
kernel void stir(global float *values, int steps) {
    float value = values[get_global_id(0)];
    for (int step = 0; step < steps; step++) value = sqrt(value + 2);
    values[get_global_id(0)] = value;
}
"""
STEPS = 100

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
gpu = Profiler(queue)

with ts.zone("compile kernel"):
    stir = cl.Program(context, SOURCE).build().stir

values = np.ones(1 << 14, np.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)

for _ in range(12):
    with ts.zone("enqueue"), gpu.zone("frame"):
        upload = gpu.add(cl.enqueue_copy(queue, buffer, values, is_blocking=False), "upload")
        gpu.add(stir(queue, values.shape, None, buffer, np.int32(STEPS)), "small job")
        gpu.add(stir(queue, values.shape, None, buffer, np.int32(4 * STEPS)), "large job")
        download = gpu.add(cl.enqueue_copy(queue, values, buffer, is_blocking=False), "download")
    with ts.zone("wait"):
        download.wait()
    ts.frame()
