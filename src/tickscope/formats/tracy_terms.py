"""What means the same in Tracy's files and in its protocol."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tickscope.store.writer import TraceWriter

ORIGIN_FACT = "Monotonic origin"  # of our own server's times, in the text about its host
PLOT_FORMATS = {1: "bytes", 2: "percent"}
PLOT_FORMAT_NUMBERS = {name: number for number, name in PLOT_FORMATS.items()}
# As systems and Tracy's clients name them. A viewer needs the number to show machine code.
ARCHITECTURES = {
    name: number
    for number, names in enumerate(("x86 i686", "x64 x86_64", "arm armv7l", "arm64 aarch64"), 1)
    for name in names.split()
}
FIBER_REASON = 99  # of a context switch that is really a fiber's turn on a thread

_GPU_APIS = dict(enumerate(("OpenGL", "Vulkan", "OpenCL", "D3D12", "D3D11", "Metal"), 1))
_GPU_APIS |= {8: "CUDA", 9: "rocprof", 10: "WebGPU"}


def gpu_context_name(api: int, number: int) -> str:
    """For one that the program did not name."""
    return f"{_GPU_APIS.get(api, 'GPU')} context {number}"


def crash_cause(report: str) -> str:
    return "crashed: " + " ".join(report.split())


def value_text(value: object) -> str:
    return f"{value} [{value:#x}]" if type(value) is int and value >= 0 else str(value)


def zone_text(text: str | None, value: object) -> list[str]:
    """Its lines. Tracy keeps a zone's value only as one of them."""
    lines = [] if text is None else text.split("\n")
    return lines if value is None or value_text(value) in lines else [*lines, value_text(value)]


def host_facts(host_info: str) -> dict[str, str]:
    return dict(line.partition(": ")[::2] for line in host_info.splitlines())


def describe_host(writer: TraceWriter, host_info: str) -> None:
    facts = host_facts(host_info)
    writer.note("host_info", host_info)
    writer.note("host", facts.get("User", "").partition("@")[2].partition(" ")[0] or None)
    writer.note("system", " ".join(filter(None, map(facts.get, ("OS", "Arch")))) or None)
    with contextlib.suppress(ValueError):
        writer.note("cpus", int(facts.get("CPU cores", "")[:9]))
