"""The frames of a client that ran with TRACY_SYMBOL_OFFLINE_RESOLVE=1.

Each has a symbol of its own, whose address is the frame's offset in its image.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from tickscope.model.tables import STORED

if TYPE_CHECKING:
    from tickscope.store.reader import TraceReader

UNRESOLVED, PAGE_BYTES = "[unresolved]", 4096


def offsets_of(reader: TraceReader) -> dict[tuple[str, int], int]:
    """By image and address.

    A trace does not link frames to symbols. But an image is loaded at a page boundary, and the
    right one is that which pairs the most of them.
    """
    frames = reader.definitions["stack_frames"].values()
    places = {(row.image, row.address) for row in frames if row.function == UNRESOLVED}
    offsets = defaultdict[tuple[str, int], set[int]](set)
    for chunk in reader.frames(STORED["symbols"].tag) if places else ():
        rows = reader.rows("symbols", chunk)
        columns = (rows["name"].strings(), rows["image"].strings(), rows["address"].tolist())
        for name, image, offset in zip(*columns, strict=True):
            if name == UNRESOLVED:
                offsets[image, offset % PAGE_BYTES].add(offset)
    bases = {
        (image, address): [address - each for each in offsets[image, address % PAGE_BYTES]]
        for image, address in places
        if address is not None
    }
    votes = Counter((image, base) for (image, _), each in bases.items() for base in each)
    return {
        (image, address): address - max((votes[image, base], base) for base in each)[1]
        for (image, address), each in bases.items()
        if each
    }
