"""Locks, with events in an order that stock's viewer can follow."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from tickscope.formats.tracy_file.writing.draft import Draft, listed, pack, u24
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.sorter import Sorter
from tickscope.formats.tracy_locks import Retelling
from tickscope.model.lock_events import GIVE_UP, SHARED
from tickscope.model.tables import LOCK_EVENTS
from tickscope.store.columns import each_distinct

_MOST_THREADS = 64

_Identity = tuple[int, ...]  # process, site and lock


def _events(job: Job, sorter: Sorter, key: int, threads: dict[int, int]) -> Iterator[list[int]]:
    """A crop may have taken the wait before an obtain, or the obtain before a release."""
    retelling = Retelling()
    for batch in sorter.read(key):
        for time_ns, mark, place, event in zip(
            *(batch[name].tolist() for name in ("time", "mark", "place", "event")), strict=True
        ):
            if (thread := threads.get(place)) is None:
                job.lost[f"events of a lock's threads beyond {_MOST_THREADS}"] += 1
                continue
            steps = retelling.step(thread, event)
            if not steps and event != GIVE_UP:
                job.lost["releases of locks that were not obtained"] += 1
            for actor, told in steps:
                yield [time_ns, mark * (told == event), actor if event == GIVE_UP else thread, told]


def _write_lock(job: Job, draft: Draft, sorter: Sorter, key: int, lock: _Identity) -> None:
    process_id, site_id, _ = lock
    site, places, is_shared = job.defined("sites", site_id), dict[int, None](), False
    for batch in sorter.read(key):
        places |= dict.fromkeys(batch["place"].tolist())
        is_shared |= bool(((batch["event"] >= SHARED) & (batch["event"] != GIVE_UP)).any())
    threads = {place: thread for thread, place in enumerate(list(places)[:_MOST_THREADS])}
    name, location = job.titled(process_id, site.name), job.locations.numbers.one(site_id)
    is_named = name != (site.function or site.name) or location == job.locations.shared
    clock = int(next(sorter.read(key))["time"][0])
    custom_name = u24(job.pool.name(name) if is_named else 0)
    draft.put("I3sh??qq", key, custom_name, location, is_shared, True, clock, 0)
    draft.write(listed(pack("Q", job.threads.tid_at(place)) for place in threads))
    with draft.counting() as count:
        for time_ns, *rest in _events(job, sorter, key, threads):
            draft.put("qhBB", time_ns - clock, *rest)
            clock = time_ns
            count(1)


def draft_locks(job: Job) -> Draft:
    sorter, draft, keys = Sorter(), Draft(), dict[_Identity, int]()
    of_place = cache(lambda stack_id: stack_id and job.locations.of_place(stack_id))
    for batch in job.rows("lock_events"):
        is_marked = batch["mark_id"] != 0
        marks = each_distinct(batch["stack_id"] * ~is_marked, of_place)
        marks[is_marked] = job.locations.numbers.many(batch["mark_id"][is_marked])
        columns = (job.processes_of(batch["track_id"]), batch["site_id"], batch["lock_id"])
        locks = zip(*(column.tolist() for column in columns), strict=True)
        sorter.add(
            np.array([keys.setdefault(lock, len(keys)) for lock in locks], np.int64),
            batch["time_ns"],
            mark=marks,
            place=job.threads.places.many(batch["track_id"]),
            event=batch["event"] % len(LOCK_EVENTS),
        )
    draft.put("Q", len(keys))
    for lock, key in keys.items():
        _write_lock(job, draft, sorter, key, lock)
    site_ids = [site_id for _, site_id, _ in keys]
    for batch in job.rows("waits"):  # which stock works out from a lock's events
        job.lose("waits", ~np.isin(batch["site_id"], site_ids))
    return draft
