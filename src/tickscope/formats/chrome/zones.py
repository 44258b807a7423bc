"""What a span's event says: its site, and its arguments as attributes."""

import struct
from typing import Any

import numpy as np

from tickscope.formats.chrome import values
from tickscope.formats.chrome.samples import Samples
from tickscope.formats.sink import Sink
from tickscope.model.tables import LONGEST_TEXT, VALUE_TYPES, Site
from tickscope.store.columns import Texts

OWN_KEYS = "tickscope."  # before `text`, `label` and the like, in our own exports
_STACK_KEY, _COLOR_KEY = OWN_KEYS + "stack_id", OWN_KEYS + "color"
_NONE, _BOOL, _INT, _FLOAT, _STR = map(VALUE_TYPES.index, ("none", "bool", "int", "float", "str"))
_THREAD_TIME = Site("key", "thread_time_ns")
_MOST_REMEMBERED = 1 << 16
_BATCH_BYTES = 1 << 17

# Attributes wait as records of a key's site, a type and bits; for a text, its length.
_RECORD = np.dtype([("site_id", "=i4"), ("type", "=i4"), ("bits", "=i8")])
_pack, _pack_float = struct.Struct("=iiq").pack, struct.Struct("=iid").pack


def thread_time(sink: Sink, ns: int) -> bytes:
    """The record for the time that a span's thread ran."""
    return _pack(sink.site(_THREAD_TIME), _INT, ns)


class Describer:
    def __init__(self, sink: Sink, samples: Samples) -> None:
        self._sink, self._samples = sink, samples
        self._sites: dict[tuple[Any, Any, Any], tuple[int, bool]] = {}
        self._keys: dict[str, int] = {}

    def describe(self, event: dict[str, Any]) -> tuple[int, bytes, bytes]:
        """The site, and the records and texts of the attributes. It takes `args` apart."""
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
            arguments[_THREAD_TIME.name] = values.nanoseconds(event["tdur"])
        records, texts = self._attributes(arguments) if arguments else (b"", b"")
        if ("sf" in event or "stack" in event) and (stack_id := self._samples.stack_of(event)):
            records += _pack(self._new_key(_STACK_KEY), _INT, stack_id)
        return site_id, records, texts

    def _new_site(self, key: tuple[Any, Any, Any]) -> tuple[int, bool]:
        """Also whether `loc` was a file and a line."""
        name, category, place = key
        site = Site("zone", values.name(name), values.text(values.truth(category) or "") or None)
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

    def _attributes(self, arguments: dict[str, Any]) -> tuple[bytes, bytes]:
        for key in (_STACK_KEY, _COLOR_KEY):  # other code trusts their types
            if key in arguments and type(arguments[key]) is not int:
                arguments[key.removeprefix(OWN_KEYS)] = arguments.pop(key)
        records, texts, keys = [], [], self._keys
        for key, value in arguments.items():
            site_id, kind = keys.get(key) or self._new_key(key), type(value)
            if kind is int and -(2**63) <= value < 2**63:
                records.append(_pack(site_id, _INT, value))
            elif kind is bytes or kind is float:
                records.append(_pack_float(site_id, _FLOAT, float(value)))
            elif kind is bool or value is None:
                records.append(_pack(site_id, _BOOL if kind is bool else _NONE, value or 0))
            else:
                if len(text := values.text(value)) > LONGEST_TEXT:
                    text = values.cut(text, self._sink.writer)
                texts.append(encoded := text.encode())
                records.append(_pack(site_id, _STR, len(encoded)))
        return b"".join(records), b"".join(texts)


class Attributes:
    """Gathers the attributes of zones, once those have their ids, into columns."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._room = sink, _BATCH_BYTES
        self._zones: list[tuple[int, int, bytes, bytes]] = []

    def add(self, zone_id: int, track_id: int, records: bytes, texts: bytes) -> None:
        self._zones.append((zone_id, track_id, records, texts))
        self._room -= len(records) + len(texts)
        if self._room < 0:
            self.write()

    def write(self) -> None:
        if not self._zones:
            return
        zone_ids, track_ids, records, texts = zip(*self._zones, strict=True)
        self._zones, self._room = [], _BATCH_BYTES
        counts = np.fromiter(map(len, records), np.int64) // _RECORD.itemsize
        rows = np.frombuffer(b"".join(records), _RECORD)
        lengths = np.where(rows["type"] == _STR, rows["bits"], 0)
        self._sink.columns(
            "attributes",
            zone_id=np.repeat(zone_ids, counts),
            site_id=rows["site_id"],
            track_id=np.repeat(track_ids, counts),
            type=rows["type"],
            bits=rows["bits"] - lengths,
            text=Texts(lengths, b"".join(texts)),
        )
