"""Sorts more rows than fit in memory, in a database that is gone once it is closed."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

_BATCH = 4096


def with_next(rows: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """The last comes with None."""
    return pairwise(chain(rows, [None]))


class Sorter:
    def __init__(self, columns: str, order: str) -> None:
        self._database, self._waiting = sqlite3.connect(""), list[tuple[Any, ...]]()
        self._database.executescript(f"pragma journal_mode = off; create table rows ({columns})")
        self._insert = f"insert into rows values ({', '.join('?' for _ in columns.split(','))})"
        self._select = f"select * from rows order by {order}, rowid"

    def add(self, *row: Any) -> None:
        self._waiting.append(row)
        if len(self._waiting) >= _BATCH:
            self._store()

    def drain(self) -> Iterator[Any]:
        """In order, and where that is equal, as they were added."""
        self._store()
        yield from self._database.execute(self._select)
        self.close()

    def close(self) -> None:
        self._database.close()

    def _store(self) -> None:
        self._database.executemany(self._insert, self._waiting)
        self._waiting = []
