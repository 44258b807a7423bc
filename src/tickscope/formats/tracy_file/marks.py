"""Frames, sections, plots, locks, memory and images."""

from functools import cache

import numpy as np

from tickscope.formats.contention import Contention, as_events, stored_events
from tickscope.formats.spill import Spill
from tickscope.formats.stacks import FIRST_STACK_ID, Stacks
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.context import Context, stack_ids
from tickscope.formats.tracy_file.names import PROCESS_ID
from tickscope.formats.tracy_file.payload import layout, u24
from tickscope.formats.tracy_file.strings import site_of
from tickscope.formats.tracy_terms import PLOT_FORMATS
from tickscope.model.lock_events import GIVE_UP, LAGS
from tickscope.model.tables import Section, Site
from tickscope.store.columns import Array, each_distinct

_FRAME, _SPAN = layout("start:i8 image:i4"), layout("start:i8 end:i8 image:i4")
_POINT, _TID = layout("time:i8 value:f8"), layout("tid:u8")
_LOCK_EVENT = layout("time:i8 mark:i2 thread:u1 event:u1")
_ALLOCATION = layout(
    "address:u8 size:u8 stack:u3 free_stack:u3 time:i8 life:i8 thread:u2 free_thread:u2"
)
_SYSTEM_PLOT = 2
_FIRST_PLACE_ID = FIRST_STACK_ID + (1 << 25)  # of lock marks, above the file's own stacks
_BATCH = 1 << 15


