"""What a span's event says: its site, and its arguments as attributes."""

import marshal
from array import array
from decimal import Decimal
from typing import Any

import numpy as np

from tickscope.formats.chrome import values
from tickscope.formats.chrome.samples import Samples
from tickscope.formats.sink import Sink
from tickscope.model.tables import VALUE_TYPES, Site
from tickscope.store.columns import Texts

OWN_KEYS = "tickscope."  # before `text`, `label` and the like, in our own exports
_STACK_KEY, _COLOR_KEY = OWN_KEYS + "stack_id", OWN_KEYS + "color"
_NONE, _BOOL, _INT, _FLOAT, _STR = map(VALUE_TYPES.index, ("none", "bool", "int", "float", "str"))
_MOST_REMEMBERED = 1 << 16
_BATCH_BYTES = 1 << 18

# Attributes wait as one marshalled list, in which each has its key's site, type, bits and text.
Said = bytes


def joined(first: Said, second: Said) -> Said:
    if first and second:
        return marshal.dumps(marshal.loads(first) + marshal.loads(second))
    return first or second


class Describer:
    def __init__(self, sink: Sink, samples: Samples) -> None:
        self._sink, self._samples = sink, samples
        self._sites: dict[tuple[Any, Any, Any], tuple[int, bool]] = {}
        self._keys: dict[str, int] = {}

    def describe(self, event: dict[str, Any]) -> tuple[int, Said]:
        """Takes the event's `args` apart."""
        if type(arguments := event.get("args")) is not dict:
            arguments = {}
        key = (event.get("name"), event.get("cat"), arguments.get("loc"))
        try:
            site_id, has_place = self._sites[key]
        except (KeyError, TypeError):  # it is new, or a part is a list or an object
            site_id, has_place = self._new_site(key)
        if has_place:
            del arguments["loc"]
        if "tdur" in event:
            arguments["thread_time_ns"] = values.nanoseconds(event["tdur"])
        said = self._attributes(arguments) if arguments else []
        if ("sf" in event or "stack" in event) and (stack_id := self._samples.stack_of(event)):
            said += (self._new_key(_STACK_KEY), _INT, stack_id, b"")
        return site_id, marshal.dumps(said) if said else b""

    def _new_site(self, key: tuple[Any, Any, Any]) -> tuple[int, bool]:
        """Also whether `loc` was a file and a line."""
        name, category, place = key
        site = Site("zone", values.name(name), values.text(category or "") or None)
        file, _, line = values.text(place or "").rpartition(":")
        if has_place := bool(file) and line.isascii() and line.isdigit() and len(line) < 10:
            site = site._replace(file=file, line=int(line))
        answer = self._sink.site(site), has_place
        # 1, 1.0 and true are one key to a dictionary, but three names.
        if all(part is None or type(part) is str for part in key):
            if len(self._sites) >= _MOST_REMEMBERED:
                self._sites.clear()
            self._sites[key] = answer
        return answer

    def _new_key(self, key: str) -> int:
        kind = "builtin_key" if key.startswith(OWN_KEYS) else "key"
        self._keys[key] = self._sink.site(Site(kind, values.text(key).removeprefix(OWN_KEYS)))
        return self._keys[key]

    def _attributes(self, arguments: dict[str, Any]) -> list[Any]:
        for key in (_STACK_KEY, _COLOR_KEY):  # other code trusts their types
            if key in arguments and type(arguments[key]) is not int:
                arguments[key.removeprefix(OWN_KEYS)] = arguments.pop(key)
        said: list[Any] = []
        for key, value in arguments.items():
            site_id, kind = self._keys.get(key) or self._new_key(key), type(value)
            if kind is int and -(2**63) <= value < 2**63:
                said += (site_id, _INT, value, b"")
            elif kind is Decimal or kind is float:
                said += (site_id, _FLOAT, values.bits(value), b"")
            elif kind is bool or value is None:
                said += (site_id, _BOOL if kind is bool else _NONE, int(value or 0), b"")
            else:
                if len(text := values.text(value)) > values.LONGEST_TEXT:
                    text = values.cut(text, self._sink.writer)
                said += (site_id, _STR, 0, text.encode())
        return said


class Attributes:
    """Gathers the attributes of zones, once those have their ids, into columns."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._room = sink, _BATCH_BYTES
        self._said: list[Any] = []
        self._zones = array("q")  # for each its id, its track and where its attributes end

    def add(self, zone_id: int, track_id: int, said: Said) -> None:
        self._said += marshal.loads(said)
        self._zones.extend((zone_id, track_id, len(self._said)))
        self._room -= len(said)
        if self._room < 0:
            self.write()

    def write(self) -> None:
        said, zones = self._said, np.array(self._zones, np.int64).reshape(-1, 3)
        self._said, self._zones, self._room = [], array("q"), _BATCH_BYTES
        counts, texts = np.diff(zones[:, 2], prepend=0) // 4, said[3::4]
        self._sink.columns(
            "attributes",
            zone_id=np.repeat(zones[:, 0], counts),
            site_id=np.array(said[0::4], np.int64),
            track_id=np.repeat(zones[:, 1], counts),
            type=np.array(said[1::4], np.int64),
            bits=np.array(said[2::4], np.int64),
            text=Texts(np.fromiter(map(len, texts), np.int64, len(texts)), b"".join(texts)),
        )
