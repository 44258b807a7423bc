"""Stores what a trace needs in order to read the same on another machine, or be resolved there."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tickscope.model.tables import STORED, Note, StackFrame
from tickscope.sampler.elf import Symbol
from tickscope.sampler.images import signed
from tickscope.store.columns import Texts, column_kinds
from tickscope.store.writer import TraceWriter

LONGEST_CODE = 128 << 10
LOADED_NOTE = "loaded_image"


class Loaded(NamedTuple):
    """Where a file's code was. An address less `bias` is the file's own."""

    path: str
    start: int
    end: int
    bias: int
    build_id: str
    was_read: bool  # if not, that is only an offset in the file


def loaded_images(notes: Iterable[Note]) -> Iterator[Loaded]:
    for note in notes:
        with contextlib.suppress(ValueError, RecursionError):
            match json.loads(str(note.value)) if note.key == LOADED_NOTE else None:
                case [str(path), int(start), int(end), int(bias), str(build_id), bool(was_read)]:
                    yield Loaded(path, start, end, bias, build_id, was_read)


class SymbolRows:
    def __init__(self, writer: TraceWriter) -> None:
        self._writer = writer
        self._waiting: dict[str, list[tuple[Any, ...]]] = {}
        self.forget_images()

    def forget_images(self) -> None:
        """Those whose notes have made way for others."""
        self._noted = set(loaded_images(self._writer.definitions.rows["notes"].values()))

    def add_image(self, loaded: Loaded) -> None:
        if loaded not in self._noted:
            self._noted.add(loaded)
            self._writer.note(LOADED_NOTE, json.dumps(loaded))

    def add_symbol(self, process_id: int, symbol: Symbol, frame: StackFrame, line: int) -> None:
        """Here a symbol's start is as the process had it."""
        texts = (frame.function, frame.file or "", frame.image or "")
        row = (process_id, signed(symbol.start), signed(symbol.size), signed(line), 0, *texts)
        self._waiting.setdefault("symbols", []).append(row)

    def add_code(self, process_id: int, start: int, code: bytes) -> None:
        if code:
            self._waiting.setdefault("machine_code", []).append((process_id, signed(start), code))

    def hand_over(self) -> None:
        while self._waiting:
            table, rows = self._waiting.popitem()
            kinds = column_kinds(STORED[table].columns)
            columns = zip(kinds, zip(*rows, strict=True), strict=True)
            self._writer.add_rows(table, {name: _column(values) for name, values in columns})


def _column(values: tuple[Any, ...]) -> Any:
    if isinstance(values[0], bytes):
        return Texts(np.array([*map(len, values)], np.int64), b"".join(values))
    return Texts.of(values) if isinstance(values[0], str) else np.array(values, np.int64)
