"""What frame images and parameters cost the program, and images the collector and the file."""

import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import tickscope as ts
from benchmarks.results import Result
from tickscope.collector.events import dxt1
from tickscope.store.columns import Array

_QUIET = "samples,scheduler,usage,gil"
_FRAME_SECONDS = 1 / 60


def _scene(width: int, height: int) -> Array:
    """Gradients with grain, which compress about as badly as a photograph."""
    rows, columns = np.mgrid[:height, :width]
    smooth = np.dstack([rows / height, columns / width, np.sin(rows / 40 + columns / 70) ** 2])
    grain = np.random.default_rng(0).integers(24, size=smooth.shape)
    pixels: Array = (smooth * 230 + grain).astype(np.uint8)
    return pixels


def _film(path: Path, pixels: Array, max_size: int | None, frames: int) -> str:
    costs = []
    with ts.record(path, force=True, disable=_QUIET):
        for index in range(frames):
            drawn, due = np.roll(pixels, index, 1), time.perf_counter() + _FRAME_SECONDS
            start = time.thread_time_ns()
            ts.frame_image(drawn, max_size=max_size)
            costs.append(time.thread_time_ns() - start)
            ts.frame()
            time.sleep(max(due - time.perf_counter(), 0))
    with ts.open(path) as trace:
        kept = list(trace.table("images"))
    copied = sorted(costs)[-len(kept) :]  # dropping one is cheaper
    rgba = np.zeros((kept[0]["height"], kept[0]["width"], 4), np.uint8)
    packing = timeit.repeat(lambda: dxt1.compress(rgba), timer=time.thread_time, number=1)
    return (
        f"{median(copied) / 1e3:,.0f} us in the program, "
        f"{median(packing) * 1e3:.1f} ms to compress, "
        f"{path.stat().st_size / len(kept) / 1e3:,.0f} kB; {frames - len(kept)} of {frames} dropped"
    )


def run(folder: Path, rounds: int) -> Iterator[Result]:
    path, screen = folder / "images.tick", _scene(1920, 1080)
    for what, pixels, max_size in (
        ("320 x 180 RGB bytes", _scene(320, 180), 512),
        ("1920 x 1080 RGB bytes, thinned to 480 x 270", screen, 512),
        ("the same as float32", (screen / 255).astype(np.float32), 512),
        ("1920 x 1080 RGB bytes, whole", screen, None),
    ):
        yield Result(what, _film(path, pixels, max_size, 20 * rounds), "-", None)
    with ts.record(path, force=True, disable=_QUIET):
        call = "parameter('birds', 480, min=1, max=2000)"
        times = timeit.repeat(call, timer=time.thread_time, number=10**5, globals=vars(ts))
    yield Result("`ts.parameter` with limits", f"{median(times) * 1e4:.0f} ns", "-", None)
