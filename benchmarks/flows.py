"""What a flow costs the program, and what 100,000 of them cost the viewer."""

import contextlib
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from statistics import median

import tickscope as ts
from benchmarks import viewer
from benchmarks.results import Result

_BY_HAND, _SUBMITTED, _VIEWED = 100_000, 10_000, 100_000
_WORKERS, _BATCH = 4, 100


def _by_hand_ns() -> float:
    start = time.perf_counter_ns()
    for _ in repeat(None, _BY_HAND):
        ts.flow(arrive=ts.flow("by hand"))
    return (time.perf_counter_ns() - start) / _BY_HAND


def _job() -> None:
    with ts.zone("job"):
        pass


def _submission_ns(count: int) -> float:
    """In the CPU time of all threads."""
    with ThreadPoolExecutor(_WORKERS) as executor:
        start = time.process_time_ns()
        for _ in range(count // _BATCH):
            with ts.zone("batch"):
                for future in [executor.submit(_job) for _ in range(_BATCH)]:
                    future.result()
        return (time.process_time_ns() - start) / count


def _check(path: Path, kind: str, count: int) -> None:
    with ts.open(path) as trace:
        found = sum(int((batch["kind"] == kind).sum()) for batch in trace.table("flows").batches())
    if found != count:
        raise SystemExit(f"recorded {found:,} of {count:,} flows")


def _view(path: Path, rounds: int) -> Iterator[Result]:
    with contextlib.ExitStack() as stack:
        server, times = viewer.Server(path, stack), []
        overview = json.loads(server.get("overview"))
        tracks = ",".join(str(thread["id"]) for thread in overview["threads"])
        for _ in range(1 + rounds):
            start = time.perf_counter()
            server.get("flows", start=0, end=overview["end_ns"], tracks=tracks)
            times.append((time.perf_counter() - start) * 1000)
        shown = f"{median(times[1:]):.0f} ms; {times[0]:.0f} ms the first time"
        yield Result(f"{_VIEWED:,} flows: choosing the arrows for all of them", shown, "", None)
        for browser in viewer.browsers():
            with contextlib.ExitStack() as pages:
                viewer.open_page(page := viewer.new_page(browser, pages), server.url)
                yield viewer.roam(page, f"{_VIEWED:,} flows: drawing while zooming and panning")


def run(folder: Path, rounds: int) -> Iterator[Result]:
    path, by_hand, plain, followed = folder / "flows.tick", [], [], []
    for _ in range(rounds):
        with ts.record(path, force=True, disable=["flows"]):
            plain.append(_submission_ns(_SUBMITTED))
        with ts.record(path, force=True):
            followed.append(_submission_ns(_SUBMITTED))
            by_hand.append(_by_hand_ns())
        _check(path, "executor", _SUBMITTED)
        _check(path, "by hand", _BY_HAND)
    yield Result("`ts.flow`, both ends", f"{median(by_hand):.0f} ns", "", None)
    shown = f"{median(followed) / 1000:.1f} us against {median(plain) / 1000:.1f} us without flows"
    yield Result("an empty job through a `ThreadPoolExecutor`", shown, "", None)

    with ts.record(path, force=True):
        _submission_ns(_VIEWED)
    _check(path, "executor", _VIEWED)
    yield from _view(path, rounds)
