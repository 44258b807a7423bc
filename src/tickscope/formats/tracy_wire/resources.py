"""Locks and memory."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from tickscope.formats.contention import FIELDS, Contention, stored_events
from tickscope.formats.heap import Heap
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.formats.tracy_wire.protocols import decode
from tickscope.formats.tracy_wire.questions import UNKNOWN
from tickscope.model.lock_events import GIVE_UP, GONE, LAGS, PLACE, RELEASE
from tickscope.model.tables import LOCK_EVENTS, Site

_EVENTS = {kind: number for number, kind in enumerate(LOCK_EVENTS[:GIVE_UP])}


@dataclass
class _Lock:
    site_id: int
    declared: Site = Site("zone", UNKNOWN)  # noqa: RUF009 - it is a tuple
    name: str | None = None
    holder_id: int = 0
    last_ns: int = 0
    location_id: int = 0  # while it has no name of its own


class Locks(Handler):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._locks: dict[int, _Lock] = {}
        # A program may make a lock for each request, so a line's new locks reuse its ended ones.
        self._spare: dict[int, list[_Lock]] = defaultdict(list)
        self._contention = Contention(peer.writer, self._sink.batch)
        self._places: dict[int, int] = {}  # stacks, by the site of their mark
        # Both have `FIELDS`, and then the site of the mark.
        self._unpaired: list[list[int]] = []
        self._unstored: list[list[int]] = []
        # A mark follows the obtain that it is about, so each thread's last one is held back.
        self._unmarked: dict[tuple[int, int], list[int]] = {}

    def _lock(self, key: int) -> _Lock:
        if key not in self._locks:
            self._locks[key] = _Lock(next(self._sink.unused_site_ids))
            self._define(self._locks[key], self._locks[key].declared)
        return self._locks[key]

    def _define(self, lock: _Lock, declared: Site) -> None:
        lock.declared, site = (
            declared,
            declared._replace(kind="lock", name=lock.name or declared.name),
        )
        self._peer.writer.define_late("sites", lock.site_id, site)

    @handles()
    def lock(self, id: int, site_id: int) -> None:
        if self._spare[site_id]:
            self._locks[id] = self._spare[site_id].pop()
        else:
            self._lock(id).location_id = site_id
            self._peer.locations.with_site(site_id, partial(self._define, self._lock(id)))

    @handles()
    def lock_name(self, id: int, text: bytes) -> None:
        lock = self._lock(id)
        if lock.location_id:  # its site may stand for earlier locks too
            self._add(lock, 0, lock.last_ns, RELEASE, GONE)
            lock.site_id, lock.location_id = next(self._sink.unused_site_ids), 0
        lock.name = decode(text)
        self._define(lock, lock.declared)

    def _add(self, lock: _Lock, track_id: int, time: int, event: int, flags: int) -> list[int]:
        process_id, lock.last_ns = self._peer.process_id, max(lock.last_ns, time)
        row = [process_id, lock.site_id, 0, track_id, time, event, flags, 0, 0]
        self._unpaired.append(row)
        return row

    @handles(*_EVENTS)
    def use(self, kind: str, id: int, thread: int, time: int) -> None:
        lock = self._lock(id)
        track_id = lock.holder_id if kind == "release" else self._peer.threads.on_thread(thread)
        if self._unmarked and (held := self._unmarked.pop((id, track_id), None)):
            self._unstored.append(held)
        row = self._add(lock, track_id, time, _EVENTS[kind], LAGS)
        if kind.startswith("obtain"):
            self._unmarked[id, track_id] = row
            lock.holder_id = track_id if kind == "obtain" else lock.holder_id
        else:
            self._unstored.append(row)

    @handles()
    def lock_mark(self, id: int, thread: int, site_id: int) -> None:
        track_id = self._peer.threads.on_thread(thread)
        if (obtain := self._unmarked.pop((id, track_id), None)) is None:
            return
        if site_id not in self._places:
            destination = self._peer.destination
            self._places[site_id] = stack_id = next(destination.stack_ids)
            define = partial(destination.stacks.define_place, stack_id)
            self._peer.locations.with_site(site_id, define)
        # The obtain may have been paired already.
        place = self._add(self._lock(id), track_id, 0, PLACE, 0)
        place[-2:] = obtain[-2:] = self._places[site_id], site_id
        self._unstored.append(obtain)

    @handles()
    def lock_end(self, id: int, time: int) -> None:
        if (lock := self._locks.pop(id, None)) is None:
            return
        self._add(lock, 0, time, RELEASE, GONE)
        if lock.location_id:
            lock.holder_id = 0
            self._spare[lock.location_id].append(lock)

    def hand_over(self, now_ns: int) -> None:
        unpaired, unstored, self._unpaired, self._unstored = self._unpaired, self._unstored, [], []
        if unstored:
            cells = np.array(unstored, np.int64).T.copy()
            self._sink.batch("lock_events", stored_events(cells[: len(FIELDS)], cells[-1]))
        if unpaired:
            self._contention.pair(np.array(unpaired, np.int64).T[: len(FIELDS)].copy())
        self._contention.deadlocks.look(now_ns)

    def finish(self, end_ns: int) -> None:
        self._unstored += self._unmarked.values()
        self._unmarked.clear()
        self.hand_over(end_ns)
        self._contention.end_process(self._peer.process_id, end_ns, is_killed=True)


class Memory(Handler):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._heap = Heap(peer.sink, peer.destination.allocation_ids)
        self._pools: dict[int, int] = {}
        self._track_of = peer.threads.on_thread

    def _site(self, key: int) -> int:
        def define() -> None:
            site = Site("pool", self._questions.text(key) if key else "default")
            self._peer.writer.define_late("sites", self._pools[key], site)

        if key not in self._pools:
            self._pools[key] = next(self._sink.unused_site_ids)
            self._questions.after("string", [key], define)
        return self._pools[key]

    @handles()
    def alloc(
        self, pool: int, address: int, size: int, time: int, thread: int, stack_id: int
    ) -> None:
        self._heap.allocate(self._site(pool), address, size, time, self._track_of(thread), stack_id)

    @handles()
    def free(self, pool: int, address: int, time: int, thread: int, stack_id: int) -> None:
        self._heap.free(self._site(pool), address, time, self._track_of(thread), stack_id)

    @handles()
    def discard(self, key: int, time: int, thread: int, stack_id: int) -> None:
        self._heap.discard(self._site(key), time, self._track_of(thread), stack_id)
