"""Finds cycles of tracks that wait for each other's locks, and reports them as problems."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from tickscope.formats import _lock_pairing
from tickscope.model.lock_events import CONTENDED, SCOPED, SUSPENDS, TIMED
from tickscope.model.tables import TAKING_TURNS, TASK_KINDS, Occupant, Process, Site, Track
from tickscope.store.writer import TraceWriter

_LASTING_NS = 1_000_000_000
_LOOK_NS, _LOOK_NS_PER_TRACK = 250_000_000, 200_000
_MOST_STEPS = 12


class Obstacle(NamedTuple):
    """A hold that keeps a track waiting. The flags are those of the wait and of the obtain."""

    track_id: int
    site_id: int
    since_ns: int
    stack_id: int
    flags: int
    holder_id: int
    held_ns: int
    holder_stack_id: int


Cycle = tuple[Obstacle, ...]
OccupantAt = Callable[[int, int], Occupant]  # from a lane and a time


def _has_lasted(obstacle: Obstacle, now_ns: int) -> bool:
    return now_ns - obstacle.since_ns >= _LASTING_NS


def _is_self_made(obstacle: Obstacle) -> bool:
    return obstacle.holder_id == obstacle.track_id


def _may_be_signal(cycle: Cycle) -> bool:
    """Whoever takes a plain lock twice may mean to sleep until another releases it."""
    return len(cycle) == 1 and cycle[0].flags & (CONTENDED | SCOPED) == CONTENDED


def _needed_force(cycle: Cycle) -> bool:
    """Such a cycle was real even if it has gone, as when the garbage collector ends its tasks."""
    return all(each.flags & (SCOPED | TIMED) == SCOPED for each in cycle)


def _is_final(obstacle: Obstacle, now_ns: int) -> bool:
    """A brief one may be a backoff, or a reentrant lock that is about to be taken again."""
    is_doubtful = obstacle.flags & TIMED or (
        _is_self_made(obstacle) and not obstacle.flags & CONTENDED
    )
    return not is_doubtful or _has_lasted(obstacle, now_ns)


def _cycles(starts: Iterable[int], edges: Callable[[int], list[Obstacle]]) -> Iterator[Cycle]:
    """Depth first, with no track in two of them."""
    seen: set[int] = set()
    for start in sorted(starts):
        path: list[Obstacle] = []
        depths, choices = {start: 0}, [] if start in seen else [iter(edges(start))]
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
                choices.append(iter(edges(obstacle.holder_id)))


class Deadlocks:
    def __init__(
        self, pairer: _lock_pairing.Pairer, writer: TraceWriter, occupant_at: OccupantAt
    ) -> None:
        self._pairer, self._writer, self._occupant_at = pairer, writer, occupant_at
        self._rows = writer.definitions.rows
        self._standing: dict[Cycle, str] = {}  # reported for as long as they last
        self._look_due_ns = 0
        # A collector that takes over finds those of the one before it again.
        self._inherited = {row.detail for row in self._rows["problems"].values() if row.total}

    def look(self, now_ns: int) -> None:
        """For the readers of a trace that is still being written."""
        if now_ns < self._look_due_ns:
            return
        tracks = self._pairer.stuck()
        self._look_due_ns = now_ns + _LOOK_NS + _LOOK_NS_PER_TRACK * len(tracks)
        cycles = self._find(tracks, now_ns, _has_lasted)
        self._replace_standing(
            {each: self._describe(each, now_ns) for each in cycles if not _may_be_signal(each)}
        )

    def on_interrupt(self, track_id: int, time_ns: int) -> None:
        """Ctrl-C breaks a cycle, and the program then ends without one."""

        def counts(obstacle: Obstacle, now_ns: int) -> bool:
            # A task's timeout is a cancellation too.
            return (_has_lasted if obstacle.flags & SUSPENDS else _is_final)(obstacle, now_ns)

        for cycle in self._find([track_id], time_ns, counts):
            is_broken = any(obstacle.track_id == track_id for obstacle in cycle)
            if is_broken and not (_may_be_signal(cycle) and cycle[0].flags & SUSPENDS):
                self._settle(cycle, time_ns)

    def end_process(self, process_id: int, time_ns: int, *, is_killed: bool) -> None:
        tracks = [key for key in self._pairer.stuck() if self._track(key).process_id == process_id]
        for cycle in self._find(tracks, time_ns, _is_final):
            if is_killed or not _may_be_signal(cycle):
                self._settle(cycle, time_ns)
        self._replace_standing(
            {
                cycle: detail
                for cycle, detail in self._standing.items()
                if self._track(cycle[0].track_id).process_id != process_id
            }
        )

    def _settle(self, cycle: Cycle, now_ns: int) -> None:
        self._report(1, self._describe(cycle, now_ns))
        if cycle in self._standing:
            self._report(-1, self._standing.pop(cycle))

    def _replace_standing(self, standing: dict[Cycle, str]) -> None:
        changes = Counter(standing.values())
        changes.subtract(
            detail
            for cycle, detail in self._standing.items()
            if cycle in standing or not _needed_force(cycle)
        )
        self._standing = standing
        for detail, change in changes.items():
            self._report(change, detail)

    def _report(self, change: int, detail: str) -> None:
        if detail not in self._inherited:
            self._writer.report("deadlock", change, detail)

    def _find(
        self, starts: list[int], now_ns: int, counts: Callable[[Obstacle, int], bool]
    ) -> Iterator[Cycle]:
        occupant = cache(lambda track_id: self._occupant_at(track_id, now_ns))

        def is_inherited(obstacle: Obstacle) -> bool:
            """From a task that had the holder's lane before, and ended without releasing."""
            if self._track(obstacle.holder_id).kind != "lane":
                return False
            task = occupant(obstacle.holder_id)
            return not task.number or task.start_ns > obstacle.held_ns

        @cache
        def obstacles(track_id: int) -> list[Obstacle]:
            # Tasks that share their thread's track cannot be told apart.
            unclear = 0 if self._track(track_id).kind in TAKING_TURNS else SUSPENDS
            return [
                each
                for each in map(Obstacle._make, self._pairer.obstacles(track_id))
                if not each.flags & unclear and counts(each, now_ns) and not is_inherited(each)
            ]

        def thread_of(track_id: int) -> tuple[int, int | None] | None:
            """None for a fiber, which may move."""
            track = self._track(track_id)
            may_move = track.kind == "lane" and TASK_KINDS[occupant(track_id).kind] == "fiber"
            return None if may_move or track.tid is None else (track.process_id, track.tid)

        blockers = {
            thread_of(track_id): track_id
            for track_id in starts
            if any(each.flags & (CONTENDED | SUSPENDS) == CONTENDED for each in obstacles(track_id))
        }
        blockers.pop(None, None)

        def edges(track_id: int) -> list[Obstacle]:
            """A track also waits for all that its thread is blocked on."""
            blocker = blockers.get(thread_of(track_id), track_id) if blockers else track_id
            return obstacles(track_id) + (obstacles(blocker) if blocker != track_id else [])

        return _cycles(starts, edges)

    def _describe(self, cycle: Cycle, now_ns: int) -> str:
        def who(track_id: int) -> str:
            task = self._occupant_at(track_id, now_ns)
            return task.name if task.number else self._track(track_id).name

        steps = []
        for each, following in zip(cycle[:_MOST_STEPS], (*cycle[1:], cycle[0]), strict=False):
            name = self._rows["sites"].get(each.site_id, Site()).name
            holder = "it" if _is_self_made(each) else who(each.holder_id)
            steps.append(
                f'{who(each.track_id)} waits{self._where(each.stack_id)} for "{name}", which '
                f"{holder} took{self._where(each.holder_stack_id)}"
            )
            if following.track_id != each.holder_id:
                steps.append(
                    f"{holder} cannot run, since {who(following.track_id)} blocks its thread"
                )
        if len(cycle) > _MOST_STEPS:
            steps.append(f"and so on, through {len(cycle) - _MOST_STEPS:,} more")
        process = self._rows["processes"].get(self._track(cycle[0].track_id).process_id, Process())
        return f"in {process.name} (pid {process.pid}), " + "; ".join(steps)

    def _track(self, track_id: int) -> Track:
        track: Track = self._rows["tracks"].get(track_id, Track())
        return track

    def _where(self, stack_id: int) -> str:
        if (frame := self._rows["stack_frames"].get(stack_id)) is None:
            return ""
        return f" at {os.path.basename(frame.file or '')}:{frame.line} ({frame.function})"
