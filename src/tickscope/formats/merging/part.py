"""The part of one trace that goes into a merged one, and the ids that it gets there."""

from collections.abc import Mapping

import numpy as np

from tickscope.formats.merging.renaming import Resolver, replacements
from tickscope.formats.sink import Sink
from tickscope.model.tables import REFERENCES, Site
from tickscope.query.explorer import Explorer
from tickscope.query.statistics import Selection
from tickscope.store.columns import Array


class Renumbering:
    def __init__(self, new_ids: Mapping[int, int]) -> None:
        pairs = np.array([*sorted(new_ids.items()), (2**63 - 1, 0)], np.int64)
        self._old, self._new = pairs.T.copy()

    def __call__(self, old_ids: Array) -> Array:
        """0 for those that are not copied."""
        places = np.searchsorted(self._old, old_ids)
        return np.where(self._old[places] == old_ids, self._new[places], 0)


class Part:
    """`kept` has the range and tracks in the trace's own terms.

    Times are stretched by `drift` and moved by `shift_ns`. `host` joins each process's name.
    """

    def __init__(
        self,
        trace: Explorer,
        sink: Sink,
        kept: Selection,
        process_ids: set[int],
        shift_ns: int,
        resolver: Resolver | None = None,
        *,
        drift: float = 0.0,
        host: str | None = None,
    ) -> None:
        self.drift = drift
        self.trace, self.reader, self.sink, self.kept, self._shift_ns = (
            trace,
            trace.reader,
            sink,
            kept,
            shift_ns,
        )
        self._from, self._to = self.reader.definitions, sink.writer.definitions.rows
        processes = self._number("processes", process_ids)
        tracks = self._number("tracks", set(kept.track_ids))
        self.resolver = resolver
        define = sink.writer.define
        for old, new in processes.items():
            row = self._from["processes"][old]
            row = row._replace(name=f"{row.name} on {host}") if host else row
            end_ns = self.time(kept.end_ns if row.end_ns is None else row.end_ns)
            define("processes", new, row._replace(start_ns=self.time(row.start_ns), end_ns=end_ns))
        for old, new in tracks.items():
            row = self._from["tracks"][old]
            define("tracks", new, row._replace(process_id=processes.get(row.process_id, 0)))
        self._processes = processes
        tables = {
            "processes": processes,
            "tracks": tracks,
            "stack_frames": self._copy_stacks(),
            "sites": self._copy_sites(),
        }
        self._renumberings = {table: Renumbering(new_ids) for table, new_ids in tables.items()}

    def _number(self, table: str, old_ids: set[int]) -> dict[int, int]:
        return {old: new for new, old in enumerate(sorted(old_ids), len(self._to[table]) + 1)}

    def _copy_stacks(self) -> dict[int, int]:
        replaced = replacements(self.reader, self.resolver) if self.resolver else {}
        new_ids: dict[int, int] = {}
        for old, row in sorted(self._from["stack_frames"].items()):
            last_id = new_ids.get(row.parent_id, 0)
            for frame in replaced.get(old, [row]):
                linked, last_id = (
                    frame._replace(parent_id=last_id),
                    len(self._to["stack_frames"]) + 1,
                )
                self.sink.writer.define("stack_frames", last_id, linked)
            new_ids[old] = last_id
        return new_ids

    def _copy_sites(self) -> dict[int, int]:
        """A zone's site is shared with earlier traces. Other kinds stand for one lock or pool."""
        earlier: dict[Site, int] = {
            row: key for key, row in self._to["sites"].items() if row.kind == "zone"
        }
        new_ids = {}
        for old, row in sorted(self._from["sites"].items()):
            new_ids[old] = earlier.get(row) or len(self._to["sites"]) + 1
            self.sink.writer.define("sites", new_ids[old], row)
        return new_ids

    def new_ids(self, column: str, old_ids: Array) -> Array:
        return self._renumberings[REFERENCES[column]](old_ids)

    def time(self, time_ns: int) -> int:
        return int(self.times(np.array([time_ns]))[0])

    def times(self, times: Array) -> Array:
        moved: Array = np.clip(times, self.kept.start_ns, self.kept.end_ns)
        if not self.drift:
            return moved + self._shift_ns
        moved += np.round(moved * self.drift).astype(np.int64) + self._shift_ns
        return np.maximum(moved, 0, out=moved)

    def copy_sections(self, first_id: int) -> None:
        for key, row in enumerate(self._from["sections"].values(), first_id):
            end_ns = self.reader.end_ns if row.end_ns is None else row.end_ns
            if (
                row.process_id in self._processes
                and row.start_ns <= self.kept.end_ns
                and end_ns >= self.kept.start_ns
            ):
                times = (
                    self.time(row.start_ns),
                    self.time(end_ns),
                    row.open or end_ns > self.kept.end_ns,
                )
                self.sink.writer.define(
                    "sections", key, type(row)(self._processes[row.process_id], row.name, *times)
                )
