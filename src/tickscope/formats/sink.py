"""What importers write to: a trace writer that saves by itself, and takes rows one at a time."""

import itertools
from collections import defaultdict
from collections.abc import Container, Hashable
from typing import Any

import numpy as np

from tickscope.model.tables import STORED, Site
from tickscope.store.columns import Array, Columns, Texts, column_kinds
from tickscope.store.writer import CHUNK_EVENTS, TraceWriter

_MOST_WAITING = 8192


class ForeignDamageError(Exception):
    """A file of another format cannot be read beyond this point."""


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

    def site(self, site: Site, identity: Hashable = None) -> int:
        """`identity` keeps apart sites that look alike."""
        if (site_id := self._site_ids.get((site, identity))) is None:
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
        if len(self._rows[table]) >= _MOST_WAITING or table == "images":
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
