"""What a GPU zone costs, how well the clocks agree, and how fast a long trace of them is read."""

import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tickscope
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE
from tickscope.formats.sink import Sink
from tickscope.integrations import gpu
from tickscope.model.tables import Site, Track
from tickscope.query.explorer import Explorer
from tickscope.store.pyramid import Window
from tickscope.store.writer import TraceWriter

_EXAMPLES = Path(__file__).parents[1] / "examples"
_ZONES, _LONG, _CHUNK = 10_000, 10_000_000, 50_000

# Mesa's software driver stamps with CLOCK_MONOTONIC, so its raw ticks are the truth.
_TELLING_TICKS = """
import runpy, sys
from tickscope.integrations.gpu import Run
resolve = Run.resolve
Run.resolve = lambda run, start, end: (print(start), resolve(run, start, end))
runpy.run_path(sys.argv[1])
"""


def _cost(path: Path, rounds: int) -> Result:
    context, times = gpu.Context("benchmark"), []
    with tickscope.record(path, force=True):
        for _ in range(rounds):
            context.calibrate(time.monotonic_ns)
            began = time.perf_counter_ns()
            for _ in range(_ZONES):
                zone = gpu.Zone("job")
                zone.end()
                context.submit([zone])[0].resolve(now := time.monotonic_ns(), now)
            times.append((time.perf_counter_ns() - began) / _ZONES)
            time.sleep(0.5)
    with tickscope.open(path) as trace:
        assert trace.stats()["gpu_zones"][0]["count"] == rounds * _ZONES
    return Result("a GPU zone, without the driver", f"{np.median(times) / 1e3:.1f} us", "", None)


def _errors(path: Path, library: str) -> Iterator[Result]:
    program = [sys.executable, "-c", _TELLING_TICKS, str(_EXAMPLES / f"gpu_{library}.py")]
    command = [*TICKSCOPE, "run", "-fo", str(path), "--", *program]
    ticks = subprocess.run(command, capture_output=True, check=True).stdout.split()
    with Explorer(path) as trace:
        rows = list(trace.table("gpu_zones"))
        origin_ns = dict(trace.reader.definitions["notes"].values())["monotonic_origin_ns"]
    if "llvmpipe" in rows[0]["context"]:
        truth = np.sort([int(each) - int(origin_ns) for each in ticks])
        errors = np.abs(np.sort([row["start_ns"] for row in rows]) - truth) / 1e3
        measured = f"median {np.median(errors):.1f} us, at most {errors.max():.1f} us"
        yield Result(f"error of a zone's start, {library}", measured, "", None)


def _long_trace(path: Path) -> Iterator[Result]:
    with TraceWriter.create(str(path)) as writer:
        sink, generator = Sink(writer), np.random.default_rng(0)
        writer.define("tracks", 1, Track(1, "card", "gpu"))
        sites = np.array([sink.site(Site(name=f"pass {number}")) for number in range(40)])
        for first in range(0, _LONG, _CHUNK):
            ids = np.arange(first, first + _CHUNK)
            times = {"start_ns": ids * 50_000, "dur_ns": generator.integers(1, 50_000, _CHUNK)}
            sink.columns("gpu_runs", gpu_zone_id=ids, track_id=1, site_id=sites[ids % 40], **times)
        sink.close()
    with Explorer(path) as trace:
        slowest, middle = 0.0, _LONG * 25_000
        for shift in range(28, 8, -1):
            began, reach = time.perf_counter(), 1000 << shift
            trace.timeline.pictures["gpu_zones"](Window(middle - reach, middle + reach, shift), [1])
            slowest = max(slowest, time.perf_counter() - began)
        yield Result(f"slowest window on {_LONG:,} GPU zones", f"{slowest * 1e3:.0f} ms", "", None)
        began = time.perf_counter()
        assert sum(row["count"] for row in trace.stats()["gpu_zones"]) == _LONG
        yield Result("their statistics", f"{time.perf_counter() - began:.1f} s", "", None)


def run(folder: Path, rounds: int) -> Iterator[Result]:
    yield _cost(folder / "gpu.tick", rounds)
    for library in filter(find_spec, ("vulkan", "wgpu")):
        yield from _errors(folder / "gpu.tick", library)
    yield from _long_trace(folder / "long-gpu.tick")
