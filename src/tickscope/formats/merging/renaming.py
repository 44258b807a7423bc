"""Gives the native frames and symbols of a trace the names that were found later."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np

from tickscope.formats.tracy_file.unresolved import UNRESOLVED, offsets_of
from tickscope.model.tables import Note, StackFrame
from tickscope.store.columns import Columns, Texts
from tickscope.store.reader import TraceReader


class Resolver(Protocol):
    def learn(self, notes: Iterable[Note]) -> None: ...

    def frames(self, frame: StackFrame, offset: int | None) -> list[StackFrame] | None: ...


def replacements(reader: TraceReader, resolver: Resolver) -> Mapping[int, Sequence[StackFrame]]:
    """By stack id. Frames that were inlined into a replaced one are replaced by none."""
    resolver.learn(reader.definitions["notes"].values())
    rows, offsets = reader.definitions["stack_frames"], offsets_of(reader)
    found: dict[StackFrame, list[StackFrame] | None] = {}
    outermost: dict[int, StackFrame] = {}  # of the frames at one address
    replaced: dict[int, Sequence[StackFrame]] = {}
    for stack_id, row in sorted(rows.items()):
        if row.address is None or not row.image:
            continue
        frame = row._replace(parent_id=0)
        outer = outermost.get(row.parent_id, frame)
        # A frame that comes again at one address is recursion.
        outermost[stack_id] = outer = outer if outer.address == frame.address else frame
        if outer not in found:
            found[outer] = resolver.frames(outer, offsets.get((row.image, row.address)))
        if frames := found[outer]:
            replaced[stack_id] = frames if outer == frame else ()
    return replaced


def renamed_symbols(columns: Columns, resolver: Resolver) -> Columns:
    names, files, images = (columns[each].strings() for each in ("name", "file", "image"))
    lines = columns["line"].tolist()
    for row, address in enumerate(columns["address"].tolist()):
        frame = StackFrame(0, names[row], files[row], lines[row], images[row], address)
        if found := resolver.frames(frame, address if frame.function == UNRESOLVED else None):
            first = found[0]
            names[row], files[row], lines[row] = first.function, first.file or "", first.line or 0
    changed = {"name": Texts.of(names), "file": Texts.of(files), "line": np.array(lines, np.int64)}
    return {**columns, **changed}
