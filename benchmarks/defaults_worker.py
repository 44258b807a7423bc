"""Two workloads, with a fixed amount of work for each turn. Each line of stdin starts one.

In the service, an asyncio server takes JSON requests from client threads over loopback. It has a
thread pool do the arithmetic with NumPy and write a log. The frame loop is the demo's, without its
wait for the display. Prints the collector's pid or 0, then each turn's ns.
"""

import asyncio
import json
import os
import queue
import random
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np

import tickscope as ts
from tickscope import simulation
from tickscope.model.channel import Channel

_CLIENTS, _REQUESTS, _FRAMES = 3, 100, 90
_TABLE = np.random.default_rng(0).random((64, 8192))
_ITEMS = [{"id": number, "name": f"item {number}", "price": number / 7} for number in range(100)]


@ts.zone
def score(request: dict[str, Any], log: IO[bytes]) -> dict[str, Any]:
    with ts.zone("rank"):
        best = np.sort(_TABLE[request["row"] % len(_TABLE)])[-len(request["items"]) :].tolist()
    prices = {
        item["name"]: item["price"] * weight
        for item, weight in zip(request["items"], best, strict=True)
    }
    log.write(f"{request['row']} {sum(prices.values())}\n".encode())
    return prices


def client(port: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
        for row in range(_REQUESTS):
            with ts.zone("request"):
                link.sendall(json.dumps({"row": row, "items": _ITEMS}).encode() + b"\n")
                assert len(json.loads(replies.readline())) == len(_ITEMS)


def _collector_pid() -> int:
    if not ts.is_recording():
        return 0
    with Channel(os.environ["TICKSCOPE_SESSION"]) as channel:
        return channel["collector_pid"]


async def service(log: IO[bytes]) -> None:
    loop, workers, clients = asyncio.get_running_loop(), ThreadPoolExecutor(2), ThreadPoolExecutor()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            with ts.zone("handle"):
                reply = await loop.run_in_executor(workers, score, json.loads(line), log)
                writer.write(json.dumps(reply).encode() + b"\n")
                await writer.drain()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        print(_collector_pid(), flush=True)
        for _ in sys.stdin:
            start = time.perf_counter_ns()
            await asyncio.gather(
                *(loop.run_in_executor(clients, client, port) for _ in range(_CLIENTS))
            )
            print(time.perf_counter_ns() - start, flush=True)


def play_turn() -> None:
    scenes: queue.Queue[list[complex] | None] = queue.Queue()
    finished, generator = threading.Event(), random.Random(0)
    places = (complex(generator.random(), generator.random()) for _ in range(simulation.BIRDS))
    birds = [simulation.Bird(place * simulation.WORLD, 0j) for place in places]
    renderer = threading.Thread(target=simulation.render, args=(scenes,))
    assets = simulation.stream_assets(finished)
    loader = threading.Thread(target=asyncio.run, args=(assets,))
    start = time.perf_counter_ns()
    renderer.start()
    loader.start()
    for _ in range(_FRAMES):
        simulation.physics(birds, 0j)
        scenes.put([bird.place for bird in birds])
        ts.frame()
    simulation.autosave(birds)
    length_ns = time.perf_counter_ns() - start
    scenes.put(None)
    finished.set()
    renderer.join()
    loader.join()
    print(length_ns, flush=True)


if __name__ == "__main__" and sys.argv[1] == "service":
    with tempfile.TemporaryFile(buffering=0) as file:
        asyncio.run(service(file))
elif __name__ == "__main__":
    print(_collector_pid(), flush=True)
    for _ in sys.stdin:
        play_turn()
