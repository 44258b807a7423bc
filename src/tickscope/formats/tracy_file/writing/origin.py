"""The trace as the parts of the file see it: within Tracy's range of time, and as one program."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tickscope.formats.tracy_file.versions import Version
from tickscope.formats.tracy_file.writing.pool import Pool
from tickscope.model.tables import DEFINITIONS, STORED, Process
from tickscope.query.explorer import Explorer
from tickscope.store.columns import Array, Columns, take

LATEST_NS = 2**47 - 1
TOO_LATE = "events after 39 hours"


def pair(process_ids: Array, site_ids: Array) -> Array:
    """One number for both, which `unpair` takes apart."""
    keys: Array = process_ids.astype(np.int64) << 32 | site_ids
    return keys


def unpair(key: int) -> tuple[int, int]:
    return key >> 32, key & 0xFFFFFFFF


class Origin:
    def __init__(self, trace: Explorer, version: Version) -> None:
        self.trace, self.reader, self.lookups = trace, trace.reader, trace.lookups
        self.version, self.lost = version, Counter[str]()
        self.pool = Pool(self.lost)
        self.definitions = self.reader.definitions
        self.notes: dict[str, Any] = dict(self.definitions["notes"].values())
        self.last_ns = min(max(self.reader.end_ns, 1), LATEST_NS)
        self.processes: dict[int, Process] = dict(sorted(self.definitions["processes"].items()))
        self.first_process_id = min(self.processes, default=0)
        self._prefixes = self._name_processes() if len(self.processes) > 1 else {}

    def _name_processes(self) -> dict[int, str]:
        """As `tracy-merge` does. Even pids may be alike, if the hosts differ."""
        names, seen = Counter(each.name for each in self.processes.values()), Counter[str]()
        prefixes = {}
        for key, process in self.processes.items():
            name = process.name + f"[{process.pid}]" * (names[process.name] > 1)
            seen[name] += 1
            prefixes[key] = name + f"#{seen[name]}" * (seen[name] > 1) + "/"
        return prefixes

    def titled(self, process_id: int, name: str) -> str:
        return self._prefixes.get(process_id, "") + name

    def defined(self, table: str, row_id: int) -> Any:
        return self.definitions[table].get(row_id) or DEFINITIONS[table]()

    def processes_of(self, track_ids: Array) -> Array:
        return self.lookups.table("tracks").get(track_ids, found="process_id")["found"]

    def lose(self, what: str, count: Any) -> None:
        """`count` may be a mask."""
        if total := int(np.sum(count)):
            self.lost[what] += total

    def keep(self, columns: Columns, is_kept: Array, what: str) -> Columns:
        if is_kept.all():
            return columns
        self.lose(what, ~is_kept)
        return take(columns, np.flatnonzero(is_kept))

    def rows(self, table: str) -> Iterator[Columns]:
        """No batch is empty."""
        key = STORED[table].key
        for frame in self.reader.frames(STORED[table].tag):
            columns = self.reader.rows(table, frame)
            if key.endswith("_ns"):
                columns = self.keep(columns, columns[key] >= 0, "events before time zero")
                columns = self.keep(columns, columns[key] <= LATEST_NS, TOO_LATE)
            if len(columns[key]):
                yield columns

    def ends(self, times: Array) -> Array:
        """The file's last time must not be before any of them."""
        times = np.clip(times, 0, LATEST_NS)
        self.last_ns = int(times.max(initial=self.last_ns))
        return times

    def late(self, table: str, row_ids: Array, *names: str) -> dict[str, Array]:
        """Facts that arrived after their rows, or -1."""
        found = {name: np.full(len(row_ids), -1) for name in names}
        for places, facts in self.lookups.late(table).find(row_ids):
            for name in names:
                found[name][places] = facts[name]
        return found
