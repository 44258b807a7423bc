"""The tracks of a client's threads and fibers, and their names."""

import time

from tickscope.formats.tracy_wire.destination import Destination, Program
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.protocols import decode
from tickscope.formats.tracy_wire.questions import UNKNOWN, Questions
from tickscope.model.tables import Track

_PING = 0  # the id of no thread, whose name is asked for just to get an answer


class Threads:
    def __init__(self, questions: Questions, destination: Destination, program: Program) -> None:
        self._questions, self._destination, self.program = questions, destination, program
        self._writer, self._tracks = (
            destination.writer,
            destination.writer.definitions.rows["tracks"],
        )
        self._fibers: dict[int, int] = {}
        self._own_threads: set[int] = set()
        self._ping_ns = 0
        self.pinged_ns = 0  # when the latest ping that has come back was sent

    def ping(self) -> None:
        if self._ping_ns == self.pinged_ns:
            self._ping_ns = time.monotonic_ns()
            self._questions.ask("thread_name", _PING)

    def on_thread(self, tid: int) -> int:
        program = self.program
        if tid not in program.python_tracks and tid not in self._own_threads:
            program.refresh_python_tracks()
        if track_id := program.python_tracks.get(tid):
            if tid not in self._own_threads and program.is_nameless(tid):
                self._own_threads.add(tid)
                program.tracks[tid] = track_id
                self._questions.ask("thread_name", tid)
            return track_id
        if tid not in self._own_threads:
            self._own_threads.add(tid)
            track_id = self.any_thread(tid)
            named = self._tracks[track_id]._replace(process_id=program.process_id, kind="thread")
            self._writer.define("tracks", track_id, named)
            if tid != _PING:
                self._questions.ask("thread_name", tid)
        return program.tracks[tid]

    def any_thread(self, tid: int) -> int:
        """One that may belong to another program."""
        tracks = self.program.tracks
        if track_id := self.program.python_tracks.get(tid) or tracks.get(tid):
            return track_id
        tracks[tid] = next(self._destination.track_ids)
        self._writer.define("tracks", tracks[tid], Track(0, f"thread {tid}", "external", tid))
        return tracks[tid]

    def ask_for_renames(self) -> None:
        """A thread may have named itself only after its first event."""
        for tid in self._own_threads - {_PING}:
            self._questions.ask("thread_name", tid)

    @handles()
    def thread_name(self, key: int, text: bytes) -> None:
        self._questions.count_answer()
        if key == _PING:
            self.pinged_ns = self._ping_ns
        elif key in self._own_threads and decode(text) not in ("", str(key)):
            self.rename(self.program.tracks[key], decode(text))

    def on_fiber(self, key: int) -> int:
        self._fibers[key] = track_id = next(self._destination.track_ids)
        self._writer.define("tracks", track_id, Track(self.program.process_id, UNKNOWN, "fiber"))
        if key:
            self._questions.ask("fiber_name", key)
        return track_id

    @handles()
    def fiber_name(self, key: int, text: bytes) -> None:
        self._questions.count_answer()
        if key in self._fibers:
            self.rename(self._fibers[key], decode(text))

    def rename(self, track_id: int, name: str) -> None:
        if self._tracks[track_id].name != name:
            self._writer.define("tracks", track_id, self._tracks[track_id]._replace(name=name))
