"""Puts more rows than fit in memory into groups, each in time order."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from tickscope.formats.spill import Spill
from tickscope.store.columns import Array, Columns

RUN_ROWS, BLOCK_ROWS = 1 << 17, 1 << 12
_BLOCKS_AT_ONCE = 8
_TIME, _SERIAL, _GROUP = 0, 1, -1


class Sorter:
    """Rows of one time stay in the order in which they came. None is added after any is read.

    Sorted runs are cut into blocks. Once those are taken in the order of their first rows, all
    that is before the next block's first row is final.
    """

    def __init__(self) -> None:
        self._spill, self._names = Spill(), ["time", "serial"]
        self._waiting: list[Array] = []
        self._blocks = [np.empty((0, 5), np.int64)]  # time, serial, first row, rows, group
        self._added = self._stored = 0

    def add(self, groups: Array | int, times: Array, **columns: Array) -> None:
        self._names[2:] = columns
        serials = self._added + np.arange(len(times))
        every = (times, serials, *columns.values(), np.broadcast_to(groups, len(times)))
        self._waiting.append(np.stack(every, axis=1, dtype=np.int64))
        self._added += len(times)
        if self._added - self._stored >= RUN_ROWS:
            self._store()

    def _store(self) -> None:
        if self._added == self._stored:
            return
        rows, self._waiting = np.concatenate(self._waiting), []
        rows = rows[np.lexsort((rows[:, _TIME], rows[:, _GROUP]))]
        is_first = np.append(True, rows[1:, _GROUP] != rows[:-1, _GROUP])
        is_first[::BLOCK_ROWS] = True
        firsts = np.flatnonzero(is_first)
        extents = (self._stored + firsts, np.diff(firsts, append=len(rows)))
        self._blocks.append(np.column_stack([rows[firsts, :2], *extents, rows[firsts, _GROUP]]))
        self._spill.write(rows[:, :_GROUP])
        self._stored = self._added

    @cached_property
    def _index(self) -> dict[int, Array]:
        self._store()
        blocks = np.concatenate(self._blocks)
        blocks = blocks[np.lexsort((blocks[:, _SERIAL], blocks[:, _TIME], blocks[:, _GROUP]))]
        groups, firsts = np.unique(blocks[:, _GROUP], return_index=True)
        return dict(zip(groups.tolist(), np.split(blocks, firsts)[1:], strict=True))

    def groups(self) -> list[int]:
        return list(self._index)

    def count(self, group: int) -> int:
        return int(self._index[group][:, 3].sum()) if group in self._index else 0

    def read(self, group: int) -> Iterator[Columns]:
        """No batch is empty."""
        blocks = self._index[group].tolist() if group in self._index else []
        row_bytes, held = 8 * len(self._names), b""
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            end = start + _BLOCKS_AT_ONCE
            pieces = (
                self._spill.read(first * row_bytes, count * row_bytes)
                for _, _, first, count, _ in blocks[start:end]
            )
            rows = np.frombuffer(b"".join([held, *pieces]), np.int64).reshape(-1, len(self._names))
            rows = rows[np.lexsort((rows[:, _SERIAL], rows[:, _TIME]))]
            final = len(rows)
            for time, serial, *_ in blocks[end : end + 1]:
                is_tied = (rows[:, _TIME] == time) & (rows[:, _SERIAL] < serial)
                final = int(((rows[:, _TIME] < time) | is_tied).sum())
            held = rows[final:].tobytes()
            yield dict(zip(self._names, rows[:final].T.copy(), strict=True))


def with_next_times(batches: Iterable[Columns], after_last: int) -> Iterator[Columns]:
    """Adds the column `next`: the time of the row that follows."""
    for batch, following in pairwise(chain(batches, [{"time": [after_last]}])):
        yield {**batch, "next": np.append(batch["time"][1:], following["time"][0])}
