"""Locks, and who waited for, obtained and released them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tickscope.formats.tracy_locks import Retelling
from tickscope.formats.tracy_serving.names import Names
from tickscope.formats.tracy_serving.packing import Packer
from tickscope.model.tables import LOCK_EVENTS, Site
from tickscope.store.columns import Columns

_EVENTS = {
    "wait": "LockWait",
    "obtain": "LockObtain",
    "release": "LockRelease",
    "wait_shared": "LockSharedWait",
    "obtain_shared": "LockSharedObtain",
    "release_shared": "LockSharedRelease",
}
_THREADS_TO_A_LOCK = 64
_SHARED = 1  # which allows every event; a lock's first ones do not tell what it is
_MORE_LOCKS = Site(name="<more locks>")


@dataclass(slots=True)
class _Lock:
    last_ns: int = 0
    newest_id: int = 0
    ids: dict[int, int] = field(default_factory=dict)  # the server's for it, by thread
    retelling: Retelling = field(default_factory=Retelling)


class Locks:
    """A server's lock knows 64 threads, so each further 64 get another of the same name."""

    def __init__(self, names: Names, packer: Packer) -> None:
        self._names, self._packer = names, packer
        self._locks: dict[tuple[int, int, int], _Lock] = {}  # by process, site and id
        self._count = 0

    def events(self, rows: Columns) -> Iterator[bytes]:
        order = np.argsort(rows["time_ns"], kind="stable")
        names = ("site_id", "lock_id", "track_id", "time_ns", "event", "stack_id")
        for site_id, lock_id, track_id, time_ns, number, stack_id in zip(
            *(rows[name][order].tolist() for name in names), strict=True
        ):
            process_id = self._names.row("tracks", track_id).process_id
            if (lock := self._locks.get((process_id, site_id, lock_id))) is None:
                lock = self._locks[process_id, site_id, lock_id] = _Lock()
            steps = lock.retelling.step(self._names.thread(track_id), number % len(LOCK_EVENTS))
            for thread, event in steps:
                lock.last_ns = max(lock.last_ns, time_ns)
                if thread not in lock.ids:
                    if len(lock.ids) % _THREADS_TO_A_LOCK == 0:
                        yield self._announce(lock, process_id, site_id)
                    lock.ids[thread] = lock.newest_id
                yield self._packer.timed(
                    _EVENTS[LOCK_EVENTS[event]], lock.last_ns, thread=thread, id=lock.ids[thread]
                )
                if stack_id and event == number and (key := self._location(stack_id)):
                    yield self._packer.event(
                        "LockMark", thread=thread, id=lock.ids[thread], location=key
                    )

    def _location(self, stack_id: int) -> int:
        frame = self._names.row("stack_frames", stack_id)
        site = Site("", frame.function, frame.function, frame.file, frame.line)
        return self._names.location_key(site)

    def _announce(self, lock: _Lock, process_id: int, site_id: int) -> bytes:
        names, packer, site = self._names, self._packer, self._names.row("sites", site_id)
        lock.newest_id = self._count = self._count + 1
        key = names.location_key(site) or names.location_key(_MORE_LOCKS, is_needed=True)
        return (
            packer.timed("LockAnnounce", lock.last_ns, id=self._count, location=key, type=_SHARED)
            + packer.staged(names.in_process(process_id, site.name))
            + packer.event("LockName", id=self._count)
        )
