"""Runs a job for each trace on a Dask cluster that is already there."""

import importlib.metadata
import os
import tempfile
import zlib
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from tickscope.fleet.jobs import Job, Unreadable, attempt
from tickscope.model.errors import OptionError, TickscopeError
from tickscope.model.libraries import require
from tickscope.model.units import format_size

_CONNECT_SECONDS, _WORKER_SECONDS = 5, 60
_LARGEST_SENT = 256 << 20  # and the most that is on its way at once


def _fingerprint(path: str) -> int | None:
    """A worker may have another file under the same name. A trace's start holds a random salt."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return zlib.crc32(file.read(4096))
    except OSError:
        return None


def _in_place(job: Job, path: str, shown_as: str, fingerprint: int | None) -> Any:
    """None if this worker does not have the file. One that only workers have is read too."""
    if fingerprint is not None and _fingerprint(path) != fingerprint:
        return None
    return attempt(job, path, shown_as)


def _from_copy(job: Job, data: bytes, shown_as: str) -> Any:
    with tempfile.NamedTemporaryFile(prefix="tickscope-") as file:
        file.write(data)
        file.flush()
        return attempt(job, file.name, shown_as)


def _connect(address: str) -> Any:
    if not address.strip():  # with which Dask would start a cluster of its own
        raise OptionError("the scheduler's address is empty; give one like tcp://host:8786")
    require("distributed")
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="tickscope")
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise TickscopeError(
            f"cannot reach a Dask scheduler at {address} ({error}); check the address, "
            "or leave it out to use this machine's cores"
        ) from None


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise TickscopeError(f"the Dask cluster at {address} has no workers; start some") from None
    own = importlib.metadata.version("tickscope")
    versions = client.run(importlib.metadata.version, "tickscope", on_error="return")
    if others := sorted(name for name, found in versions.items() if found != own):
        raise TickscopeError(
            f"the Dask worker {others[0]} lacks tickscope {own}; install that on every worker"
        )


def _outcome(future: Any, path: str) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return Unreadable(f"cannot read {path}: the workers that tried it died")
    finally:
        future.release()


def _results(client: Any, job: Job, paths: Sequence[str]) -> Iterator[Any]:
    futures = [
        client.submit(_in_place, job, os.path.abspath(path), path, _fingerprint(path), pure=False)
        for path in paths
    ]
    due: deque[tuple[Any, str, int]] = deque()  # a result, or a future with the bytes sent for it
    for future, path in zip(futures, paths, strict=True):
        found, size = _outcome(future, path), 0
        if found is None and os.path.getsize(path) > _LARGEST_SENT:
            found = Unreadable(
                f"the workers do not see {path}, and over {format_size(_LARGEST_SENT)} is too "
                "much to send; put it on storage that they share"
            )
        elif found is None:
            with open(path, "rb") as file:
                data = file.read()
            (sent,), size = client.scatter([data], hash=False, direct=False), len(data) + 1
            found = client.submit(_from_copy, job, sent, path, pure=False)
        due.append((found, path, size))
        while due and (not due[0][2] or sum(each[2] for each in due) > _LARGEST_SENT):
            found, path, size = due.popleft()
            yield _outcome(found, path) if size else found
    for found, path, size in due:
        yield _outcome(found, path) if size else found


def run_on_cluster(job: Job, paths: Sequence[str], address: str) -> Generator[Any]:
    """Yields the results in the order of the paths."""
    with _connect(address) as client:
        try:
            _check_workers(client, address)
            yield from _results(client, job, paths)
        except (CancelledError, OSError) as error:
            raise TickscopeError(
                f"the job on the Dask cluster at {address} failed: {error}"
            ) from None
