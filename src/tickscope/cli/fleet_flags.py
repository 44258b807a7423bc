"""The flags of the commands that take many traces."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING

import tickscope

if TYPE_CHECKING:
    from tickscope.fleet.fleet import Fleet


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a trace, several, or a folder")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with many traces").add_argument
    add("--barrier", metavar="ZONE", help="where they wait for each other (default: found)")
    add("-j", "--jobs", type=int, metavar="N", help="read N at once (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="read them on this Dask cluster")


def is_fleet(arguments: argparse.Namespace) -> bool:
    is_one = len(arguments.files) == 1 and not os.path.isdir(arguments.files[0])
    return not is_one or arguments.scheduler is not None or arguments.barrier is not None


def fleet_of(arguments: argparse.Namespace) -> Fleet:
    return tickscope.open_many(arguments.files, jobs=arguments.jobs, scheduler=arguments.scheduler)
