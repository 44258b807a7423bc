"""How many waits for the GIL sampling alone finds, against the exact ones of the same run."""

import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import tickscope
from benchmarks import gil_worker
from benchmarks.results import Result
from benchmarks.scale import TICKSCOPE
from tickscope.store.reader import TraceReader

_LONG_NS = 3_000_000  # three sampling periods
_EDGE_NS = 100_000_000
_SECONDS_PER_ROUND = 0.5


class _Wait(NamedTuple):
    start_ns: int  # on CLOCK_MONOTONIC
    end_ns: int
    holder: int | None
    holder_function: str | None
    stack: list[str]

    def matches(self, other: "_Wait") -> bool:
        """They share more than half of each, so that neither a piece nor a merger counts."""
        shared_ns = min(self.end_ns, other.end_ns) - max(self.start_ns, other.start_ns)
        return 2 * shared_ns > max(self.end_ns - self.start_ns, other.end_ns - other.start_ns)


def _read(path: Path) -> dict[int, list[_Wait]]:
    """By the system's id of the thread."""
    waits = defaultdict(list)
    with closing(TraceReader(str(path))) as reader:
        origin_ns = dict(reader.definitions["notes"].values())["monotonic_origin_ns"]
    with tickscope.open(path) as trace:
        tids = {row["track_id"]: row["tid"] for row in trace.table("tracks")}
        for row in trace.table("waits"):
            start_ns = origin_ns + row["start_ns"]
            facts = tids.get(row["holder_id"]), row["holder_function"], row["stack"]
            waits[tids[row["track_id"]]].append(_Wait(start_ns, start_ns + row["dur_ns"], *facts))
    return waits


def _record(folder: Path, scene: str, seconds: float) -> tuple[Path, Path]:
    """A process that is being recorded is only sampled by `attach`."""
    exact, sampled = folder / "exact.tick", folder / "sampled.tick"
    run = [*TICKSCOPE, "run", "--no-sample", "-fo", str(exact), gil_worker.__file__, scene]
    pipe = subprocess.PIPE
    with subprocess.Popen(run, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as program:
        assert program.stdout is not None
        pid = program.stdout.readline().decode().strip()
        attach = [*TICKSCOPE, "attach", pid, f"--duration={seconds}s", "-fo", str(sampled)]
        subprocess.run(attach, check=True, capture_output=True)
    return exact, sampled


def _compare(exact: dict[int, list[_Wait]], sampled: dict[int, list[_Wait]]) -> Counter[str]:
    seen = [wait for waits in sampled.values() for wait in waits]
    first_ns = min(wait.start_ns for wait in seen) + _EDGE_NS
    last_ns = max(wait.end_ns for wait in seen) - _EDGE_NS

    def is_judged(wait: _Wait) -> bool:
        return first_ns < wait.start_ns < wait.end_ns - _LONG_NS and wait.end_ns < last_ns

    counts: Counter[str] = Counter()
    for tid in exact.keys() | sampled.keys():
        for wait in filter(is_judged, exact[tid]):
            counts["exact"] += 1
            for partner in filter(wait.matches, sampled[tid]):
                counts["found"] += 1
                counts["holder"] += partner.holder == wait.holder
                counts["function"] += partner.holder_function == wait.holder_function
                counts["stack"] += partner.stack[-1:] == wait.stack[-1:]
        for wait in filter(is_judged, sampled[tid]):
            counts["sampled"] += 1
            counts["real"] += any(map(wait.matches, exact[tid]))
    return counts


def run(folder: Path, rounds: int) -> Iterator[Result]:
    for scene in gil_worker.SCENES:
        counts = _compare(*map(_read, _record(folder, scene, rounds * _SECONDS_PER_ROUND)))
        share = counts["found"] / counts["exact"]
        holder, function, stack = (
            counts[key] / counts["found"] for key in ("holder", "function", "stack")
        )
        measured = (
            f"{share:.1%} of {counts['exact']}; same holder {holder:.1%}, its function "
            f"{function:.1%}, the waiter's {stack:.1%}; "
            f"{counts['real'] / counts['sampled']:.1%} of the sampled are real"
        )
        yield Result(
            f"GIL waits over 3 ms sampled, {scene}", measured, "at least 95%", share >= 0.95
        )
