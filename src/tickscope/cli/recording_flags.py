"""The flags of the commands that record. Each is also a keyword of `make_options`."""

import argparse
from collections.abc import Callable

from tickscope.model.options import DEFAULT_OUTPUT, SOURCES


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help=f"default: {DEFAULT_OUTPUT}, numbered if that exists"
    )
    parser.add_argument("-f", "--force", action="store_true", help="overwrite the output")


def add_viewer_arguments(add: Callable[..., object]) -> None:
    add("--view-port", type=int, default=0, metavar="N", help="the viewer's; default: any free one")
    add("--no-browser", action="store_true", help="only print the viewer's URL")


def add_tracy_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("stock Tracy viewers").add_argument
    add(
        "--tracy-port",
        type=int,
        metavar="N",
        help="let them connect to this port; 0 is any free one (default: TRACY_PORT)",
    )
    add("--tracy-address", metavar="ADDRESS", help="where to listen (default: 127.0.0.1)")
    add(
        "--tracy-announce",
        metavar="RELEASE",
        help="broadcast the program to the lists of viewers of a release, such as 0.13",
    )
    add(
        "--tracy-no-exit",
        action="store_true",
        help="at the end, wait until one has taken the whole trace (default: TRACY_NO_EXIT)",
    )


def add_flight_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("flight recorder").add_argument
    add("--keep", metavar="TIME", help="hold only the last TIME, and save it on a trigger")
    add(
        "--budget",
        action="append",
        default=[],
        metavar="[NAME=]TIME",
        help="trigger: a main frame, or a zone or frame of that name, takes longer",
    )
    add("--trigger-level", metavar="LEVEL", help="trigger: a message of this level or above")
    add("--max-snapshots", type=int, metavar="N", help="remove older ones beyond N (default: 20)")


def add_recording_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)

    add = parser.add_argument_group("watching").add_argument
    add("--view", action="store_true", help="show the program in the browser while it runs")
    add_viewer_arguments(add)
    add_tracy_arguments(parser)
    add_flight_arguments(parser)

    add = parser.add_argument_group("what to record").add_argument
    add(
        "--zone",
        action="append",
        default=[],
        metavar="NAME",
        help="mark the function pkg.mod.func; may be repeated",
    )
    add(
        "--filter",
        metavar="RULES",
        help="lowest levels, such as info,mypkg.io=trace (default: TICKSCOPE_FILTER)",
    )
    add(
        "--disable",
        action="append",
        default=[],
        metavar="LIST",
        help=f"switch off any of {', '.join(SOURCES)}",
    )

    add("--sample-hz", type=int, metavar="N", help="samples a second, up to 10000 (default: 1000)")
    add("--no-sample", action="store_true", help="take no samples")
    add(
        "--whole-machine",
        action="store_true",
        help="what other programs did on each CPU too; needs root",
    )
    add(
        "--stacks",
        type=int,
        metavar="DEPTH",
        help="give every zone, message, allocation and lock a call stack",
    )
    add("--locks", action="store_true", help="record the locks of `threading`, with no markup")
    add("--numba", action="store_true", help="a zone for every call of a function Numba compiles")
    add("--torch", action="store_true", help="zones for PyTorch's modules, steps and data loaders")

    add = parser.add_argument_group("memory").add_argument
    add("--memory", action="store_true", help="sample the allocations of Python and NumPy")
    # A flag of its own, since an optional value would swallow the script's name.
    add(
        "--memory=exact",
        dest="memory",
        action="store_const",
        const="exact",
        help="record every one of them; implies --wait",
    )
    add(
        "--memory-interval",
        metavar="SIZE",
        help="mean bytes between samples (default: 64KiB); implies --memory",
    )

    add = parser.add_argument_group("automatic zones (each of these implies --auto)").add_argument
    add("--auto", action="store_true", help="a zone for every Python call and generator resume")
    add("--c-calls", action="store_true", help="and for every call of a C function")
    add(
        "--include",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only this package, function or path; * is a wildcard",
    )
    add(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="not this package, function or path",
    )
    add("--max-depth", type=int, metavar="N", help="at most N automatic zones deep")
    add("--min-duration", metavar="TIME", help="keep calls of at least TIME, such as 10us")

    add = parser.add_argument_group("limits").add_argument
    add(
        "--max-size",
        metavar="SIZE",
        help="stop recording before the trace exceeds SIZE, such as 500MB",
    )
    add(
        "--buffer-size",
        metavar="SIZE",
        help="shared memory for unsaved events (default: up to 64MiB)",
    )
    add(
        "--wait",
        action="store_true",
        help="when that is full, make the program wait rather than drop events",
    )
