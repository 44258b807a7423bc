"""Tracy's protocol. An input is a version, the numbers of a welcome, and frames before LZ4."""

import contextlib
import itertools
import select
import socket
import struct
import threading
import time
from pathlib import Path

import lz4.block

from fuzz.mutating import Mutator
from tickscope.collector.tracy.capture import _Direct
from tickscope.collector.tracy.clients import Clients
from tickscope.collector.tracy.clocks import Clocks
from tickscope.formats.sink import ForeignDamageError
from tickscope.formats.tracy_wire import protocols
from tickscope.formats.tracy_wire.addresses import Address
from tickscope.formats.tracy_wire.destination import Destination
from tickscope.formats.tracy_wire.link import Link
from tickscope.formats.tracy_wire.protocols import RELEASES, Event, Protocol, Welcome
from tickscope.store.writer import TraceWriter

_HEAD = struct.Struct("<BdqqQQQQqB")  # the version's place, then the first fields of `Welcome`
_NEXT_FRAME = b"\xff\xfe\xfd"
_STAGED_BY = {
    "str": ["SingleStringData"],
    "str2": ["SecondStringData"],
    "loc": ["SourceLocationPayload"],
    "image": ["FrameImageData"],
    "pool": ["MemNamePayload"],
    "stack": ["CallstackPayload"],
    "tstack": ["CallstackPayload", "CallstackAllocPayload", "CallstackAlloc"],
    "sstack": ["CallstackPayload", "CallstackSerial"],
}
_TAILS = {
    "stage_loc": bytes(8) + b"function\0file.c\0name",
    "stage_stack": struct.pack("<2Q", 1, 2),
    "stage_named_stack": b"\1\7\0\0\0\1\0f\1\0g",
    "stage_image": bytes(8),
}
_FIRST = ("ThreadContext", "GpuNewContext", "LockAnnounce", "ZoneBegin", "ZoneBegin")


def _protocol(data: bytes) -> Protocol:
    return protocols.protocol(list(RELEASES)[int.from_bytes(data[:1]) % len(RELEASES)])


