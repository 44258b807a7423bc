"""Makes each save all or nothing, so a collector that takes over neither loses nor repeats events.

A save appends to the trace, and then gives blocks back. Between the two it leaves a checkpoint.
The next collector cuts the trace back to the last checkpoint, and gives back what that lists.
"""

import contextlib
import marshal
import os
from typing import Any, NamedTuple

from tickscope.collector import _drain
from tickscope.model.channel import Channel
from tickscope.store.reader import TraceReader

SUFFIXES = (".even", ".odd")  # one stays whole while the other is written
_NUMBERS = 2**31 - 2


class Checkpoint(NamedTuple):
    place: tuple[int, int]  # a segment and a number of frames, since trimming changes offsets
    release: tuple[bytes, bytes]
    backlogs: list[bytes]  # marks that have left the arena, and wait to be put in order
    zone_names: bytes
    marks: Any  # the frames and sections that are under way

    def cut_back(self, reader: TraceReader) -> TraceReader:
        segment, count = self.place
        later = reader.segments.get(segment, [])[count:]
        later += [frames[0] for number, frames in reader.segments.items() if number > segment]
        if not later:
            return reader
        os.truncate(reader.path, later[0].offset)
        return TraceReader(reader.path)


def _path(journal: str, number: int) -> str:
    return journal + SUFFIXES[number % 2]


def last_checkpoint(channel: Channel, journal: str) -> Checkpoint | None:
    """None if it could not be written, or is gone."""
    number = channel["release"] >> 32
    with (
        contextlib.suppress(OSError, EOFError, ValueError, TypeError),
        open(_path(journal, number), "rb") as file,
    ):
        if number and os.fstat(file.fileno()).st_uid == os.geteuid():
            written, *fields = marshal.load(file)
            return Checkpoint(*fields) if written == number else None
    return None


class Checkpoints:
    def __init__(self, drain: _drain.Drain, channel: Channel, journal: str) -> None:
        self._drain, self._channel, self._journal = drain, channel, journal
        self._number = channel["release"] >> 32

    def commit(self, checkpoint: Checkpoint) -> None:
        """It counts from the moment that the arena has its number."""
        number = self._number % _NUMBERS + 1
        try:
            # Overwritten in place, since truncating makes some file systems wait for the disk.
            flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
            with open(os.open(_path(self._journal, number), flags, 0o600), "wb") as file:
                file.write(marshal.dumps((number, *checkpoint)))
        except OSError:
            number = 0
        self._number = number
        self._drain.release(number << 32, *checkpoint.release)

    def complete(self, checkpoint: Checkpoint) -> None:
        """The last one, whose collector may have died while it gave the blocks back."""
        self._drain.release(self._channel["release"], *checkpoint.release)
