"""What recording adds to an uncontended lock, beside a zone, and how fast uses are paired."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import repeat
from pathlib import Path
from statistics import median, quantiles

import tickscope as ts
from benchmarks.overhead_worker import Loop, empty_loop, with_loop
from benchmarks.results import Result

_TURNS, _USES = 5, 50_000
_FLOOD_USES = 3_000_000
_PAUSE_SECONDS = 0.03  # for the collector to catch up, so that it competes with no turn


def _lock_loop(lock: AbstractContextManager[object]) -> Loop:
    def loop(count: int) -> None:
        for _ in repeat(None, count):
            with lock:
                pass

    return loop


def _time(loop: Callable[[int], None], count: int) -> float:
    start = time.perf_counter_ns()
    loop(count)
    return (time.perf_counter_ns() - start) / count


def _check(path: Path, uses: int) -> None:
    with ts.open(path) as trace:
        if (holds := trace.info()["counts"]["holds"]) != uses:
            raise SystemExit(f"recorded {holds:,} of {uses:,} holds")


def run(folder: Path, rounds: int) -> Iterator[Result]:
    path, samples = folder / "locks.tick", defaultdict[str, list[float]](list)
    loops = {
        "nothing": empty_loop,
        "zone": with_loop(ts.zone),
        "threading": _lock_loop(threading.Lock()),
        "Lock": _lock_loop(ts.Lock()),
        "threading RLock": _lock_loop(threading.RLock()),
        "RLock": _lock_loop(ts.RLock()),
    }
    for _ in range(rounds):
        with ts.record(path, force=True):
            for _ in range(_TURNS):
                for name, loop in loops.items():
                    time.sleep(_PAUSE_SECONDS)
                    samples[name].append(_time(loop, _USES))
        _check(path, 2 * _TURNS * _USES)
        with ts.record(path, force=True, locks=True):
            for _ in range(_TURNS):
                time.sleep(_PAUSE_SECONDS)
                samples["--locks"].append(_time(loops["threading"], _USES))

    def added(name: str, base: str) -> list[float]:
        return [own - bare for own, bare in zip(samples[name], samples[base], strict=True)]

    zones = added("zone", "nothing")
    for what, name, base in (
        ("`with ts.Lock`, over `threading.Lock`", "Lock", "threading"),
        ("`with ts.RLock`, over `threading.RLock`", "RLock", "threading RLock"),
        ("`with threading.Lock`, added by `--locks`", "--locks", "threading"),
    ):
        costs = added(name, base)
        low, ratio, high = quantiles([a / b for a, b in zip(costs, zones, strict=True)], n=4)
        shown = f"{median(costs):.0f} ns against a zone's {median(zones):.0f} ns: "
        shown += f"{ratio:.1f}x ({low:.1f}-{high:.1f})"
        is_judged = name != "--locks"
        yield Result(what, shown, "within 2x" * is_judged, ratio <= 2 if is_judged else None)

    with ts.record(path, force=True, wait=True):
        start = time.perf_counter()
        loops["Lock"](_FLOOD_USES)
    rate = _FLOOD_USES / (time.perf_counter() - start)
    _check(path, _FLOOD_USES)
    shown = f"{rate / 1e6:.1f} million a second, {path.stat().st_size / _FLOOD_USES:.1f} bytes each"
    yield Result("uses of a lock, from the first to the saved trace", shown, "", None)
