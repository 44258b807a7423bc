"""Makes the events of one protocol version from its tables, and keeps their clocks."""

import mmap
from typing import Any

import numpy as np

from tickscope.formats.tracy_wire.protocols import LARGEST_FRAME, Event, Protocol

LONGEST_TEXT = 65_535
LARGEST_BLOB = LARGEST_FRAME - 13  # an image or a source file
LATEST_NS = 2**47 - 1

# A server numbers distinct texts in 24 bits. One bit for each hash counts them to within a tenth.
_MOST_TEXTS = 13_000_000
_HASH_BITS = 1 << 27
_TOO_MANY_TEXTS = b"<too many texts for Tracy>"


def wire_text(text: str | bytes, most: int = LONGEST_TEXT) -> bytes:
    """A server would stop reading at a NUL."""
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    data = data.replace(b"\0", rb"\0")
    return data if len(data) <= most else data[:most].decode(errors="ignore").encode()


def wire_color(color: int | None) -> int:
    """Zero means none, so black is sent as nearly black."""
    return 0 if color is None else color & 0xFFFFFF or 1


class Packer:
    def __init__(self, protocol: Protocol) -> None:
        self.protocol, self._events = protocol, protocol.events
        self._places = {
            name: {each.name: (each.offset * 8, 256**each.size - 1) for each in event.fields}
            for name, event in self._events.items()
        }
        self._forms = {name: self.forms(name) for name in self._events}
        self._stages = {
            slot: [event for event in self._events.values() if event.kind == f"stage_{slot}"]
            for slot in ("str", "str2")
        }
        self._clocks = dict.fromkeys("TSC", 0)
        self._texts_seen, self._text_count = mmap.mmap(-1, _HASH_BITS // 8), 0

    def has(self, name: str, field: str | None = None) -> bool:
        return name in self._events and (field is None or field in self._places[name])

    def forms(self, name: str) -> list[tuple[Event, int]]:
        """The ways to send a timed event, each with the bytes of its time, narrowest first."""
        events = (self._events.get(name + suffix) for suffix in ("16", "32", ""))
        return [
            (event, field.size)
            for event in events
            if event is not None
            for field in event.fields
            if field.name == "time"
        ]

    def event(self, name: str, /, **values: int) -> bytes:
        """Fields that are left out are zero, and those that this version lacks are dropped."""
        return self._pack(self._events[name], values)

    def _pack(self, event: Event, values: dict[str, int]) -> bytes:
        number, places = event.id, self._places[event.name]
        for field, value in values.items():
            shift, mask = places.get(field, (0, 0))
            number |= (value & mask) << shift
        return number.to_bytes(event.size, "little")

    def timed(self, name: str, time_ns: int, **values: int) -> bytes:
        """It moves a clock, so such events must be sent in the order in which they were made."""
        forms = self._forms[name]
        time = time_ns if 0 <= time_ns <= LATEST_NS else LATEST_NS * (time_ns > 0)
        if (clock := forms[0][0].clock) != "A":
            self._clocks[clock], time = time, time - self._clocks[clock]
        for event, size in forms:
            if size == 8 or not (time - event.time_bias) >> 8 * size:
                break
        values["time"] = time if time < 0 else time - event.time_bias
        return self._pack(event, values)

    def thread(self, thread: int) -> bytes:
        """Zones move the thread clock unseen, so this must come before others use it."""
        self._clocks["T"] = 0
        return self.event("ThreadContext", thread=thread)

    def tailed(self, name: str, tail: bytes, **values: int) -> bytes:
        event = self._events[name]
        length = (len(tail) - event.tail_bias).to_bytes(event.tail_bytes, "little")
        return self._pack(event, values) + length + tail

    def staged(self, text: str | bytes, slot: str = "str") -> bytes:
        data = wire_text(text) if self.admits(text) else _TOO_MANY_TEXTS
        for event in self._stages[slot]:
            if not (length := len(data) - event.tail_bias) >> 8 * event.tail_bytes:
                break
        return (length << 8 | event.id).to_bytes(1 + event.tail_bytes, "little") + data

    def admits(self, text: str | bytes | int) -> bool:
        """Counts a text that the server will keep. False once it has no room for more."""
        self._text_count += 1
        if self._text_count > _MOST_TEXTS // 8:  # most recordings never need the bits
            place, bit = divmod(hash((text,)) % _HASH_BITS, 8)
            self._text_count -= self._texts_seen[place] >> bit & 1
            self._texts_seen[place] |= 1 << bit
        return self._text_count <= _MOST_TEXTS

    def many(self, name: str, count: int, **columns: Any) -> bytes:
        """For events whose fields all have NumPy types. Times go as they are given."""
        event = self._events[name]
        fields = [(each.name, f"<{each.type[0]}{each.size}") for each in event.fields]
        records = np.zeros(count, [("event", "u1"), *fields])
        for field, column in {"event": event.id, **columns}.items():
            records[field] = column
        return records.tobytes()