class Timeline:
    """Frames and sections come before the strings that name them."""

    def __init__(self, context: Context) -> None:
        self._context, self._payload, self._sink = context, context.payload, context.sink
        self._sets: list[tuple[int, bool, int, int]] = []  # key, is continuous, and its rows
        self._frames = Spill()
        self._sections: list[tuple[int, int, int, int]] = []
        self._categories: dict[int, int] = {}
        self._image_times: dict[int, int] = {}

    def read_frames(self) -> None:
        for _ in self._payload.each():
            key, is_continuous = self._payload.fields("QB")
            first = self._frames.size // _SPAN.itemsize
            times = (_FRAME, "start") if is_continuous else (_SPAN, "start", "end")
            for batch in self._context.in_time(self._payload.timed(*times), "start"):
                spans = np.zeros(len(batch), _SPAN)
                for name in batch.dtype.names or ():
                    spans[name] = batch[name]
                self._frames.write(spans)
                self._image_times.update(batch[batch["image"] >= 0][["image", "start"]].tolist())
            self._sets.append((key, is_continuous, first, self._frames.size // _SPAN.itemsize))

    def read_sections(self) -> None:
        payload, has_categories = (
            self._payload,
            self._context.version >= versions.SECTION_CATEGORIES,
        )
        for _ in (
            payload.each() if has_categories else range(self._context.version == versions.SECTIONS)
        ):
            category = payload.number("H") if has_categories else 0
            for _ in payload.each():
                *times, text = payload.fields("6s6s3s")
                start_ns, end_ns = (int.from_bytes(each, "little", signed=True) for each in times)
                self._sections.append(
                    (max(start_ns, 0), end_ns, int.from_bytes(text, "little"), category)
                )
        for _ in payload.each() if has_categories else ():
            category, text = payload.fields("H3s")
            self._categories[category] = int.from_bytes(text, "little")

    def write(self, is_on_demand: bool) -> None:
        names, frames = self._context.names, self._frames.mapped(_SPAN)
        for key, is_continuous, first, last in self._sets:
            name = (
                "main"
                if not key
                else f"vsync {key & 0xFFFFFFFF}"
                if key >> 63
                else names.keyed(key)
            )
            # The default set begins with Tracy's own start, and the time before it was connected.
            made_up = (1 + is_on_demand) * (
                not key and last > first and frames["start"][first] == 0
            )
            self._write_set(Site("frame", name), key, frames[first + made_up : last], is_continuous)
        for number, (start_ns, end_ns, text, category) in enumerate(sorted(self._sections), 1):
            words = (names.indexed(self._categories.get(category, 0)), names.indexed(text))
            ends_ns = max(self._sink.end_ns if end_ns < 0 else end_ns, start_ns)
            section = Section(
                PROCESS_ID, ": ".join(filter(None, words)), start_ns, ends_ns, end_ns < 0
            )
            self._sink.writer.define("sections", number, section)

    def _write_set(self, site: Site, key: int, frames: Array, is_continuous: bool) -> None:
        """What follows the last mark is no frame, unless a named set has no other."""
        count = len(frames) - (is_continuous and (len(frames) > 1 or not key))
        for first in range(0, count, _BATCH):
            starts = frames["start"][first : min(first + _BATCH, count)]
            ends = frames["end"][first:][: len(starts)]
            if is_continuous:
                ends = np.append(frames["start"][first + 1 :][: len(starts)], -1)[: len(starts)]
            self._sink.columns(
                "frames",
                site_id=self._sink.site(site, key),
                process_id=PROCESS_ID,
                index=first + np.arange(len(starts)),
                start_ns=starts,
                dur_ns=self._context.lengths(starts, ends),
                open=ends < 0,
            )

    def read_images(self) -> None:
        payload = self._payload
        payload.take(payload.number("I"))  # a dictionary, which the images here do not need
        for number in payload.each():
            width, height, is_flipped = payload.fields("HHB")
            time_ns, pixels = self._image_times.get(number, 0), payload.take(width * height // 2)
            self._sink.row("images", PROCESS_ID, time_ns, width, height, is_flipped, pixels)


def read_plots(context: Context) -> None:
    for number in context.payload.each():
        kind, style, step, fill, color, key = context.payload.fields("BBBBIQ24x")
        name = "CPU usage" if kind == _SYSTEM_PLOT else context.names.keyed(key)
        look = (
            color & 0xFFFFFF or None,
            PLOT_FORMATS.get(style, "number"),
            bool(step),
            bool(fill),
        )
        site_id = context.sink.site(Site("plot", name, None, None, None, None, *look), number)
        for batch in context.in_time(context.payload.timed(_POINT, "time"), "time"):
            track_id = context.names.process_track
            context.sink.columns(
                "plots",
                site_id=site_id,
                track_id=track_id,
                time_ns=batch["time"],
                value=batch["value"],
            )


def read_locks(context: Context) -> None:
    payload, names, sink = context.payload, context.names, context.sink
    contention, stacks = Contention(sink.writer, sink.batch), Stacks(sink.writer)

    @cache
    def place(mark_id: int) -> int:
        if not mark_id or mark_id not in names.sites:
            return 0
        stacks.define_place(_FIRST_PLACE_ID + mark_id, names.sites[mark_id])
        return _FIRST_PLACE_ID + mark_id

    for number in payload.each():
        _, index, location, _, _, announced_ns, _ = payload.fields("I3shBBqq")
        declared = names.sites.get(site_of(location), Site())
        name = names.indexed(int.from_bytes(index, "little")) or declared.name
        site_id = sink.site(declared._replace(kind="lock", name=name), number)
        tids = [tid for batch in payload.records(_TID) for tid in batch["tid"].tolist()]
        track_ids = np.array([*map(names.track, tids[:256]), 0])
        batches = payload.timed(_LOCK_EVENT, "time", start_ns=announced_ns)
        for batch in context.in_time(batches, "time"):
            mark_ids = each_distinct(batch["mark"], site_of)
            events = as_events(
                process_id=PROCESS_ID,
                site_id=site_id,
                lock_id=0,
                track_id=track_ids[np.minimum(batch["thread"].astype(int), len(track_ids) - 1)],
                time_ns=batch["time"],
                event=batch["event"] % GIVE_UP,
                flags=LAGS,
                stack_id=each_distinct(mark_ids, place),
            )
            sink.batch("lock_events", stored_events(events, mark_ids))
            contention.pair(events)
    contention.end_process(PROCESS_ID, sink.end_ns, is_killed=True)


def read_memory(context: Context) -> None:
    payload, names, sink, next_id = context.payload, context.names, context.sink, 0
    for _ in range(payload.fields("QQ")[0]):
        key, count = payload.fields("QQ16x")
        site_id = sink.site(Site("pool", names.keyed(key) if key else "default"), key)
        for batch in context.in_time(payload.timed(_ALLOCATION, "time", count=count), "time"):
            ids, next_id = next_id + np.arange(len(batch)), next_id + len(batch)
            sink.columns(
                "allocations",
                allocation_id=ids,
                site_id=site_id,
                track_id=names.tracks_at(batch["thread"]),
                address=batch["address"],
                size=batch["size"],
                alloc_ns=batch["time"],
                stack_id=stack_ids(u24(batch["stack"])),
            )
            freed = batch[is_freed := batch["life"] >= 0]
            sink.columns(
                "frees",
                allocation_id=ids[is_freed],
                free_ns=freed["time"] + freed["life"],
                track_id=names.tracks_at(freed["free_thread"]),
                stack_id=stack_ids(u24(freed["free_stack"])),
            )
        payload.fields("32x")
