"""What a zone and the import cost, beside the peers.

A shared machine changes speed from one second to the next. So all profilers are recording at once,
each in its own process, and take short turns. Ratios are taken within a turn.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median, quantiles

from benchmarks.results import Result

Case = tuple[str, str]

TURNS = 9  # keeps VizTracer within its default buffer, so that its events can be counted
# Calls in a turn, for about 10 ms each.
CASES = {
    ("nothing", "with"): 500_000,
    ("tickscope", "with"): 100_000,
    ("viztracer", "with"): 10_000,
    ("tracy", "with"): 10_000,
    ("clock", "decorator"): 500_000,
    ("tickscope", "decorator"): 100_000,
    ("tracy", "decorator"): 20_000,
    ("nothing", "call"): 300_000,
    ("tickscope", "auto"): 100_000,
    ("viztracer", "auto"): 50_000,
    ("tracypy", "auto"): 100_000,
}
_MODULES = {"viztracer": "viztracer", "tracy": "tracy_client", "tracypy": "tracypy"}
_TRACY_CLIENTS = ("tracy", "tracypy")
_FIRST_PORT = 8086
_EXIT_SECONDS = 2
_HARNESS_ZONES = 100  # tracypy also records the timing loop's own few calls
_IMPORT = "import time; t = time.perf_counter_ns(); import {}; print(time.perf_counter_ns() - t)"


def has_only_loopback() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def why_not(tool: str) -> str | None:
    if tool in _MODULES and find_spec(_MODULES[tool]) is None:
        return f"{_MODULES[tool]} is not installed"
    if tool in _TRACY_CLIENTS and "TRACY_CAPTURE" not in os.environ:
        return "TRACY_CAPTURE does not name a tracy-capture 0.13"
    if tool in _TRACY_CLIENTS and not has_only_loopback():
        return "Tracy clients broadcast, so they run only in a loopback-only network namespace"
    return None


class Worker:
    def __init__(self, case: Case, folder: Path, stack: contextlib.ExitStack) -> None:
        def start(command: list[str]) -> subprocess.Popen[bytes]:
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, bufsize=0)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        self.case, self._calls = case, 0
        port, output = str(_FIRST_PORT + list(CASES).index(case)), str(folder / "-".join(case))
        self._server, environment = None, dict(os.environ)
        if case[0] in _TRACY_CLIENTS:
            # Tracy's sampling is off, which only makes it cheaper.
            environment |= {"TRACY_NO_EXIT": "1", "TRACY_NO_SYS_TRACE": "1", "TRACY_PORT": port}
            self._server = start([os.environ["TRACY_CAPTURE"], "-f", "-p", port, "-o", output])
        module = "benchmarks.overhead_worker"
        output += ".tick" if case[0] == "tickscope" else ".json"
        self._process = start([sys.executable, "-m", module, *case, output])

    def read_line(self) -> bytes:
        assert self._process.stdout is not None
        return self._process.stdout.readline()

    def take_turn(self) -> float:
        assert self._process.stdin is not None
        self._process.stdin.write(b"%d" % CASES[self.case])
        self._calls += CASES[self.case]
        return float(self.read_line())

    def check_count(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        answer = self.read_line()
        if self._server is not None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            self._process.kill()  # tracypy sends all its zones, and then never exits
            found = re.search(rb"Zones: ([\d,]+)", self._server.communicate(timeout=30)[0])
            answer = found[1].replace(b",", b"") if found else b"0"
        spare = _HARNESS_ZONES if self.case[0] == "tracypy" else 0
        if self.case[0] not in ("nothing", "clock") and not 0 <= int(answer) - self._calls <= spare:
            raise SystemExit(f"{self.case} recorded {int(answer):,} of {self._calls:,} zones")


def _measure_round(cases: list[Case], folder: Path, samples: dict[Case, list[float]]) -> None:
    with contextlib.ExitStack() as stack:
        workers = [Worker(case, folder, stack) for case in cases]
        for worker in workers:
            worker.read_line()
        for turn in range(1 + TURNS):
            times = {}
            for worker in workers:
                times[worker.case] = worker.take_turn()
                time.sleep(0.002)
            for (tool, kind), spent in times.items() if turn else ():  # the first warms up
                bare = times["nothing", "with" if kind == "with" else "call"]
                samples[tool, kind].append(spent if tool == "clock" else spent - bare)
        for worker in workers:
            worker.check_count()


def _import_ms(module: str) -> float:
    return int(subprocess.check_output([sys.executable, "-c", _IMPORT.format(module)])) / 1e6


def run(folder: Path, rounds: int) -> Iterator[Result]:
    for tool in _MODULES:
        if reason := why_not(tool):
            print(f"skipping {tool}: {reason}", file=sys.stderr)
    samples: dict[Case, list[float]] = defaultdict(list)
    for _ in range(rounds):
        _measure_round([case for case in CASES if why_not(case[0]) is None], folder, samples)
        for tool in ("tickscope", "viztracer") * 3:
            if why_not(tool) is None:
                samples[tool, "import"].append(_import_ms(tool))

    def compare(what: str, kind: str, peer: str, factor: float, unit: str = "ns") -> Result:
        ours, theirs = samples["tickscope", kind], samples[peer, kind]
        shown = f"{median(ours):.{0 if unit == 'ns' else 1}f} {unit}"
        target = f"within {factor}x" if peer == "clock" else f"at least {factor}x less"
        if not theirs:
            return Result(what, f"{shown}; the peer was not run", target, None)
        pairs = (
            zip(ours, theirs, strict=True) if peer == "clock" else zip(theirs, ours, strict=True)
        )
        low, ratio, high = quantiles([first / second for first, second in pairs], n=4)
        shown += f" against {median(theirs):,.0f} {unit}: {ratio:.1f}x ({low:.1f}-{high:.1f})"
        return Result(what, shown, target, ratio <= factor if peer == "clock" else ratio >= factor)

    yield compare("`with`, against VizTracer's `log_event`", "with", "viztracer", 12)
    yield compare("`with`, against Tracy's `ScopedZone`", "with", "tracy", 12)
    yield compare("decorated call, against Tracy's decorator", "decorator", "tracy", 12)
    yield compare("decorated call, against two clock reads", "decorator", "clock", 2.5)
    yield compare("`--auto` call, against VizTracer", "auto", "viztracer", 3)
    yield compare("`--auto` call, against tracypy", "auto", "tracypy", 1.7)
    yield compare("import, against VizTracer", "import", "viztracer", 4, "ms")
