"""The middleware for ASGI and WSGI."""

import http.client
import signal
import socket

import pytest
from support import TICKSCOPE, need_module


def frames(recorded):
    rows = sorted(recorded.rows("frames"), key=lambda row: row["start_ns"])
    return [(row["set"], row["dur_ns"], row["open"]) for row in rows]


@pytest.mark.parametrize(
    ("example", "library", "label"),
    [
        ("web_asgi.py", "starlette", "GET /users/{id}"),
        ("web_wsgi.py", "flask", "GET /users/<int:number>"),
    ],
)
def test_the_examples(work, example, library, label):
    need_module(library)
    recorded = work.example(example)
    assert recorded.counts == {"request": 4, "query": 4}
    assert [(name, ns >= 9_000_000) for name, ns, _ in frames(recorded)] == [("requests", True)] * 4
    assert {recorded.parent(zone) for zone in recorded.zones("query")} == {"request"}
    requests = recorded.zones("request")
    assert {zone["label"] for zone in requests} == {label}
    assert sorted(map(recorded.attributes, requests), key=str) == [
        {"method": "GET", "path": f"/users/{number}", "status": 200} for number in range(4)
    ]


@pytest.mark.parametrize("flags", [[], ["--disable", "tasks"]])
def test_asgi_requests_overlap_and_end_with_their_responses(work, flags):
    source = """
    import asyncio
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Mount, Route
    from tickscope.integrations.asgi import Middleware
    async def plain(scope, receive, send):
        spend(scope["ns"])
        await asyncio.sleep(0)
        if scope["path"] == "/fail": raise KeyError
        await send({"type": "http.response.start", "status": 201})
        await send({"type": "http.response.body", "more_body": True})
        spend(1)
        await send({"type": "http.response.body"})
        spend(1000)
    inner = [Route("/{name}", lambda request: Response())]
    site = Starlette(routes=[Mount("/v1", routes=inner), Mount("/raw", plain)])
    async def send(message): pass
    def ask(app, path, ns, kind="http"):
        scope = {"type": kind, "method": "PUT", "path": path, "ns": ns, "headers": []}
        return Middleware(app, frames="api")(scope, None, send)
    async def main():
        both = await asyncio.gather(ask(plain, "/fail", 10), ask(plain, "/b", 100), return_exceptions=True)
        assert type(both[0]) is KeyError
        await ask(plain, "/", 1, "websocket")
        await ask(site, "/raw/x", 5)
        await ask(site, "/v1/x", 0)
    asyncio.run(main())
    """
    recorded = work.run(source, *flags, exact=True)
    assert frames(recorded) == [("api", ns, False) for ns in (110, 101, 6, 0)]
    assert [(zone["label"], zone["run_ns"]) for zone in recorded.zones("request")] == [
        ("PUT /fail", 10),
        ("PUT /b", 1101),
        ("PUT /raw/x", 1006),
        ("PUT /v1/{name}", 0),
    ]


def test_a_wsgi_request_lasts_until_its_body_is_closed(work):
    source = """
    from wsgiref.util import setup_testing_defaults
    from wsgiref.validate import validator
    from tickscope.integrations.wsgi import Middleware
    def streaming(environ, start):
        start("200 OK", [("Content-Type", "text/plain")])
        try:
            with ts.zone("piece"): spend(10)
            yield b"a"
        finally: spend(100)
    def ask(app):
        setup_testing_defaults(environ := {"SCRIPT_NAME": "", "PATH_INFO": "/\\xc3\\xa9", "QUERY_STRING": ""})
        return app(environ, lambda *arguments: None)
    body = ask(validator(Middleware(validator(streaming))))
    assert next(body) == b"a"
    body.close()
    spend(1000)
    del body
    assert list(ask(Middleware(streaming))) == [b"a"]  # and never closed
    try: ask(Middleware(lambda *arguments: (spend(7), 1 / 0)))
    except ZeroDivisionError: spend(1000)
    """
    recorded = work.run(source, exact=True)
    assert frames(recorded) == [("requests", ns, False) for ns in (110, 110, 7)]
    assert [zone["label"] for zone in recorded.zones("request")] == ["GET /é"] * 3
    assert [recorded.parent(zone) for zone in recorded.zones("piece")] == ["request"] * 2


SITE = """
import collections
from tickscope.integrations.wsgi import Middleware
def bare(environ, start):
    start("200 OK", [("Date", "today")])
    match environ["PATH_INFO"]:
        case "/list": return [b"one"]
        case "/sized": return collections.deque([b"one"])
        case "/stream": return iter([b"one", b"two"])
        case "/file": return environ["wsgi.file_wrapper"](open(__file__, "rb"))
def app(environ, start):
    return (Middleware(bare) if environ["QUERY_STRING"] else bare)(environ, start)
"""


def test_gunicorn_answers_as_it_would_without(work):
    need_module("gunicorn")
    work.write("shop.py", SITE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gunicorn = ["-m", "gunicorn", "-w", "2", "-b", f"fd://{listener.fileno()}", "shop:app"]
        command = [*TICKSCOPE, "run", "-o", work.output, *gunicorn]
        server = work.spawn(command, pass_fds=[listener.fileno()])
        address = listener.getsockname()

    def ask(path):
        connection = http.client.HTTPConnection(*address, timeout=100)
        connection.request("GET", path)
        response = connection.getresponse()
        answer = [pair for pair in response.getheaders() if pair[0] != "Date"], response.read()
        connection.close()
        return answer

    paths = ["/list", "/sized", "/stream", "/file"]
    assert [ask(f"{path}?secret") for path in paths] == [ask(path) for path in paths]
    server.send_signal(signal.SIGTERM)
    server.communicate(timeout=100)
    recorded = work.read()
    assert [zone["label"] for zone in recorded.zones("request")] == [f"GET {p}" for p in paths]
    assert len(frames(recorded)) == 4
