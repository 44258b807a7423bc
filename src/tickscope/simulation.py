"""The program that `tickscope demo` records: a flock of birds at 60 frames a second.

It has a frame loop, a render thread, asyncio tasks that stream assets, and a worker process that
plans routes. Every 45th frame hitches on a save, which the statistics should give away. The viewer
can switch that off, and change the number of birds.
"""

import asyncio
import json
import math
import multiprocessing
import queue
import random
import sys
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass

import tickscope as ts

FRAME_SECONDS = 1 / 60
BIRDS = 480
WORLD = 100.0
SCREEN = 128
SKY, FEATHERS = bytes([24, 44, 88]), bytes([255, 226, 150])
SIGHT = 10.0

Cell = tuple[int, int]


@dataclass
class Bird:
    place: complex
    velocity: complex

    @property
    def cell(self) -> Cell:
        return int(self.place.real // SIGHT), int(self.place.imag // SIGHT)


@ts.zone("broad phase")
def group_by_cell(birds: list[Bird]) -> dict[Cell, list[Bird]]:
    cells: dict[Cell, list[Bird]] = {}
    for bird in birds:
        cells.setdefault(bird.cell, []).append(bird)
    return cells


@ts.zone(level="debug")
def steer(neighbours: list[Bird], goal: complex) -> None:
    for bird in neighbours:
        push = sum(
            (bird.place - other.place) / (0.1 + abs(bird.place - other.place) ** 2)
            for other in neighbours
        )
        heading = bird.velocity + push + (goal - bird.place) * 0.01
        bird.velocity = heading / max(abs(heading) / 25, 1)


@ts.zone(color=0xFF8800)
def physics(birds: list[Bird], goal: complex) -> None:
    cells = group_by_cell(birds)
    ts.plot("largest flock", max(map(len, cells.values())), step=True)
    for neighbours in cells.values():
        steer(neighbours, goal)
    with ts.zone("integrate"):
        for bird in birds:
            moved = bird.place + bird.velocity * FRAME_SECONDS
            bird.place = complex(moved.real % WORLD, moved.imag % WORLD)


@ts.zone(color=0xCC3333)
def autosave(birds: list[Bird]) -> None:
    with ts.zone("serialise") as zone:
        history = [[bird.place.real, bird.place.imag] for bird in birds] * 40
        size = len(json.dumps(history))
        zone.set(bytes=size)
    ts.plot("save size", size, format="bytes", fill=True)
    ts.message("autosave ran on the main thread", level="warning")


@ts.zone(args=True)
def plan_route(seed: int) -> complex:
    generator = random.Random(seed)
    candidates = [
        complex(generator.uniform(0, WORLD), generator.uniform(0, WORLD)) for _ in range(400)
    ]
    with ts.zone("score candidates"):
        return min(
            candidates, key=lambda goal: sum(math.sin(abs(goal - other)) for other in candidates)
        )


@ts.zone
def rasterise(scene: list[complex]) -> memoryview:
    pixels, scale = bytearray(SKY * SCREEN**2), (SCREEN - 2) / WORLD
    for place in scene:
        start = 3 * (int(place.imag * scale) * SCREEN + int(place.real * scale))
        below = start + 3 * SCREEN
        pixels[start : start + 6] = pixels[below : below + 6] = FEATHERS * 2
    return memoryview(pixels).cast("B", (SCREEN, SCREEN, 3))


def render(scenes: "queue.Queue[list[complex] | None]", *, keeps_images: bool = False) -> None:
    while (scene := scenes.get()) is not None:
        with ts.zone("render", color=0x3388FF) as zone:
            zone.value(len(scene))
            pixels = rasterise(scene)
            if keeps_images:
                ts.frame_image(pixels)
            with ts.zone("present"):
                time.sleep(0.002)
        ts.frame("render")


@ts.zone(color=0x33AA66)
async def load_asset(name: str, delay: float) -> None:
    with ts.zone("download") as zone:
        zone.label(name)
        await asyncio.sleep(delay)
    with ts.zone("decode"):
        sorted(random.random() for _ in range(3000))
    ts.message(f"loaded {name}", level="debug")


async def stream_assets(finished: threading.Event) -> None:
    while not finished.is_set():
        with ts.frame_span("asset batch"):
            names = ("feathers", "wind", "clouds")
            await asyncio.gather(*(load_asset(name, random.uniform(0.02, 0.12)) for name in names))


def resize(birds: list[Bird], count: int) -> None:
    del birds[count:]
    while len(birds) < count:
        birds.append(Bird(complex(random.uniform(0, WORLD), random.uniform(0, WORLD)), 0j))


def play(
    frames: int, planner: ProcessPoolExecutor, scenes: "queue.Queue[list[complex] | None]"
) -> None:
    birds: list[Bird] = []
    goal = complex(WORLD / 2, WORLD / 2)
    route: Future[complex] = planner.submit(plan_route, 0)
    ts.frame()
    for index in range(frames):
        start = time.perf_counter()
        if index % 20 == 0 and route.done():
            goal, route = route.result(), planner.submit(plan_route, index)
        resize(birds, ts.parameter("birds", BIRDS, min=1, max=2000))
        physics(birds, goal)
        scenes.put([bird.place for bird in birds])
        if ts.parameter("autosave", True) and index % 45 == 44:
            autosave(birds)
        busy = time.perf_counter() - start
        ts.plot("frame budget", 100 * busy / FRAME_SECONDS, format="percent")
        with ts.zone("wait for vsync", color=0x777777):
            time.sleep(max(FRAME_SECONDS - busy, 0))
        ts.frame()


def main(frames: int) -> None:
    ts.app_info(f"flock demo: {BIRDS} birds, {frames} frames")
    scenes: queue.Queue[list[complex] | None] = queue.Queue()
    finished = threading.Event()
    threads = [
        threading.Thread(target=lambda: render(scenes, keeps_images=True), name="render"),
        threading.Thread(target=lambda: asyncio.run(stream_assets(finished)), name="assets"),
    ]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as planner:
        with ts.section("start-up"):
            for thread in threads:
                thread.start()
        try:
            with ts.section("flight"):
                play(frames, planner, scenes)
        finally:
            scenes.put(None)
            finished.set()
            for thread in threads:
                thread.join()


if __name__ == "__main__":
    main(int(sys.argv[1]))
