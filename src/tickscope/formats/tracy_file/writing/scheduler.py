"""When each thread ran, and what ran on each CPU."""

from collections.abc import Iterator

import numpy as np

from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.payload import layout
from tickscope.formats.tracy_file.system import CPUS, SWITCH
from tickscope.formats.tracy_file.writing.draft import Draft, listed, pack, stepped
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.origin import LATEST_NS
from tickscope.formats.tracy_file.writing.sorter import Sorter, with_next_times
from tickscope.formats.tracy_file.writing.threads import SHARED_PLACE
from tickscope.formats.tracy_terms import FIBER_REASON
from tickscope.store.columns import Columns, take

_OCCUPANCY = layout("time:i8 end:i8 thread:u2")


class Scheduler:
    """A slice without a CPU is a fiber's stay on its host."""

    def __init__(self, job: Job) -> None:
        self._job, self._by_thread, self._by_cpu = job, Sorter(), Sorter()
        self._totals: dict[int, tuple[int, int, int]] = {}  # time, slices and moves, by track
        for batch in job.rows("cpu_slices"):
            batch = job.keep(batch, batch["cpu"] < CPUS, f"slices of CPUs beyond {CPUS}")
            batch = {**batch, "end": job.ends(batch["start_ns"] + np.maximum(batch["dur_ns"], 0))}
            self._add_to_threads(batch)
            self._add_to_cpus(take(batch, np.flatnonzero(batch["cpu"] >= 0)))
        for batch in job.rows("turns"):
            zeros, ends = 0 * batch["start_ns"], batch["start_ns"] + np.maximum(batch["dur_ns"], 0)
            unused = dict.fromkeys(("ready_ns", "reason", "state"), zeros)
            self._add_to_threads({**batch, **unused, "cpu": zeros - 1, "end": job.ends(ends)})

    def _add_to_threads(self, batch: Columns) -> None:
        threads, has_host = self._job.threads, batch["host_id"] != 0
        hosts = np.zeros(len(has_host), np.int64)
        hosts[has_host] = threads.tids.many(batch["host_id"][has_host])
        self._by_thread.add(
            batch["track_id"],
            batch["start_ns"],
            wake=batch["start_ns"]
            - np.clip(batch["ready_ns"] * (batch["cpu"] >= 0), 0, batch["start_ns"]),
            end=batch["end"],
            cpu=batch["cpu"],
            reason=np.where(batch["cpu"] < 0, FIBER_REASON, batch["reason"]),
            state=batch["state"],
            host=hosts,
        )

    def _add_to_cpus(self, batch: Columns) -> None:
        places = self._job.threads.cpu_places.many(batch["track_id"])
        self._job.lose(f"threads of CPU slices beyond {SHARED_PLACE:,}", places == 0)
        self._by_cpu.add(batch["cpu"], batch["start_ns"], end=batch["end"], thread=places)

    def _slices(self, sorter: Sorter, group: int) -> Iterator[Columns]:
        for batch in with_next_times(sorter.read(group), LATEST_NS):
            self._job.lose("ends of CPU slices that overlap the next", batch["end"] > batch["next"])
            yield {**batch, "start": batch["time"], "end": np.minimum(batch["end"], batch["next"])}

    def _switches(self, track_id: int) -> Iterator[Columns]:
        running_ns, count, moves, last = 0, 0, 0, np.empty(0, np.int64)
        for batch in self._slices(self._by_thread, track_id):
            cpus = np.maximum(batch["cpu"], 0)
            running_ns += int((batch["end"] - batch["start"])[batch["cpu"] >= 0].sum())
            count += int((batch["cpu"] >= 0).sum())
            moves, last = moves + int(np.count_nonzero(np.diff(np.append(last, cpus)))), cpus[-1:]
            yield {**batch, "cpu": cpus, "wake_cpu": cpus}
        if count:
            self._totals[track_id] = (running_ns, count % 2**32, moves % 2**32)

    def draft(self) -> Draft:
        job, draft, threads = self._job, Draft(), self._job.threads
        switch = layout(SWITCH + " wake_cpu:u1" * (job.version >= versions.WAKING_CPUS))
        own = set(threads.track_ids[1:])
        with draft.counting() as count:
            for track_id in self._by_thread.groups():
                switches = stepped(self._switches(track_id), "wake", "start", "end")
                if track_id in own:
                    draft.put("Q", threads.tids.one(track_id))
                    draft.write_list(switch, switches)
                    count(1)
                else:  # others have only their totals
                    for _ in switches:
                        pass
        draft.put("Q", sum(map(self._by_cpu.count, range(CPUS))))
        for cpu in range(CPUS):
            draft.write_list(_OCCUPANCY, stepped(self._slices(self._by_cpu, cpu), "time", "end"))
        draft.write(threads.pids())
        totals = self._totals.items()
        draft.write(listed(pack("QqII", threads.tids.one(key), *each) for key, each in totals))
        return draft
