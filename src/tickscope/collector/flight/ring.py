"""Keeps the file short, by replacing it now and then with a copy that lacks its early segments.

So the output is an ordinary trace at every moment, whatever is killed and whoever reads it.
"""

import contextlib
import os
import shutil
import stat
from collections import deque
from io import FileIO
from typing import NamedTuple

from tickscope.collector.flight.jobs import Job, explain
from tickscope.model.system.files import path_of
from tickscope.model.system.locks import mark_in_use
from tickscope.model.tables import Problem
from tickscope.store import trimming
from tickscope.store.log import StoppedError, spare_bytes
from tickscope.store.reader import TraceReader
from tickscope.store.writer import TraceWriter

_LONGEST_STRETCH_NS, _STRETCHES = 10**10, 4
_LEAST_LIMIT, _COPY_BYTES, _QUICK_BYTES = 1 << 20, 1 << 20, 4 << 20
_MOST_FAILURES = 3


class Cut(NamedTuple):
    """A place where the file can begin. Everything from its time on lies behind it."""

    offset: int
    time_ns: int
    problems: dict[int, Problem]  # as they were counted until then


class _Trim(NamedTuple):
    job: Job
    draft: FileIO
    cut: Cut


def draft_path(path: str, kind: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:200]}.{kind}")


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _append(source: int, offset: int, file: FileIO) -> None:
    while data := os.pread(source, _COPY_BYTES, offset):
        offset += file.write(data)


class Ring:
    def __init__(self, writer: TraceWriter, path: str, keep_ns: int, max_bytes: int) -> None:
        self._writer, self.path, self._max_bytes = writer, path, max_bytes
        self._stretch_ns = min(keep_ns // _STRETCHES, _LONGEST_STRETCH_NS)
        self.descriptor = mark_in_use(path)
        notes = dict(writer.definitions.rows["notes"].values())
        self._cuts = deque([Cut(0, int(notes.get("kept_from_ns", 0)), {})])
        self._head_bytes = self._failures = 0
        self._limit = max_bytes or 2**63
        self._trim: _Trim | None = None
        self._draft_path = draft_path(path, "trimmed")
        remove(self._draft_path)

    @property
    def first_ns(self) -> int:
        return self._cuts[0].time_ns

    @property
    def own_path(self) -> str:
        """For a job, since `path` may come to lead to a later file."""
        return path_of(self.descriptor)

    def problems(self) -> dict[int, Problem]:
        return dict(self._writer.definitions.rows["problems"])

    def cut_before(self, time_ns: int) -> Cut:
        return next((cut for cut in reversed(self._cuts) if cut.time_ns <= time_ns), self._cuts[0])

    def free_bytes(self) -> int:
        try:
            return spare_bytes(shutil.disk_usage(os.path.dirname(self.path)))
        except OSError:
            return 0

    def is_in_place(self) -> bool:
        """False if another file has taken its name."""
        try:
            return os.path.samestat(os.stat(self.path), os.fstat(self.descriptor))
        except FileNotFoundError:
            return True

    def step(self, now_ns: int, needed_from_ns: int) -> bool:
        """Call after a flush. True if it ended a stretch. It may raise StoppedError."""
        last, size = self._cuts[-1], self._writer.size
        is_due = now_ns >= last.time_ns + self._stretch_ns or size - last.offset > self._limit // 16
        if is_due:
            self._cuts.append(Cut(self._writer.begin_stretch(), now_ns, self.problems()))
            # Room for the file, its copy and a snapshot.
            room = max((self.free_bytes() + size) // 2, _LEAST_LIMIT)
            self._limit = min(self._max_bytes or room, room)
        try:
            if self._trim is not None:
                self._take_up(self._trim)
            elif is_due:
                self._trim_if_worthwhile(needed_from_ns)
        except OSError as error:
            self._fail(explain(error))
        return is_due

    def cancel(self) -> None:
        if self._trim is not None:
            self._trim.job.cancel()
            self._trim.draft.close()
            self._trim = None
        remove(self._draft_path)

    def _trim_if_worthwhile(self, needed_from_ns: int) -> None:
        """When that halves the file, so that each byte is copied about once."""
        size, cut = self._writer.size, self.cut_before(needed_from_ns)
        room = max(self._limit - self._head_bytes, self._limit // 4)
        if size - self._head_bytes > room * 3 // 4 and size - cut.offset > room * 3 // 8:
            cut = next(
                (each for each in self._cuts if size - each.offset <= room * 3 // 8), self._cuts[-1]
            )
            self._writer.report("short_history")
        elif cut.offset - self._head_bytes < max(size - cut.offset + self._head_bytes, 1):
            return
        remove(self._draft_path)  # a job of a collector that died may still write to it
        draft = FileIO(self._draft_path, "xb")
        try:
            os.fchmod(draft.fileno(), stat.S_IMODE(os.fstat(self.descriptor).st_mode))
            job = Job(lambda: self._copy(cut, draft), [self.descriptor, draft.fileno()])
        except OSError:
            draft.close()
            raise
        self._trim = _Trim(job, draft, cut)

    def _copy(self, cut: Cut, draft: FileIO) -> int:
        reader, known = TraceReader(self.own_path), self._writer.definitions.rows
        head_bytes = trimming.write_head(reader, cut.offset, cut.time_ns, known, draft)
        _append(self.descriptor, cut.offset, draft)
        # Some file systems write a file out when it replaces another, and the drain would wait.
        if draft.tell() > _QUICK_BYTES:
            os.fsync(draft.fileno())
        return head_bytes

    def _take_up(self, trim: _Trim) -> None:
        if (outcome := trim.job.outcome()) is None:
            return
        self._trim = None
        with contextlib.ExitStack() as undo:
            undo.enter_context(trim.draft)
            if outcome.failure or not self.is_in_place():
                self._fail(outcome.failure or "another file has taken its name")
                return
            shift = outcome.number - trim.cut.offset
            _append(self.descriptor, trim.draft.seek(0, os.SEEK_END) - shift, trim.draft)
            undo.callback(os.close, descriptor := mark_in_use(self._draft_path))
            os.replace(self._draft_path, self.path)
            undo.pop_all()
        os.close(self.descriptor)
        self.descriptor, self._head_bytes, self._failures = descriptor, outcome.number, 0
        self._writer.move_to(trim.draft, shift)
        self._cuts = deque(
            cut._replace(offset=cut.offset + shift)
            for cut in self._cuts
            if cut.offset >= trim.cut.offset
        )
        self._writer.note("kept_from_ns", self.first_ns)

    def _fail(self, reason: str) -> None:
        """A file that cannot be trimmed must not go on growing."""
        remove(self._draft_path)
        self._failures += 1
        if self._failures >= _MOST_FAILURES:
            is_there = os.path.isdir(os.path.dirname(self.path))
            is_full = is_there and self.free_bytes() < self._writer.size
            raise StoppedError(
                "disk_full" if is_full else "write_failed", f"cannot drop its past: {reason}"
            )
