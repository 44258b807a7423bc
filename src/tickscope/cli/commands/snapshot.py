"""Have a flight recorder save its recent past, and print the snapshot's path.

tickscope snapshot game.tick --reason "users complain"
"""

import argparse
import os
import time

from tickscope.cli.output import printable
from tickscope.model.channel import FINISHED, MAGIC, Channel
from tickscope.model.errors import RecordingError
from tickscope.model.flight import ask_for_snapshot, snapshot_answer, snapshot_path

_SILENT_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the output of a recording that has --keep")
    parser.add_argument("--reason", default="", metavar="TEXT", help="named in the snapshot")


def _open_channel(path: str) -> Channel:
    from tickscope.query import liveness
    from tickscope.store.reader import TraceReader

    # Twice, since the file may just be giving way to its shorter self.
    arenas = (liveness.find_arena(TraceReader(path)) for _ in range(2))
    try:
        channel = Channel(next(filter(None, arenas), ""))
    except OSError:
        raise RecordingError(
            f"{path} is not being recorded by this user on this machine; it can be read as it is"
        ) from None
    if channel["magic"] != MAGIC or not channel["keep_ns"]:
        raise RecordingError(f"{path} is recorded without --keep, so it holds everything already")
    return channel


def _wait(channel: Channel, asked_ns: int) -> int:
    heartbeat, deadline = -1, 0.0
    while channel["state"] != FINISHED and snapshot_answer(channel, asked_ns) is None:
        if heartbeat != channel["heartbeat_ns"]:
            heartbeat, deadline = channel["heartbeat_ns"], time.monotonic() + _SILENT_SECONDS
        elif time.monotonic() > deadline:
            raise RecordingError("the collector does not answer; the file can be read as it is")
        time.sleep(0.01)
    if (number := snapshot_answer(channel, asked_ns)) is None:
        raise RecordingError("the recording has just ended, so its file holds the recent past")
    if not number:
        raise RecordingError(channel.read_notice().partition("\n")[0])
    return number


def _followed(path: str) -> str:
    return os.path.realpath(path) if os.path.islink(path) else path


def main(arguments: argparse.Namespace) -> int:
    with _open_channel(arguments.file) as channel:
        number = _wait(channel, ask_for_snapshot(channel, arguments.reason))
    print(printable(snapshot_path(_followed(arguments.file), number)))
    return 0
