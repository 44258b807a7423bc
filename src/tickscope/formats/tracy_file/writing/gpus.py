"""The zones of GPUs: a context for each track, with a timeline for each thread."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.writing.draft import Draft, u24
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.origin import pair, unpair
from tickscope.formats.tracy_file.writing.sorter import Sorter
from tickscope.formats.tracy_file.writing.zones import DEEPEST

_COLUMNS = ("depth", "cpu_start", "gpu_start", "cpu_end", "gpu_end", "location", "stack")
_UNKNOWN_API = 0


@dataclass(slots=True)
class _Open:
    depth: int
    cpu_end: int
    gpu_end: int
    fill_count: Callable[[int], None]
    children: int = 0


def _sorted_zones(job: Job) -> Sorter:
    """By their ids, which are in the order of their begins."""
    sorter = Sorter()
    for batch in job.rows("gpu_zones"):
        batch = job.keep(batch, batch["depth"] < DEEPEST, f"zones over {DEEPEST:,} deep")
        times = job.late("gpu_times", batch["gpu_zone_id"], "start_ns", "dur_ns")
        has_times, has_thread = times["start_ns"] >= 0, batch["thread_id"] != 0
        places = np.zeros(len(has_thread), np.int64)
        places[has_thread] = job.threads.places.many(batch["thread_id"][has_thread])
        locations = job.locations.numbers.many(batch["site_id"])
        job.locations.count("gpu", locations)
        job.lose("names of GPU zones without a location", locations == job.locations.shared)
        sorter.add(
            pair(batch["track_id"], places),
            batch["gpu_zone_id"],
            depth=np.maximum(batch["depth"], 0),
            cpu_start=batch["cpu_start_ns"],
            gpu_start=np.where(has_times, job.ends(times["start_ns"]), -1),
            cpu_end=job.ends(batch["cpu_start_ns"] + batch["cpu_dur_ns"]),
            gpu_end=np.where(has_times, job.ends(times["start_ns"] + times["dur_ns"]), -1),
            location=locations,
            stack=job.stacks.numbers.many(batch["stack_id"]),
        )
    return sorter


class _Timeline:
    def __init__(self, draft: Draft, place: int, has_counters: bool) -> None:
        self._draft, self._place, self._end = draft, place, "qq" + "2x" * has_counters
        self._stack = [_Open(-1, 0, 0, draft.reserve("Q"))]
        self._cpu_ns = self._gpu_ns = self.parents = 0

    def _steps(self, cpu_ns: int, gpu_ns: int) -> tuple[int, int]:
        steps = (cpu_ns - self._cpu_ns, gpu_ns - self._gpu_ns)
        self._cpu_ns, self._gpu_ns = cpu_ns, gpu_ns
        return steps

    def _end_down_to(self, depth: int) -> None:
        while self._stack[-1].depth >= depth:
            zone = self._stack.pop()
            if zone.children:
                zone.fill_count(zone.children)
                self.parents += 1
            self._draft.put(self._end, *self._steps(zone.cpu_end, zone.gpu_end))

    def add(self, *zone: int) -> None:
        depth, cpu_start, gpu_start, cpu_end, gpu_end, location, stack = zone
        self._end_down_to(depth)
        self._stack[-1].children += 1
        steps = self._steps(cpu_start, gpu_start)
        self._draft.put("qqh3sH", *steps, location, u24(stack), self._place)
        self._stack.append(_Open(depth, cpu_end, gpu_end, self._draft.reserve("Q")))

    def finish(self) -> None:
        self._end_down_to(0)
        self._stack[0].fill_count(self._stack[0].children)


def draft_gpus(job: Job) -> Draft:
    sorter, draft, parents = _sorted_zones(job), Draft(), 0
    has_counters = job.version >= versions.GPU_COUNTERS
    contexts = [list(keys) for _, keys in groupby(sorter.groups(), lambda key: unpair(key)[0])]
    fill_totals = draft.reserve("QQQ")
    for keys in contexts:
        track = job.defined("tracks", unpair(keys[0])[0])
        name = u24(job.pool.name(job.titled(track.process_id, track.name)))
        draft.put("Q?QfB3sQ", 0, False, sum(map(sorter.count, keys)), 1.0, _UNKNOWN_API, name, 0)
        draft.put("8x" * has_counters + "Q", len(keys))
        for key in keys:
            place = unpair(key)[1]
            draft.put("Q", place and job.threads.tid_at(place))
            timeline = _Timeline(draft, place, has_counters)
            for batch in sorter.read(key):
                for zone in zip(*(batch[name].tolist() for name in _COLUMNS), strict=True):
                    timeline.add(*zone)
            timeline.finish()
            parents += timeline.parents
        draft.put("8x" * has_counters)
    fill_totals(sum(map(sorter.count, sorter.groups())), parents, len(contexts))
    return draft
