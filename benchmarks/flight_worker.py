"""A million zones a second, with threads and processes that come and go, and rare slow frames."""

import asyncio
import os
import subprocess
import sys
import threading
import time

import tickscope as ts

FRAMES_PER_SECOND, ZONES_PER_FRAME = 100, 10_000
HITCH_SECONDS, HITCH_EVERY = 1.5, 40 * FRAMES_PER_SECOND


@ts.zone
def entity() -> None:
    pass


@ts.zone
def job() -> None:
    ts.plot("jobs", 1)


@ts.zone
def load_level() -> None:
    time.sleep(HITCH_SECONDS)


async def request() -> None:
    job()


def churn(index: int) -> None:
    """Each second: 50 threads, 5 of them with tasks, and 2 forks. A new Python every 5 s."""
    if index % 2 == 0:
        threading.Thread(target=job if index % 20 else lambda: asyncio.run(request())).start()
    if index % 50 == 1 and not os.fork():
        job()
        os._exit(0)
    if index % 500 == 3:
        subprocess.Popen([sys.executable, "-c", "import json"]).returncode = 0
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return


def main(seconds: float) -> None:
    began = time.monotonic()
    for index in range(int(seconds * FRAMES_PER_SECOND)):
        with ts.zone("update"):
            for _ in range(ZONES_PER_FRAME):
                entity()
        churn(index)
        if index % HITCH_EVERY == HITCH_EVERY // 2:
            load_level()
        # After a slow frame it catches up, so the rate holds.
        time.sleep(max(began + (index + 1) / FRAMES_PER_SECOND - time.monotonic(), 0))
        ts.frame()


if __name__ == "__main__":
    main(float(sys.argv[1]))
