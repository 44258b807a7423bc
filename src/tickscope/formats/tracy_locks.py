"""Retells the events of one lock in the only order that Tracy can follow."""

from collections import Counter

from tickscope.model.lock_events import GIVE_UP, OBTAIN, RELEASE, SHARED, WAIT


class Retelling:
    """Tracy needs a wait before each obtain, and an obtain after each wait and before a release."""

    def __init__(self) -> None:
        self._waiting: dict[int, int] = {}  # 0 or SHARED, by thread
        self._holders: list[int] = []
        self._sharers = Counter[int]()

    def step(self, thread: int, event: int) -> list[tuple[int, int]]:
        """Threads and their events. There are none for the end of what never began."""
        if event == GIVE_UP:
            return self._give_up(thread) if thread in self._waiting else []
        step = event % SHARED
        shift = event - step
        if step == WAIT:
            self._waiting[thread] = shift
        elif step == OBTAIN:
            if shift:
                self._sharers[thread] += 1
            else:
                self._holders.append(thread)
            if self._waiting.pop(thread, None) != shift:
                return [(thread, WAIT + shift), (thread, event)]
        elif not shift:
            return [(self._holders.pop(), event)] if self._holders else []
        elif self._sharers[thread]:
            self._sharers[thread] -= 1
        else:
            return []
        return [(thread, event)]

    def _give_up(self, thread: int) -> list[tuple[int, int]]:
        """Tracy has no such event, so the waiter borrows the lock for no time at all."""
        shift = self._waiting.pop(thread)
        holds = [(holder, 0) for holder in self._holders]
        holds += [(sharer, SHARED) for sharer in self._sharers.elements() if not shift]
        return [
            *((holder, RELEASE + mode) for holder, mode in holds),
            (thread, OBTAIN + shift),
            (thread, RELEASE + shift),
            *((holder, step + mode) for holder, mode in holds for step in (WAIT, OBTAIN)),
        ]
