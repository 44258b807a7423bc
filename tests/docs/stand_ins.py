"""Runs the files that it is given, each among the names that its page takes for granted."""

import ast
import asyncio
import fcntl
import inspect
import logging
import queue
import shutil
import socket
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock, create_autospec, patch

import flask
import numba
import numpy as np
import pandas
import pyopencl
from opentelemetry.sdk.trace import TracerProvider
from starlette.applications import Starlette

import tickscope as ts
from tickscope.integrations import cuda, opencl, vulkan, wgpu


class Once:
    """A condition under which a loop runs one time."""

    def __init__(self):
        self.answers = [False, True]

    def __bool__(self):
        return self.answers.pop()


def anything(names):
    return {name: MagicMock() for name in names.split()}


def gpu_names():
    for module in (cuda, opencl, vulkan, wgpu):  # calls must fit the real signatures
        module.Profiler = create_autospec(module.Profiler)
    encoder = wgpu.Profiler.return_value.create_command_encoder.return_value = create_autospec(
        wgpu.Encoder, instance=True
    )
    encoder.begin_compute_pass.return_value = create_autospec(wgpu.Pass, instance=True)
    vulkan.Profiler.return_value.__enter__.return_value = vulkan.Profiler.return_value
    patch.object(wgpu, "features", autospec=True).start()
    now = time.monotonic_ns
    return anything(
        "adapter physical_device device queue family commands vk submit_info fence "
        "context buffer values kernel shape model batch stream"
    ) | {
        "cl": MagicMock(spec=pyopencl),
        "read_gpu_clock": now,
        "start_ticks": now(),
        "end_ticks": now(),
    }


def web_names():
    app = Starlette()
    app.wsgi_app = flask.Flask("app").wsgi_app
    return {"app": app, "provider": TracerProvider()}


def peer():
    ours, theirs = socket.socketpair()
    return MagicMock(send=ours.send, recv=theirs.recv)


pixels = np.zeros((8, 8, 3), np.uint8)
NAMES = {
    "fleets": lambda: {"peer": peer()},
    "flows": lambda: {"jobs": queue.Queue(), "image": pixels},
    "gpu": gpu_names,
    "instrumenting": lambda: anything("world clock"),
    "libraries": web_names,
    "markup": lambda: anything("is_interesting draw_shadows"),
    "native": lambda: {"njit": numba.njit, "relax": numba.njit(lambda grid: 1.0)},
    "quickstart": lambda: anything("bodies clock"),
    "tasks": lambda: (
        anything("job script") | {"script": lambda: (yield), "future": asyncio.sleep(0)}
    ),
}
EVERYWHERE = {"ts": ts, "fcntl": fcntl, "logging": logging, "pandas": pandas}
EVERYWHERE |= {"pixels": pixels, "readback": pixels, "address": 4096, "size": 64}
AFTERWARDS = {"native_0": "solve(0)", "locks_2": "with FileLock('lock'): pass"}

names_by_page = {}
for path in map(Path, sys.argv[1:]):
    page = path.stem.rpartition("_")[0]
    if page not in names_by_page:
        names_by_page[page] = EVERYWHERE | NAMES.get(page, dict)() | {"__name__": "__main__"}
    for name in ("out.tick", "trace.tick"):
        shutil.copy("read.tick", name)
    if page == "recording":
        Path("out.tick").unlink()
    source = path.read_text() + AFTERWARDS.get(path.stem, "")
    code = compile(source, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(rest := eval(code, names_by_page[page] | {"running": Once()})):
        asyncio.run(rest)
    ts.stop()
