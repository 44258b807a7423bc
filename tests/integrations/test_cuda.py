"""CUDA zones: on a real GPU where there is one, and else against a model of its events."""

import importlib.util
import os

import pytest
from gpus import MS, check_example, named, near


@pytest.mark.once
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_example_on_a_real_gpu(work, library):
    if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        pytest.skip("needs an NVIDIA GPU")
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs the package {library}")
    probe = f"from tickscope.integrations.cuda import Profiler\ntry: Profiler({library!r})\n"
    if reason := work.python(probe + "except ts.TickscopeError as error: print(error)").stdout:
        pytest.skip(reason.strip())
    recorded = work.example("gpu_cuda.py", arguments=[library])
    check_example(recorded, "gpu_cuda.py", "launch")
    sizes = [row["size"] for row in recorded.rows("allocations") if library in row["pool"]]
    assert 4 * 2048 * 2048 in sizes


# Streams run their work in order, on a clock that is 0.1% fast. As with CUDA, a time between
# events is a float32, an event that is not done has none, and a capture forbids queries.
MODEL = """
import contextlib, struct, types
from types import SimpleNamespace as Space
MS = 1_000_000
class Stream:
    count, device_id, device, capturing = 0, 0, Space(index=0), False
    def __init__(self, device=None, priority=0, non_blocking=False):
        self.ptr = self.cuda_stream = Stream.count
        Stream.count, self.free_at = Stream.count + 1, 0
    def launch(self, ns): self.free_at = max(self.free_at, _now[0]) + ns
    def record(self, event=None):
        assert not self.capturing
        event = event or Event(True)
        event.at = max(self.free_at, _now[0])
        return event
    def is_capturing(self): return self.capturing
class Event:
    def __init__(self, enable_timing=False): assert enable_timing
    def record(self, stream): stream.record(self)
    def query(self):
        assert not current[-1].capturing
        return self.at <= _now[0]
    done = property(query)
    def elapsed_time(self, other):
        assert self.done and other.done
        return struct.unpack("f", struct.pack("f", (other.at - self.at) * 1.001 / MS))[0]
current, hooks, live = [Stream()], [], {}
@contextlib.contextmanager
def using(stream):
    current.append(stream); yield; current.pop()
class MemoryHook:
    def __enter__(self): hooks.append(self); return self
    def __exit__(self, *_): hooks.remove(self)
def malloc(address, size):
    live[address] = size
    for hook in hooks: hook.malloc_postprocess(device_id=0, size=size, mem_size=size, mem_ptr=address, pmem_id=1)
def free(address):
    size = live.pop(address)
    for hook in hooks: hook.free_preprocess(device_id=0, mem_size=size, mem_ptr=address, pmem_id=1)
def snapshot():
    gap = {"size": 512, "state": "inactive"}
    return [{"device": 0, "address": address - 512, "blocks": [gap, {"size": size, "state": "active_allocated"}]} for address, size in live.items()]
sys.modules["torch"] = Space(compiler=Space(is_compiling=lambda: False), cuda=Space(
    is_available=lambda: True, current_stream=lambda: current[-1], get_device_name=lambda device: "Model",
    Stream=Stream, Event=Event, stream=using, memory_snapshot=snapshot,
    is_current_stream_capturing=lambda: current[-1].capturing))
sys.modules["cupy"] = Space(cuda=Space(
    runtime=Space(getDeviceCount=lambda: 1, getDevice=lambda: 0, getDeviceProperties=lambda device: {"name": b"Model"}),
    get_current_stream=lambda: current[-1], Stream=Stream, get_elapsed_time=Event.elapsed_time,
    Device=lambda device: contextlib.nullcontext(), MemoryHook=MemoryHook))
import time
time.monotonic = lambda: _now[0] / 1e9
from tickscope.integrations.cuda import Profiler
spend(MS)
"""


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_streams_and_memory_against_a_model(work, library):
    recorded = work.run(
        MODEL
        + f"gpu = Profiler({library!r}, memory=True, zones=8)"
        + """
main, copies = current[0], Stream()
malloc(4096, 1024)
with gpu.zone("epoch"):
    for step in range(60):
        with gpu.zone("step"):
            main.launch(5 * MS)
            with gpu.zone("kernel"): main.launch(20 * MS)
        with gpu.zone("copy", copies): copies.launch(3 * MS)
        spend(3_600_000 * MS if step == 30 else 50 * MS)
free(4096); malloc(8192, 2048)
main.capturing = True
with gpu.zone("captured"): gpu.collect()
main.capturing = False
for _ in range(10):
    with gpu.zone("backlog"): main.launch(MS)
spend(50 * MS)
""",
        exact=True,
        problems=None,
    )
    assert recorded.problems == {"no_gpu_queries": 2, "gpu_failed": 1}
    kernels, copies = named(recorded, "kernel"), named(recorded, "copy")
    assert len(kernels) == len(copies) == 60
    for kernel in kernels[5:30] + kernels[40:]:
        assert abs(kernel["delay_ns"] - 5 * MS) < 10_000
        assert abs(kernel["dur_ns"] - 20 * MS) < 10_000
    assert (kernels[0]["depth"], kernels[0]["context"]) == (2, "cuda:0 default stream (Model)")
    assert (copies[0]["depth"], copies[0]["context"]) == (0, "cuda:0 stream 1 (Model)")
    (epoch,) = named(recorded, "epoch")
    assert near(epoch["start_ns"], MS)
    assert abs(epoch["dur_ns"] - (3_600_000 + 59 * 50) * MS) < MS
    blocks = [
        (row["pool"], row["address"], row["size"], row["free_ns"] is None)
        for row in recorded.rows("allocations")
    ]
    assert blocks == [
        (f"{library} cuda:0", 4096, 1024, False),
        (f"{library} cuda:0", 8192, 2048, True),
    ]


def test_what_is_missing_is_named(work):
    said = work.python("""
        from types import SimpleNamespace as Space
        from tickscope.integrations.cuda import Profiler
        sys.modules.update(cupy=None, torch=Space(cuda=Space(is_available=lambda: False)))
        for library in ("cupy", "torch", "jax"):
            try: Profiler(library)
            except ts.TickscopeError as error: print(error)
    """).stdout.splitlines()
    assert said[0].endswith("pip install cupy-cuda12x")
    assert "a CUDA build of torch" in said[1]
    assert "'torch' or 'cupy'" in said[2]
