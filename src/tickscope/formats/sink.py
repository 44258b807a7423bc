"""What importers write to: a trace writer that saves by itself, and takes rows one at a time."""

import itertools
from collections import defaultdict
from collections.abc import Container, Hashable
from typing import Any

import numpy as np

from tickscope.model.tables import MOST_SITES, MOST_TRACKS, STORED, Site
from tickscope.store.columns import Array, Columns, Texts, column_kinds
from tickscope.store.writer import CHUNK_EVENTS, TraceWriter

_WITH_TEXT = {table for table, stored in STORED.items() if ":text" in stored.columns}
_TOO_MANY = "<too many names>"
_MOST_WAITING, _MOST_WAITING_TEXT = 8192, 4 << 20


class ForeignDamageError(Exception):
    """A file of another format cannot be read beyond this point."""


class LimitError(ForeignDamageError):
    """It holds more than docs/limits.md allows."""


def check_track_count(writer: TraceWriter) -> None:
    rows = writer.definitions.rows
    if max(len(rows["tracks"]), len(rows["processes"])) > MOST_TRACKS:
        raise LimitError(f"it has over {MOST_TRACKS:,} tracks or processes")


def _column(values: tuple[Any, ...], kind: str) -> Array | Texts:
    if kind == "float":
        return np.array(values, np.float64)
    if kind == "int":
        return np.array(values, np.int64)
    encoded = [
        each.encode(errors="backslashreplace") if isinstance(each, str) else each for each in values
    ]
    return Texts(np.array([len(each) for each in encoded], np.int64), b"".join(encoded))


class Sink:
    def __init__(self, writer: TraceWriter, first_site_id: int = 1, *, saves: bool = True) -> None:
        self.writer, self.end_ns, self._saves = writer, 0, saves
        self._site_ids: dict[tuple[Site, Hashable], int] = {}
        self.unused_site_ids = itertools.count(first_site_id)
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._waiting_text = 0

    def site(self, site: Site, identity: Hashable = None) -> int:
        """`identity` keeps apart sites that look alike."""
        if (site_id := self._site_ids.get((site, identity))) is None:
            if len(self._site_ids) >= MOST_SITES and site.name != _TOO_MANY:
                self.writer.report("too_many_sites")
                return self.site(Site(site.kind, _TOO_MANY))
            site_id = self._site_ids[site, identity] = next(self.unused_site_ids)
            self.writer.define("sites", site_id, site)
        return site_id

    def shared_site_ids(self, gone: Container[Hashable]) -> set[int]:
        """Those that `site` may give again. Those of these identities it will not."""
        self._site_ids = {key: each for key, each in self._site_ids.items() if key[1] not in gone}
        return set(self._site_ids.values())

    def row(self, table: str, *values: Any) -> None:
        """The values are in the order of the stored columns. Last numbers left out are zeros."""
        self._rows[table].append(values)
        if table in _WITH_TEXT:
            self._waiting_text += sum(len(each) for each in values if isinstance(each, str | bytes))
        if self._waiting_text > _MOST_WAITING_TEXT:
            self.hand_over()
        elif len(self._rows[table]) >= _MOST_WAITING or table == "images":
            self._pass_on(table)

    def columns(self, table: str, **columns: Any) -> None:
        """A plain number stands for a whole column, and one that is left out is zeros."""
        if not (count := len(columns[STORED[table].key])):
            return
        whole: dict[str, Any] = {}
        for name, kind in column_kinds(STORED[table].columns).items():
            if kind == "text":
                whole[name] = columns.get(name, Texts(np.zeros(count, np.int64), b""))
            else:
                whole[name] = np.empty(count, np.float64 if kind == "float" else np.int64)
                whole[name][:] = np.asarray(columns.get(name, 0))
        self.batch(table, whole)

    def batch(self, table: str, columns: Columns) -> None:
        self.writer.add_rows(table, columns)
        self._save_if_full()

    def zone_events(self, events: Array) -> None:
        self.writer.add_zone_events(events)
        self._save_if_full()

    def hand_over(self) -> None:
        """Gives the writer the single rows that are waiting."""
        self._waiting_text = 0
        for table in list(self._rows):
            self._pass_on(table)

    def close(self) -> None:
        self.hand_over()
        self.writer.close(self.end_ns)

    def _pass_on(self, table: str) -> None:
        kinds, rows = column_kinds(STORED[table].columns), self._rows.pop(table)
        values = list(itertools.zip_longest(*rows, fillvalue=0))
        values += [(0,) * len(rows)] * (len(kinds) - len(values))
        pairs = zip(kinds.items(), values, strict=True)
        self.batch(table, {name: _column(column, kind) for (name, kind), column in pairs})

    def _save_if_full(self) -> None:
        if self._saves and self.writer.pending >= CHUNK_EVENTS - _MOST_WAITING:
            self.writer.flush()
