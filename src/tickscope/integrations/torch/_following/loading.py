"""Zones for making a batch and for waiting for it, and an arrow from a worker to its consumer."""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections.abc import Callable
from typing import Any

from torch.utils.data import dataloader, get_worker_info
from torch.utils.data._utils import fetch

from tickscope.integrations.torch._following.intercepts import Intercepts, place_of
from tickscope.recorder import _native, session, threads
from tickscope.recorder.places import place

_LOADER = place("torch.utils.data", "DataLoader")
_FETCHERS = {fetch._MapDatasetFetcher: "__getitem__", fetch._IterableDatasetFetcher: "__iter__"}


def _key(consumer_pid: int, seed: int, batch: int) -> int:
    return hash((consumer_pid, seed, batch)) % 2**62


def _wants_flows() -> bool:
    return session.current is not None and session.current.wants("flows")


class Loading:
    def __init__(self, intercepts: Intercepts, on_batch: Callable[[], None]) -> None:
        self._on_batch, self._named_pid = on_batch, 0
        intercepts.add(dataloader._BaseDataLoaderIter, "__next__", self._begin_wait)
        intercepts.add(dataloader._MultiProcessingDataLoaderIter, "_process_data", self._receive)
        for kind in _FETCHERS:
            intercepts.add(kind, "fetch", self._begin_fetch, self._end_fetch)

    def _begin_wait(self, _iterator: object) -> _native.OpenZone:
        self._on_batch()
        return _native.begin_zone(_LOADER, "next batch")

    def _receive(self, iterator: Any) -> None:
        # Out of order, it does not keep count of which batch it has.
        if _wants_flows() and getattr(iterator, "_in_order", True):
            _native.end_flow(_key(os.getpid(), iterator._base_seed, iterator._rcvd_idx - 1), True)

    def _begin_fetch(self, fetcher: Any) -> tuple[_native.OpenZone, int | None]:
        worker, parent, key = get_worker_info(), multiprocessing.parent_process(), None
        if worker and self._named_pid != os.getpid():
            self._named_pid = os.getpid()
            threads.give_program_name(f"DataLoader worker {worker.id}")
        caller = sys._getframe(2)
        if worker and parent and _wants_flows() and caller.f_code.co_name == "_worker_loop":
            batch = caller.f_locals.get("idx", -1)
            key = _key(parent.pid or 0, worker.seed - worker.id, batch)
        source = place_of(type(fetcher.dataset), _FETCHERS.get(type(fetcher), "__getitem__"))
        return _native.begin_zone(source, "load batch"), key

    def _end_fetch(self, fetching: tuple[_native.OpenZone, int | None], batch: object) -> None:
        zone, key = fetching
        if key is not None and batch is not None:
            _native.start_flow("batch", key)
        zone.end()
