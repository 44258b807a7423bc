"""Threads with their zones, messages and samples."""

import re

import numpy as np

from tickscope.formats import _tracy_tree
from tickscope.formats.spill import Spill
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.container import UnreadableError
from tickscope.formats.tracy_file.context import Context, stack_ids
from tickscope.formats.tracy_file.payload import layout, u24
from tickscope.formats.tracy_file.strings import rgb
from tickscope.model.options import LEVELS
from tickscope.model.tables import VALUE_TYPES, Site
from tickscope.store import zone_layout
from tickscope.store.columns import Array, Texts, pick

_MESSAGE = "handle:u8 time:i8 text:u8 flags:u1 color:u4 stack:u3"
_EXTRA = layout("stack:u3 text:u3 name:u3 color:u3")
_SAMPLE, _HANDLE = layout("time:i8 stack:u3"), layout("handle:u8")
_TREE_BYTES = 1 << 18
_BATCH = 1 << 14
_INT, _STR = VALUE_TYPES.index("int"), VALUE_TYPES.index("str")
_VALUE = re.compile(r"^([0-9]{1,20}) \[0x[0-9a-f]+\]$", re.MULTILINE)


def _sample_keys(samples: Array) -> Array:
    """Times alone would not do, since some kernels give all samples the same."""
    keys: Array = samples["time"] << 24 | u24(samples["stack"])
    return keys


class Threads:
    """Messages come before the threads that claim them, and so do the extras of zones."""

    def __init__(self, context: Context) -> None:
        self._context, self._payload, self._sink = context, context.payload, context.sink
        has_levels = context.version >= versions.MESSAGE_LEVELS
        self._message_layout = layout(_MESSAGE + " source:u1 level:u1" * has_levels)
        self._messages, self._claims = Spill(), Spill()
        self._extras = np.empty(0, _EXTRA)
        self._next_zone_id = 0

    def read_messages(self) -> None:
        for batch in self._payload.timed(self._message_layout, "time"):
            self._messages.write(batch)

    def read_extras(self) -> None:
        spill = Spill()
        for batch in self._payload.records(_EXTRA):
            spill.write(batch)
        self._extras = spill.mapped(_EXTRA)

    def read_threads(self) -> None:
        payload = self._payload
        payload.fields("QQ")  # totals
        for _ in payload.each():
            tid, _, _, is_fiber = payload.fields("QQQB")
            if self._context.version >= versions.GROUP_HINTS:
                payload.fields("i")  # a hint for grouping
            track_id = self._context.names.track(tid, "fiber" if is_fiber else "thread")
            self._read_zones(track_id)
            for batch in payload.records(_HANDLE):
                self._claims.write(
                    np.stack([batch["handle"], np.full(len(batch), track_id, np.uint64)], 1)
                )
            self._read_samples(track_id)

    def _read_zones(self, track_id: int) -> None:
        tree, least = _tracy_tree.Tree(track_id, self._payload.number("I"), self._sink.end_ns), 1
        while not tree.is_done():
            data = self._payload.available(_TREE_BYTES, least)
            try:
                used, events, begun, extras = tree.read(data)
            except ValueError as error:
                raise UnreadableError(str(error)) from None
            self._payload.skip(used)
            least = len(data) - used + 1
            places, numbers = np.frombuffer(extras, np.int64).reshape(-1, 2).T
            self._add_extras(track_id, self._next_zone_id + places, numbers)
            self._next_zone_id += begun
            self._sink.zone_events(np.frombuffer(events, zone_layout.EVENT))
        for kind, count in zip(("repaired_times", "open_zones"), tree.faults(), strict=True):
            self._context.report(kind, count)

    def _add_extras(self, track_id: int, zone_ids: Array, numbers: Array) -> None:
        if not len(zone_ids := zone_ids[numbers < len(self._extras)]):
            return
        extras, names = (
            pick(self._extras, numbers[numbers < len(self._extras)]),
            self._context.names,
        )

        def add(key: str, rows: Array, **columns: Array | Texts | int) -> None:
            if len(zone_ids[rows]):
                site_id = self._sink.site(Site("builtin_key", key))
                self._sink.columns(
                    "attributes",
                    zone_id=zone_ids[rows],
                    site_id=site_id,
                    track_id=track_id,
                    **columns,
                )

        stacks, labels, indexes = (u24(extras[name]) for name in ("stack", "name", "text"))
        colors = u24(extras["color"][:, ::-1])
        add("stack_id", stacks > 0, type=_INT, bits=stack_ids(stacks[stacks > 0]))
        add("color", colors > 0, type=_INT, bits=colors[colors > 0])
        add("label", labels > 0, type=_STR, text=names.texts(labels[labels > 0]))
        add("text", indexes > 0, type=_STR, text=(texts := names.texts(indexes[indexes > 0])))
        if b" [0x" in texts.data:  # Tracy keeps a zone's value only as text
            found = (_VALUE.findall(text) for text in texts.strings())
            values = np.array(
                [int(each[-1]) if each and int(each[-1]) < 2**63 else -1 for each in found]
            )
            add("value", np.flatnonzero(indexes)[values >= 0], type=_INT, bits=values[values >= 0])

    def _read_samples(self, track_id: int) -> None:
        """One that was taken at a context switch is in both lists."""
        spill = Spill()
        for batch in self._payload.timed(_SAMPLE, "time"):
            spill.write(_sample_keys(batch))
        switches = np.append(np.sort(spill.mapped(np.int64)), 2**63 - 1)
        for batch in self._context.in_time(self._payload.timed(_SAMPLE, "time"), "time"):
            keys = _sample_keys(batch)
            is_waiting = switches[np.searchsorted(switches, keys)] == keys
            self._sink.columns(
                "samples",
                track_id=track_id,
                time_ns=batch["time"],
                weight_ns=~is_waiting * self._context.sampling_period_ns,
                waiting=is_waiting,
                stack_id=stack_ids(u24(batch["stack"])),
            )

    def write_messages(self) -> None:
        """After the threads, or after as many of them as could be read."""
        claims = self._claims.mapped(np.uint64).reshape(-1, 2)
        claims = np.vstack([claims[np.argsort(claims[:, 0])], np.zeros((1, 2), np.uint64)])
        messages = self._messages.mapped(self._message_layout)
        batches = (messages[start : start + _BATCH] for start in range(0, len(messages), _BATCH))
        for batch in self._context.in_time(batches, "time"):
            handles, track_ids = claims[np.searchsorted(claims[:-1, 0], batch["handle"])].T
            indexes = map(
                self._context.names.index_of, batch["text"].tolist(), batch["flags"].tolist()
            )
            self._sink.columns(
                "messages",
                site_id=self._message_sites(batch),
                track_id=np.where(handles == batch["handle"], track_ids, 0),
                time_ns=batch["time"],
                stack_id=stack_ids(u24(batch["stack"])),
                text=self._context.names.texts(np.fromiter(indexes, np.int64)),
            )

    def _message_sites(self, batch: Array) -> Array:
        levels = (
            batch["level"]
            if "level" in (batch.dtype.names or ())
            else np.int64(LEVELS.index("info"))
        )
        looks, members = np.unique(
            batch["color"].astype(np.int64) << 8 | np.minimum(levels, 5), return_inverse=True
        )
        sites = [
            Site(
                "message",
                "",
                level=LEVELS[look & 255],
                color=None if look >> 8 == 0xFFFFFFFF else rgb(look >> 8),
            )
            for look in looks.tolist()
        ]
        site_ids: Array = np.array([self._sink.site(site) for site in sites])[members]
        return site_ids
