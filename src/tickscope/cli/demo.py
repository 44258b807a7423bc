"""Record a small simulation with threads, tasks and a worker process."""

import argparse
import sys

from tickscope.cli import run
from tickscope.model.errors import OptionError
from tickscope.model.options import make_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run.add_output_arguments(parser)
    parser.add_argument(
        "--frames", type=int, default=180, metavar="N", help="how many to simulate (default: 180)"
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.frames < 1:
        raise OptionError("--frames must be 1 or more")
    command = [sys.executable, "-P", "-m", "tickscope.simulation", str(arguments.frames)]
    return run.record(command, make_options(arguments.output, force=arguments.force))
