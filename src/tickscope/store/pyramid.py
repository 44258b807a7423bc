"""The chunks of one table and their outlines as a tree, and what it holds in a window of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tickscope.store import _kernels, outlines
from tickscope.store.cache import Cache
from tickscope.store.columns import Array, pick
from tickscope.store.framing import Frame
from tickscope.store.outlines import OUTLINED, WIDEST, lane_keys, spans_of
from tickscope.store.reader import TraceReader
from tickscope.store.zone_layout import SPAN

_OFFSET, _LOW = attrgetter("offset"), attrgetter("low")
_NOTHING = np.empty(0, SPAN)


class Node(NamedTuple):
    """A chunk, or the outline of the chunks from `first` up to `last`."""

    frame: Frame
    first: int
    last: int
    low: int  # of its events; an outline's frame reaches back to the begins of its zones

    @property
    def is_chunk(self) -> bool:
        return self.last - self.first == 1


class Window(NamedTuple):
    start_ns: int
    end_ns: int
    shift: int
    keys: Collection[int] = ()  # `owner << 32 | lane` of those wanted; all, if empty
    last_lane: int = 2**32 - 1

    def only(self, keys: Collection[int]) -> "Window":
        return self._replace(keys=keys)

    def outline(self, cell_bits: int, *, folds_outside: bool = False) -> _kernels.Outline:
        return _kernels.Outline(
            self.shift,
            cell_bits,
            start_ns=self.start_ns,
            end_ns=self.end_ns,
            only=np.array(list(self.keys), np.int64),
            folds_outside=folds_outside,
            last_lane=self.last_lane,
        )


def every_lane_of(owners: Collection[int]) -> list[int]:
    return [owner << 32 | 0xFFFFFFFF for owner in owners]


class Pyramid:
    def __init__(self, reader: TraceReader, table: str, cache: Cache) -> None:
        self._reader, self._table, self._cache = reader, table, cache
        self._kind = OUTLINED[table]
        self._chunks = reader.frames(self._kind.chunk_tag)
        self._ending_at: dict[int, list[Frame]] = {}  # by the chunks before them; narrowest first
        self._outlines_seen = 0
        self._lows: dict[int, int] = {}
        # An outline counts chunks backwards, which goes wrong across a gap in the file.
        after_gaps = [b for a, b in pairwise([-1, *reader.segments]) if b != a + 1]
        self._gaps = sorted([*reader.damaged, *(reader.segments[n][0].offset for n in after_gaps)])

    def roots(self) -> list[Node]:
        frames = self._reader.frames(self._kind.tag)
        for frame in frames[self._outlines_seen :]:
            last = bisect_left(self._chunks, frame.offset, key=_OFFSET)
            if 1 < frame.rows <= last and not self._has_gap(self._chunks[last - frame.rows], frame):
                self._ending_at.setdefault(last, []).append(frame)
        self._outlines_seen = len(frames)
        return self._cover(0, len(self._chunks), len(self._chunks))

    def children(self, node: Node) -> list[Node]:
        return self._cover(node.first, node.last, node.last - node.first - 1)

    def window(self, window: Window) -> Array:
        """The spans that touch the window, in the order of their chunks."""
        outline = window.outline(self._kind.cell_bits)
        for node in self._fill(outline, window, self.roots()):
            if self._table == "zones" and node.low > window.end_ns:
                outline.merge(self._reaching_back(node, window.end_ns))
        if self._table == "zones":
            outline.add(self._reader.unended_slices())
        return spans_of(outline)

    def window_with_neighbours(self, window: Window, lanes: Array) -> Array:
        """Also spans that end with the last event before it, and begin with the first after.

        `lanes` are the rows of `digest` for which that matters.
        """
        outline = window.outline(0, folds_outside=True)
        outside = list(self._fill(outline, window, self.roots()))
        spans = spans_of(outline)
        before = [node for node in outside if node.frame.high < window.start_ns]
        sides: list[tuple[list[Node], Callable[[Array], Array]]] = [
            (before[::-1], lambda each: each["start_ns"] < window.start_ns),
            (
                [node for node in outside if node.frame.high >= window.start_ns],
                lambda each: each["end_ns"] > window.end_ns,
            ),
        ]
        for nodes, is_on_this_side in sides:
            missing = set(lane_keys(lanes)[is_on_this_side(lanes)].tolist())
            missing -= set(lane_keys(spans)[is_on_this_side(spans)].tolist())
            for node in nodes:
                if not missing:
                    break
                outline.merge(digest := self.digest_of(node))
                missing -= set(lane_keys(digest).tolist())
        return spans_of(outline)

    def digest(self) -> Array:
        """One span for each lane of the whole trace."""
        outline = _kernels.Outline(WIDEST, 1)
        for node in self.roots():
            outline.merge(self.digest_of(node))
        if self._table == "zones":
            outline.add(self._reader.unended_slices())
        return spans_of(outline)

    def digest_of(self, node: Node) -> Array:
        def make() -> Array:
            outline = _kernels.Outline(WIDEST, 1)
            if node.is_chunk:
                outline.add(*self._slices(node))
            elif (stored := self._stored(node)) is not None:
                outline.merge(stored[0])
            else:
                for child in self.children(node):
                    outline.merge(self.digest_of(child))
            return spans_of(outline)

        return self._cache.get(("digest", self._table, node.frame.offset), make)

    def find_chunks(self, is_wanted: Callable[[Node], bool], *, backwards: bool) -> Iterator[Frame]:
        """A node that is not wanted is passed over with all that is under it."""
        waiting = self.roots()[:: 1 if backwards else -1]
        while waiting:
            if not is_wanted(node := waiting.pop()):
                continue
            if node.is_chunk:
                yield node.frame
            else:
                waiting += self.children(node)[:: 1 if backwards else -1]

    def slices_in(self, chunk: Frame) -> Array:
        return self._slices(Node(chunk, 0, 1, chunk.low))[0]

    def _has_gap(self, first: Frame, last: Frame) -> bool:
        return bisect_right(self._gaps, first.offset) < bisect_right(self._gaps, last.offset)

    def _cover(self, first: int, last: int, widest: int) -> list[Node]:
        nodes = []
        while last > first:
            most = min(widest, last - first)
            fitting = [frame for frame in self._ending_at.get(last, ()) if frame.rows <= most]
            if fitting:
                frame, start = fitting[-1], last - fitting[-1].rows
                if frame.offset not in self._lows:
                    self._lows[frame.offset] = min(map(_LOW, self._chunks[start:last]))
                nodes.append(Node(frame, start, last, self._lows[frame.offset]))
            else:
                frame = self._chunks[last - 1]
                nodes.append(Node(frame, last - 1, last, frame.low))
            last = nodes[-1].first
        return nodes[::-1]

    def _fill(self, outline: _kernels.Outline, window: Window, nodes: list[Node]) -> Iterator[Node]:
        """Adds the nodes that overlap the window, and yields the others in their turn."""
        waiting = nodes[::-1]
        while waiting:
            node = waiting.pop()
            if node.frame.high < window.start_ns or node.low > window.end_ns:
                yield node
            elif node.is_chunk:
                outline.add(*self._slices(node))
            elif (
                outlines.shift_for(node.frame.high - node.low) <= window.shift
                and (stored := self._stored(node)) is not None
                and stored[1] <= window.shift
            ):
                outline.merge(stored[0])
            else:
                waiting += self.children(node)[::-1]

    def _reaching_back(self, node: Node, time_ns: int) -> Array:
        """Zones that began before a node. Each is first in its lane there, so it never merged."""

        def make() -> Array:
            outline = _kernels.Outline(0, 0, end_ns=node.low - 1)
            if node.is_chunk:
                outline.add(*self._slices(node))
            elif (stored := self._stored(node)) is not None:
                return pick(stored[0], stored[0]["start_ns"] < node.low)
            else:
                for child in self.children(node):
                    outline.merge(self._reaching_back(child, node.low))
            return spans_of(outline)

        if not node.is_chunk and node.frame.low > time_ns:
            return _NOTHING
        return self._cache.get(("reach", node.frame.offset), make)

    def _stored(self, node: Node) -> tuple[Array, int] | None:
        return self._cache.get(
            ("outline", node.frame.offset),
            lambda: self._reader.outline(self._table, node.frame),
            lambda stored: stored[0].nbytes if stored else 0,
        )

    def _slices(self, node: Node) -> tuple[Array, ...]:
        if self._table == "zones":
            return (self._reader.replay(node.frame, rows=False).slices,)
        return self._cache.get(
            ("slices", self._table, node.frame.offset),
            lambda: outlines.slices_of(
                self._table, self._reader.rows(self._kind.table, node.frame)
            ),
            lambda arrays: sum(array.nbytes for array in arrays),
        )
