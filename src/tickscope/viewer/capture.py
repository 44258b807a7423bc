"""The viewer's side of a recording that is under way: its pace, and the way to steer it."""

import os
from collections import deque
from collections.abc import Iterable
from typing import Any, Self

from tickscope.model.channel import CLOCKS, MAGIC, Channel
from tickscope.model.flight import ask_for_snapshot, snapshot_answer, snapshot_path
from tickscope.model.parameters import key_of, read_settings, write_setting
from tickscope.query import liveness
from tickscope.store.reader import TraceReader

_RATE_NS = 1_000_000_000
_UNSAVED_NS = 300_000_000  # what happened since may not be in the file yet


class Capture:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._asked_ns = channel, 0
        self._counts: deque[tuple[int, int]] = deque()  # with the collector's time of each

    @classmethod
    def of(cls, reader: TraceReader) -> Self | None:
        try:
            capture = cls(Channel(liveness.find_arena(reader) or ""))
        except OSError:
            return None
        if capture._channel["magic"] == MAGIC:
            return capture
        capture.close()
        return None

    def close(self) -> None:
        os.close(self._channel.descriptor)

    def keep_fresh(self) -> None:
        self._channel.keep_fresh()

    def stop(self) -> None:
        self._channel["viewer_stop"] = 1

    def ask_for_snapshot(self) -> bool:
        """False unless it is a flight recording."""
        if is_flight := bool(self._channel["keep_ns"]):
            self._asked_ns = ask_for_snapshot(self._channel, "asked for in the viewer")
        return is_flight

    def last_snapshot(self, output: str) -> str | None:
        number = self._channel["last_snapshot"]
        return snapshot_path(output, number) if number > 0 else None

    def settings(self, names: Iterable[str]) -> dict[str, int]:
        """The values of those parameters that have been set."""
        found = read_settings(self._channel)
        return {name: found[key].value for name in names if (key := key_of(name)) in found}

    def set_parameter(self, name: str, value: int) -> bool:
        return write_setting(self._channel, name, value)

    def saved_until_ns(self) -> int:
        if self._channel["clock"] == CLOCKS.index("manual"):
            return 0
        return self._channel["heartbeat_ns"] - self._channel["origin_ns"] - _UNSAVED_NS

    def status(self, output: str) -> dict[str, Any]:
        channel, counts = self._channel, self._counts
        counts.append((channel["heartbeat_ns"], channel["event_count"]))
        while len(counts) > 2 and counts[-1][0] - counts[1][0] >= _RATE_NS:
            counts.popleft()
        (then_ns, before), (now_ns, events) = counts[0], counts[-1]
        return {
            "events": events,
            "events_per_second": max(events - before, 0) * 1e9 / max(now_ns - then_ns, 1),
            "dropped": channel["dropped_zones"] + channel["dropped_events"],
            "buffer_share": channel.share_in_use(),
            "behind_ns": channel["behind_ns"],
            "keep_ns": channel["keep_ns"],
            "is_saving": snapshot_answer(channel, self._asked_ns) is None,
            "snapshot": os.path.basename(self.last_snapshot(output) or ""),
        }
