"""Locks and memory."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from tickscope.formats.contention import Contention
from tickscope.formats.heap import Heap
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.formats.tracy_wire.protocols import decode
from tickscope.formats.tracy_wire.questions import UNKNOWN
from tickscope.model.tables import LOCK_EVENTS, Site

_EVENTS = {kind: number for number, kind in enumerate(LOCK_EVENTS)}


@dataclass
class _Lock:
    site_id: int
    declared: Site = Site("zone", UNKNOWN)  # noqa: RUF009 - it is a tuple
    name: str | None = None
    contention: Contention = field(default_factory=Contention)
    holder_id: int = 0
    location_id: int = 0  # while it has no name of its own


class Locks(Handler):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._locks: dict[int, _Lock] = {}
        # A program may make a lock for each request, so a line's new locks reuse its ended ones.
        self._spare: dict[int, list[_Lock]] = defaultdict(list)
        # A mark follows the obtain that it is about, so each thread's last one is held back.
        self._unmarked: dict[tuple[int, int], tuple[int, int, int, int]] = {}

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
            lock.site_id, lock.location_id = next(self._sink.unused_site_ids), 0
        lock.name = decode(text)
        self._define(lock, lock.declared)

    @handles(*LOCK_EVENTS)
    def use(self, kind: str, id: int, thread: int, time: int) -> None:
        lock = self._lock(id)
        track_id = lock.holder_id if kind == "release" else self._peer.threads.on_thread(thread)
        if self._unmarked:
            self._write_held(id, track_id, 0)
        row = (lock.site_id, track_id, time, _EVENTS[kind])
        if kind.startswith("obtain"):
            self._unmarked[id, track_id] = row
            lock.holder_id = track_id if kind == "obtain" else lock.holder_id
        else:
            self._sink.row("lock_events", *row, 0)
        if wait := lock.contention.step(time, track_id, _EVENTS[kind]):
            self._sink.row("waits", lock.site_id, *wait)

    @handles()
    def lock_mark(self, id: int, thread: int, site_id: int) -> None:
        self._write_held(id, self._peer.threads.on_thread(thread), site_id)

    def _write_held(self, key: int, track_id: int, mark_id: int) -> None:
        if row := self._unmarked.pop((key, track_id), None):
            self._sink.row("lock_events", *row, mark_id)

    @handles()
    def lock_end(self, id: int, time: int) -> None:
        if (lock := self._locks.pop(id, None)) is None:
            return
        for wait in lock.contention.unended(time):
            self._sink.row("waits", lock.site_id, *wait)
        if lock.location_id:
            lock.contention, lock.holder_id = Contention(), 0
            self._spare[lock.location_id].append(lock)

    def finish(self, end_ns: int) -> None:
        for key, track_id in list(self._unmarked):
            self._write_held(key, track_id, 0)
        for key in list(self._locks):
            self.lock_end(key, end_ns)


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
