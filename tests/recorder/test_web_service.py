"""A real application: Starlette on Uvicorn, under load, with everything recorded."""

import http.client
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest
from support import SANITIZED, need_module

from tickscope.query.tasks.lanes import LANE_MASK

SERVICE = """
import asyncio, time, uvicorn
import anyio._backends._asyncio  # or a request would, and might hold the loop longest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
pool = ts.AsyncLock(name="pool")
async def fetch(request):
    with ts.zone("fetch") as zone:
        zone.text(request.path_params["key"])
        async with pool:
            with ts.zone("query"): await asyncio.sleep(0)
        return PlainTextResponse(request.path_params["key"])
@ts.zone
def render(request):
    return PlainTextResponse(request.path_params["key"])
async def careless(request):
    time.sleep(1)
    return PlainTextResponse("slow")
routes = [Route("/fetch/{key}", fetch), Route("/render/{key}", render), Route("/slow", careless)]
uvicorn.run(Starlette(routes=routes), fd=int(os.environ["FD"]), loop=os.environ["LOOP"], log_level="error")
"""
CLIENTS, EACH = 8, 10 if SANITIZED else 60


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_each_request_has_its_own_task_and_zones(work, loop):
    for name in ("uvicorn", "starlette", loop):
        need_module(name)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        env = {"FD": str(listener.fileno()), "LOOP": loop, "TICKSCOPE_DISABLE": ""}
        server = work.spawn_run(SERVICE, env=env, pass_fds=[listener.fileno()])
        address = listener.getsockname()

    def ask(paths):
        connection = http.client.HTTPConnection(*address, timeout=100)
        for path in paths:
            connection.request("GET", path)
            assert connection.getresponse().read().decode() == path.rpartition("/")[2]
        connection.close()

    keys = [[f"{client}-{number}" for number in range(EACH)] for client in range(CLIENTS)]
    paths = [[f"/{verb}/{key}" for key in own for verb in ("fetch", "render")] for own in keys]
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(ask, paths))
    ask(["/slow"])
    server.send_signal(signal.SIGINT)
    summary = server.communicate(timeout=100)[1]
    assert server.returncode == 0, summary

    recorded, count = work.read(), CLIENTS * EACH
    assert recorded.counts == {"fetch": count, "query": count, "render": count}
    fetches = {zone["zone_id"]: zone for zone in recorded.zones("fetch")}
    assert sorted(zone["text"] for zone in fetches.values()) == sorted(chain(*keys))
    assert len({zone["track_id"] for zone in fetches.values()}) == count
    for query in recorded.zones("query"):
        assert fetches[query["parent_id"]]["track_id"] == query["track_id"]
        assert query["run_ns"] < query["dur_ns"]
    assert all("worker" in zone["track"] for zone in recorded.zones("render"))
    assert len({row["track_id"] & LANE_MASK for row in recorded.rows("tasks")}) <= 4 * CLIENTS
    (pool,) = recorded.trace.wait_stats(name="pool")["locks"]
    assert pool["holds"] == count
    (served,) = recorded.trace.task_stats(name="run_asgi")["tasks"]
    assert served["count"] == 2 * count + 1
    assert served["longest_ns"] >= 1_000_000_000
    assert served["longest_in"]["name"] == "careless"
    assert not {"dropped_events", "hook_unavailable", "unmatched_ends"} & set(recorded.problems)
