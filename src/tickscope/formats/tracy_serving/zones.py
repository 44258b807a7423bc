"""Zones, with their locations and what was said about them."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tickscope.formats import _tracy_encoder
from tickscope.formats.tracy_serving.names import FIRST_SHARED_THREAD, SHARED_THREADS, Names
from tickscope.formats.tracy_serving.packing import (
    LATEST_NS,
    LONGEST_TEXT,
    Packer,
    wire_color,
    wire_text,
)
from tickscope.formats.tracy_serving.stacks import Stacks
from tickscope.model.tables import VALUE_TYPES, Site
from tickscope.store import zone_layout
from tickscope.store.columns import Array, Columns, pick

# In the kernel's order.
_KINDS = (
    "ZoneBegin",
    "ZoneBeginCallstack",
    "ZoneBeginAllocSrcLoc",
    "ZoneBeginAllocSrcLocCallstack",
    "ZoneEnd",
)
_AT_BEGIN, _AT_PAUSE, _AT_END = range(3)
_MOST_INLINE = 32_700  # of 32,767
_LONGEST_PART = 20_000  # of the three in an inline location
_MORE_ZONES = Site(name="<more zones>")
_FEWEST_TO_PRUNE = 1 << 16

Value = bool | int | float | str | None


@dataclass(slots=True)
class _Said:
    label: Value = None
    color: Value = None
    value: Value = None
    stack_id: Value = None
    text: str | None = None
    attributes: dict[str, Value] = field(default_factory=dict)


def _values(rows: Columns) -> Iterator[Value]:
    bits = rows["bits"]
    ways = {
        "none": [None] * len(bits),
        "bool": (bits != 0).tolist(),
        "int": bits.tolist(),
        "float": bits.view(np.float64).tolist(),
        "str": rows["text"].strings(),
    }
    columns = [ways[name] for name in VALUE_TYPES]
    kinds = np.clip(rows["type"], 0, len(columns) - 1).tolist()
    return (columns[kind][place] for place, kind in enumerate(kinds))


class Zones:
    """Tracy annotates only the innermost open zone, so attributes wait for their zone's end."""

    def __init__(self, names: Names, packer: Packer, stacks: Stacks) -> None:
        self._names, self._packer, self._stacks = names, packer, stacks
        forms = [
            (event.id, size, event.time_bias)
            for kind in _KINDS
            for event, size in (packer.forms(kind) * 3)[:3]
        ]
        self._encoder = _tracy_encoder.Encoder(
            np.array(forms, np.int64).tobytes(),
            packer.protocol.events["ThreadContext"].id,
            FIRST_SHARED_THREAD,
            SHARED_THREADS,
        )
        self.own_thread = names.own_thread
        self._name_event, self._text_event = packer.event("ZoneName"), packer.event("ZoneText")
        self._inline_count = 0
        self._said: dict[int, _Said] = {}
        self._newest_said, self._prune_at = -1, _FEWEST_TO_PRUNE

    def take_attributes(self, rows: Columns) -> Iterator[bytes]:
        site_ids = rows["site_id"].tolist()
        keys = {site_id: self._names.row("sites", site_id) for site_id in set(site_ids)}
        for zone_id, site_id, value in zip(
            rows["zone_id"].tolist(), site_ids, _values(rows), strict=True
        ):
            if (said := self._said.get(zone_id)) is None:
                said = self._said[zone_id] = _Said()
            key = keys[site_id]
            if key.kind != "builtin_key":
                said.attributes[key.name] = value
            elif key.name in ("label", "color", "value", "stack_id"):
                setattr(said, key.name, value)
            elif key.name == "text" and len(said.text or "") < LONGEST_TEXT:
                said.text = str(value) if said.text is None else f"{said.text}\n{value}"
        self._newest_said = max(self._newest_said, int(rows["zone_id"].max(initial=-1)))
        return iter(())

    def chunk(self, events: Array, first_zone_id: int) -> Iterator[bytes]:
        if not self._encoder.number_from(first_zone_id):  # a chunk before it is missing
            yield from self.end_all(0)
        if len(self._said) > self._prune_at:
            self._forget_ended(first_zone_id)
        yield from self._encode(events)

    def end_all(self, time_ns: int) -> Iterator[bytes]:
        """A server waits for ever for a zone that is left open."""
        zones = self._open_zones()
        endings = pick(zones, zones["code"] == zone_layout.ABANDON)
        endings["time_ns"] = min(time_ns, LATEST_NS)
        return self._encode(endings)

    def _encode(self, events: Array) -> Iterator[bytes]:
        while len(events):
            used, piece = self._encoder.encode(events, self, self._said, self._newest_said)
            events = events[used:]
            yield piece

    def _open_zones(self) -> Array:
        return np.frombuffer(self._encoder.open_zones(), zone_layout.EVENT)

    def _forget_ended(self, next_zone_id: int) -> None:
        """What came too late for its zone would otherwise pile up."""
        still_open = set(self._open_zones()["zone_id"].tolist())
        for zone_id in [each for each in self._said if each < next_zone_id]:
            if zone_id not in still_open:
                del self._said[zone_id]
        self._prune_at = 2 * len(self._said) + _FEWEST_TO_PRUNE

    # The kernel calls these two, and `own_thread`.

    def locate(self, site_id: int) -> tuple[bytes, int, bytes]:
        """Keyed while there is room, then inline, and then one location with a name per zone."""
        packer, site = self._packer, self._names.row("sites", site_id)
        if key := self._names.location_key(site):
            return b"", key, b""
        if self._inline_count < _MOST_INLINE:
            self._inline_count += 1
            parts = (site.function or site.name, site.file or "", site.name)
            head = struct.pack("<II", wire_color(site.color), (site.line or 0) & 0xFFFFFFFF)
            location = head + b"\0".join(wire_text(part, _LONGEST_PART) for part in parts)
            return packer.tailed("SourceLocationPayload", location), 0, b""
        key = self._names.location_key(_MORE_ZONES, is_needed=True)
        return b"", key, self._look(site.name, site.color)

    def annotate(self, zone_id: int, moment: int) -> bytes:
        """Every slice gets the stack, label and colour. Only the last gets the texts."""
        said = self._said.pop(zone_id) if moment == _AT_END else self._said[zone_id]
        if moment == _AT_BEGIN:
            stack_id = said.stack_id
            return self._stacks.staged(stack_id, "Callstack") if type(stack_id) is int else b""
        look = self._look(said.label, said.color)
        return look if moment == _AT_PAUSE else look + self._texts(said)

    def _look(self, label: Value, color: Value) -> bytes:
        packer = self._packer
        name = b"" if label is None else packer.staged(str(label)) + self._name_event
        if type(color) is not int:
            return name
        return name + packer.event("ZoneColor", rgb=wire_color(color))

    def _texts(self, said: _Said) -> bytes:
        packer, value = self._packer, said.value
        if value is None and not said.attributes:
            return b"" if said.text is None else packer.staged(said.text) + self._text_event
        lines = [f"{key}: {each}" for key, each in said.attributes.items()]
        # A server keeps a value as a line of text anyway, and takes only whole, unsigned ones.
        if not lines and said.text is None and type(value) is int and value >= 0:
            return packer.event("ZoneValue", value=value) if packer.admits(value) else b""
        lines[:0] = [str(each) for each in (value, said.text) if each is not None]
        return packer.staged("\n".join(lines)) + self._text_event
