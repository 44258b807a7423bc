"""Hitches in the loop's own code, written without knowledge of the rules of `explain`."""

import asyncio
import copy
import gc
import importlib
import json
import pickle
import random
import re
import sqlite3
import sys
import tempfile
import time
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tickscope as ts
from benchmarks.hitches.planting import SLOW, Expected, frames, planted, work

RANDOM = random.Random(8)


def numbers(count: int) -> list[float]:
    return [RANDOM.random() for _ in range(count)]


def records(count: int) -> list[dict[str, object]]:
    return [{"id": n, "name": f"unit {n}", "at": numbers(3)} for n in range(count)]


class Node:
    """Part of a cycle, so only a collection frees it."""

    def __init__(self) -> None:
        self.links = [self]


@contextmanager
def paced(hz: float) -> Iterator[None]:
    due = time.perf_counter() + 1 / hz
    yield
    time.sleep(max(0, due - time.perf_counter()))


@ts.zone
def find_path(size: int) -> int:
    steps, edge = {0: 0}, deque([0])
    while edge:
        cell = edge.popleft()
        for near in (cell + 1, cell - 1, cell + size, cell - size):
            if 0 <= near < size * size and near not in steps:
                steps[near] = steps[cell] + 1
                edge.append(near)
    return max(steps.values())


@planted(Expected("zone", "depth sort"))
def crowded_scene() -> None:
    depths = numbers(150_000)
    for slow in frames():
        with ts.zone("update"):
            work(2)
        with ts.zone("render"):
            with ts.zone("sprites"):
                with ts.zone("depth sort"):
                    sorted(depths if slow else depths[:5_000])
                with ts.zone("batch"):
                    work(1)
            with ts.zone("overlay"):
                work(0.5)


@planted(Expected("zone", "find_path"))
def everyone_repaths() -> None:
    for slow in frames():
        with paced(120):
            with ts.zone("agents"):
                for _ in range(90 if slow else RANDOM.randint(2, 5)):
                    find_path(28)
            with ts.zone("draw"):
                work(1.5)


@planted(Expected("zone", "match"))
def backtracking_filter() -> None:
    """One call in forty is slow."""
    words = re.compile(r"^(\w+\s?)+$")
    for slow in frames():
        for index in range(40):
            line = "a" * 19 + "!" if slow and index == 31 else "user signed in"
            with ts.zone("line"):
                with ts.zone("match"):
                    words.match(line)
                with ts.zone("store"):
                    work(0.08)


@planted(Expected("zone", "relax"))
def stiff_solver() -> None:
    @ts.zone("relax")
    def relax(grid: NDArray[np.float64]) -> None:
        grid[1:-1, 1:-1] = (grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]) / 4

    pressure = np.random.default_rng(1).random((120, 120))
    for slow in frames():
        with ts.zone("advect"):
            work(3)
        with ts.zone("project"):
            for _ in range(350 if slow else RANDOM.randint(20, 30)):
                relax(pressure)


@planted(Expected("zone", "select items"), zone="request")
def query_for_each_row() -> None:
    database = sqlite3.connect(":memory:")
    database.execute("create table items (basket, price)")
    database.executemany("insert into items values (?, ?)", ((n % 300, n) for n in range(6_000)))
    for slow in frames():
        with ts.zone("request"):
            with ts.zone("authorize"):
                work(1)
            for basket in range(150 if slow else 3):
                with ts.zone("select items"):
                    query = "select sum(price) from items where basket = ?"
                    database.execute(query, (basket,)).fetchone()
            with ts.zone("template"):
                work(1.5)
        time.sleep(RANDOM.uniform(0, 0.003))


@planted(Expected("zone", "subdivide"))
def deeper_recursion() -> None:
    @ts.zone("subdivide")
    def subdivide(depth: int) -> None:
        work(0.08)
        for _ in range(4 if depth else 0):
            subdivide(depth - 1)

    for slow in frames():
        with ts.zone("terrain"):
            subdivide(4 if slow else 2)
        with ts.zone("water"):
            work(2)


@planted(Expected("zone", "inflate"))
def key_frames() -> None:
    """The zone is a generator's, and its consumer has one too."""
    pixels = np.random.default_rng(2).integers(0, 16, 400_000, np.uint8).tobytes()
    key, delta = zlib.compress(pixels, 1), zlib.compress(pixels[:20_000], 1)

    @ts.zone("inflate")
    def tiles(packet: bytes) -> Iterator[bytes]:
        for _ in range(10):
            yield zlib.decompress(packet)

    for slow in frames():
        with ts.zone("play"):
            for _ in tiles(key if slow else delta):
                with ts.zone("blit"):
                    work(0.25)


@planted(Expected("zone", "encode reply"))
def large_reply() -> None:
    """The zone lies on a task's track, and the frames are marked by another task."""
    rows = records(12_000)

    async def handle(count: int) -> None:
        await asyncio.sleep(0.001)
        with ts.zone("encode reply"):
            json.dumps(rows[:count])

    async def serve() -> None:
        for slow in frames():
            await asyncio.gather(handle(300), handle(len(rows) if slow else 300), handle(300))

    asyncio.run(serve())


