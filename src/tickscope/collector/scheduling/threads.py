"""Whose each thread is that the scheduler names, and its track."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tickscope.collector.processes import Member, Processes
from tickscope.model.tables import Track
from tickscope.sampler import cpus
from tickscope.store.sweep import Sweep
from tickscope.store.writer import TraceWriter

if TYPE_CHECKING:
    from tickscope.formats.tracy_wire.threads import Threads

_MOST_NAMES, _RECENT_NAMES = 50_000, 1000
_FOREVER = 2**63 - 1


class Place(NamedTuple):
    """A thread's track, and the time in which its process is part of the recording."""

    track_id: int = 0
    first_ns: int = 0
    last_ns: int = _FOREVER


def _text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


class ScheduledThreads:
    """A thread goes by `pid << 32 | tid`."""

    def __init__(
        self,
        processes: Processes,
        writer: TraceWriter,
        new_track: Callable[[Track], int],
        tracy_threads: Callable[[int], Threads | None],
    ) -> None:
        self._processes, self._writer = processes, writer
        self._new_track, self._tracy_threads = new_track, tracy_threads
        self.members: dict[int, tuple[int, Member]] = {}  # by pid, with the process's id
        self._names: dict[int, bytes] = {}
        self._made: dict[int, int] = {}  # tracks that go by the system's name for their thread
        self._externals: dict[int, int] = {}

    def own(self, thread: int) -> Place:
        """It has no track if the thread is another program's."""
        pid, tid = divmod(thread, 1 << 32)
        tracy = self._tracy_threads(pid)
        process_id, member = self.members.get(pid, (0, None))
        if tracy and tracy.program.process_id > process_id:  # a program without Python
            row = self._processes.rows[tracy.program.process_id]
            if row.end_ns is not None and tid not in tracy.program.tracks:
                return Place()
            return Place(tracy.on_thread(tid), row.start_ns, row.end_ns or _FOREVER)
        if member is None:
            return Place()
        track_id = member.tracks.get(tid) or (tracy.program.tracks.get(tid) if tracy else None)
        if not track_id:
            name = member.names[tid][1] if tid in member.names else self._own_name(pid, tid)
            track_id = self._new_track(Track(process_id, name, tid=tid))
            member.tracks[tid] = self._made[thread] = track_id
            member.only_sampled.add(tid)
        start_ns = self._processes.rows[process_id].start_ns
        return Place(track_id, start_ns, member.ended_ns or _FOREVER)

    def external(self, thread: int) -> int:
        if thread not in self._externals:
            self._externals[thread] = self._new_track(self._external_track(thread))
        return self._externals[thread]

    def rename(self, thread: int, name: bytes) -> None:
        self._names[thread] = name
        if len(self._names) > _MOST_NAMES:
            del self._names[next(iter(self._names))]
        pid, tid = divmod(thread, 1 << 32)
        if track_id := self._externals.get(thread):
            self._writer.define("tracks", track_id, self._external_track(thread))
        process_id, member = self.members.get(pid, (0, None))
        tracy = self._tracy_threads(pid)
        if (
            member
            and member.tracks.get(tid) == self._made.get(thread, 0)
            and member.is_nameless(tid)
            and not (tracy and tid in tracy.program.tracks)
        ):
            track = Track(process_id, self._own_name(pid, tid), tid=tid)
            self._writer.define("tracks", member.tracks[tid], track)

    def forget(self, pid: int) -> None:
        for tid in self.members.pop(pid)[1].tracks:
            self._made.pop(pid << 32 | tid, None)

    def sweep(self, sweep: Sweep) -> None:
        """Another program's thread gets a new track if it runs again."""
        sweep.drop_tracks(list(filter(sweep.is_idle, self._externals.values())))
        tracks = sweep.rows["tracks"]
        self._names = dict(list(self._names.items())[-_RECENT_NAMES:])
        self._externals = {key: each for key, each in self._externals.items() if each in tracks}
        self._made = {key: each for key, each in self._made.items() if each in tracks}

    def _names_of(self, pid: int, tid: int) -> list[bytes]:
        """The program's and the thread's."""
        return [self._names.get(pid << 32 | each) or cpus.name_of(pid, each) for each in (pid, tid)]

    def _own_name(self, pid: int, tid: int) -> str:
        program, name = self._names_of(pid, tid)
        if tid == pid:
            return "MainThread"
        return f"thread {tid}" if name in (b"", program) else _text(name)

    def _external_track(self, thread: int) -> Track:
        pid, tid = divmod(thread, 1 << 32)
        program, name = map(_text, self._names_of(pid, tid))
        if name in ("", program):
            name = f"pid {pid}" if tid == pid else f"thread {tid}"
        return Track(0, f"{program or 'unknown'}: {name}", "external", tid)
