"""Finish a trace whose collector was killed, from what is left in shared memory."""

import argparse
import os

from tickscope.cli.output import say
from tickscope.model.channel import STOP_NOW, Channel
from tickscope.model.errors import RecordingError
from tickscope.recorder.launcher import Collector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the .tick file that it left")


def main(arguments: argparse.Namespace) -> int:
    from tickscope.store.reader import TraceReader

    reader = TraceReader(arguments.file)
    if reader.is_finished or reader.stop_reason:
        say(f"{arguments.file} was closed properly, so there is nothing to recover")
        return 0
    arena = str(reader.notes().get("arena", ""))
    collector = Collector(arena, os.path.abspath(arguments.file))
    try:
        if not (arena.endswith(".arena") and os.path.isfile(arena)):
            raise RecordingError("its shared memory is gone")
        with Channel(arena) as channel:
            collector.take_over()
            collector.stop(channel, STOP_NOW)
    except RecordingError as error:
        raise RecordingError(
            f"cannot recover {arguments.file}: {error}; it can be read as it is"
        ) from None
    say(f"recovered {arguments.file}")
    return 0
