"""Runs one kind of markup under one profiler, in a process of its own.

For each count on stdin it prints the nanoseconds that one turn of its loop took. At the end of its
input it prints how many zones were recorded, if the profiler can tell.
"""

import os
import sys
import time
from collections.abc import Callable
from itertools import repeat
from typing import Any

Loop = Callable[[int], None]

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


def serve(loop: Loop) -> None:
    # All timed threads share one core, so they meet the same noise. Helpers may use any.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.write(1, b"ready\n")
    while request := os.read(0, 32):
        count = int(request)
        start = time.perf_counter_ns()
        loop(count)
        os.write(1, b"%f\n" % ((time.perf_counter_ns() - start) / count))


def under_nothing(kind: str, output: str) -> None:
    serve(empty_loop if kind == "with" else call_loop(leaf))


def under_clock(kind: str, output: str) -> None:
    from tickscope.model.channel import CLOCKS
    from tickscope.model.system.machine import kernel_trusts_cycle_counter
    from tickscope.recorder._native import time_clock_reads

    clock = CLOCKS.index("cycles" if kernel_trusts_cycle_counter() else "monotonic")

    def loop(count: int) -> None:
        time_clock_reads(clock, 2 * count)

    serve(loop)


def under_tickscope(kind: str, output: str) -> int:
    import tickscope as ts

    loops = {"with": with_loop(ts.zone), "decorator": call_loop(ts.zone(leaf))}
    with ts.record(output, force=True, auto=kind == "auto"):
        serve(loops.get(kind, call_loop(leaf)))
    zones = ts.open(output).stats()["zones"]
    return sum(zone["count"] for zone in zones if zone["name"] == "leaf")


def under_viztracer(kind: str, output: str) -> int:
    from viztracer import VizTracer

    # `log_sparse` is its mode for marked code only. Tracing every call too would cost it more.
    tracer = VizTracer(verbose=0, log_sparse=kind == "with", output_file=output)
    if kind == "auto":
        tracer.start()
    serve(with_loop(tracer.log_event) if kind == "with" else call_loop(leaf))
    tracer.stop()
    tracer.parse()
    return sum(event["name"].startswith("leaf") for event in tracer.data["traceEvents"])


def under_tracy(kind: str, output: str) -> None:
    import tracy_client

    time.sleep(_CONNECT_SECONDS)
    if kind == "with":
        serve(with_loop(tracy_client.ScopedZone))
    else:
        serve(call_loop(tracy_client.ScopedZoneDecorator()(leaf)))


def under_tracypy(kind: str, output: str) -> None:
    import tracypy

    time.sleep(_CONNECT_SECONDS)
    with tracypy.profile():
        serve(call_loop(leaf))


if __name__ == "__main__":
    print(globals()[f"under_{sys.argv[1]}"](*sys.argv[2:]), flush=True)
