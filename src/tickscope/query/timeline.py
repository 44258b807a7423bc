"""What a timeline shows: the spans of its rows in a window at some zoom."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tickscope.model.options import LEVELS
from tickscope.query import rows
from tickscope.query.gpu.delays import gpu_delays
from tickscope.query.lookups import Lookups
from tickscope.query.samples.ghosts import ghosts, scaffolding
from tickscope.query.scheduler import cpu_pictures
from tickscope.query.sections import SectionLanes
from tickscope.query.tasks import task_pictures
from tickscope.query.waits import lock_lanes
from tickscope.store import _kernels
from tickscope.store.cache import Cache
from tickscope.store.columns import Array, pick
from tickscope.store.outlines import (
    OUTLINED,
    WIDEST,
    by_lane,
    lane_keys,
    merged,
    shift_for,
    spans_of,
)
from tickscope.store.pyramid import Pyramid, Window, every_lane_of

SERIES = ("frames", "plots", "locks", "lock_users")  # their rows are `process_id << 32 | site_id`

_CACHE_BYTES = 96 << 20
_MOST_LABEL_CHUNKS = 24


class Picture(NamedTuple):
    """Spans by owner, lane and time, and the words that go with them."""

    spans: Array
    fields: tuple[str, ...]  # those that mean something for this kind of event
    words: dict[str, Any]


_PLACE = ("start_ns", "end_ns", "count", "owner", "lane")
_INTERVAL = (*_PLACE, "id", "site_id", "flags", "total", "high")


class Timeline:
    """Each of `pictures` takes a window and the ids of the rows that are wanted."""

    def __init__(self, lookups: Lookups) -> None:
        self._lookups, self.reader = lookups, lookups.reader
        self._section_lanes = SectionLanes(self.reader)
        self._scaffoldings: dict[int, tuple[int, tuple[str, ...]]] = {}  # with the chunks then
        cache = Cache(_CACHE_BYTES)
        self.pyramids = {table: Pyramid(self.reader, table, cache) for table in OUTLINED}
        self.locks = lock_lanes.LockLanes(lookups, self.pyramids)
        self.pictures: dict[str, Callable[[Window, Sequence[int]], Picture]] = {
            "zones": self._zones,
            "frames": self._frames,
            "plots": self._plots,
            "messages": self._messages,
            "sections": self._sections,
            "samples": self._samples,
            "ghosts": self._ghosts,
            "suspended": self._suspended,
            "tasks": self._tasks,
            "turns": self._turns,
            "own_turns": self._own_turns,
            "gpu_zones": self._gpu_zones,
            "states": self._states,
            "cores": self._cores,
            "load": self._load,
            "waits": self._waits,
            "locks": partial(self._locks, by_track=False),
            "lock_users": partial(self._locks, by_track=True),
        }

    def digest(self, table: str) -> Array:
        """One span for each lane of each row, over the whole trace."""
        if table == "sections":
            outline = _kernels.Outline(WIDEST, 1)
            outline.add(self._section_lanes.slices())
            return by_lane(spans_of(outline))
        spans = self.pyramids[table].digest().copy()
        return merged(self._by_process(spans) if table == "plots" else spans, WIDEST, 1)

    def from_afar(self, table: str, keys: Sequence[int]) -> Array:
        """The spans of some rows in a window of the whole trace."""
        pyramid = self.pyramids[table]
        start_ns, end_ns = (
            min((node.low for node in pyramid.roots()), default=0),
            self.reader.end_ns,
        )
        return pyramid.window(Window(start_ns, end_ns, shift_for(end_ns - start_ns), keys))

    def stacks_at(self, time_ns: int, track_ids: Sequence[int] = ()) -> Array:
        """The slices that touch a moment, outermost first on each track."""
        window = Window(time_ns, time_ns, 0, every_lane_of(track_ids))
        return by_lane(self.pyramids["zones"].window(window))

    def _zones(self, window: Window, track_ids: Sequence[int]) -> Picture:
        window = window.only(every_lane_of(track_ids))
        return self._named_zones(by_lane(self.pyramids["zones"].window(window)))

    def _suspended(self, window: Window, track_ids: Sequence[int]) -> Picture:
        return self._named_zones(task_pictures.suspended_zones(self._lookups, window, track_ids))

    def _named_zones(self, spans: Array) -> Picture:
        words = {"sites": self._lookups.describe_sites(spans["site_id"]), **self._labels(spans)}
        return Picture(spans, _INTERVAL, words)

    def _labels(self, spans: Array) -> dict[str, dict[int, Any]]:
        """Labels are stored apart from zones, so from far away only the widest get theirs."""
        lone = pick(spans, spans["count"] == 1)
        zone_ids = lone["id"][np.argsort(-lone["high"], kind="stable")]
        while self._lookups.late("attributes").count_chunks(zone_ids) > _MOST_LABEL_CHUNKS:
            zone_ids = zone_ids[: len(zone_ids) // 2]
        zone_ids = np.unique(zone_ids)
        said = rows.annotations(self._lookups, zone_ids, ("label", "color"))
        found = {}
        for key, values in said.items():
            is_set = np.not_equal(values, np.array(None))
            found[key + "s"] = dict(zip(zone_ids[is_set].tolist(), values[is_set], strict=True))
        return found

    def _frames(self, window: Window, keys: Sequence[int]) -> Picture:
        spans = self.pyramids["frames"].window(window.only(keys))
        return Picture(merged(spans, window.shift), (*_INTERVAL, "peak_ns"), {})

    def _by_process(self, spans: Array) -> Array:
        spans["owner"] = self._lookups.of_tracks(spans["owner"])["process_id"]
        return spans

    def _plots(self, window: Window, keys: Sequence[int]) -> Picture:
        """Plots are stored by thread, and shown by process."""
        pyramid = self.pyramids["plots"]
        lanes = pyramid.digest()
        lanes = pick(lanes, np.isin(lane_keys(self._by_process(lanes.copy())), keys))
        if len(lanes):
            lanes = pyramid.window_with_neighbours(window.only(lane_keys(lanes).tolist()), lanes)
        outline = window.outline(0, folds_outside=True)
        outline.merge(by_lane(self._by_process(lanes.copy())))
        return Picture(spans_of(outline), (*_PLACE, "total", "low", "high", "first", "last"), {})

    def _messages(self, window: Window, track_ids: Sequence[int]) -> Picture:
        """All of a track's messages share a lane, and `high` is their worst level."""
        spans = self.pyramids["messages"].window(window.only(every_lane_of(track_ids))).copy()
        levels = self._lookups.sites.get(spans["lane"], level="level")["level"]
        spans["high"] = [LEVELS.index(level if level in LEVELS else "info") for level in levels]
        spans["lane"] = 0
        spans = merged(spans, window.shift)
        words = {"sites": self._lookups.describe_sites(spans["site_id"])}
        return Picture(spans, (*_PLACE, "site_id", "high"), words)

    def _samples(self, window: Window, track_ids: Sequence[int]) -> Picture:
        """Lane 1 is for waiting, and `site_id` is a stack."""
        spans = self.pyramids["samples"].window(window.only(every_lane_of(track_ids)))
        return Picture(by_lane(spans), (*_PLACE, "site_id", "total"), {})

    def _ghosts(self, window: Window, track_ids: Sequence[int]) -> Picture:
        samples = self._samples(Window(*window[:3]), track_ids).spans
        # The zones that they go under are known only from the window's start.
        samples["start_ns"] = np.maximum(samples["start_ns"], window.start_ns)
        zones = self.pyramids["zones"].window(window.only(every_lane_of(track_ids)))
        left_out = {key: self._scaffolding(key) for key in np.unique(samples["owner"]).tolist()}
        spans, frames = ghosts(self._lookups, window, samples, by_lane(zones), left_out)
        return Picture(spans, (*_PLACE, "site_id", "flags", "total", "high"), {"sites": frames})

    def _scaffolding(self, track_id: int) -> tuple[str, ...]:
        """It is found anew as a live trace grows."""
        size = len(self.reader.frames(OUTLINED["samples"].chunk_tag))
        if size > 1.25 * self._scaffoldings.get(track_id, (0, ()))[0]:
            samples = self.from_afar("samples", every_lane_of([track_id]))
            self._scaffoldings[track_id] = size, scaffolding(self._lookups, samples)
        return self._scaffoldings[track_id][1]

    def _tasks(self, window: Window, track_ids: Sequence[int]) -> Picture:
        spans, words = task_pictures.lives(self._lookups, self.pyramids, window, track_ids)
        return Picture(spans, _INTERVAL, words)

    def _turns(self, window: Window, thread_ids: Sequence[int]) -> Picture:
        spans, words = task_pictures.turns(self._lookups, self.pyramids, window, thread_ids)
        return Picture(spans, _INTERVAL, words)

    def _own_turns(self, window: Window, track_ids: Sequence[int]) -> Picture:
        """`id` is the thread that ran it."""
        spans = by_lane(self.pyramids["own_turns"].window(window.only(every_lane_of(track_ids))))
        return Picture(spans, _INTERVAL, {"sites": task_pictures.functions(self._lookups, spans)})

    def _gpu_zones(self, window: Window, track_ids: Sequence[int]) -> Picture:
        spans = by_lane(self.pyramids["gpu_runs"].window(window.only(every_lane_of(track_ids))))
        words = {"sites": self._lookups.describe_sites(spans["site_id"])}
        return Picture(spans, _INTERVAL, words | {"delays": gpu_delays(self._lookups, spans)})

    def _states(self, window: Window, track_ids: Sequence[int]) -> Picture:
        spans = cpu_pictures.states(self.pyramids, window, track_ids)
        return Picture(spans, (*_PLACE, "flags", "total"), {})

    def _cores(self, window: Window, cpus: Sequence[int]) -> Picture:
        """`site_id` is a track."""
        spans = by_lane(self.pyramids["cores"].window(window.only(every_lane_of(cpus))))
        words = {"sites": cpu_pictures.occupants(self._lookups, spans)}
        return Picture(spans, (*_PLACE, "site_id", "total", "high"), words)

    def _load(self, window: Window, _: Sequence[int]) -> Picture:
        spans = cpu_pictures.load(self._lookups, self.pyramids, window)
        return Picture(spans, (*_PLACE, "total"), {})

    def _waits(self, window: Window, track_ids: Sequence[int]) -> Picture:
        return Picture(self.locks.on_tracks(window, track_ids), lock_lanes.FIELDS, {})

    def _locks(self, window: Window, keys: Sequence[int], *, by_track: bool) -> Picture:
        spans, names = self.locks.of_locks(window, keys, by_track=by_track)
        return Picture(spans, lock_lanes.DRAWN_FIELDS, {"names": names})

    def _sections(self, window: Window, process_ids: Sequence[int]) -> Picture:
        outline = window.only(every_lane_of(process_ids)).outline(OUTLINED["zones"].cell_bits)
        outline.add(self._section_lanes.slices())
        spans, sections = by_lane(spans_of(outline)), self.reader.definitions["sections"]
        names = {key: {"name": sections[key].name} for key in spans["id"].tolist()}
        return Picture(spans, _INTERVAL, {"sites": names})
