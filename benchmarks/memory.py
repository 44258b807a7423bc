"""What `--memory` costs, beside memray.

As in `overhead.py`, all are recording at once and take short turns, and ratios are taken within a
turn. Turns are timed in CPU time. Exact tracking waits for the collector once shared memory is
full, so it is judged by the larger of the program's time and the collector's.
"""

import contextlib
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median, quantiles

import tickscope
from benchmarks.memory_worker import WORKLOADS
from benchmarks.results import Result
from tickscope.store.reader import TraceReader

TURNS = 7
_MOST_SLOWDOWN = 1.15
_SETTLING_SECONDS = 0.3  # for the collector to finish one workload's events

Ratios = dict[tuple[str, str], list[float]]


class Worker:
    def __init__(self, tool: str, folder: Path, stack: contextlib.ExitStack) -> None:
        self.tool, self._output = tool, folder / f"memory-{tool}"
        stack.callback(self._output.unlink, missing_ok=True)
        command = [sys.executable, "-m", "benchmarks.memory_worker", tool, str(self._output)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0)
        stack.enter_context(self._process)
        stack.callback(self._process.kill)
        self._read_line()
        self._collector = None
        if tool in ("sampled", "exact"):
            notes = TraceReader(str(self._output)).definitions["notes"].values()
            self._collector = dict(notes)["collector_pid"]

    def _read_line(self) -> bytes:
        assert self._process.stdout is not None
        return self._process.stdout.readline()

    def take_turn(self, workload: str) -> float:
        assert self._process.stdin is not None
        self._process.stdin.write(workload.encode() + b"\n")
        return float(self._read_line())

    def collector_seconds(self) -> float:
        if self._collector is None:
            return 0
        fields = Path(f"/proc/{self._collector}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def finish(self) -> None:
        self._process.communicate()
        if self._collector is not None:
            trace = tickscope.open(self._output)
            kinds = {row["kind"] for row in trace.table("problems")} - {"waited", "slow_clock"}
            if kinds or not any(True for _ in trace.table("allocations")):
                raise SystemExit(f"the {self.tool} recording is not whole: {kinds}")


def _measure_round(tools: list[str], folder: Path, slowdowns: Ratios, collecting: Ratios) -> None:
    with contextlib.ExitStack() as stack:
        workers = [Worker(tool, folder, stack) for tool in tools]
        for workload in WORKLOADS:
            before, bare = [worker.collector_seconds() for worker in workers], 0.0
            for turn in range(1 + TURNS):
                times = {worker.tool: worker.take_turn(workload) for worker in workers}
                bare += times["nothing"]
                for tool, spent in times.items() if turn else ():  # the first warms up
                    slowdowns[tool, workload].append(spent / times["nothing"])
            time.sleep(_SETTLING_SECONDS)
            for worker, earlier in zip(workers, before, strict=True):
                collecting[worker.tool, workload].append(
                    (worker.collector_seconds() - earlier) / bare
                )
        for worker in workers:
            worker.finish()


def _shown(ratios: list[float]) -> str:
    low, middle, high = quantiles(ratios, n=4)
    return f"{middle:.2f}x ({low:.2f}-{high:.2f})"


def run(folder: Path, rounds: int) -> Iterator[Result]:
    tools = ["nothing", "sampled", "exact", *(["memray"] if find_spec("memray") else [])]
    slowdowns: Ratios = defaultdict(list)
    collecting: Ratios = defaultdict(list)
    for _ in range(rounds):
        _measure_round(tools, folder, slowdowns, collecting)
    for name in WORKLOADS:
        ours = slowdowns["sampled", name]
        target = f"at most {_MOST_SLOWDOWN}x"
        yield Result(f"`--memory`, {name}", _shown(ours), target, median(ours) <= _MOST_SLOWDOWN)
    for name in WORKLOADS:
        ours, theirs = slowdowns["exact", name], slowdowns["memray", name]
        # The other collector is all but idle, so it shows what waiting between turns costs.
        collector = median(collecting["exact", name]) - median(collecting["sampled", name])
        shown = f"{_shown(ours)}, and {collector:.1f}x in the collector"
        shown += f"; memray {_shown(theirs)}" if theirs else "; memray is not installed"
        met = max(median(ours), collector) < median(theirs) if theirs else None
        yield Result(f"`--memory=exact`, {name}", shown, "less than memray", met)
