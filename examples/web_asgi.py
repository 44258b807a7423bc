"""A frame for each request of a Starlette application. It asks itself a few, and ends.

tickscope run examples/web_asgi.py
"""

import asyncio
import http.client
import socket

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import tickscope as ts
from tickscope.integrations.asgi import Middleware


async def user(request: Request) -> JSONResponse:
    with ts.zone("query"):
        await asyncio.sleep(0.01)
    return JSONResponse(request.path_params)


app = Starlette(routes=[Route("/users/{id}", user)])
app.add_middleware(Middleware)


def ask(port: int, path: str) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    print(connection.getresponse().read().decode())
    connection.close()


async def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    serving = asyncio.create_task(server.serve([listener]))
    port = listener.getsockname()[1]
    await asyncio.gather(*(asyncio.to_thread(ask, port, f"/users/{n}") for n in range(4)))
    server.should_exit = True
    await serving


asyncio.run(main())
