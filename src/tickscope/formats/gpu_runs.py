"""Stores when a GPU ran its zones, and gives each a lane in which it covers no other."""

from typing import NamedTuple

from tickscope.formats.sink import Sink
from tickscope.model.gpu_lanes import GROUPS, SIDE_LANES, lane_number


class GpuZone(NamedTuple):
    """A row of the stored table `gpu_zones`."""

    gpu_zone_id: int
    site_id: int
    track_id: int
    cpu_start_ns: int
    cpu_dur_ns: int
    depth: int
    thread_id: int
    stack_id: int = 0
    submit_ns: int = 0
    submitter_id: int = 0


class GpuRuns:
    """Those of one context. `by_thread` is for sources that give threads in no order of time."""

    def __init__(self, sink: Sink, *, by_thread: bool) -> None:
        self._sink, self._by_thread = sink, by_thread
        self._groups: dict[int, int] = {}
        self._latest: dict[int, tuple[int, int]] = {}  # by lane

    def add(self, zone: GpuZone, start_ns: int, end_ns: int) -> None:
        end_ns, group = max(start_ns, end_ns), 0
        if self._by_thread:
            group = self._groups.setdefault(zone.thread_id, len(self._groups) % GROUPS)
        first = lane_number(group, zone.depth)
        for lane in range(first, first + SIDE_LANES):
            taken_from, taken_to = self._latest.get(lane, (0, 0))
            if start_ns >= taken_to or end_ns <= taken_from:
                break
        self._latest[lane] = (start_ns, end_ns)
        times = (zone.gpu_zone_id, start_ns, end_ns - start_ns)
        self._sink.row("gpu_times", *times, lane)
        self._sink.row(
            "gpu_runs",
            *times,
            lane,
            zone.track_id,
            zone.site_id,
            zone.cpu_start_ns,
            max(zone.submit_ns, zone.cpu_start_ns),
        )
