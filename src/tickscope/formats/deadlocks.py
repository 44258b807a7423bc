"""Finds cycles of tracks that wait for each other's locks, and reports them as problems."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tickscope.formats import _lock_pairing
from tickscope.model.lock_events import CONTENDED, SCOPED, SUSPENDS, TIMED
from tickscope.model.tables import TAKING_TURNS, Occupant, Process, Site, Track
from tickscope.store.writer import TraceWriter

_LASTING_NS = 1_000_000_000
_MOST_STEPS = 12


class Obstacle(NamedTuple):
    """A hold that keeps a track waiting. The flags are those of the wait and of the obtain."""

    track_id: int
    site_id: int
    since_ns: int
    stack_id: int
    flags: int
    holder_id: int
    holder_stack_id: int


Cycle = tuple[Obstacle, ...]


def _has_lasted(obstacle: Obstacle, now_ns: int) -> bool:
    return now_ns - obstacle.since_ns >= _LASTING_NS


def _is_self_made(obstacle: Obstacle) -> bool:
    return obstacle.holder_id == obstacle.track_id


def _may_be_signal(obstacle: Obstacle) -> bool:
    """A thread that takes a plain lock twice may mean to sleep until another releases it."""
    return _is_self_made(obstacle) and obstacle.flags & (CONTENDED | SCOPED) == CONTENDED


def _is_final(obstacle: Obstacle, now_ns: int) -> bool:
    """A brief one may be a backoff, or a reentrant lock that is about to be taken again."""
    is_doubtful = obstacle.flags & TIMED or (
        _is_self_made(obstacle) and not obstacle.flags & CONTENDED
    )
    return not is_doubtful or _has_lasted(obstacle, now_ns)


class Deadlocks:
    def __init__(self, pairer: _lock_pairing.Pairer, writer: TraceWriter) -> None:
        self._pairer, self._writer = pairer, writer
        self._rows = writer.definitions.rows
        self._standing: dict[Cycle, str] = {}  # reported for as long as they last
        # A collector that takes over finds those of the one before it again.
        self._inherited = {row.detail for row in self._rows["problems"].values() if row.total}

    def look(self, now_ns: int) -> None:
        """For the readers of a trace that is still being written."""

        def counts(obstacle: Obstacle) -> bool:
            return _has_lasted(obstacle, now_ns) and not _may_be_signal(obstacle)

        cycles = self._cycles(self._pairer.stuck(), counts)
        self._replace_standing({each: self._describe(each) for each in cycles})

    def on_interrupt(self, track_id: int, time_ns: int) -> None:
        """Ctrl-C breaks a cycle, and the program then ends without one."""
        for cycle in self._cycles([track_id], lambda obstacle: _is_final(obstacle, time_ns)):
            is_broken = any(obstacle.track_id == track_id for obstacle in cycle)
            # Timeouts cancel a task's wait, and so break a cycle as a matter of course.
            if is_broken and not (_may_be_signal(cycle[0]) and cycle[0].flags & SUSPENDS):
                self._settle(cycle)

    def end_process(self, process_id: int, time_ns: int, *, is_killed: bool) -> None:
        def counts(obstacle: Obstacle) -> bool:
            return _is_final(obstacle, time_ns) and (is_killed or not _may_be_signal(obstacle))

        tracks = [key for key in self._pairer.stuck() if self._track(key).process_id == process_id]
        for cycle in list(self._cycles(tracks, counts)):
            self._settle(cycle)
        self._replace_standing(
            {
                cycle: detail
                for cycle, detail in self._standing.items()
                if self._track(cycle[0].track_id).process_id != process_id
            }
        )

    def _settle(self, cycle: Cycle) -> None:
        self._report(1, self._describe(cycle))
        if cycle in self._standing:
            self._report(-1, self._standing.pop(cycle))

    def _replace_standing(self, standing: dict[Cycle, str]) -> None:
        changes = Counter(standing.values())
        changes.subtract(self._standing.values())
        self._standing = standing
        for detail, change in changes.items():
            self._report(change, detail)

    def _report(self, change: int, detail: str) -> None:
        if detail not in self._inherited:
            self._writer.report("deadlock", change, detail)

    def _cycles(self, starts: Iterable[int], counts: Callable[[Obstacle], bool]) -> Iterator[Cycle]:
        """Depth first, with no track in two of them."""

        def obstacles(track_id: int) -> Iterator[Obstacle]:
            # Tasks that share their thread's track cannot be told apart.
            unclear = 0 if self._track(track_id).kind in TAKING_TURNS else SUSPENDS
            found = map(Obstacle._make, self._pairer.obstacles(track_id))
            return (each for each in found if not each.flags & unclear and counts(each))

        seen: set[int] = set()
        for start in sorted(starts):
            path: list[Obstacle] = []
            depths, choices = {start: 0}, [] if start in seen else [obstacles(start)]
            seen.add(start)
            while choices:
                if (obstacle := next(choices[-1], None)) is None:
                    choices.pop()
                    depths.popitem()
                    del path[-1:]
                elif obstacle.holder_id in depths:
                    cycle = [*path[depths[obstacle.holder_id] :], obstacle]
                    first = cycle.index(min(cycle))
                    yield (*cycle[first:], *cycle[:first])
                    break
                elif obstacle.holder_id not in seen:
                    seen.add(obstacle.holder_id)
                    path.append(obstacle)
                    depths[obstacle.holder_id] = len(path)
                    choices.append(obstacles(obstacle.holder_id))

    def _describe(self, cycle: Cycle) -> str:
        process = self._rows["processes"].get(self._track(cycle[0].track_id).process_id, Process())
        steps = [
            f"{self._who(each.track_id, each.since_ns)} waits{self._where(each.stack_id)} for "
            f'"{self._rows["sites"].get(each.site_id, Site()).name}", which '
            f"{'it' if _is_self_made(each) else self._who(each.holder_id, holder.since_ns)} "
            f"took{self._where(each.holder_stack_id)}"
            for each, holder in zip(cycle[:_MOST_STEPS], (*cycle[1:], cycle[0]), strict=False)
        ]
        if len(cycle) > _MOST_STEPS:
            steps.append(f"and so on, through {len(cycle) - _MOST_STEPS:,} more")
        return f"in {process.name} (pid {process.pid}), " + "; ".join(steps)

    def _track(self, track_id: int) -> Track:
        track: Track = self._rows["tracks"].get(track_id, Track())
        return track

    def _who(self, track_id: int, time_ns: int) -> str:
        task: Occupant = self._rows["occupants"].get(track_id, Occupant())
        return task.name if task.number and task.start_ns <= time_ns else self._track(track_id).name

    def _where(self, stack_id: int) -> str:
        if (frame := self._rows["stack_frames"].get(stack_id)) is None:
            return ""
        return f" at {os.path.basename(frame.file or '')}:{frame.line} ({frame.function})"
