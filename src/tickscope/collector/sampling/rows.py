"""Turns what the two samplers give into rows, once both have caught up."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from tickscope.collector.intake import Intake
from tickscope.collector.processes import Member
from tickscope.collector.sampling.stacks import SampledStacks
from tickscope.collector.sampling.weaving import WINDOW_NS, Weaver
from tickscope.formats.sink import Sink
from tickscope.sampler.native_stacks import NativeSample, NativeStacks
from tickscope.sampler.python_layout import Layout
from tickscope.sampler.python_sampler import SAMPLE, PythonSampler
from tickscope.store.columns import Array, each_distinct, pick

_LINES_SECONDS = 1.0  # that the end of a recording waits for the lines of native frames


class SampleRows:
    def __init__(
        self,
        intake: Intake,
        sink: Sink,
        origin_ns: int,
        track_of: Callable[[int, int], int],
        hz: int,
        *,
        has_native: bool,
    ) -> None:
        self._sink, self._origin_ns, self._track_of = sink, origin_ns, track_of
        self._gil_waits, self._generated = intake.gil_waits, intake.generated
        self._python = PythonSampler(hz)
        self._native = NativeStacks(sink.writer, hz) if has_native else None
        self._stacks = SampledStacks(self._python, intake.stacks, intake.sources)
        self._weaver = Weaver(self._native.period_ns if self._native else 0)
        self._held: Array = np.empty(0, SAMPLE)
        self._python_threads: set[int] = set()
        self._strangers: list[NativeSample] = []  # of threads that may run no Python
        self.written_ns = 0  # on CLOCK_MONOTONIC; but for waits, all before it is written

    def watch(self, process_id: int, pid: int, layout: Layout) -> None:
        self._python.watch(process_id, pid, layout)
        if self._native is not None:
            self._native.watch(process_id, pid)

    def forget(self, process_id: int) -> str | None:
        if self._native is not None:
            self._native.forget(process_id)
        return self._python.forget(process_id)

    def keep_only(self, members: Mapping[int, Member]) -> None:
        self._python.keep_only(members)
        self._python_threads &= {key << 32 | tid for key in members for tid in members[key].tracks}

    def forget_stacks(self) -> None:
        """New ones turn up for ever, so their caches would fill to their limits."""
        self._stacks.forget()
        self._python.forget_stacks(self._held["node"])
        if self._native is not None:
            self._native.forget_stacks()

    def unwind_some(self) -> None:
        if self._native is not None:
            self._native.learn(self._generated)
            self._add_native(self._native.take())

    def _add_native(self, samples: list[NativeSample]) -> None:
        self._weaver.add(each for each in samples if len(each.runs) > 1 or not each.is_whole)
        self._strangers += [each for each in samples if len(each.runs) == 1 and each.runs[0]]

    def write(self, *, is_last: bool = False) -> None:
        self.written_ns = time.monotonic_ns()
        if self._native is not None and is_last:
            self._add_native(self._native.finish(_LINES_SECONDS))
        elif self._native is not None:
            self.written_ns = min(self.written_ns, self._native.settled_ns) - WINDOW_NS
        samples, gil_waits, torn = self._python.take()
        self._write_gil_waits(gil_waits)
        self._sink.writer.report("torn_samples", torn)
        self._python_threads.update(np.unique(_threads_of(samples)).tolist())
        held = np.frombuffer(self._held.tobytes() + samples.tobytes(), SAMPLE)
        is_due = (held["time_ns"] <= self.written_ns) | is_last
        self._held = pick(held, ~is_due)
        if is_due.any():
            self._write_python(pick(held, is_due))
        self._weaver.forget_before(self.written_ns)
        self._write_strangers()

    def _write_python(self, samples: Array) -> None:
        stack_ids = each_distinct(samples["node"], self._stacks.python)
        for place, native in self._weaver.partners(samples).items():
            if any(native.runs):
                stack_ids[place] = self._stacks.woven(int(samples["node"][place]), native.runs)
        self._sink.columns(
            "samples",
            track_id=self._tracks_of(_threads_of(samples)),
            time_ns=samples["time_ns"] - self._origin_ns,
            weight_ns=samples["weight_ns"],
            waiting=samples["is_waiting"],
            stack_id=stack_ids,
        )

    def _tracks_of(self, threads: Array) -> Array:
        return each_distinct(
            threads, lambda key: key & 0xFFFFFFFF and self._track_of(*divmod(key, 1 << 32))
        )

    def _write_gil_waits(self, waits: Array) -> None:
        waits = pick(waits, np.isin(waits["process_id"], list(self._gil_waits.unhooked)))
        if len(waits):
            self._gil_waits.report_unhooked()
            self._gil_waits.write(
                track_id=self._tracks_of(_threads_of(waits)),
                holder_id=self._tracks_of(_threads_of(waits, "holder")),
                start_ns=waits["start_ns"] - self._origin_ns,
                dur_ns=waits["dur_ns"],
                held_ns=waits["held_ns"] - self._origin_ns,
                stack_id=each_distinct(waits["node"], self._stacks.python),
                holder_stack_id=each_distinct(waits["holder_node"], self._stacks.python),
                open=waits["open"],
            )

    def _write_strangers(self) -> None:
        """Such as the workers of a BLAS, which the Python sampler does not see."""
        strangers, self._strangers = self._strangers, []
        for process_id, tid, time_ns, runs, *_ in strangers:
            if self._native is not None and process_id << 32 | tid not in self._python_threads:
                row = (
                    time_ns - self._origin_ns,
                    self._native.period_ns,
                    0,
                    self._stacks.woven(0, runs),
                )
                self._sink.row("samples", self._track_of(process_id, tid), *row)


def _threads_of(samples: Array, tid: str = "tid") -> Array:
    threads: Array = samples["process_id"].astype(np.int64) << 32 | samples[tid]
    return threads
