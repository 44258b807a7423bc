"""Plots, and the pools of memory, from which stock makes more."""

from collections.abc import Iterator

import numpy as np

from tickscope.formats.tracy_file.payload import layout
from tickscope.formats.tracy_file.writing.draft import Draft, records, stepped
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.origin import pair, unpair
from tickscope.formats.tracy_file.writing.sorter import Sorter
from tickscope.formats.tracy_terms import PLOT_FORMAT_NUMBERS
from tickscope.store.columns import Columns

_POINT = layout("time:i8 bits:i8")
_ALLOCATION = layout(
    "address:i8 size:i8 stack:u3 free_stack:u3 time:i8 life:i8 thread:u2 free_thread:u2"
)
_USER_PLOT, _SYSTEM_PLOT = 0, 2
_LARGEST_SIZE = 2**47 - 1


def draft_plots(job: Job) -> Draft:
    sorter, draft = Sorter(), Draft()
    for batch in job.rows("plots"):
        batch = job.keep(batch, np.isfinite(batch["value"]), "plot values that are not finite")
        keys = pair(job.processes_of(batch["track_id"]), batch["site_id"])
        sorter.add(keys, batch["time_ns"], bits=batch["value"].view(np.int64))
    draft.put("Q", len(sorter.groups()))
    for key in sorter.groups():
        process_id, site_id = unpair(key)
        site = job.defined("sites", site_id)
        name, style = job.titled(process_id, site.name), PLOT_FORMAT_NUMBERS.get(site.format, 0)
        is_system = (name, site.format) == ("CPU usage", "percent")
        kind, name_key = (_SYSTEM_PLOT, 0) if is_system else (_USER_PLOT, job.pool.key(name))
        color = (site.color or 0) & 0xFFFFFF
        draft.put("BB??IQ", kind, style, site.step, site.fill, color, name_key)
        fill, least, most, total = draft.reserve("dddQ"), np.inf, -np.inf, 0.0
        for batch in stepped(sorter.read(key), "time"):
            values = batch["bits"].view(np.float64)
            least, most = values.min(initial=least), values.max(initial=most)
            with np.errstate(all="ignore"):
                total += values.sum()
            draft.write(records(_POINT, batch).tobytes())
        fill(least, most, total, sorter.count(key))
    return draft


def _allocations(job: Job) -> Iterator[tuple[Columns, Columns]]:
    for batch in job.rows("allocations"):
        is_sound = (batch["size"] >= 0) & (batch["size"] <= _LARGEST_SIZE)
        batch = job.keep(batch, is_sound, "allocations of 128 TiB or more")
        job.lose("the top bytes of addresses", batch["address"] << 8 >> 8 != batch["address"])
        frees = job.late("frees", batch["allocation_id"], "free_ns", "track_id", "stack_id")
        is_freed, free_threads = frees["free_ns"] >= 0, np.zeros(len(batch["size"]), np.int64)
        free_threads[is_freed] = job.threads.places.many(frees["track_id"][is_freed])
        lives = np.maximum(job.ends(frees["free_ns"]) - batch["alloc_ns"], 0)
        yield (
            batch,
            {
                "address": batch["address"] << 8 >> 8,
                "size": batch["size"],
                "stack": job.stacks.numbers.many(batch["stack_id"]),
                "free_stack": job.stacks.numbers.many(frees["stack_id"]),
                "life": np.where(is_freed, lives, -1),
                "thread": job.threads.places.many(batch["track_id"]),
                "free_thread": free_threads,
            },
        )


def _write_pool(draft: Draft, name_key: int, batches: Iterator[Columns]) -> None:
    draft.put("Q", name_key)
    fill, count, live, usage, lowest, highest = draft.reserve("QQQ"), 0, 0, 0, 2**64 - 1, 0
    for batch in stepped(batches, "time"):
        addresses, is_live = batch["address"].view(np.uint64), batch["life"] < 0
        count, live = count + len(addresses), live + int(is_live.sum())
        usage += int(batch["size"][is_live].sum())
        lowest = min(lowest, int(addresses.min()))
        highest = max(highest, int((addresses + batch["size"].view(np.uint64)).max()))
        draft.write(records(_ALLOCATION, batch).tobytes())
    fill(count, live, count - live)
    draft.put("QQQQ", highest, lowest, usage % 2**64, name_key)


def draft_memory(job: Job) -> Draft:
    """Every file has a default pool."""
    sorter, draft, names = Sorter(), Draft(), {}
    for batch, columns in _allocations(job):
        keys = pair(job.processes_of(batch["track_id"]), batch["site_id"])
        sorter.add(keys, batch["alloc_ns"], **columns)
    for key in sorter.groups():
        process_id, site_id = unpair(key)
        names[key] = job.titled(process_id, job.defined("sites", site_id).name)
    default = next((key for key, name in names.items() if name == "default"), -1)
    names.pop(default, None)
    draft.put("QQ", len(names) + 1, sum(map(sorter.count, sorter.groups())))
    _write_pool(draft, 0, sorter.read(default))
    for key, name in names.items():
        _write_pool(draft, job.pool.key(name), sorter.read(key))
    return draft
