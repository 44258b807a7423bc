"""How long the reports and views of waits take on a long trace, in CPU time."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.results import Result
from tickscope.formats.sink import Sink
from tickscope.model.tables import Process, Site, Track
from tickscope.query.explorer import Explorer
from tickscope.store.outlines import shift_for
from tickscope.store.pyramid import Window
from tickscope.store.writer import TraceWriter

_HOLDS, _BATCH, _GAP_NS = 4_000_000, 20_000, 1000  # every other hold is waited for
_THREADS, _LOCKS, _SHOWN = 4, 40, 6


def _write(path: Path) -> None:
    writer, generator = TraceWriter.create(str(path)), np.random.default_rng(0)
    writer.define("processes", 1, Process(pid=1))
    for track_id in range(1, _THREADS + 1):
        writer.define("tracks", track_id, Track(1, f"thread {track_id}"))
    for site_id in range(1, _LOCKS + 1):
        writer.define("sites", site_id, Site("lock", f"lock {site_id}"))
    sink = Sink(writer)
    for first in range(0, _HOLDS, _BATCH):
        holds = {
            "site_id": np.minimum(generator.geometric(0.4, _BATCH), _LOCKS),
            "track_id": generator.integers(1, _THREADS + 1, _BATCH),
            "start_ns": (first + np.arange(_BATCH)) * _GAP_NS,
            "dur_ns": generator.integers(1, _GAP_NS, _BATCH),
        }
        waits = {name: column[::2] for name, column in holds.items()}
        waits |= {"holder_id": waits["track_id"], "track_id": waits["track_id"] % _THREADS + 1}
        sink.columns("holds", **holds)
        sink.columns("waits", held_ns=waits["start_ns"], **waits)
    sink.end_ns = _HOLDS * _GAP_NS
    sink.close()


def _window_seconds(explorer: Explorer, start_ns: int, length_ns: int) -> float:
    window = Window(start_ns, start_ns + length_ns, shift_for(length_ns))
    began, pictures = time.process_time(), explorer.timeline.pictures
    pictures["waits"](window, range(1, _THREADS + 1))
    pictures["locks"](window, [1 << 32 | site_id for site_id in range(1, _SHOWN + 1)])
    return time.process_time() - began


def run(folder: Path, rounds: int) -> Iterator[Result]:
    _write(path := folder / "waits.tick")
    subject, whole_ns, scans = f"{_HOLDS + _HOLDS // 2:,} holds and waits", _HOLDS * _GAP_NS, []
    generator = np.random.default_rng(0)
    with Explorer(path) as explorer:
        for _ in range(rounds):
            began = time.process_time()
            explorer.wait_stats()
            scans.append(time.process_time() - began)
        lengths = np.geomspace(_GAP_NS, whole_ns, 20 * rounds).astype(int).tolist()
        windows = [
            _window_seconds(explorer, int(generator.integers(whole_ns - length + 1)), length)
            for length in lengths
        ]
    path.unlink()
    yield Result(f"{subject}: `stats --waits`", f"{median(scans):.1f} s", "-", None)
    slow_ms = np.percentile(windows, 95) * 1000
    yield Result(f"{subject}: window query, 95th percentile", f"{slow_ms:.0f} ms", "-", None)
