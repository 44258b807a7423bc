"""The web application. Requests are short, so they take turns on one thread and need no locks."""

import inspect
import os
from collections.abc import Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from tickscope.model.errors import TickscopeError
from tickscope.viewer import routes
from tickscope.viewer.answers import answer, refusal
from tickscope.viewer.connecting import Connector
from tickscope.viewer.page import Page
from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.shown import Shown

_METHODS = ["GET", "POST", "PUT", "DELETE"]


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(f"{error.detail.lower()}: no such {request.method} here", error.status_code)
    return refusal(str(error), error.status if isinstance(error, RequestError) else 409)


def make_app(
    traces: list[Shown], connector: Connector, token: str, quit_soon: Callable[[], None]
) -> Starlette:
    handlers, page = routes.load(), Page()

    async def file(request: Request) -> Response:
        return page.serve(request.path_params["name"])

    async def contents(request: Request) -> Response:
        files = [{"path": shown.path, "name": os.path.basename(shown.path)} for shown in traces]
        return answer({"traces": files, **page.plug_ins()})

    async def leave(request: Request) -> Response:
        quit_soon()
        return answer({})

    async def connect(request: Request) -> Response:
        asked = Parameters(request.query_params)
        host, ports = asked.text("host", ""), asked.text("ports", "")
        asked.check_all_used()
        if (path := connector.connect(host, ports)) is None:
            return answer({"trace": None})
        traces.append(Shown(path))
        return answer({"trace": len(traces) - 1})

    def trace_of(request: Request) -> Shown:
        numbered = {str(number): shown for number, shown in enumerate(traces)}
        if (number := request.path_params["trace"]) not in numbered:
            raise RequestError(f"the traces are numbered from 0 to {len(traces) - 1}", 404)
        return numbered[number]

    async def show_snapshot(request: Request) -> Response:
        live = trace_of(request)
        if live.capture is None or (path := live.capture.last_snapshot(live.path)) is None:
            raise RequestError("this recording has saved no snapshot", 409)
        if path not in (paths := [shown.path for shown in traces]):
            traces.append(Shown(path))
        return answer({"trace": [*paths, path].index(path)})

    async def announced(request: Request) -> Response:
        return answer({"clients": connector.announced()})

    async def query(request: Request) -> Response:
        shown, name = trace_of(request), request.path_params["name"]
        if name not in handlers:
            raise RequestError(f"no such route; the routes are {', '.join(sorted(handlers))}", 404)
        if request.method not in handlers[name]:
            raise RequestError(f"{name} takes {' or '.join(handlers[name])}", 405)
        asked, shown.company = Parameters(request.query_params), traces
        result = handlers[name][request.method](shown, asked)
        result = await result if inspect.isawaitable(result) else result
        asked.check_all_used()
        return answer(result)

    inside = [
        Route("/api/contents", contents),
        Route("/api/quit", leave, methods=["POST"]),
        Route("/api/connect", connect, methods=["POST"]),
        Route("/api/announced", announced, methods=["POST"]),
        Route("/api/{trace}/show_snapshot", show_snapshot, methods=["POST"]),
        Route("/api/{trace}/{name}", query, methods=_METHODS),
        Route("/{name:path}", file),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=inside)],
        exception_handlers={TickscopeError: _refuse, HTTPException: _refuse},
    )
