"""An echo server and its clients on one loop, which is never idle. Each byte read is a turn."""

import asyncio
import importlib
import os
import sys
import time

_CLIENTS, _ROUND_TRIPS, _MESSAGE = 10, 500, bytes(1024)


async def _echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while message := await reader.read(len(_MESSAGE)):
        writer.write(message)
        await writer.drain()
    writer.close()


async def _ask(port: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for _ in range(_ROUND_TRIPS):
        writer.write(_MESSAGE)
        await reader.readexactly(len(_MESSAGE))
    writer.close()
    await writer.wait_closed()


async def main() -> None:
    server = await asyncio.start_server(_echo, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    while os.read(0, 1):
        start = time.perf_counter_ns()
        await asyncio.gather(*(_ask(port) for _ in range(_CLIENTS)))
        print("turn", time.perf_counter_ns() - start, flush=True)
    server.close()


if __name__ == "__main__":
    importlib.import_module(sys.argv[1]).run(main())