@planted(Expected("unmarked", "autosave"))
def pickled_world() -> None:
    world = records(40_000)

    def autosave() -> bytes:
        return zlib.compress(pickle.dumps(world), 1)

    for slow in frames():
        with ts.zone("simulate"):
            work(4)
        if slow:
            autosave()
        with ts.zone("draw"):
            work(2)


@planted(Expected("unmarked"))
def undo_snapshot() -> None:
    """There are no zones, and the time is spread over a library's functions."""
    document = {f"layer {n}": numbers(500) for n in range(200)}
    for slow in frames():
        with paced(100):
            work(3)
            if slow:
                copy.deepcopy(document)


@planted(Expected("unmarked", "rank_players"))
def longer_leaderboard() -> None:
    """The function runs in every frame."""
    scores = numbers(100_000)

    def rank_players(count: int) -> list[float]:
        return sorted(scores[:count], reverse=True)

    for slow in frames():
        with ts.zone("match"):
            work(3)
        rank_players(len(scores) if slow else 8_000)


@planted(Expected("gc"))
def collection_on_unload() -> None:
    scene = [Node() for _ in range(100_000)]
    for slow in frames():
        with ts.zone("update"):
            work(3)
            with ts.zone("unload chunks"):
                scene.pop()
                if slow:
                    gc.collect()


@planted(Expected("gc"))
def deferred_collection() -> None:
    """The interpreter starts it, at an allocation inside an innocent zone."""
    for slow in frames():
        (gc.enable if slow else gc.disable)()
        with ts.zone("particles"):
            for _ in range(6_000):
                Node()
        with ts.zone("draw"):
            work(1)


@planted(Expected("import"))
def lazy_exporters() -> None:
    modules = iter(("http.cookiejar", "doctest", "xmlrpc.server"))
    for slow in frames():
        with ts.zone("commands"):
            if slow:
                importlib.import_module(next(modules))
            work(0.5)
        with ts.zone("draw"):
            work(1.5)


@contextmanager
def plugins(functions: int) -> Iterator[Iterator[str]]:
    """The names of modules that are yet to be compiled."""
    source = "".join(f"def rule{n}(x):\n    return x * {n} + 1\n" for n in range(functions))
    names = [f"plugin_{index}" for index in SLOW]
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            Path(folder, f"{name}.py").write_text(source)
        sys.path.insert(0, folder)
        yield iter(names)


@planted(Expected("import", "plugin_"))
def plugin_on_first_use() -> None:
    with plugins(1_500) as names:
        for slow in frames():
            with paced(120):
                work(3)
                if slow:
                    __import__(next(names))


@planted(Expected("import", "plugin_"), Expected("zone", "find_path"))
def mod_spawns_agents() -> None:
    with plugins(2_500) as names:
        for slow in frames():
            with ts.zone("scripts"):
                if slow:
                    importlib.import_module(next(names))
                work(3)
            for _ in range(42 if slow else 4):
                find_path(28)


@planted(Expected("zone", "build mesh"), Expected("gc"))
def new_level() -> None:
    heights = np.random.default_rng(3).random(500_000)
    scene = [Node() for _ in range(30_000)]
    for slow in frames():
        with ts.zone("world"):
            with ts.zone("build mesh"):
                np.argsort(heights if slow else heights[:20_000], kind="stable")
            scene.pop()
            if slow:
                gc.collect()
        with ts.zone("draw"):
            work(3)


@planted(Expected("gc"), Expected("zone", "reindex"))
def cache_eviction() -> None:
    cache = [Node() for _ in range(250_000)]
    keys = numbers(70_000)
    for slow in frames():
        with ts.zone("serve"):
            work(4)
        with ts.zone("evict"):
            cache.pop()
            if slow:
                gc.collect()
        with ts.zone("reindex"):
            sorted(keys if slow else keys[:2_000])


@planted(Expected("zone", "narrow phase"), Expected("zone", "mix"))
def explosion() -> None:
    for slow in frames():
        with ts.zone("physics"):
            with ts.zone("broad phase"):
                work(1.5)
            with ts.zone("narrow phase"):
                work(37 if slow else 1)
        with ts.zone("audio"):
            for _ in range(52 if slow else 4):
                with ts.zone("mix"):
                    work(0.25)


@planted(Expected("unmarked", "count_words"), Expected("zone", "layout"))
def pasted_text() -> None:
    text = " ".join(f"w{RANDOM.randrange(5_000)}" for _ in range(100_000))

    def count_words() -> Counter[str]:
        counts: Counter[str] = Counter()
        for word in text.split():
            counts[word] += 1
        return counts

    for slow in frames():
        if slow:
            count_words()
        with ts.zone("layout"):
            work(14 if slow else 2)
        with ts.zone("paint"):
            work(2)
