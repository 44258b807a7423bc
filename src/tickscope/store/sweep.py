"""Lets a writer that never stops forget the definitions that no later event will name."""

import time
from collections.abc import Callable, Collection, Iterable

from tickscope.store.definitions import Definitions

_PAUSE_SECONDS = 2.0  # more than the last events of a thread are late, as a rule
_FEW_ROWS = 2000


class Sweep:
    """Its owner says what cannot come again. Of that, it spares what was written lately."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions, self.rows = definitions, definitions.rows
        self._used, self._due = definitions.take_used(), time.monotonic() + _PAUSE_SECONDS
        self._sizes = dict.fromkeys(self.rows, _FEW_ROWS)
        self.gone: set[int] = set()  # the processes that this round has forgotten
        self.gone_tracks: list[int] = []  # and theirs

    def begin(self, busy: Collection[int]) -> bool:
        """Forgets the processes that have ended, but for the first and these. False if too soon."""
        if time.monotonic() < self._due:
            return False
        self._used, self._due = self._definitions.take_used(), time.monotonic() + _PAUSE_SECONDS
        processes, tracks = self.rows["processes"], self.rows["tracks"]
        ended = {key for key, row in processes.items() if row.end_ns is not None}
        self.gone = ended - {*busy, *self._used["processes"], min(processes, default=0)}
        self.gone_tracks = [key for key, row in tracks.items() if row.process_id in self.gone]
        self.drop("processes", self.gone)
        self.drop_tracks(self.gone_tracks)
        return True

    def is_idle(self, track_id: int) -> bool:
        return track_id not in self._used["tracks"]

    def drop(self, table: str, row_ids: Iterable[int]) -> None:
        for row_id in row_ids:
            self.rows[table].pop(row_id, None)

    def drop_tracks(self, track_ids: Collection[int]) -> None:
        self.drop("tracks", track_ids)
        self.drop("occupants", track_ids)

    def has_grown(self, table: str) -> bool:
        """Whether it is worth the time to `thin` it."""
        return len(self.rows[table]) > self._sizes[table]

    def thin(self, table: str, is_loose: Callable[[int], bool]) -> None:
        """Of sites or stack frames. A frame stays as long as one that it has called does."""
        rows = self.rows[table]
        kept = {key for key in rows if key in self._used[table] or not is_loose(key)}
        for key in list(kept) if table == "stack_frames" else ():
            while (key := rows[key].parent_id) in rows and key not in kept:
                kept.add(key)
        self.drop(table, rows.keys() - kept)
        self._sizes[table] = max(len(rows) * 3 // 2, _FEW_ROWS)
