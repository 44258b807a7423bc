"""Chunks of zone events. Each carries the open zones it needs, so it decodes by itself."""

from typing import NamedTuple

import numpy as np

from tickscope.store import _kernels, zone_layout
from tickscope.store.columns import Array, pack_records, unpack_records
from tickscope.store.framing import DamageError, Frame, Parts

_STREAMS = [channel + plane for channel in "kgtx" for plane in "012"]
MOST_EVENTS = 1 << 20


class Chunk(NamedTuple):
    parts: Parts
    first_ns: int
    last_ns: int
    site_ids: Array
    track_ids: Array


class Replayed(NamedTuple):
    rows: Array
    slices: Array
    nesting: _kernels.Nesting  # afterwards

    def slices_and_enclosing(self, end_ns: int) -> Array:
        """With those still running added, so that each slice's parent comes after it."""
        both = self.slices.tobytes() + running_slices(self.nesting, end_ns).tobytes()
        return np.frombuffer(both, zone_layout.SLICE)


def pack_state(open_zones: Array, next_zone_id: int) -> dict[str, bytes]:
    return {"next": next_zone_id.to_bytes(8, "little"), **pack_records("open", open_zones)}


def unpack_state(parts: Parts) -> _kernels.Nesting:
    next_zone_id = int.from_bytes(parts.get("next", b"")[:8], "little", signed=True)
    return _kernels.Nesting(unpack_records("open", parts, zone_layout.OPEN_ZONE), next_zone_id)


def open_zones_of(nesting: _kernels.Nesting) -> Array:
    return np.frombuffer(nesting.open_zones(), zone_layout.OPEN_ZONE)


def pack_chunk(events: Array, nesting: _kernels.Nesting) -> Chunk:
    """`nesting` is the state before the events, and is left as it is."""
    streams, sites, entries, first_ns, last_ns = _kernels.encode_events(events)
    needed = np.frombuffer(nesting.needed_by(entries), zone_layout.OPEN_ZONE)
    site_ids = np.frombuffer(sites, np.uint32)
    parts = pack_state(needed, nesting.next_zone_id())
    parts |= pack_records("sites", site_ids.view([("id", np.uint32)]))
    parts |= {name: data for name, data in zip(_STREAMS, streams, strict=True) if data}
    return Chunk(
        parts,
        first_ns,
        last_ns,
        np.concatenate([site_ids, needed["site_id"]]),
        np.concatenate([np.frombuffer(entries, zone_layout.EVENT)["track_id"], needed["track_id"]]),
    )


def unpack_events(frame: Frame, parts: Parts) -> Array:
    streams = tuple(parts.get(name, b"") for name in _STREAMS)
    if len(streams[0]) > 2 * MOST_EVENTS:
        raise DamageError("a chunk has too many events")
    sites = unpack_records("sites", parts, np.dtype([("id", np.uint32)]))
    events = np.empty(len(streams[0]), zone_layout.EVENT)
    try:
        return events[: _kernels.decode_events(streams, sites, frame.low, events)]
    except ValueError as error:
        raise DamageError(str(error)) from None


def apply_events(
    nesting: _kernels.Nesting, events: Array, *, rows: bool = False, slices: bool = False
) -> Replayed:
    ended = np.empty(len(events) * rows, zone_layout.ROW)
    stays = np.empty(len(events) * slices, zone_layout.SLICE)
    try:
        row_count, slice_count = nesting.apply(events, ended, stays)
    except ValueError as error:
        raise DamageError(str(error)) from None
    return Replayed(ended[:row_count], stays[:slice_count], nesting)


def running_slices(nesting: _kernels.Nesting, end_ns: int) -> Array:
    """The zones on each stack as if they ended then, innermost first."""
    zones = open_zones_of(nesting)
    zones = zones[zones["running_on"] >= 0]
    places = np.arange(len(zones))
    bottoms = np.where(np.diff(zones["running_on"], prepend=-1), places, 0)
    slices = np.empty(len(zones), zone_layout.SLICE)
    slices["start_ns"], slices["end_ns"] = zones["slice_ns"], np.maximum(zones["slice_ns"], end_ns)
    slices["id"], slices["site_id"] = zones["zone_id"], zones["site_id"]
    slices["owner"], slices["lane"] = zones["running_on"], places - np.maximum.accumulate(bottoms)
    was_resumed = zones["slice_ns"] != zones["start_ns"]
    slices["flags"] = zone_layout.FLAG_OPEN | was_resumed * zone_layout.FLAG_RESUMED
    return slices[::-1].copy()


def abandoning_events(open_zones: Array, time_ns: int) -> Array:
    """The events that end all of `open_zones`, marking them as open."""
    running = open_zones[open_zones["running_on"] >= 0][::-1]
    suspended = open_zones[open_zones["running_on"] < 0]
    events = np.zeros(len(running) + 2 * len(suspended), zone_layout.EVENT)
    events["time_ns"], events["code"] = time_ns, zone_layout.ABANDON
    events["track_id"] = np.concatenate([running["running_on"], suspended["track_id"].repeat(2)])
    resumes = events[len(running) :: 2]
    resumes["code"], resumes["zone_id"] = zone_layout.RESUME, suspended["zone_id"]
    return events
