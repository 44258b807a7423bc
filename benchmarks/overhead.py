"""What a zone and the import cost, beside the peers."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.results import Result

COUNT = 500_000  # within VizTracer's default buffer, so that its events can be counted
CASES = [
    ("tickscope", "with"),
    ("viztracer", "with"),
    ("tracy", "with"),
    ("tickscope", "decorator"),
    ("tracy", "decorator"),
    ("clock", "decorator"),
    ("tickscope", "auto"),
    ("viztracer", "auto"),
    ("tracypy", "auto"),
]
_MODULES = {"viztracer": "viztracer", "tracy": "tracy_client", "tracypy": "tracypy"}
_TRACY_CLIENTS = ("tracy", "tracypy")
_EXIT_SECONDS = 2
_HARNESS_ZONES = 100  # tracypy also records the timing loop's own few calls
_IMPORT = "import time; t = time.perf_counter_ns(); import {}; print(time.perf_counter_ns() - t)"


def why_not(tool: str) -> str | None:
    if tool in _MODULES and find_spec(_MODULES[tool]) is None:
        return f"{_MODULES[tool]} is not installed"
    if tool in _TRACY_CLIENTS and "TRACY_CAPTURE" not in os.environ:
        return "TRACY_CAPTURE does not name a tracy-capture 0.13"
    if tool in _TRACY_CLIENTS and [name for _, name in socket.if_nameindex()] != ["lo"]:
        return "Tracy clients broadcast, so they run only in a loopback-only network namespace"
    return None


def _measure(tool: str, kind: str, folder: Path) -> float:
    command = [sys.executable, "-m", "benchmarks.overhead_worker", tool, kind, str(COUNT)]
    command.append(str(folder / ("out.tick" if tool == "tickscope" else "out.json")))
    # Tracy's sampling is off, which only makes it cheaper.
    environment = {**os.environ, "TRACY_NO_EXIT": "1", "TRACY_NO_SYS_TRACE": "1"}
    server = None
    if tool in _TRACY_CLIENTS:
        capture = [os.environ["TRACY_CAPTURE"], "-f", "-o", str(folder / "out.tracy")]
        server = subprocess.Popen(capture, stdout=subprocess.PIPE, text=True)
    worker = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)
    assert worker.stdout is not None
    try:
        answer = json.loads(worker.stdout.readline())
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.wait(_EXIT_SECONDS)
        worker.kill()  # tracypy sends all its zones, and then never exits
        recorded = answer["recorded"]
        if server is not None:
            found = re.search(r"Zones: ([\d,]+)", server.communicate(timeout=30)[0])
            recorded = int(found[1].replace(",", "")) if found else 0
    finally:
        worker.kill()
        worker.wait()
        if server is not None:
            server.kill()
    if not COUNT <= recorded <= COUNT + (_HARNESS_ZONES if tool == "tracypy" else 0):
        raise SystemExit(f"{tool} ({kind}) recorded {recorded:,} of {COUNT:,} zones")
    return float(answer["added_ns"])


def _import_ms(module: str) -> float:
    return int(subprocess.check_output([sys.executable, "-c", _IMPORT.format(module)])) / 1e6


def run(folder: Path, rounds: int) -> Iterator[Result]:
    for tool in _MODULES:
        if reason := why_not(tool):
            print(f"skipping {tool}: {reason}", file=sys.stderr)
    cases = [case for case in CASES if why_not(case[0]) is None]
    imports = [(tool, "import") for tool in ("tickscope", "viztracer") if why_not(tool) is None]
    samples: dict[tuple[str, str], list[float]] = {case: [] for case in cases + imports}
    for _ in range(rounds):
        for tool, kind in cases:
            samples[tool, kind].append(_measure(tool, kind, folder))
        for tool, kind in imports * 3:
            samples[tool, kind].append(_import_ms(tool))

    def compare(what: str, kind: str, peer: str, factor: float, unit: str = "ns") -> Result:
        def show(values: list[float]) -> str:
            return f"{median(values):.4g} {unit} ({min(values):.4g}-{max(values):.4g})"

        ours, theirs = samples["tickscope", kind], samples.get((peer, kind))
        target = f"within {factor}x" if peer == "clock" else f"at least {factor}x less"
        if theirs is None:
            return Result(what, f"{show(ours)}; the peer was not run", target, None)
        ratio = median(theirs) / median(ours)
        met, shown = (1 / ratio <= factor, 1 / ratio) if peer == "clock" else (ratio >= factor, ratio)
        return Result(what, f"{show(ours)} against {show(theirs)}: {shown:.1f}x", target, met)

    yield compare("`with`, against VizTracer's `log_event`", "with", "viztracer", 12)
    yield compare("`with`, against Tracy's `ScopedZone`", "with", "tracy", 12)
    yield compare("decorated call, against Tracy's decorator", "decorator", "tracy", 12)
    yield compare("decorated call, against two clock reads", "decorator", "clock", 2.5)
    yield compare("`--auto` call, against VizTracer", "auto", "viztracer", 3)
    yield compare("`--auto` call, against tracypy", "auto", "tracypy", 1.7)
    yield compare("import, against VizTracer", "import", "viztracer", 4, "ms")
