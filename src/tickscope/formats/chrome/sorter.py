"""Sorts more rows than fit in memory. Sorted runs wait on disk, in blocks."""

import marshal
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import IO, Any

Row = tuple[Any, ...]

_RUN_BYTES = 16 << 20
_ROW_BYTES = 250  # about what a tuple of numbers takes in memory
_BLOCKS_IN_RUN = 128


def with_next(rows: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """The last comes with None."""
    return pairwise(chain(rows, [None]))


class Sorter:
    """Rows go by their first `key_length` values, which no two of them may share."""

    def __init__(self, key_length: int) -> None:
        self._key_length = key_length
        self._run: list[Row] = []
        self._room = _RUN_BYTES
        self._file: IO[bytes] | None = None
        self._blocks: list[tuple[Row, int, int]] = []  # the first key, offset and length of each

    def add(self, row: Row, text_length: int = 0) -> None:
        self._run.append(row)
        self._room -= _ROW_BYTES + text_length
        if self._room < 0:
            self._store()

    def drain(self) -> Iterator[Any]:
        return chain.from_iterable(self._merge())

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _store(self) -> None:
        run, self._run, self._room = self._run, [], _RUN_BYTES
        run.sort()
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        step = len(run) // _BLOCKS_IN_RUN + 1
        for start in range(0, len(run), step):
            offset, data = self._file.tell(), marshal.dumps(run[start : start + step])
            self._blocks.append((run[start][: self._key_length], offset, len(data)))
            self._file.write(data)

    def _merge(self) -> Iterator[list[Row]]:
        """Blocks are read in the order of their first keys, so only those that overlap are held."""
        if self._file is not None:
            self._store()
            held = 0
            for first_key, offset, length in sorted(self._blocks):
                if len(self._run) > 2 * held:  # so that no row is sorted more than a few times
                    self._run.sort()
                    done = bisect_left(self._run, first_key)
                    yield self._run[:done]
                    del self._run[:done]
                    held = len(self._run)
                self._file.seek(offset)
                self._run += marshal.loads(self._file.read(length))
            self.close()
        rest, self._run = self._run, []
        rest.sort()
        yield rest
