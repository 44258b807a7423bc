"""Tracy tells only of a fiber's turns. They add up to its row of `tasks`."""

from dataclasses import astuple, dataclass

from tickscope.formats.sink import Sink
from tickscope.model.tables import TASK_KINDS


@dataclass
class _Life:
    start_ns: int
    dur_ns: int = 0
    run_ns: int = 0
    turns: int = 0
    longest_ns: int = -1
    longest_at_ns: int = 0


class Fibers:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._lives: dict[int, _Life] = {}

    def add_turn(self, track_id: int, host_id: int, start_ns: int, dur_ns: int) -> None:
        self._sink.row("turns", track_id, host_id, start_ns, dur_ns)
        life = self._lives.setdefault(track_id, _Life(start_ns))
        life.dur_ns = max(life.dur_ns, start_ns + dur_ns - life.start_ns)
        life.run_ns = min(life.run_ns + dur_ns, life.dur_ns)  # a damaged file's may overlap
        life.turns += 1
        if dur_ns > life.longest_ns:
            life.longest_ns, life.longest_at_ns = dur_ns, start_ns

    def finish(self) -> None:
        tracks, kind = self._sink.writer.definitions.rows["tracks"], TASK_KINDS.index("fiber")
        for track_id, life in self._lives.items():
            self._sink.row(
                "tasks", track_id, 1, kind, *astuple(life), 0, 0, 0, tracks[track_id].name
            )
        self._lives.clear()
