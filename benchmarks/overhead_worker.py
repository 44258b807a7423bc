"""Times one kind of markup under one profiler, in a process of its own. Prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from itertools import repeat
from statistics import median
from typing import Any

Loop = Callable[[int], None]

BATCHES = 10
_CONNECT_SECONDS = 1.0


def leaf() -> None:
    pass


def empty_loop(count: int) -> None:
    for _ in repeat(None, count):
        pass


def call_loop(function: Callable[[], None]) -> Loop:
    def loop(count: int) -> None:
        for _ in repeat(None, count):
            function()

    return loop


def with_loop(zone: Callable[[str], Any]) -> Loop:
    def loop(count: int) -> None:
        for _ in repeat(None, count):
            with zone("leaf"):
                pass

    return loop


def time_loop(loop: Loop, count: int) -> float:
    """The median batch, in ns for each turn of the loop."""
    batches = []
    for _ in range(BATCHES):
        start = time.perf_counter_ns()
        loop(count // BATCHES)
        batches.append((time.perf_counter_ns() - start) / (count // BATCHES))
    return median(batches)


def under_tickscope(kind: str, count: int, output: str) -> tuple[float, int | None]:
    import tickscope as ts

    loops = {"with": with_loop(ts.zone), "decorator": call_loop(ts.zone(leaf))}
    with ts.record(output, force=True, auto=kind == "auto"):
        spent = time_loop(loops.get(kind, call_loop(leaf)), count)
    zones = ts.open(output).stats()["zones"]
    return spent, sum(zone["count"] for zone in zones if zone["name"] == "leaf")


def under_viztracer(kind: str, count: int, output: str) -> tuple[float, int | None]:
    from viztracer import VizTracer

    # `log_sparse` is its mode for marked code only. Tracing every call too would cost it more.
    tracer = VizTracer(verbose=0, log_sparse=kind == "with", output_file=output)
    if kind == "auto":
        tracer.start()
    spent = time_loop(with_loop(tracer.log_event) if kind == "with" else call_loop(leaf), count)
    tracer.stop()
    tracer.parse()
    return spent, sum(event["name"].startswith("leaf") for event in tracer.data["traceEvents"])


def under_tracy(kind: str, count: int, output: str) -> tuple[float, int | None]:
    import tracy_client

    time.sleep(_CONNECT_SECONDS)
    if kind == "with":
        return time_loop(with_loop(tracy_client.ScopedZone), count), None
    return time_loop(call_loop(tracy_client.ScopedZoneDecorator()(leaf)), count), None


def under_tracypy(kind: str, count: int, output: str) -> tuple[float, int | None]:
    import tracypy

    time.sleep(_CONNECT_SECONDS)
    with tracypy.profile():
        return time_loop(call_loop(leaf), count), None


def two_clock_reads(count: int) -> float:
    from tickscope.collector.system import kernel_trusts_cycle_counter
    from tickscope.model.channel import CLOCKS
    from tickscope.recorder._native import time_clock_reads

    clock = CLOCKS.index("cycles" if kernel_trusts_cycle_counter() else "monotonic")
    return median(time_clock_reads(clock, 2 * count) / count for _ in range(BATCHES))


def main(tool: str, kind: str, count: int, output: str) -> None:
    if tool == "clock":
        print(json.dumps({"added_ns": two_clock_reads(count), "recorded": count}))
        return
    bare = time_loop(empty_loop if kind == "with" else call_loop(leaf), count)
    spent, recorded = globals()[f"under_{tool}"](kind, count, output)
    print(json.dumps({"added_ns": spent - bare, "recorded": recorded}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
