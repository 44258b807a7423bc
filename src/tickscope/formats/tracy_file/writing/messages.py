"""Messages, each thread's list of them, and the crash."""

from collections.abc import Iterator

import numpy as np

from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.payload import layout
from tickscope.formats.tracy_file.writing.draft import Draft, pack, stepped
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.locations import bgr
from tickscope.formats.tracy_file.writing.numbering import Numbering
from tickscope.formats.tracy_file.writing.sorter import Sorter
from tickscope.formats.tracy_terms import crash_cause
from tickscope.model.options import LEVELS
from tickscope.store.columns import Columns, take

_MESSAGE = "handle:u8 time:i8 text:u8 flags:u1 color:u4 stack:u3"
_SEVERITIES = {name: number for number, name in enumerate(LEVELS[:6])}
_INFO, _FATAL = _SEVERITIES["info"], _SEVERITIES["fatal"]
_IN_POOL, _PLAIN, _OPAQUE = 3, 0xFFFFFFFF, 0xFF000000


class Messages:
    def __init__(self, job: Job) -> None:
        self._job, self._by_thread, self.draft = job, Sorter(), Draft()
        self.crash, self._causes = bytes(28), {each.cause for each in job.processes.values()}
        looks, by_time = Numbering(self._look), Sorter()
        has_levels = job.version >= versions.MESSAGE_LEVELS
        for batch in job.rows("messages"):
            batch = self._without_crash({**batch, "look": looks.many(batch["site_id"])})
            levels = batch["look"] >> 32
            job.lose(versions.LOST_LEVELS, 0 if has_levels else levels != _INFO)
            by_time.add(
                0,
                batch["time_ns"],
                text=np.array(list(map(job.pool.text, batch["text"].strings())), np.int64) - 1,
                color=batch["look"] & _PLAIN,
                level=levels,
                stack=job.stacks.numbers.many(batch["stack_id"]),
                thread=job.threads.places.many(batch["track_id"]),
            )
        fields = layout(_MESSAGE + " source:u1 level:u1" * has_levels)
        self.draft.write_list(fields, stepped(self._with_handles(by_time), "time"))

    def _look(self, site_id: int) -> int:
        """The severity, above 32 bits of colour."""
        site = self._job.defined("sites", site_id)
        color = _PLAIN if site.color is None else _OPAQUE | bgr(site.color)
        return _SEVERITIES.get(site.level, _INFO) << 32 | color

    def _without_crash(self, batch: Columns) -> Columns:
        """A trace has a crash as a fatal message that is also its process's cause."""
        job = self._job
        for row in () if any(self.crash) else np.flatnonzero(batch["look"] >> 32 == _FATAL):
            (text,) = batch["text"][row : row + 1].strings()
            if crash_cause(text) in self._causes:
                track_id, time_ns, stack_id = (
                    int(batch[name][row]) for name in ("track_id", "time_ns", "stack_id")
                )
                tid = job.threads.tid_at(job.threads.places.one(track_id))
                stack = job.stacks.numbers.one(stack_id)
                self.crash = pack("QqQI", tid, time_ns, job.pool.key(text), stack)
                return take(batch, np.delete(np.arange(len(batch["look"])), row))
        return batch

    def _with_handles(self, by_time: Sorter) -> Iterator[Columns]:
        for batch in by_time.read(0):
            handles = batch["serial"] + 1
            self._by_thread.add(batch["thread"], batch["time"], handle=handles)
            yield {**batch, "handle": handles, "flags": np.full(len(handles), _IN_POOL)}

    def write_handles(self, place: int, write: Write) -> None:
        write(pack("Q", self._by_thread.count(place)))
        for batch in self._by_thread.read(place):
            write(batch["handle"].tobytes())
