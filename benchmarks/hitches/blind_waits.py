"""Hitches that are waits, written without knowledge of the rules of `explain`."""

import asyncio
import gc
import hashlib
import json
import logging
import os
import queue
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

import tickscope as ts
from benchmarks.hitches.blind_code import RANDOM, Node, find_path, numbers, paced
from benchmarks.hitches.planting import Expected, frames, planted, work


def helper(name: str, job: Callable[[], object]) -> Callable[[], None]:
    """Starts a thread, which does the job once for each call of the result."""
    orders: queue.SimpleQueue[None] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            orders.get()
            job()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return lambda: orders.put(None)


@contextmanager
def child(code: str) -> Iterator[tuple[int, int]]:
    """The descriptors that write to it and read from it, once it has started."""
    command = [sys.executable, "-ISuc", f"import os, select, time\nos.write(1, b'.')\n{code}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        os.read(process.stdout.fileno(), 1)
        yield process.stdin.fileno(), process.stdout.fileno()


@planted(Expected("gil", culprit="telemetry"))
def encoder_keeps_the_gil() -> None:
    """One call of C, which cannot be made to let go."""
    readings = numbers(70_000)
    upload = helper("telemetry", lambda: json.dumps(readings))
    for slow in frames():
        if slow:
            upload()
        with ts.zone("poll input"):
            time.sleep(0.001)
        with ts.zone("simulate"):
            work(4)


@planted(Expected("gil", culprit="indexer"))
def convoy() -> None:
    """Each brief sleep lets go of the GIL, and then waits a switch interval for it."""
    done = threading.Event()

    def index() -> None:
        while not done.is_set():
            work(0.1)

    start = helper("indexer", index)
    for slow in frames():
        if slow:
            done.clear()
            start()
        for _ in range(10):
            with ts.zone("read sensor"):
                time.sleep(0.0004)
                work(0.1)
        done.set()


@planted(Expected("gil", culprit="loader"))
def sorting_in_a_pool() -> None:
    vertices = numbers(220_000)
    with ThreadPoolExecutor(2, "loader") as pool:
        for slow in frames():
            with paced(100):
                pool.submit(sorted, vertices if slow else vertices[:100])
                with ts.zone("update"):
                    work(3)


@planted(Expected("gil", culprit="statistics"), Expected("zone", "find_path"))
def end_of_round() -> None:
    scores = numbers(300_000)
    tally = helper("statistics", lambda: sorted(scores))
    for slow in frames():
        for _ in range(42 if slow else 4):
            find_path(28)
        if slow:
            tally()
        with ts.zone("present"):
            time.sleep(0.004)


@planted(Expected("lock", "world", "saver"))
def save_under_the_lock() -> None:
    """The holder computes, without the GIL."""
    lock, taken = ts.Lock("world"), threading.Semaphore(0)
    state = RANDOM.randbytes(1_200_000)

    def save() -> None:
        with lock, ts.zone("compress"):
            taken.release()
            zlib.compress(state)

    start = helper("saver", save)
    for slow in frames():
        if slow:
            start()
            taken.acquire()
        with ts.zone("update"), lock:
            work(3)
        with ts.zone("draw"):
            work(1)


@planted(Expected("lock", culprit="audit"), flags=("--locks",))
def slow_log_handler() -> None:
    """The lock is the one inside `logging`."""
    sending = threading.Semaphore(0)

    class Pager(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno >= logging.ERROR:
                sending.release()
                time.sleep(0.035)

    log = logging.Logger("shop")
    log.addHandler(Pager())
    alarm = helper("audit", lambda: log.error("the books do not balance"))
    for slow in frames():
        if slow:
            alarm()
            sending.acquire()
        with ts.zone("order"):
            work(4)
            log.info("sold")


@planted(Expected("lock", "routes", "reloader"), Expected("gc"))
def reload_of_a_shared_table() -> None:
    table, taken = ts.SharedLock("routes"), threading.Semaphore(0)
    routes = [Node() for _ in range(30_000)]

    def reload() -> None:
        with table:
            taken.release()
            time.sleep(0.07)

    start = helper("reloader", reload)
    for slow in frames():
        if slow:
            start()
            taken.acquire()
        for _ in range(8):
            with ts.zone("route"), table.shared():
                work(0.6)
        if slow:
            routes.pop()
            gc.collect()


@planted(Expected("lock", "session", "refresh"))
def lock_across_an_await() -> None:
    lock = ts.AsyncLock("session")

    async def refresh() -> None:
        async with lock:
            await asyncio.sleep(0.03)

    async def serve() -> None:
        async with asyncio.TaskGroup() as tasks:
            for slow in frames():
                if slow:
                    tasks.create_task(refresh(), name="refresh")
                await asyncio.sleep(0.001)
                with ts.zone("call"):
                    async with lock:
                        work(3)

    asyncio.run(serve())


@planted(Expected("blocked"))
def late_answer_on_a_pipe() -> None:
    code = "while ask := os.read(0, 1):\n time.sleep(ask[0] / 1000)\n os.write(1, ask)"
    with child(code) as (asks, answers):
        for slow in frames():
            with ts.zone("ask engine"):
                os.write(asks, bytes([30 if slow else 1]))
                os.read(answers, 1)
            with ts.zone("draw"):
                work(3)


@planted(Expected("blocked"))
def shelling_out() -> None:
    for slow in frames():
        with paced(100):
            with ts.zone("update"):
                work(3)
            if slow:
                subprocess.run(["sleep", "0.04"], check=True)


@planted(Expected("blocked"), zone="transaction")
def busy_database() -> None:
    """SQLite sleeps and tries again while another connection writes."""
    begun = threading.Semaphore(0)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = (
            sqlite3.connect(Path(folder, "shop.db"), isolation_level=None, check_same_thread=False)
            for _ in range(2)
        )
        ours.executescript("pragma synchronous = off; create table sales (price)")

        def back_up() -> None:
            theirs.execute("begin exclusive")
            begun.release()
            time.sleep(0.04)
            theirs.execute("rollback")

        start = helper("backup", back_up)
        for slow in frames():
            if slow:
                start()
                begun.acquire()
            with ts.zone("transaction"):
                with ts.zone("validate"):
                    work(3)
                with ts.zone("insert"):
                    ours.execute("insert into sales values (1)")


@planted(Expected("blocked"), Expected("zone", "collate"))
def starved_training_loop() -> None:
    batches: queue.Queue[int] = queue.Queue()

    def read_shard() -> None:
        time.sleep(0.05)
        batches.put(80_000)

    fetch, examples = helper("reader", read_shard), numbers(80_000)
    for slow in frames():
        if slow:
            fetch()
        else:
            batches.put(4_000)
        with ts.zone("next batch"):
            size = batches.get()
        with ts.zone("collate"):
            sorted(examples[:size])
        with ts.zone("train"):
            work(4)


@planted(Expected("zone", "replay"), Expected("blocked"))
def rollback_after_a_late_packet() -> None:
    ours, theirs = socket.socketpair()

    def send_late() -> None:
        time.sleep(0.014)
        theirs.send(b".")

    delay = helper("peer", send_late)
    with ours, theirs:
        for slow in frames():
            if slow:
                delay()
            else:
                theirs.send(b".")
            with ts.zone("network"):
                with ts.zone("receive"):
                    ours.recv(1)
                for _ in range(24 if slow else 1):
                    with ts.zone("replay"):
                        work(2)
            with ts.zone("draw"):
                work(2)


def keep_to_one_cpu() -> None:
    """Threads and children that start later inherit it."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@planted(Expected("cpu"))
def noisy_neighbours() -> None:
    keep_to_one_cpu()
    # One byte starts it, and the next stops it.
    code = "while os.read(0, 1):\n while not select.select([0], [], [], 0)[0]: pass\n os.read(0, 1)"
    with ExitStack() as stack:
        switches = [stack.enter_context(child(code))[0] for _ in range(5)]
        for slow in frames():
            for switch in switches if slow else ():
                os.write(switch, b".")
            with ts.zone("physics"):
                work(5)
            with ts.zone("draw"):
                work(3)
            for switch in switches if slow else ():
                os.write(switch, b".")


@planted(Expected("cpu"))
def more_threads_than_cores() -> None:
    """They hash without the GIL, so they take only the CPU."""
    keep_to_one_cpu()
    hashed = threading.Semaphore(0)

    def check_password() -> None:
        hashed.release()
        hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 30_000)

    logins = [helper(f"login {n}", check_password) for n in range(4)]
    for slow in frames():
        for login in logins if slow else ():
            login()
        for _ in logins if slow else ():
            hashed.acquire()
        with ts.zone("tick"):
            work(7)


KERNEL = """
kernel void stir(global float *values, int steps) {
    float value = values[get_global_id(0)];
    for (int step = 0; step < steps; step++) value = sqrt(value + 2);
    values[get_global_id(0)] = value;
}
"""


@contextmanager
def device() -> Iterator[tuple[Callable[[str, int], None], Callable[[], None]]]:
    """A call that launches a named kernel of so many steps, and one that waits for all."""
    import pyopencl as cl

    from tickscope.integrations.opencl import Profiler

    context = cl.create_some_context(interactive=False)
    commands = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    stir, values = cl.Program(context, KERNEL).build().stir, np.ones(2_048, np.float32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    stir(commands, values.shape, None, buffer, np.int32(1)).wait()  # the first launch compiles
    with Profiler(commands) as gpu:

        def launch(name: str, steps: int) -> None:
            gpu.add(stir(commands, values.shape, None, buffer, np.int32(steps)), name)

        def read_back() -> None:
            cl.enqueue_copy(commands, values, buffer)

        yield launch, read_back


@planted(Expected("gpu", "smoke"))
def heavy_kernel() -> None:
    with device() as (launch, read_back):
        for slow in frames():
            with ts.zone("update"):
                work(2)
            with ts.zone("submit"):
                launch("cloth", 100)
                launch("smoke", 4_000 if slow else 100)
                launch("tone map", 50)
            with ts.zone("read back"):
                read_back()


@planted(Expected("gpu", "shadow map"))
def more_lights() -> None:
    """The kernel is launched more often, and the wait is in no zone."""
    with device() as (launch, read_back):
        for slow in frames():
            with ts.zone("cull"):
                work(2)
            for _ in range(16 if slow else 1):
                launch("shadow map", 250)
            launch("shade", 100)
            read_back()


@planted(Expected("gpu", "fluid"), Expected("zone", "emit"))
def dam_break() -> None:
    with device() as (launch, read_back):
        for slow in frames():
            with ts.zone("emit"):
                work(13 if slow else 2)
            with ts.zone("step"):
                launch("fluid", 4_000 if slow else 200)
                read_back()
