"""The page's queries that are under way. Each is a process, so none can harm the server."""

import asyncio
import contextlib
import json
import secrets
from typing import Any

from tickscope.model.system.files import path_of
from tickscope.model.system.processes import apart
from tickscope.model.workers import worker_command, worker_environment
from tickscope.store.reader import TraceReader
from tickscope.viewer.parameters import RequestError

_MOST_JOBS = 2
_WAIT_SECONDS = 0.25
ABANDONED_SECONDS = 15.0  # without a question about it, as when the page was closed
_LONGEST_LINE = 64 << 20
# Arrow's own allocator reserves a gigabyte at once, which would count against the worker's limit.
_TUNING = {"ARROW_DEFAULT_MEMORY_POOL": "system"}
_DIED = "the query ended its process, likely for lack of memory; select less"


class _Job:
    def __init__(self, reader: TraceReader, request: dict[str, Any]) -> None:
        self.state: dict[str, Any] = {"done": 0}
        self.timer: asyncio.TimerHandle | None = None
        self.task = asyncio.create_task(self._run(reader, request))

    async def _run(self, reader: TraceReader, request: dict[str, Any]) -> None:
        try:
            # By its descriptor, since an import has no path, and a path may lead elsewhere by now.
            descriptor = reader.fileno()
            process = await asyncio.create_subprocess_exec(
                *worker_command("tickscope.viewer.sql_worker"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env=worker_environment(**_TUNING),
                **apart(descriptor),
                limit=_LONGEST_LINE,
            )
        except (OSError, ValueError) as error:
            self.state = {"done": 1, "error": f"cannot start the query: {error}"}
            return
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            request = {**request, "path": path_of(descriptor)}
            process.stdin.write(json.dumps(request).encode() + b"\n")
            while self.state["done"] < 1:
                self.state = json.loads(await process.stdout.readline())
        except ValueError:
            self.state = {"done": 1, "error": _DIED}
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, _Job] = {}

    def start(self, reader: TraceReader, query: str, offered: dict[str, int]) -> str:
        """The oldest gives way, so that the memory of all is bounded."""
        running = [key for key, job in self._jobs.items() if job.state["done"] < 1]
        for key in running[: 1 - _MOST_JOBS or None]:
            self.cancel(key)
        key = secrets.token_hex(8)
        self._jobs[key] = _Job(reader, {"query": query, "offered": offered})
        self._keep(key)
        return key

    async def state(self, key: str) -> dict[str, Any]:
        """Waits a little for the end. The rows are given only once."""
        if (job := self._jobs.get(key)) is None:
            raise RequestError("the query was cancelled, or gave way to newer ones", 404)
        self._keep(key)
        await asyncio.wait([job.task], timeout=_WAIT_SECONDS)
        if job.state["done"] == 1:
            self._forget(key)
        return job.state

    def cancel(self, key: str) -> None:
        if (job := self._forget(key)) is not None:
            job.task.cancel()

    def _forget(self, key: str) -> _Job | None:
        if (job := self._jobs.pop(key, None)) is not None and job.timer is not None:
            job.timer.cancel()
        return job

    def _keep(self, key: str) -> None:
        job = self._jobs[key]
        if job.timer is not None:
            job.timer.cancel()
        job.timer = asyncio.get_running_loop().call_later(ABANDONED_SECONDS, self.cancel, key)
