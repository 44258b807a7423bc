"""Gives ids to processes and threads, whose pids and tids may be numbers, text or missing."""

from typing import Any

from tickscope.formats.chrome import values
from tickscope.formats.sink import check_track_count
from tickscope.model.tables import Process, Track
from tickscope.store.writer import TraceWriter

_PLAIN = {int, str, type(None)}  # as keys, others would fail or pass for one of these


def _as_number(key: str) -> int | None:
    digits = key.removeprefix("-")
    return int(key) if digits.isascii() and digits.isdigit() and len(digits) < 19 else None


def _key(value: Any) -> str:
    return "0" if value is None else values.identity(value)


class Threads:
    def __init__(self, writer: TraceWriter) -> None:
        self._writer, self._rows = writer, writer.definitions.rows
        self._processes: dict[str, int] = {}
        self._tracks: dict[tuple[int, str], int] = {}
        self._by_tid: dict[str, int] = {}
        self._by_spelling: dict[tuple[Any, Any], int] = {}

    def process(self, event: dict[str, Any]) -> int:
        if (key := _key(event.get("pid"))) not in self._processes:
            self._processes[key], pid = len(self._processes) + 1, _as_number(key)
            row = Process(pid or 0, name=key if pid is None else f"process {pid}")
            self._writer.define("processes", self._processes[key], row)
            check_track_count(self._writer)
        return self._processes[key]

    def track(self, event: dict[str, Any]) -> int:
        """An event without a thread is of its process's first, as in Perfetto."""
        pid, tid = spelling = event.get("pid"), event.get("tid")
        if type(pid) not in _PLAIN or type(tid) not in _PLAIN:
            return self._find_track(event)
        if (track_id := self._by_spelling.get(spelling)) is None:
            track_id = self._by_spelling[spelling] = self._find_track(event)
        return track_id

    def _find_track(self, event: dict[str, Any]) -> int:
        tid = event.get("tid")
        process_id, key = self.process(event), _key(event.get("pid") if tid is None else tid)
        if (process_id, key) not in self._tracks:
            tid = _as_number(key)
            row = Track(process_id, key if tid is None else f"thread {tid}", tid=tid)
            self._tracks[process_id, key] = self.add(row)
            self._by_tid.setdefault(key, self._tracks[process_id, key])
        return self._tracks[process_id, key]

    def track_of_tid(self, tid: str) -> int:
        """Of any process."""
        return self._by_tid.get(tid) or self.track({"tid": tid})

    def add(self, row: Track) -> int:
        self._writer.define("tracks", track_id := len(self._rows["tracks"]) + 1, row)
        check_track_count(self._writer)
        return track_id

    def row(self, track_id: int) -> Track:
        track: Track = self._rows["tracks"][track_id]
        return track

    def name_process(self, event: dict[str, Any], name: str) -> None:
        process_id = self.process(event)
        self._writer.define(
            "processes", process_id, self._rows["processes"][process_id]._replace(name=name)
        )

    def name_thread(self, event: dict[str, Any], name: str) -> None:
        track_id = self.track(event)
        self._writer.define("tracks", track_id, self.row(track_id)._replace(name=name))
