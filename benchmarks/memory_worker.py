"""Allocation-heavy work under one memory profiler: a turn of each workload named on stdin."""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

import tickscope

DEPTH = 20
_TEXT = json.dumps([{"id": n, "name": f"item {n}", "tags": ["a", str(n)]} for n in range(500)])


class Node:
    def __init__(self, depth: int) -> None:
        self.label = f"node {depth}"
        self.children = [Node(depth - 1), Node(depth - 1)] if depth else []


def objects() -> None:
    for _ in range(30):
        Node(9)


def parsing() -> None:
    for _ in range(60):
        json.loads(_TEXT)


def arrays() -> None:
    values = np.ones(1000)
    for _ in range(10_000):
        values = values * 0.5 + 1


WORKLOADS = {work.__name__: work for work in (objects, parsing, arrays)}


def _nested(work: Callable[[], None], depth: int) -> None:
    return _nested(work, depth - 1) if depth else work()


def _profiler(tool: str, output: str) -> Any:
    if tool == "nothing":
        return contextlib.nullcontext()
    if tool == "memray":
        return import_module("memray").Tracker(output, trace_python_allocators=True)
    return tickscope.record(output, memory="exact" if tool == "exact" else True, no_sample=True)


def main(tool: str, output: str) -> None:
    with _profiler(tool, output):
        print(flush=True)
        for line in sys.stdin:
            start = time.process_time()
            _nested(WORKLOADS[line.strip()], DEPTH)
            print(time.process_time() - start, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
