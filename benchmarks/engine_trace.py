"""Writes the trace of a made-up game engine, of any length, through the store's own writer.

Eight threads are busy at once, each inside one zone that lasts the whole trace. Recording a billion
such zones from Python would take eight idle cores.
"""

import multiprocessing
import random
from pathlib import Path

import numpy as np

from benchmarks.flood import SITES, CallGraph
from tickscope.model.tables import Process, Site, Track
from tickscope.store import zone_layout
from tickscope.store.columns import Array, Texts
from tickscope.store.writer import TraceWriter

THREADS = 8
FRAME_NS = 16_000_000
LOOP, FRAMES, MESSAGE, *PLOTS = range(SITES + 1, SITES + 6)
_JOBS = 25  # the sites of the first layer
_SYSTEMS = 8
_ZONES_PER_THREAD = 2000  # in a frame
_DISTINCT_FRAMES = 24
_HITCH_SHARE = 0.01


def _thread_frame(graph: CallGraph, generator: random.Random, track_id: int) -> Array:
    events: list[tuple[float, int]] = []  # the time before each, and its code

    def call(site: int) -> None:
        events.append((generator.lognormvariate(0, 0.5), zone_layout.BEGIN + 1 + site))
        for callee in graph.callees[site]:
            if generator.random() < 0.3:
                call(callee)
        events.append((graph.costs[site] * generator.lognormvariate(0, 0.7), zone_layout.END))

    for system in range(_SYSTEMS):
        events.append((300 * generator.random(), zone_layout.BEGIN + 1 + system))
        while len(events) < 2 * _ZONES_PER_THREAD * (system + 1) / _SYSTEMS:
            call(generator.randrange(_SYSTEMS, _JOBS))
        events.append((1, zone_layout.END))
    gaps, codes = np.array(events).T
    made = np.zeros(len(events), zone_layout.EVENT)
    made["time_ns"] = np.cumsum(gaps) * FRAME_NS * generator.uniform(0.6, 0.98) / gaps.sum()
    made["track_id"], made["code"] = track_id, codes
    return made


def _define(writer: TraceWriter) -> None:
    writer.define("processes", 1, Process(pid=1, name="engine"))
    for track_id in range(1, THREADS + 1):
        writer.define("tracks", track_id, Track(1, f"worker {track_id}"))
    for site in range(1, SITES + 1):
        writer.define("sites", site, Site("zone", f"site {site}", "run", "engine.py", site))
    writer.define("sites", LOOP, Site("zone", "loop"))
    writer.define("sites", FRAMES, Site("frame", "main"))
    writer.define("sites", MESSAGE, Site("message", "", level="info"))
    for site in PLOTS:
        writer.define("sites", site, Site("plot", f"plot {site}"))


def _add_marks(writer: TraceWriter, index: int, start_ns: int, dur_ns: int) -> None:
    frame = {"site_id": FRAMES, "process_id": 1, "index": index, "open": 0}
    frame |= {"start_ns": start_ns, "dur_ns": dur_ns}
    frame["marker_id"] = 1
    writer.add_rows("frames", {name: np.array([value]) for name, value in frame.items()})
    place = {"track_id": np.array([1]), "time_ns": np.array([start_ns])}
    for site in PLOTS:
        value = np.array([round(100 * np.sin(index / site**1.5)) + index % 7], float)
        writer.add_rows("plots", {**place, "site_id": np.array([site]), "value": value})
    if index % 10 == 0:
        text = Texts.of([f"frame {index}"])
        writer.add_rows("messages", {**place, "site_id": np.array([MESSAGE]), "text": text})


def write(path: Path, zones: int) -> None:
    graph, generator = CallGraph(), random.Random(0)
    tracks = range(1, THREADS + 1)
    bank = [
        b"".join(_thread_frame(graph, generator, track_id).tobytes() for track_id in tracks)
        for _ in range(_DISTINCT_FRAMES)
    ]
    writer = TraceWriter.create(str(path))
    _define(writer)
    begins = [(0, 0, track_id, zone_layout.BEGIN + LOOP) for track_id in tracks]
    writer.add_zone_events(np.array(begins, zone_layout.EVENT))
    now_ns = index = 0
    while zones > 0:
        events = np.frombuffer(bytearray(generator.choice(bank)), zone_layout.EVENT)
        stretch = 3 if generator.random() < _HITCH_SHARE else 1
        events["time_ns"] = events["time_ns"] * stretch + now_ns
        writer.add_zone_events(events)
        _add_marks(writer, index, now_ns, FRAME_NS * stretch)
        now_ns, index, zones = now_ns + FRAME_NS * stretch, index + 1, zones - len(events) // 2
        if index % 2 == 0:  # a full chunk, as the collector writes them
            writer.flush()
    ends = [(now_ns, 0, track_id, zone_layout.END) for track_id in tracks]
    writer.add_zone_events(np.array(ends, zone_layout.EVENT))
    writer.close(now_ns)


def write_apart(path: Path, zones: int) -> None:
    """A child's peak memory starts at its parent's, so whoever measures one must stay small."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(write, (path, zones))
