"""From the events of a lock to the waits that another thread caused."""

from typing import NamedTuple

_WAIT, _OBTAIN, _RELEASE = range(3)  # and the same again for shared use, as in LOCK_EVENTS


class Wait(NamedTuple):
    track_id: int
    holder_id: int
    start_ns: int
    dur_ns: int


class Contention:
    def __init__(self) -> None:
        self._holders: dict[int, tuple[int, bool]] = {}  # how often each holds it, and if alone
        self._waiting: dict[int, tuple[int, bool, int]] = {}  # since when, if alone, and for whom

    def step(self, time_ns: int, track_id: int, event: int) -> Wait | None:
        """The wait that this event ends, if any."""
        holders, waiting = self._holders, self._waiting
        is_alone, step = event <= _RELEASE, event % 3
        if step == _WAIT:
            blockers = (
                other
                for other, (_, alone) in holders.items()
                if other != track_id and (alone or is_alone)
            )
            waiting[track_id] = (time_ns, is_alone, next(blockers, 0))
        elif step == _OBTAIN:
            since_ns, _, holder_id = waiting.pop(track_id, (0, False, 0))
            holders[track_id] = (holders.get(track_id, (0, False))[0] + 1, is_alone)
            for other, (start_ns, alone, holder) in waiting.items():
                waiting[other] = (start_ns, alone, holder or track_id * (alone or is_alone))
            if holder_id:
                return Wait(track_id, holder_id, since_ns, max(time_ns - since_ns, 0))
        elif (held := holders.pop(track_id, (0, False)))[0] > 1:
            holders[track_id] = (held[0] - 1, held[1])
        return None

    def unended(self, end_ns: int) -> list[Wait]:
        return [
            Wait(track_id, holder_id, since_ns, max(end_ns - since_ns, 0))
            for track_id, (since_ns, _, holder_id) in self._waiting.items()
            if holder_id
        ]
