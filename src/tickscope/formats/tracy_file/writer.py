"""Writes a trace as a `.tracy` file.

The file defines all strings, threads and locations before anything uses them. So its parts are
drafted on disk first, and put in order at the end.
"""

from typing import NamedTuple

from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.container import Compression, Packer, Write
from tickscope.formats.tracy_file.writing import facts, gpus, locks, plots
from tickscope.formats.tracy_file.writing.draft import pack
from tickscope.formats.tracy_file.writing.frames import Frames
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.messages import Messages
from tickscope.formats.tracy_file.writing.samples import Samples, draft_hardware_samples
from tickscope.formats.tracy_file.writing.scheduler import Scheduler
from tickscope.formats.tracy_file.writing.zones import Zones
from tickscope.model.tables import TAKING_TURNS
from tickscope.query.explorer import Explorer
from tickscope.query.table import Progress


class _Threads(NamedTuple):
    zones: Zones
    messages: Messages
    samples: Samples

    def write(self, job: Job, write: Write) -> None:
        places = range(1, len(job.threads.track_ids))
        groups = {process_id: number for number, process_id in enumerate(job.processes)}
        write(self.zones.totals() + pack("Q", len(places)))
        for place in places:
            track = job.threads.track(job.threads.track_ids[place])
            is_fiber, group = track.kind in TAKING_TURNS, groups.get(track.process_id, 0)
            tid, count = job.threads.tid_at(place), self.zones.count(place)
            write(pack("QQQ?i", tid, count, 0, is_fiber, group))
            self.zones.write(place, write)
            self.messages.write_handles(place, write)
            self.samples.write(place, write)


def write_payload(
    trace: Explorer,
    write: Write,
    progress: Progress = iter,
    *,
    version: versions.Version = versions.PORTABLE,
    image_dictionary: bool = False,
) -> dict[str, int]:
    job = Job(trace, version)
    # Only zones on CPUs can do without a location, so these two get theirs first.
    gpu_zones, lock_events = gpus.draft_gpus(job), locks.draft_locks(job)
    threads = _Threads(Zones(job, progress), Messages(job), Samples(job))
    frames, sections, app_info = Frames(job), facts.sections(job), facts.app_info(job)
    points, memory = plots.draft_plots(job), plots.draft_memory(job)
    scheduler, symbols = Scheduler(job).draft(), job.stacks.symbols.draft()
    thread_tables = job.threads.tables()

    write(facts.header(job, threads.samples.period_ns) + facts.topology(job))
    write(threads.messages.crash)
    frames.draft.copy_to(write)
    write(sections)
    job.pool.write(write)
    write(thread_tables + job.locations.tables())
    lock_events.copy_to(write)
    threads.messages.draft.copy_to(write)
    threads.zones.extras.write(write)
    threads.write(job, write)
    for draft in (gpu_zones, points, memory):
        draft.copy_to(write)
    job.stacks.write(write)
    write(app_info)
    frames.images.write(write, image_dictionary)
    scheduler.copy_to(write)
    symbols.copy_to(write)
    write(job.stacks.symbols_at_addresses())
    draft_hardware_samples(job).copy_to(write)
    facts.draft_sources(job).copy_to(write)
    job.lose("CPU times", sum(len(batch["start_ns"]) for batch in job.rows("cpu_times")))
    job.lose("flows", sum(len(batch["from_ns"]) for batch in job.rows("flows")))
    return dict(job.lost)


def write(
    trace: Explorer,
    path: str,
    progress: Progress = iter,
    *,
    version: versions.Version = versions.PORTABLE,
) -> dict[str, int]:
    """Returns what the format has no place for, with how many of each there were."""
    with open(path, "wb") as file, Packer(file, Compression()) as packer:
        return write_payload(trace, packer.write, progress, version=version)
