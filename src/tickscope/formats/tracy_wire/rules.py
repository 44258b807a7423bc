"""A protocol's table, in the form in which `native/formats/tracy_stream.h` follows it."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tickscope.formats.tracy_wire.protocols import Event, Protocol
from tickscope.model.tables import HARDWARE_EVENTS

_RULE = struct.Struct("=QqHH4B8s4B48sI")
_SLOTS = ("str", "str2", "image", "loc", "stack", "named_stack", "pool", "tstack", "sstack")
_CLOCKS = ("", "A", "T", "S", "C", "G")
_ROLES = (
    "", "plain_begin", "zone_begin", "zone_end", "attribute", "zone_check", "thread",
    "fiber_enter", "fiber_leave", "stage_pool", "stage_tstack", "stage_sstack",
    *(f"stage_{slot}" for slot in _SLOTS[:6]),
)  # fmt: skip
_ATTRIBUTES = ("zone_text", "zone_label", "zone_color", "zone_value")
# What becomes of a row from before the trace's start. Others move to it. A crash is held at the
# latest time instead, since clients with fibers garble its own.
_DROPPED, _KEPT, _IMPOSSIBLE = 1, 2, 3
_IF_EARLY = {
    **dict.fromkeys(
        ("message", "plot", "frame_start", "frame_end", "vsync", "cpu_usage"), _DROPPED
    ),
    **dict.fromkeys(("power", "sample", "wait_sample", *HARDWARE_EVENTS), _DROPPED),
    **dict.fromkeys(
        ("gpu_context", "gpu_calibration", "gpu_sync", "frame", "section_leave"), _KEPT
    ),
    **dict.fromkeys(("switch", "wakeup"), _KEPT),
    "crash": _IMPOSSIBLE,
}
_SIGNED, _FLOAT32 = 1, 2
# Columns that the decoder works out. Any other is the field of its name, or 0.
_DERIVED = ("kind", "time", "track_id", "stack_id", "site_id", "pool", "zone_id", "length")


class Group(NamedTuple):
    """Kinds of event whose rows stay in order, in one table."""

    columns: Sequence[str]
    wanted: Mapping[str, Sequence[str]]  # the columns to fill, by kind


def _role(event: Event) -> int:
    if event.kind == "zone_begin" and not event.takes:
        return _ROLES.index("plain_begin")
    role = "attribute" if event.kind in _ATTRIBUTES else event.kind
    return _ROLES.index(role) if role in _ROLES else 0


def _copies(event: Event, group: Group) -> list[bytes]:
    sources = {
        field.name: (
            _FLOAT32 if field.type == "f32" else _SIGNED * field.type.startswith("i"),
            field.offset,
            field.size,
        )
        for field in event.fields
    }
    sources |= {name: (source, 0, 0) for source, name in enumerate(_DERIVED, _FLOAT32 + 1)}
    return [
        bytes([sources[name][0], group.columns.index(name), *sources[name][1:]])
        for name in {"kind", "length", *group.wanted[event.kind]} & sources.keys()
    ]


def _rule(event: Event, groups: Sequence[Group], is_muted: bool) -> bytes:
    places = {field.name: bytes([field.offset, field.size]) for field in event.fields}
    places["subject"] = places.get("key") or places.get("id", b"\0\0")
    role, takes, clock, row, copies = _role(event), event.takes, event.clock, (0, 0, 0), []
    for number, group in enumerate(groups):
        # A begin has a row only for its stack.
        if event.kind in group.wanted and (event.kind != "zone_begin" or "tstack" in takes):
            row = (number, len(group.columns), list(group.wanted).index(event.kind))
            copies = _copies(event, group)
    if is_muted and not copies:
        role, takes, clock = role * (event.kind in ("stage_str", "stage_str2")), (), ""
        places.pop("location", None)
    return _RULE.pack(
        (1 << 8 * places.get("time", b"\0\0")[1]) - 1,
        event.time_bias,
        sum(1 << _SLOTS.index(slot) for slot in takes),
        event.tail_bias,
        event.size,
        role,
        _CLOCKS.index(clock),
        event.tail_bytes,
        b"".join(places.get(name, b"\0\0") for name in ("time", "subject", "thread", "location")),
        *row,
        len(copies),
        b"".join(copies),
        _IF_EARLY.get(event.kind, 0),
    )


def rules(protocol: Protocol, groups: Sequence[Group], *, is_muted: bool = False) -> bytes:
    """When muted, only the groups' events and their strings are heeded."""
    packed = b"".join(_rule(event, groups, is_muted) for event in protocol.events.values())
    return packed.ljust(256 * _RULE.size, b"\0")
