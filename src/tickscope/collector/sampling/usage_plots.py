"""Plots of each process's resident memory and CPU use."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from tickscope.formats.sink import Sink
from tickscope.model.tables import Site, Track
from tickscope.sampler import usage

_MEMORY = Site("plot", "resident memory", format="bytes", fill=True)
_CPU = Site("plot", "CPU use", format="percent", step=True)
# The kernel brings another process's CPU time up to date only on its ticks, a few ms apart.
_INTERVAL_NS = 100_000_000


@dataclass
class _Watched:
    pid: int
    track_id: int = 0
    time_ns: int = 0
    cpu_ns: int = 0


class UsagePlots:
    def __init__(self, sink: Sink, origin_ns: int, new_track: Callable[[Track], int]) -> None:
        self._sink, self._origin_ns, self._new_track = sink, origin_ns, new_track
        self._watched: dict[int, _Watched] = {}

    def watch(self, process_id: int, pid: int) -> None:
        self._watched.setdefault(process_id, _Watched(pid))

    def forget(self, process_id: int) -> None:
        self._watched.pop(process_id, None)

    def measure(self) -> None:
        now_ns = time.monotonic_ns() - self._origin_ns
        for process_id, watched in self._watched.items():
            if not watched.track_id or now_ns >= watched.time_ns + _INTERVAL_NS:
                with contextlib.suppress(OSError, IndexError):
                    self._measure(process_id, watched, now_ns)

    def _measure(self, process_id: int, watched: _Watched, now_ns: int) -> None:
        cpu_ns, sink = usage.cpu_time_ns(watched.pid), self._sink
        if not (resident := usage.resident_bytes(watched.pid)):
            return
        if watched.track_id:  # 100% is one core, and a step holds for the time that it is about
            share = round(100 * (cpu_ns - watched.cpu_ns) / (now_ns - watched.time_ns), 1)
            sink.row("plots", sink.site(_CPU), watched.track_id, watched.time_ns, share)
        else:
            watched.track_id = self._new_track(Track(process_id, "process", "process"))
        sink.row("plots", sink.site(_MEMORY), watched.track_id, now_ns, resident)
        watched.time_ns, watched.cpu_ns = now_ns, cpu_ns
