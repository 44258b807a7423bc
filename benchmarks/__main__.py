"""Measures every speed target in one run, and prints a Markdown table."""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from benchmarks import (
    answers_at_scale,
    compare,
    compiled,
    defaults,
    explain,
    flight,
    flows,
    gil,
    gpu,
    images,
    locks,
    memory,
    native,
    overhead,
    sampling,
    scale,
    scheduler,
    sql,
    tasks,
    tracy_tools,
    viewer,
    waits,
)
from benchmarks.results import Result

_PARTS: dict[str, Callable[..., Iterator[Result]]] = {
    "overhead": overhead.run,
    "native": native.run,
    "compiled": compiled.run,
    "tasks": tasks.run,
    "locks": locks.run,
    "flows": flows.run,
    "gpu": gpu.run,
    "images": images.run,
    "sampling": sampling.run,
    "gil": gil.run,
    "scheduler": scheduler.run,
    "defaults": defaults.run,
    "memory": memory.run,
    "scale": scale.run,
    "sql": sql.run,
    "tracy": tracy_tools.run,
    "viewer": viewer.run,
    "waits": waits.run,
    "compare": compare.run,
    "explain": explain.run,
    "answers": answers_at_scale.run,
    "flight": flight.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=_PARTS)
    parser.add_argument("--rounds", type=int, default=7, help="interleaved repeats (default: 7)")
    parser.add_argument("--zones", type=int, default=100_000_000, help="of the long recordings")
    parser.add_argument("--viewed", type=int, default=10**9, help="zones of the long viewed trace")
    parser.add_argument("--seconds", type=int, default=600, help="of the flight recording")
    arguments = parser.parse_args()
    # Imports are timed with cached bytecode, as users have it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    print(f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} cores\n")
    print("| What | Measured | Target | Met |\n|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as name:
        sizes = {
            "scale": [arguments.zones],
            "sql": [arguments.zones],
            "tracy": [arguments.zones],
            "answers": [arguments.zones],
            "viewer": [arguments.viewed],
            "flight": [arguments.seconds],
        }
        for result in chain.from_iterable(
            _PARTS[part](Path(name), arguments.rounds, *sizes.get(part, ()))
            for part in ([arguments.only] if arguments.only else _PARTS)
        ):
            print(result, flush=True)
            missed |= result.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
