"""The few calls that CUDA zones need, as PyTorch and CuPy spell them."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from tickscope.integrations.gpu import current_recording
from tickscope.model.errors import MissingFeatureError
from tickscope.model.libraries import require
from tickscope.recorder import _native


def _pool(library: str, device: int) -> str:
    return f"{library} cuda:{device}"


class Library(ABC):
    @abstractmethod
    def current_stream(self) -> Any: ...

    @abstractmethod
    def identify(self, stream: Any) -> tuple[int, int]:
        """Its device and its handle."""

    @abstractmethod
    def device_name(self, device: int) -> str: ...

    @abstractmethod
    def side_stream(self, device: int) -> Any:
        """One that waits for no other."""

    @abstractmethod
    def record(self, device: int, stream: Any, event: Any) -> Any:
        """Returns the event, which is a new one for None."""

    @abstractmethod
    def is_done(self, event: Any) -> bool: ...

    @abstractmethod
    def elapsed_ms(self, first: Any, second: Any) -> float: ...

    @abstractmethod
    def is_capturing(self, stream: Any) -> bool:
        """Whether its work goes into a graph, which any query would spoil."""

    def is_compiling(self) -> bool:
        return False

    @abstractmethod
    def follow_memory(self, enable: bool) -> None: ...

    def look_at_memory(self) -> None:  # noqa: B027 - only for one that has no hooks
        pass


class Torch(Library):
    def __init__(self) -> None:
        require("torch")
        self._torch = sys.modules["torch"]
        self._cuda = self._torch.cuda
        if not self._cuda.is_available():
            raise MissingFeatureError(
                "PyTorch finds no CUDA device; install NVIDIA's driver and a CUDA build of torch"
            )
        self._blocks: set[tuple[int, int, int]] = set()  # device, address and size
        self._recording: object = None

    def current_stream(self) -> Any:
        return self._cuda.current_stream()

    def identify(self, stream: Any) -> tuple[int, int]:
        return stream.device.index, stream.cuda_stream

    def device_name(self, device: int) -> str:
        return str(self._cuda.get_device_name(device))

    def side_stream(self, device: int) -> Any:
        """Streams come from a pool for each priority, and programs seldom use this one's."""
        return self._cuda.Stream(device, priority=-1)

    def record(self, device: int, stream: Any, event: Any) -> Any:
        event = self._cuda.Event(enable_timing=True) if event is None else event
        event.record(stream)
        return event

    def is_done(self, event: Any) -> bool:
        return bool(event.query())

    def elapsed_ms(self, first: Any, second: Any) -> float:
        return float(first.elapsed_time(second))

    def is_capturing(self, stream: Any) -> bool:
        if stream == self.current_stream():
            return bool(self._cuda.is_current_stream_capturing())
        with self._cuda.stream(stream):
            return bool(self._cuda.is_current_stream_capturing())

    def is_compiling(self) -> bool:
        return bool(self._torch.compiler.is_compiling())

    def follow_memory(self, enable: bool) -> None:
        self._blocks = set()

    def look_at_memory(self) -> None:
        """Its allocator has no hook that gives sizes, so this goes by what has changed."""
        if self._recording is not (recording := current_recording()):
            self._recording, self._blocks = recording, set()
        blocks = set()
        for segment in self._cuda.memory_snapshot():
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    blocks.add((segment["device"], address, block["size"]))
                address += block["size"]
        for device, address, _ in self._blocks - blocks:
            _native.free(address, _pool("torch", device))
        for device, address, size in sorted(blocks - self._blocks):
            _native.alloc(address, size, _pool("torch", device))
        self._blocks = blocks


class Cupy(Library):
    def __init__(self) -> None:
        require("cupy", "cupy-cuda12x")
        self._cuda = sys.modules["cupy"].cuda
        try:
            count = self._cuda.runtime.getDeviceCount()
        except self._cuda.runtime.CUDARuntimeError:
            count = 0
        if not count:
            raise MissingFeatureError("CuPy finds no CUDA device; install NVIDIA's driver")
        self._hook: Any = None

    def current_stream(self) -> Any:
        return self._cuda.get_current_stream()

    def identify(self, stream: Any) -> tuple[int, int]:
        device = stream.device_id  # the default streams are those of whichever is current
        return device if device >= 0 else self._cuda.runtime.getDevice(), stream.ptr

    def device_name(self, device: int) -> str:
        return str(self._cuda.runtime.getDeviceProperties(device)["name"].decode(errors="replace"))

    def side_stream(self, device: int) -> Any:
        with self._cuda.Device(device):
            return self._cuda.Stream(non_blocking=True)

    def record(self, device: int, stream: Any, event: Any) -> Any:
        with self._cuda.Device(device):
            return stream.record(event)

    def is_done(self, event: Any) -> bool:
        return bool(event.done)

    def elapsed_ms(self, first: Any, second: Any) -> float:
        return float(self._cuda.get_elapsed_time(first, second))

    def is_capturing(self, stream: Any) -> bool:
        try:
            return bool(stream.is_capturing())
        except self._cuda.runtime.CUDARuntimeError:  # the default stream, while another captures
            return True

    def follow_memory(self, enable: bool) -> None:
        """CuPy's hooks are those of one thread."""
        if enable:
            self._hook = type("Hook", (_CupyHook, self._cuda.MemoryHook), {})().__enter__()
        elif self._hook is not None:
            self._hook.is_wanted = False
            with suppress(KeyError):  # in another thread
                self._hook.__exit__(None, None, None)


class _CupyHook:
    def __init__(self) -> None:
        self.name, self.is_wanted = f"tickscope {id(self)}", True
        self._recordings: dict[int, object] = {}  # those that know each address

    def malloc_postprocess(self, *, device_id: int, mem_size: int, mem_ptr: int, **_: int) -> None:
        if mem_ptr and self.is_wanted and _native.is_live():
            if self._recordings.get(mem_ptr) is current_recording():  # another thread freed it
                _native.free(mem_ptr, _pool("cupy", device_id))
            self._recordings[mem_ptr] = current_recording()
            _native.alloc(mem_ptr, mem_size, _pool("cupy", device_id))

    def free_preprocess(self, *, device_id: int, mem_ptr: int, **_: int) -> None:
        if self._recordings.pop(mem_ptr, None) is current_recording():
            _native.free(mem_ptr, _pool("cupy", device_id))
