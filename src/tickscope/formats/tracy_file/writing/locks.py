"""Locks, with events in an order that stock's viewer can follow."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tickscope.formats.tracy_file.writing.draft import Draft, listed, pack, u24
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.origin import pair, unpair
from tickscope.formats.tracy_file.writing.sorter import Sorter
from tickscope.model.tables import LOCK_EVENTS

_MOST_THREADS = 64
_WAIT, _OBTAIN, _RELEASE = range(3)
_SHARED = 3  # added to each of those
_ANYONE = -1  # may release an exclusive hold


def _events(job: Job, sorter: Sorter, key: int, threads: dict[int, int]) -> Iterator[list[int]]:
    """A crop may have taken the wait before an obtain, or the obtain before a release."""
    waiting, held = set(), Counter[int]()
    for batch in sorter.read(key):
        for time_ns, mark, place, event in zip(
            *(batch[name].tolist() for name in ("time", "mark", "place", "event")), strict=True
        ):
            if (thread := threads.get(place)) is None:
                job.lost[f"events of a lock's threads beyond {_MOST_THREADS}"] += 1
                continue
            step = event % _SHARED
            use = (thread, event - step)
            hold = thread if event >= _SHARED else _ANYONE
            if step == _WAIT:
                waiting.add(use)
            elif step == _OBTAIN:
                if use not in waiting:
                    yield [time_ns, 0, thread, event - step + _WAIT]
                waiting.discard(use)
                held[hold] += 1
            elif held[hold]:
                held[hold] -= 1
            else:
                job.lost["releases of locks that were not obtained"] += 1
                continue
            yield [time_ns, mark, thread, event]


def _write_lock(job: Job, draft: Draft, sorter: Sorter, key: int, number: int) -> None:
    process_id, site_id = unpair(key)
    site, places, is_shared = job.defined("sites", site_id), dict[int, None](), False
    for batch in sorter.read(key):
        places |= dict.fromkeys(batch["place"].tolist())
        is_shared |= bool((batch["event"] >= _SHARED).any())
    threads = {place: thread for thread, place in enumerate(list(places)[:_MOST_THREADS])}
    name, location = job.titled(process_id, site.name), job.locations.numbers.one(site_id)
    is_named = name != (site.function or site.name) or location == job.locations.shared
    clock = int(next(sorter.read(key))["time"][0])
    custom_name = u24(job.pool.name(name) if is_named else 0)
    draft.put("I3sh??qq", number, custom_name, location, is_shared, True, clock, 0)
    draft.write(listed(pack("Q", job.threads.tid_at(place)) for place in threads))
    with draft.counting() as count:
        for time_ns, *rest in _events(job, sorter, key, threads):
            draft.put("qhBB", time_ns - clock, *rest)
            clock = time_ns
            count(1)


def draft_locks(job: Job) -> Draft:
    sorter, draft = Sorter(), Draft()
    for batch in job.rows("lock_events"):
        marks, is_marked = np.zeros(len(batch["mark_id"]), np.int64), batch["mark_id"] != 0
        marks[is_marked] = job.locations.numbers.many(batch["mark_id"][is_marked])
        sorter.add(
            pair(job.processes_of(batch["track_id"]), batch["site_id"]),
            batch["time_ns"],
            mark=marks,
            place=job.threads.places.many(batch["track_id"]),
            event=batch["event"] % len(LOCK_EVENTS),
        )
    draft.put("Q", len(sorter.groups()))
    for number, key in enumerate(sorter.groups()):
        _write_lock(job, draft, sorter, key, number)
    site_ids = [unpair(key)[1] for key in sorter.groups()]
    for batch in job.rows("waits"):  # which stock works out from a lock's events
        job.lose("waits", ~np.isin(batch["site_id"], site_ids))
    return draft
