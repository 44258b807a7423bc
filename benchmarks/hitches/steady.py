"""Programs in which every frame does the same."""

import asyncio
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tickscope as ts
from benchmarks.hitches.known import stage, usual
from benchmarks.hitches.planting import frames, planted, work


@planted()
def two_zones() -> None:
    for _ in frames():
        usual()


@planted()
def one_zone() -> None:
    for _ in frames():
        stage("step", 8)


@planted()
def no_zones() -> None:
    for _ in frames():
        work(5)


@planted()
def short_frames() -> None:
    for _ in range(20_000):
        stage("step", 0.04)
        ts.frame()


@planted()
def paced() -> None:
    for _ in frames():
        deadline = time.perf_counter() + 1 / 60
        usual()
        time.sleep(max(deadline - time.perf_counter(), 0))


@planted()
def jittering() -> None:
    generator = random.Random(1)
    for _ in frames():
        stage("physics", generator.uniform(2, 4))
        stage("render", generator.uniform(2, 4))


@planted()
def arrays() -> None:
    grid = np.zeros((700, 700))
    for _ in frames():
        with ts.zone("diffuse"):
            grid = np.sin(grid) + np.roll(grid, 1, 0)


@planted()
def serialising() -> None:
    state = {str(number): number / 7 for number in range(3000)}
    for _ in frames():
        with ts.zone("round trip"):
            json.loads(json.dumps(state))


@planted()
def with_workers() -> None:
    lock = ts.Lock("results")

    def job(ms: float) -> None:
        stage("job", ms)
        with lock:
            threading.get_ident()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, [5, 5]))
        for _ in frames():
            list(pool.map(job, [1, 1, 1]))


@planted()
def with_tasks() -> None:
    async def job() -> None:
        await asyncio.sleep(0.002)
        stage("job", 1)

    async def main() -> None:
        for _ in frames():
            await asyncio.gather(job(), job(), job())

    asyncio.run(main())
