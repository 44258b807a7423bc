"""Record a small simulation with threads, tasks and a worker process, and show it live."""

import argparse
import sys

from tickscope.cli import recording_flags
from tickscope.cli.commands import run
from tickscope.model.errors import OptionError
from tickscope.model.options import make_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recording_flags.add_output_arguments(parser)
    parser.add_argument(
        "--frames", type=int, default=900, metavar="N", help="how many to simulate (default: 900)"
    )
    parser.add_argument("--no-view", action="store_true", help="only record it")
    recording_flags.add_viewer_arguments(parser.add_argument)
    recording_flags.add_tracy_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.frames < 1:
        raise OptionError("--frames must be 1 or more")
    command = [sys.executable, "-P", "-m", "tickscope.simulation", str(arguments.frames)]
    options = make_options(
        arguments.output,
        force=arguments.force,
        view=not arguments.no_view,
        view_port=arguments.view_port,
        no_browser=arguments.no_browser,
        tracy_port=arguments.tracy_port,
        tracy_address=arguments.tracy_address,
        tracy_announce=arguments.tracy_announce,
        tracy_no_exit=arguments.tracy_no_exit,
    )
    return run.record(command, options)
