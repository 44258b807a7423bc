"""Runs a job for each trace in worker processes on this machine.

They are plain subprocesses: `multiprocessing` would run the caller's script again in each, and its
pools end when one worker dies.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tickscope.fleet.jobs import Job, Unreadable, attempt
from tickscope.model.system.machine import usable_cpus
from tickscope.model.system.processes import apart
from tickscope.model.workers import worker_command, worker_environment

# Up to here, starting workers would take longer than the work.
_FEW_TRACES, _FEW_BYTES = 24, 4 << 20


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(attempt(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, job: Job, path: str) -> Any:
        if self._process is None:
            self._process = subprocess.Popen(
                worker_command(__name__),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=worker_environment(),
                **apart(),  # Ctrl-C is for the caller, who then ends it
            )
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump((job, path, path), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            self.close()
            cause = signal.strsignal(-status) if status < 0 else f"exit code {status}"
            return Unreadable(f"cannot read {path}: the process that read it ended ({cause})")

    def kill(self) -> None:
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()


def _is_little(paths: Sequence[str]) -> bool:
    size = sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    return len(paths) <= 2 or (len(paths) <= _FEW_TRACES and size <= _FEW_BYTES)


def run_on_cores(job: Job, paths: Sequence[str], jobs: int | None) -> Generator[Any]:
    """Yields the results in the order of the paths."""
    count = min(jobs or (1 if _is_little(paths) else usable_cpus()), len(paths))
    if count <= 1:
        yield from (attempt(job, path, path) for path in paths)
        return
    workers, idle = [_Worker() for _ in range(count)], queue.SimpleQueue[_Worker]()
    for worker in workers:
        idle.put(worker)

    def ask(path: str) -> Any:
        worker = idle.get()
        try:
            return worker.ask(job, path)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        yield from threads.map(ask, paths)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.kill()
        threads.shutdown()
        for worker in workers:
            worker.close()
