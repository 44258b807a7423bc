"""Parameters: what programs declare in the trace, and what the user sets in the arena's header."""

import json
import mmap
import struct
from collections.abc import Iterable
from typing import NamedTuple

from tickscope.model.channel import SETTING_SLOTS, SETTINGS_AT, Channel
from tickscope.model.system.files import read_at, write_at
from tickscope.model.system.locks import Turn
from tickscope.model.tables import Note

LONGEST_NAME = 200
PLOT_PREFIX = "parameter "
_SLOT = struct.Struct("=Qqq")  # `Setting` in `native/common/arena.h`
_TABLE_BYTES = SETTING_SLOTS * _SLOT.size


class Parameter(NamedTuple):
    name: str
    type: str  # integer, boolean, or Tracy's trigger
    value: int  # until the user sets another
    min: int
    max: int

    def as_note(self) -> str:
        return json.dumps(self._asdict())


def declared(notes: Iterable[Note]) -> dict[str, Parameter]:
    """The first declaration of each name."""
    found: dict[str, Parameter] = {}
    for note in notes:
        try:
            fields = json.loads(str(note.value)) if note.key == "parameter" else None
        except (ValueError, RecursionError):
            continue
        match fields:
            case {
                "name": str(name),
                "type": str(kind),
                "value": int(value),
                "min": int(least),
                "max": int(most),
            }:
                found.setdefault(name, Parameter(name, kind, value, least, most))
    return found


class Setting(NamedTuple):
    value: int
    changes: int


def key_of(name: str) -> int:
    """FNV-1a, as in `native/recorder/parameters.c`. It is never 0."""
    key = 0xCBF29CE484222325
    for byte in name.encode(errors="backslashreplace"):
        key = (key ^ byte) * 0x100000001B3 % 2**64
    return key | 1 << 63


def _slots(channel: Channel) -> list[tuple[int, int, int]]:
    return list(_SLOT.iter_unpack(read_at(channel.descriptor, _TABLE_BYTES, SETTINGS_AT)))


def read_settings(channel: Channel) -> dict[int, Setting]:
    """By key."""
    return {key: Setting(value, changes) for key, value, changes in _slots(channel) if key}


def write_setting(channel: Channel, name: str, value: int) -> bool:
    """False if the table is full. Viewers take turns, and programs only read."""
    key = key_of(name)
    with Turn(channel.descriptor, channel.path):
        slots = _slots(channel)
        probes = ((key + probe) % SETTING_SLOTS for probe in range(SETTING_SLOTS))
        if (place := next((each for each in probes if slots[each][0] in (0, key)), None)) is None:
            return False
        start = SETTINGS_AT + place * _SLOT.size
        # Unlike `pwrite`, a store to a mapped word is never seen half done.
        with (
            mmap.mmap(channel.descriptor, SETTINGS_AT + _TABLE_BYTES) as header,
            memoryview(header).cast("q") as words,
        ):
            words[start // 8 + 1] = value
        write_at(channel.descriptor, struct.pack("=q", slots[place][2] + 1), start + 16)
        write_at(channel.descriptor, struct.pack("=Q", key), start)
        return True
