"""The rows of a trace's timeline, with enough about each to lay it out."""

from typing import Any

import numpy as np

from tickscope.model.tables import LISTENER_THREAD, STORED, TAKING_TURNS, Process
from tickscope.query.crashes import Crashes
from tickscope.query.gpu import zones as gpu_zones
from tickscope.query.lookups import Lookups
from tickscope.query.scheduler import cpu_pictures
from tickscope.query.statistics import as_rows
from tickscope.query.tasks import task_pictures
from tickscope.query.timeline import Timeline
from tickscope.store.columns import Array
from tickscope.store.pyramid import Node

_DIGESTED = ("zones", "frames", "plots", "messages", "samples", "sections", "images")
_REEL = {"process_id": "owner", "count": "count", "first_ns": "start_ns", "last_ns": "end_ns"}
_PROFILER_THREADS = (
    LISTENER_THREAD, "Tracy Profiler", "Tracy Sampling", "Tracy DXT1", "Tracy Symbol Worker",
)  # fmt: skip
_FEW_THREADS = 12
_IDLE_SHARE = 0.01
_MOST_CHUNKS_READ = 64


def _threads(
    lookups: Lookups, zones: Array, messages: Array, samples: Array, incidental: set[int]
) -> list[dict[str, Any]]:
    tracks = lookups.table("tracks")
    figures = {
        name: np.zeros(len(tracks.rows), np.int64)
        for name in ("depth", "zones", "messages", "samples")
    }
    busy_ns, places = np.zeros(len(tracks.rows)), tracks.places(zones["owner"])
    np.maximum.at(figures["depth"], places, zones["lane"].astype(np.int64) + 1)
    np.add.at(figures["zones"], places, zones["count"])
    np.add.at(busy_ns, places, np.where(zones["lane"] == 0, zones["total"], 0))
    np.add.at(figures["messages"], tracks.places(messages["owner"]), messages["count"])
    is_idle = (figures["zones"] == 0) & (figures["messages"] == 0)
    is_helper = np.isin(np.append(tracks.ids, -1), list(incidental))
    is_incidental = is_helper & (figures["messages"] == 0)
    np.add.at(figures["samples"], tracks.places(samples["owner"]), samples["count"])
    ran_ns, running = np.zeros(len(tracks.rows)), samples["lane"] == 0
    np.add.at(ran_ns, tracks.places(samples["owner"]), np.where(running, samples["total"], 0))
    is_marked = ~(is_idle | is_incidental)
    # A helper process runs only while it imports.
    is_running = ran_ns - np.where(is_marked, 0, busy_ns) > ran_ns.max() * _IDLE_SHARE
    busy_ns = np.maximum(busy_ns, ran_ns)
    if (is_marked | is_running).any():
        is_idle = ~(is_marked | is_running)
    else:
        is_idle &= figures["samples"] == 0
    if np.count_nonzero(~is_idle & (tracks.column("kind") != "lane")) > _FEW_THREADS:
        is_idle |= busy_ns < busy_ns[~is_idle].max() * _IDLE_SHARE
    is_idle |= np.isin(tracks.column("name"), _PROFILER_THREADS) & ~is_marked
    columns = {"id": np.append(tracks.ids, 0), **figures, "busy_ns": busy_ns, "idle": is_idle}
    columns["is_marked"] = (figures["zones"] > 0) & ~is_helper
    rows = zip(tracks.rows[:-1], as_rows(columns), strict=False)
    shown = ("thread", *TAKING_TURNS)
    return [{**track._asdict(), **row} for track, row in rows if track.kind in shown]


def _series(lookups: Lookups, spans: Array, *site_fields: str) -> list[dict[str, Any]]:
    columns = {"process_id": spans["owner"], "site_id": spans["lane"]}
    columns |= {name: spans[name] for name in ("count", "total", "low", "high", "last")}
    columns |= lookups.sites.get(spans["lane"], **{name: name for name in site_fields})
    return as_rows(columns)


