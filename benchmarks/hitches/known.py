"""The programs that were written along with `explain`."""

import asyncio
import gc
import importlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import tickscope as ts
from benchmarks.hitches.planting import FRAMES, SLOW, Expected, frames, planted, work


def stage(name: str, ms: float) -> None:
    with ts.zone(name):
        work(ms)


def usual() -> None:
    stage("physics", 2)
    stage("render", 2)


def on_call(name: str, job: Callable[[], object]) -> threading.Event:
    """A thread that does the job each time that the event is set."""
    wanted = threading.Event()

    def serve() -> None:
        while wanted.wait():
            wanted.clear()
            job()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return wanted


def rebuild_index() -> None:
    work(30)


def read_settings() -> None:
    time.sleep(0.03)


@planted(Expected("zone", "collide"))
def deep_zone() -> None:
    for is_slow in frames():
        with ts.zone("update"), ts.zone("world"):
            stage("move", 1)
            stage("collide", 30 if is_slow else 1)
        stage("render", 2)


@planted(Expected("zone", "spawn"))
def more_calls() -> None:
    for is_slow in frames():
        usual()
        for _ in range(300 if is_slow else 3):
            stage("spawn", 0.1)


@planted(Expected("zone", "autosave"))
def rare_zone() -> None:
    for is_slow in frames():
        usual()
        if is_slow:
            stage("autosave", 25)


@planted(Expected("zone", "systems"))
def many_children() -> None:
    for is_slow in frames():
        usual()
        with ts.zone("systems"):
            for number in range(40):
                stage(f"system {number}", 0.8 if is_slow else 0.02)


@planted(Expected("zone", "paths"))
def paced() -> None:
    for is_slow in frames():
        deadline = time.perf_counter() + 0.016
        usual()
        stage("paths", 45 if is_slow else 0.5)
        with ts.zone("pace"):
            time.sleep(max(deadline - time.perf_counter(), 0))


@planted(Expected("zone", "parse"), zone="handle")
def calls_as_frames() -> None:
    for index in range(FRAMES):
        with ts.zone("handle"):
            stage("parse", 25 if index in SLOW else 1)
            stage("reply", 1)


@planted(Expected("zone", "work"), flags=("--auto",))
def automatic_zones() -> None:
    for is_slow in frames():
        work(30 if is_slow else 3)


@planted(Expected("unmarked", "rebuild_index"))
def between_zones() -> None:
    for is_slow in frames():
        usual()
        if is_slow:
            rebuild_index()


@planted(Expected("unmarked", "rebuild_index"))
def inside_a_zone() -> None:
    for is_slow in frames():
        with ts.zone("update"):
            usual()
            if is_slow:
                rebuild_index()


@planted(Expected("unmarked", "dumps"))
def library_call() -> None:
    state = [{"x": number / 3, "name": str(number)} for number in range(40_000)]
    for is_slow in frames():
        work(4)
        if is_slow:
            json.dumps(state)


@planted(Expected("gc"))
def collection() -> None:
    heap = [[number] for number in range(1_000_000)]
    for is_slow in frames():
        with ts.zone("update"):
            usual()
            if is_slow:
                gc.collect()
    del heap


@planted(Expected("import", "pydoc"))
def late_import() -> None:
    before = set(sys.modules)
    for is_slow in frames():
        usual()
        if is_slow:
            importlib.import_module("pydoc")
            for name in set(sys.modules) - before:
                del sys.modules[name]


@planted(Expected("gil", culprit="indexer"))
def gil_in_c() -> None:
    wanted = on_call("indexer", lambda: sum(range(2_500_000)))
    for is_slow in frames():
        if is_slow:
            wanted.set()
        time.sleep(0.001)
        usual()


@planted(Expected("gil", culprit="indexer"))
def gil_convoy() -> None:
    wanted = on_call("indexer", lambda: work(35))
    for is_slow in frames():
        if is_slow:
            wanted.set()
        for _ in range(12):
            time.sleep(0.0002)


def _contended(lock: "threading.Lock") -> None:
    is_held = threading.Event()

    def save() -> None:
        with lock, ts.zone("save"):
            is_held.set()
            time.sleep(0.03)

    wanted = on_call("saver", save)
    for is_slow in frames():
        if is_slow:
            wanted.set()
            is_held.wait()
            is_held.clear()
        with lock:
            usual()


@planted(Expected("lock", "world", "saver"))
def marked_lock() -> None:
    _contended(ts.Lock("world"))


@planted(Expected("lock", culprit="saver"), flags=("--locks",))
def standard_lock() -> None:
    _contended(threading.Lock())


@planted(Expected("blocked", "read_settings"))
def unmarked_sleep() -> None:
    for is_slow in frames():
        usual()
        if is_slow:
            read_settings()


@planted(Expected("blocked", "receive"))
def slow_peer() -> None:
    ours, theirs = socket.socketpair()

    def answer() -> None:
        while delay := theirs.recv(1):
            time.sleep(delay[0] / 1000)
            theirs.send(b"!")

    threading.Thread(target=answer, daemon=True).start()
    for is_slow in frames():
        usual()
        with ts.zone("receive"):
            ours.send(bytes([30 if is_slow else 0]))
            ours.recv(1)


@planted(Expected("blocked", "join", "loader"))
def awaited_worker() -> None:
    with ThreadPoolExecutor(1, "loader") as pool:
        for is_slow in frames():
            usual()
            with ts.zone("join"):
                pool.submit(stage, "decode", 30 if is_slow else 0.5).result()


@planted(Expected("unmarked", "", "chat"))
def held_loop() -> None:
    async def chat() -> None:
        rebuild_index()

    async def main() -> None:
        for is_slow in frames():
            task = asyncio.create_task(chat(), name="chat") if is_slow else None
            usual()
            await asyncio.sleep(0.001)
        del task

    asyncio.run(main())


_HOG = "import sys, time\nwhile sys.stdin.buffer.read(1):\n end = time.time() + 0.04\n while time.time() < end: pass"  # noqa: E501


@planted(Expected("cpu"))
def preempted() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    hogs = [subprocess.Popen([sys.executable, "-Sc", _HOG], 0, stdin=subprocess.PIPE) for _ in "ab"]
    os.nice(15)
    time.sleep(0.2)
    for is_slow in frames():
        for hog in hogs if is_slow else ():
            hog.stdin.write(b"!") if hog.stdin else None
        usual()
    for hog in hogs:
        hog.communicate()
