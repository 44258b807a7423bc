"""Writes each kind of record into the arena, a few nanoseconds apart."""

import asyncio
import itertools
import threading
from collections.abc import Iterator

import tickscope as ts
from tickscope.integrations import gpu
from tickscope.recorder._native import set_manual_clock

_clock = itertools.count(100, 100)


def tick() -> int:
    set_manual_clock(now := next(_clock))
    return now


def steps() -> Iterator[int]:
    with ts.zone("generator") as zone:
        yield tick()
        zone.text("resumed")
        yield tick()


def work(lock: ts.Lock, begun: Iterator[int]) -> None:
    with lock, ts.fiber("fiber"), ts.zone("work", stack=2):
        list(begun)
        ts.free(16, pool="pool")


async def serve() -> None:
    with ts.zone("task"):
        await asyncio.gather(asyncio.sleep(0, tick()), asyncio.sleep(0, tick()))


def main() -> None:
    lock, context = ts.Lock("lock"), gpu.Context("card", period_ns=1, bits=32)
    for number in range(2):
        context.calibrate(tick)
        ts.frame()
        with ts.section("section"), ts.frame_span("span"), ts.zone("zone") as zone:
            zone.set(whole=number, real=0.5, flag=True, text="text")
            ts.plot("plot", tick(), format="bytes")
            ts.message("message", level="warning", stack=2)
            ts.alloc(16, 32, pool="pool")
            ts.frame_image(memoryview(bytes(64)).cast("B", (4, 4, 4)))
            ts.parameter("parameter", 3)
            (drawing := gpu.Zone("drawing")).end()
            context.submit([drawing])[0].resolve(tick(), tick())
            next(begun := steps())
            with lock:
                (thread := threading.Thread(target=work, args=(lock, begun))).start()
            thread.join()
    asyncio.run(serve())


if __name__ == "__main__":
    main()
