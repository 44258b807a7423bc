"""Zones and device memory on an NVIDIA GPU: tickscope run --view examples/gpu_cuda.py [cupy]"""

import sys

import tickscope as ts
from tickscope.integrations.cuda import Profiler

SHAPE = (2048, 2048)

if sys.argv[1:] == ["cupy"]:
    gpu = Profiler("cupy", memory=True)
    import cupy

    matrix = cupy.ones(SHAPE, "float32")
else:
    gpu = Profiler("torch", memory=True)
    import torch

    matrix = torch.ones(SHAPE, device="cuda")

for _ in range(12):
    with ts.zone("launch"), gpu.zone("frame"):
        with gpu.zone("small job"):
            products = [matrix @ matrix for _ in range(4)]
        with gpu.zone("large job"):
            products = [matrix @ matrix for _ in range(16)]
    with ts.zone("wait"):
        float(products[-1][0, 0])
    ts.frame()
