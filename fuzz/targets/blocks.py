"""The arena, as a collector finds it. An input is the words of each stream, after its header."""

import os
import struct
import subprocess
import sys
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fuzz.mutating import Mutator
from tickscope.collector.recording import Recording
from tickscope.model import channel as states
from tickscope.model.channel import BLOCK_BYTES, CLOCKS, Channel
from tickscope.model.options import make_options
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.model.options import Options

# As in `native/common/arena.h`.
_LINKS, _HEAD = struct.Struct("<II"), struct.Struct("<IIIIQQ")
_FIRST_BLOCK, _BLOCK_WORDS, _HEADS_AT, _BLOCKS = 16, 507, 56 * 1024, 128
_RECORD, _GIL_WAIT = 3, 11

_NEXT_STREAM = b"\xff\xfe\xfd\xfc" * 2
_SCRIBBLE = struct.Struct("<BBI")  # a block, one of the halves of its header's words, and a value
# Else the collector would look at whichever processes and files an input names.
_DISABLED = ("children", "samples", "scheduler", "source", "tracy", "usage", "gil", "imports", "gc")


def _new_arena(folder: Path) -> tuple[Channel, "Options"]:
    with (path := folder / "fuzz.arena").open("wb") as file:
        file.truncate(_BLOCKS * BLOCK_BYTES)
    channel, options = Channel(str(path)), make_options(folder / "out.tick", disable=_DISABLED)
    options["journal"] = str(folder / "journal")
    channel.write_options(options)
    channel["magic"], channel["state"] = states.MAGIC, states.RECORDING
    channel["clock"], channel["origin_ns"] = CLOCKS.index("manual"), 1
    return channel, options


def _streams(arena: bytes) -> Iterator[bytes]:
    heads = int.from_bytes(arena[_HEADS_AT:][: _BLOCKS // 8], "little")
    for index in (index for index in range(_BLOCKS) if heads >> index & 1):
        stream = arena[index * BLOCK_BYTES + _LINKS.size :][: _HEAD.size]
        while index:
            block = arena[index * BLOCK_BYTES :]
            used, index = _LINKS.unpack_from(block)
            stream += block[_LINKS.size + _HEAD.size :][: used * 8]
        yield stream


def seeds(folder: Path) -> list[bytes]:
    with _new_arena(folder)[0] as channel:
        program = Path(__file__).parents[1] / "recorded_program.py"
        environment = os.environ | {states.SESSION_VARIABLE: channel.path}
        subprocess.run([sys.executable, program], env=environment, check=True)
    streams = list(_streams(Path(channel.path).read_bytes()))
    # The program has no waits for the GIL, since those cannot be made to order.
    streams[0] += array("Q", [_RECORD | _GIL_WAIT << 4 | 5 << 32, 9000, 100, 200, 0, 1]).tobytes()
    return [_NEXT_STREAM.join([b"", *streams])]


def _events(stream: bytes) -> list[bytes]:
    """The header is the first."""
    events, place = [stream[: _HEAD.size]], _HEAD.size
    while word := stream[place : place + 8]:
        length = 8 + 8 * int.from_bytes(word[4:], "little") * (word[0] & 15 == _RECORD)
        events.append(stream[place : (place := place + length)])
    return events


def mutate(data: bytes, mutator: Mutator) -> bytes:
    scribbles, *rest = data.split(_NEXT_STREAM)
    if not rest or mutator.random() < 0.03:
        return mutator.bytes(data)
    if mutator.random() < 0.05:
        half = (mutator.randrange(8), mutator.randrange(10))
        scribbles += _SCRIBBLE.pack(*half, mutator.number(_FIRST_BLOCK + 2) % 2**32)
    streams = list(map(_events, rest))
    for _ in range(mutator.choice([1, 2, 6, 16])):
        events = mutator.choices(streams, list(map(len, streams)))[0]
        event = events[place := mutator.randrange(len(events))]
        if (roll := mutator.random()) < 0.2 and place:
            other = mutator.choice(streams)
            other.insert(mutator.randint(1, len(other)), events.pop(place) if roll < 0.1 else event)
        elif roll < 0.25 and place:
            del events[place]
        else:
            # A wrong length costs the rest of the stream, so it is seldom tried.
            first = 8 if place and len(event) > 8 and roll < 0.95 else 0
            at, width = mutator.randrange(first, len(event) or 1, 4), mutator.choice([4, 8])
            piece = mutator.bytes(event[at : at + width], may_resize=False)
            events[place] = event[:at] + piece + event[at + width :]
    return _NEXT_STREAM.join([scribbles, *map(b"".join, streams)])


def _fill(channel: Channel, data: bytes) -> None:
    scribbles, *streams = data.split(_NEXT_STREAM)
    index, heads, room = _FIRST_BLOCK, 0, _BLOCK_WORDS * 8
    for stream in streams[:32]:
        heads |= 1 << index
        header, words = stream[: _HEAD.size].ljust(_HEAD.size, b"\0"), stream[_HEAD.size :]
        for start in range(0, len(words) or 1, room):
            piece, following = (
                words[start : start + room],
                (index + 1) * (start + room < len(words)),
            )
            block = _LINKS.pack(len(piece) // 8, following) + header + piece
            os.pwrite(channel.descriptor, block, index * BLOCK_BYTES)
            index += 1
    os.pwrite(channel.descriptor, heads.to_bytes(64, "little"), _HEADS_AT)
    whole = scribbles[: len(scribbles) // _SCRIBBLE.size * _SCRIBBLE.size]
    for block_number, half, value in _SCRIBBLE.iter_unpack(whole):
        offset = (_FIRST_BLOCK + block_number % 32) * BLOCK_BYTES + half % 10 * 4
        os.pwrite(channel.descriptor, value.to_bytes(4, "little"), offset)
    channel["next_site"], channel["manual_ticks"] = 1000, 10**8


def make_file(data: bytes, folder: Path) -> Path:
    channel, options = _new_arena(folder)
    options["min_duration_ns"] = 150 * (len(data) % 64 == 8)
    with channel, TraceWriter.create(options["output"]) as writer:
        _fill(channel, data)
        recording = Recording(channel, options, writer)
        recording.intake.processes._namespace = 2**64  # so that no pid counts as one of ours
        recording.intake.read()
        recording.intake.save()
        channel["stop_request"] = states.STOP_NOW
        recording.run()
        recording._owner.close()
        vars(recording.intake).clear()  # the drain is in a cycle, and lasts as long as its process
    return Path(options["output"])
