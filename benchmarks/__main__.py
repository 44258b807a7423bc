"""Measures every speed target in one run, and prints Markdown tables."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

_PARTS = (
    "overhead native compiled tasks locks flows gpu images sampling gil scheduler defaults memory "
    "scale sql tracy viewer waits compare explain answers flight"
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=_PARTS.split())
    parser.add_argument("--rounds", type=int, default=7, help="interleaved repeats (default: 7)")
    parser.add_argument("--zones", type=int, default=100_000_000, help="of the long recordings")
    parser.add_argument("--viewed", type=int, default=10**9, help="zones of the long viewed trace")
    parser.add_argument("--seconds", type=int, default=600, help="of the flight recording")
    arguments = parser.parse_args()
    # Imports are timed with cached bytecode, as users have it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    if arguments.only:
        return _run(arguments)
    # A child's peak memory counts from its parent's, so each part gets a process of its own.
    again = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--only"]
    return max([subprocess.call([*again, part]) for part in _PARTS.split()])


def _run(arguments: argparse.Namespace) -> int:
    part, missed = arguments.only, False
    sizes = dict.fromkeys(("scale", "sql", "tracy", "answers"), arguments.zones)
    sizes |= {"viewer": arguments.viewed, "flight": arguments.seconds}
    size = [sizes[part]] if part in sizes else []
    machine = f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} cores"
    print(f"\n{part}: {machine}\n\n| What | Measured | Target | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for result in import_module(f"benchmarks.{part}").run(Path(name), arguments.rounds, *size):
            print(result, flush=True)
            missed |= result.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