def _encode(protocol: Protocol, name: str, key: int, ticks: int) -> bytes:
    """A sound event, after those that stage what it takes. All its ids are `key`."""
    event, data = protocol.events[name], b""
    for stager in itertools.chain(*(_STAGED_BY[each] for each in event.takes if each != "stack")):
        data += _encode(protocol, stager, key, ticks)
    if event.takes == ("stack",):
        data += _encode(protocol, "CallstackPayload", key, ticks)
    if event.tail_bias and name + "8" in protocol.events:
        event = protocol.events[name + "8"]
    special = {"time": ticks if event.clock == "A" else 7, "width": 4, "height": 4, "context": 0}
    data += bytes([event.id])
    for field in event.fields:
        value = special.get(field.name, key)
        real = struct.pack("<" + "fd"[field.size // 8], value)
        data += real if field.type[0] == "f" else value.to_bytes(field.size, "little")
    tail = _TAILS.get(event.kind, b"text %d" % key) if event.tail_bytes else b""
    return data + len(tail).to_bytes(event.tail_bytes, "little") + tail


def seeds(folder: Path) -> list[bytes]:
    found = []
    for place, version in enumerate(RELEASES):
        protocol, ticks = protocols.protocol(version), itertools.count(1, 3)
        names = [name for name in protocol.events if name != "Terminate" and name[-2:] != "32"]
        names = [name for name in names if not protocol.events[name].time_bias]
        frames = [
            b"".join(_encode(protocol, name, key, next(ticks)) for name in (*_FIRST, *names))
            for key in ((1, 0, 1) if place == 0 else (1,))
        ]
        head = _HEAD.pack(place, 1.0, 0, 0, 1, 0, 1, 1, 100, place * 5 & 13)
        found.append(head + _NEXT_FRAME.join(frames))
    return found


def _events(protocol: Protocol, frame: bytes) -> list[tuple[Event | None, bytes]]:
    known, events, place = list(protocol.events.values()), list[tuple[Event | None, bytes]](), 0
    while place < len(frame) and frame[place] < len(known):
        event = known[frame[place]]
        end = place + event.size + event.tail_bytes
        end += int.from_bytes(frame[place + event.size : end], "little") + event.tail_bias
        events.append((event, frame[place:end]))
        place = end
    return [*events, (None, frame[place:])]


def _mutate_event(event: Event | None, data: bytes, mutator: Mutator) -> bytes:
    if event is None:
        return data
    places = [(field.offset, field.offset + field.size) for field in event.fields]
    start, end = mutator.choice([*places, (event.size + event.tail_bytes, len(data))])
    return data[:start] + mutator.bytes(data[start:end], may_resize=False) + data[end:]


def mutate(data: bytes, mutator: Mutator) -> bytes:
    head, protocol = data[: _HEAD.size], _protocol(data)
    if (roll := mutator.random()) < 0.05:
        return mutator.bytes(data)
    if roll < 0.12:
        return mutator.bytes(head, may_resize=False) + data[_HEAD.size :]
    frames = [_events(protocol, frame) for frame in data[_HEAD.size :].split(_NEXT_FRAME)]
    for _ in range(mutator.choice([1, 4, 16, 40])):
        events = mutator.choice(frames)
        place = mutator.randrange(len(events) or 1)
        if (roll := mutator.random()) < 0.25 or not events:
            name = mutator.choice([name for name in protocol.events if name != "Terminate"])
            new = _encode(protocol, name, mutator.randrange(4), mutator.randrange(9000))
            events[place:place] = _events(protocol, new)[:-1]
        elif roll < 0.5:
            mutator.shuffle_a_little(events)
        else:
            events[place] = (events[place][0], _mutate_event(*events[place], mutator))
    return head + _NEXT_FRAME.join(b"".join(each for _, each in events) for events in frames)


def _sent(data: bytes, protocol: Protocol) -> bytes:
    welcome = Welcome(*_HEAD.unpack(data[: _HEAD.size].ljust(_HEAD.size, b"\0"))[1:])
    pieces = [protocol.welcome.pack(*welcome)]
    if welcome.flags & protocols.ON_DEMAND:
        pieces.append(protocols.ON_DEMAND_RECORD.pack(2, welcome.ready_ticks))
    for frame in data[_HEAD.size :].split(_NEXT_FRAME):
        block = lz4.block.compress(frame, store_size=False)
        pieces += [len(block).to_bytes(4, "little"), block]
    return b"".join(pieces)


def _send(connection: socket.socket, data: bytes) -> None:
    with contextlib.suppress(OSError):  # the reader has had enough
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def _record(link: Link, writer: TraceWriter) -> None:
    clients = Clients(destination := Destination(writer), Clocks.starting_with([link]))
    client = clients.admit(link, lambda _: _Direct(destination.sink))
    try:  # not by `read_frame`, which would turn any exception into a note of damage
        while (frame := link.next_frame()) is not None or not link.is_closed:
            if frame is None:
                select.select([link], [], [])
                continue
            client.reader.read(frame, client._knots)
            client.pass_on()
    except ForeignDamageError as error:
        client.damage = str(error)
    clients.close_done(forced=True)
    destination.sink.close()


def make_file(data: bytes, folder: Path) -> Path:
    protocol, path = _protocol(data), folder / "captured.tick"
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as ours,
        listener.accept()[0] as theirs,
        TraceWriter.create(str(path)) as writer,
    ):
        threading.Thread(target=_send, args=(theirs, _sent(data, protocol))).start()
        try:
            link = Link(ours, Address(*listener.getsockname()), protocol, time.monotonic_ns())
        except ConnectionError:  # the welcome was refused
            return path
        _record(link, writer)
    return path
