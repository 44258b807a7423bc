"""Every known version of the protocol, as data. The events are in `events.txt`."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

# Newest first, which is the order in which they are offered. 72 is between two releases.
RELEASES = {
    82: "0.14",
    76: "0.13",
    74: "0.12",
    72: "0.11.2",
    69: "0.11.1",
    66: "0.11.0",
    64: "0.10",
    63: "0.9",
}

MAGIC = b"TracyPrf"
ACCEPTED, OTHER_VERSION, ALREADY_SERVED = 1, 2, 3
ON_DEMAND, SENDS_CODE, SPLITS_SAMPLES = 0x01, 0x04, 0x08  # a welcome's flags
DEFAULT_PORT = 8086
LARGEST_FRAME, LARGEST_BLOCK = 262_144, 263_188  # decoded, and compressed

QUERY = struct.Struct("<BQI")  # type, key, extra
ON_DEMAND_RECORD = struct.Struct("<Qq")  # main frames so far, ticks now

# A packed time is a difference less this bias, in the narrowest width that holds it. A negative
# difference goes in the widest, as it is.
PACKED_WIDTHS = {"": ("i64", 2**32 + 2**16), "32": ("u32", 2**16), "16": ("u16", 0)}

# By the first version to which each applies.
_QUERIES = {
    63: "end string thread_name location plot_name frame_name parameter fiber_name disconnect "
    "stack_frame external_name symbol machine_code source upload upload_part",
    66: "end string thread_name location plot_name frame_name parameter fiber_name external_name "
    "disconnect stack_frame symbol machine_code source upload upload_part",
}
_WELCOMES = {63: "<dqq8xQQQQqBB12sI64s1024s", 76: "<dqqQQQQqBB12sI64s1024s"}
_SOURCES_NEED_FLAG_FROM = 82


class Welcome(NamedTuple):
    ns_per_tick: float = 1.0
    start_ticks: int = 0
    ready_ticks: int = 0  # when its start-up ended
    resolution_ticks: int = 1
    started: int = 0  # Unix seconds
    built: int = 0  # the same; 0 if it gives no source files
    pid: int = 0
    sampling_period_ns: int = 0
    flags: int = 0
    architecture: int = 0
    cpu_vendor: bytes = b""
    cpu_id: int = 0
    program: bytes = b""
    host_info: bytes = b""


class Field(NamedTuple):
    name: str
    type: str  # u, i or f, then the bits
    offset: int  # counting the id

    @property
    def size(self) -> int:
        return int(self.type[1:]) // 8


class Event(NamedTuple):
    id: int
    name: str
    kind: str
    clock: str
    takes: tuple[str, ...]
    fields: tuple[Field, ...]
    size: int  # with the id, without the tail
    time_bias: int
    tail_bytes: int  # of its length
    tail_bias: int


class Protocol(NamedTuple):
    version: int
    events: dict[str, Event]  # by name, in the order of their ids
    queries: tuple[str, ...]
    welcome: struct.Struct

    def gives_sources(self, welcome: Welcome) -> bool:
        is_allowed = self.version < _SOURCES_NEED_FLAG_FROM or welcome.flags & SENDS_CODE
        return bool(welcome.built and is_allowed)


def _rows(version: int) -> Iterator[tuple[str, str, str, str, list[str], int]]:
    for line in Path(__file__).with_name("events.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        name, versions, kind, clock, takes, *fields = line.split()
        first, _, last = versions.partition("-")
        if not int(first or 0) <= version <= int(last or version):
            continue
        widths = PACKED_WIDTHS if clock.endswith("*") else {"": ("i64", 0)}
        for suffix, (width, bias) in widths.items():
            sized = [f"time:{width}" if each == "time:i64" else each for each in fields]
            yield name + suffix, kind, clock.strip("-*"), takes.strip("-"), sized, bias


def _events(version: int) -> Iterator[Event]:
    for number, (name, kind, clock, takes, words, bias) in enumerate(_rows(version)):
        fields, size, tail = [], 1, (0, 0)
        for word in words:
            if word.startswith("+"):
                width, _, added = word[2:].partition("+")
                tail = (int(width) // 8, int(added or 0))
            else:
                fields.append(Field(*word.partition(":")[::2], size))
                size += fields[-1].size
        taken = tuple(filter(None, takes.split(",")))
        yield Event(number, name, kind, clock, taken, tuple(fields), size, bias, *tail)


@cache
def protocol(version: int) -> Protocol:
    queries, welcome = (
        table[max(first for first in table if first <= version)] for table in (_QUERIES, _WELCOMES)
    )
    events = {event.name: event for event in _events(version)}
    return Protocol(version, events, tuple(queries.split()), struct.Struct(welcome))


def decode(text: bytes) -> str:
    """Text ends at its first NUL."""
    return text.partition(b"\0")[0].decode(errors="backslashreplace")