class Overview:
    def __init__(self, lookups: Lookups, timeline: Timeline) -> None:
        self._lookups, self._timeline = lookups, timeline
        self._crashes = Crashes(lookups, timeline.pyramids["messages"])
        self._working: set[int] = set()  # tracks with other zones than imports and collections
        self._looked_at: set[tuple[int, int]] = set()  # tracks, with the offsets of chunks
        self._typicals: dict[int, tuple[int, float]] = {}  # by frame set, with its count then

    def describe(self) -> dict[str, Any]:
        lookups, timeline, reader = self._lookups, self._timeline, self._lookups.reader
        digests = {table: timeline.digest(table) for table in _DIGESTED}
        sets = _series(lookups, digests["frames"], "name")
        for row in sets:
            row["typical"] = self._typical(row)
        plots = _series(lookups, digests["plots"], "name", "format", "step", "fill", "color")
        threads = _threads(
            lookups,
            digests["zones"],
            digests["messages"],
            digests["samples"],
            self._incidental(digests["zones"]),
        )
        has_turns = bool(reader.frames(STORED["turns"].tag) or reader.definitions["occupants"])
        threads = task_pictures.arrange(threads, timeline.digest("turns"), has_turns)
        gpus = gpu_zones.contexts(lookups, timeline.digest("gpu_runs"))
        lanes = dict(digests["sections"][["owner", "lane"]].tolist())
        images = as_rows({name: digests["images"][field] for name, field in _REEL.items()})
        shown = (*threads, *sets, *plots, *gpus, *images)
        processes = {row["process_id"]: Process() for row in shown}
        processes |= reader.definitions["processes"]
        # Where early segments were removed, only the begins of long zones lie before what is left.
        firsts = [node.low for each in timeline.pyramids.values() for node in each.roots()]
        return {
            "start_ns": min(firsts, default=0),
            "end_ns": reader.end_ns,
            "processes": [
                {"id": key, **row._asdict(), "section_lanes": lanes.get(key, -1) + 1}
                for key, row in sorted(processes.items())
            ],
            "threads": threads,
            "frame_sets": sorted(sets, key=lambda row: (row["name"] != "main", row["process_id"])),
            "plots": plots,
            "images": images,
            "cpus": cpu_pictures.describe(lookups, timeline.pyramids, threads),
            **timeline.locks.describe(threads),
            "gpus": gpus,
            "has_flows": bool(reader.frames(STORED["flows"].tag)),
            "crashes": self._crashes.latest(),
        }

    def _typical(self, frames: dict[str, Any]) -> float:
        """About the median, which a few hitches do not move as they do the mean."""
        key = frames["process_id"] << 32 | frames["site_id"]
        if frames["count"] > 1.25 * self._typicals.get(key, (0, 0))[0]:
            spans = self._timeline.from_afar("frames", [key])
            means = spans["total"] / np.maximum(spans["count"], 1)
            order = np.argsort(means)
            counts = np.cumsum(spans["count"][order])
            median = means[order[np.searchsorted(counts, counts[-1] / 2)]] if len(spans) else 0
            self._typicals[key] = frames["count"], float(median)
        return self._typicals.get(key, (0, 0))[1]

    def _note_working(self, spans: Array) -> None:
        kinds = self._lookups.sites.get(spans["site_id"], kind="kind")["kind"]
        self._working.update(
            np.unique(spans["owner"][(kinds != "gc") & (kinds != "import")]).tolist()
        )

    def _incidental(self, zones: Array) -> set[int]:
        """The tracks that only import and collect garbage, as helper processes do.

        A digest names only the longest zone of each lane, so the chunks of likely ones are read.
        """
        pyramid, reader = self._timeline.pyramids["zones"], self._lookups.reader
        self._note_working(zones)
        self._note_working(reader.unended_slices())
        likely = set(zones["owner"].tolist()) - self._working

        def unseen(node: Node) -> set[tuple[int, int]]:
            present = (likely - self._working).intersection(
                pyramid.digest_of(node)["owner"].tolist()
            )
            return {(track_id, node.frame.offset) for track_id in present} - self._looked_at

        def is_wanted(node: Node) -> bool:
            self._looked_at |= (new := unseen(node))
            return bool(new)

        for count, chunk in enumerate(pyramid.find_chunks(is_wanted, backwards=False)):
            if count == _MOST_CHUNKS_READ:
                self._working |= likely  # when in doubt, they are shown
                break
            self._note_working(reader.replay(chunk, rows=False).slices)
        return likely - self._working
