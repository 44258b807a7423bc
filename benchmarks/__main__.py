"""Measures every speed target in one run, and prints a Markdown table."""

import argparse
import os
import platform
import sys
import tempfile
from itertools import chain
from pathlib import Path

from benchmarks import (
    defaults,
    flows,
    gil,
    locks,
    memory,
    overhead,
    sampling,
    scale,
    tracy_tools,
    viewer,
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        choices=(
            "overhead",
            "locks",
            "flows",
            "sampling",
            "gil",
            "defaults",
            "memory",
            "scale",
            "tracy",
            "viewer",
        ),
    )
    parser.add_argument("--rounds", type=int, default=7, help="interleaved repeats (default: 7)")
    parser.add_argument("--zones", type=int, default=100_000_000, help="of the long recordings")
    parser.add_argument("--viewed", type=int, default=10**9, help="zones of the long viewed trace")
    arguments = parser.parse_args()
    # Imports are timed with cached bytecode, as users have it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    print(f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} cores\n")
    print("| What | Measured | Target | Met |\n|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as name:
        parts = {
            "overhead": overhead.run(Path(name), arguments.rounds),
            "locks": locks.run(Path(name), arguments.rounds),
            "flows": flows.run(Path(name), arguments.rounds),
            "sampling": sampling.run(Path(name), arguments.rounds),
            "gil": gil.run(Path(name), arguments.rounds),
            "defaults": defaults.run(Path(name), arguments.rounds),
            "memory": memory.run(Path(name), arguments.rounds),
            "scale": scale.run(Path(name), arguments.rounds, arguments.zones),
            "tracy": tracy_tools.run(Path(name), arguments.rounds, arguments.zones),
            "viewer": viewer.run(Path(name), arguments.rounds, arguments.viewed),
        }
        for result in parts[arguments.only] if arguments.only else chain(*parts.values()):
            print(result, flush=True)
            missed |= result.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
