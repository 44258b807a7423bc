"""The allocations that are live, leaked or made in a selection: listed, or summed by stack."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from tickscope.query.groups import run_starts
from tickscope.query.lookups import Lookups, nullable
from tickscope.query.memory.levels import SITE_BITS, counts_of
from tickscope.query.memory.lifetimes import NEVER, Lifetimes
from tickscope.query.statistics import Selection, as_rows
from tickscope.store.columns import Array, Columns, concatenate, take
from tickscope.store.framing import Frame

KINDS = ("live", "leaked", "all")
ORDERS = ("size", "oldest", "newest")

_MOST_PIECES = 16


class Wanted(NamedTuple):
    """`live` is at the selection's end. `all` were made inside it, and `leaked` are those of
    them that the trace never frees."""

    kind: str = "live"
    pools: frozenset[int] = frozenset()  # all, if empty
    stack_id: int | None = None
    addresses: tuple[int, int] | None = None  # the first and the last, unsigned


def sums_by(keys: tuple[str, ...], rows: Columns) -> Columns:
    """A row for each distinct key, in order, with the sums of the other columns."""
    order = np.lexsort([rows[name] for name in reversed(keys)])
    firsts = run_starts(*(rows[name][order] for name in keys))
    return {
        name: column[order[firsts]] if name in keys else np.add.reduceat(column[order], firsts)
        for name, column in rows.items()
    }


class Holdings(Lifetimes):
    """A freed row is summed up for good. The rest are summed up by chunk, when someone asks."""

    def __init__(self, lookups: Lookups, selection: Selection, wanted: Wanted) -> None:
        super().__init__(lookups, selection)
        self.wanted = wanted
        self._pieces = [self._of_unfreed(dict.fromkeys(self.held_columns, np.empty(0, np.int64)))]

    @abstractmethod
    def summarise(self, rows: Columns) -> Columns:
        """`rows` also have `free_ns`, `free_track_id` and `free_stack_id`."""

    @abstractmethod
    def combine(self, summaries: Columns) -> Columns: ...

    def wants_chunk(self, frame: Frame) -> bool:
        is_live = self.wanted.kind == "live"
        return super().wants_chunk(frame) if is_live else self.selection.overlaps(frame)

    def wants(self, rows: Columns) -> Array:
        wanted, is_wanted = self.wanted, super().wants(rows)
        if wanted.kind != "live":
            is_wanted &= rows["alloc_ns"] >= self.selection.start_ns
        if wanted.pools:
            is_wanted &= np.isin(rows["pool"], list(wanted.pools))
        if wanted.stack_id is not None:
            is_wanted &= rows["stack_id"] == wanted.stack_id
        if wanted.addresses:
            first, last = map(np.uint64, wanted.addresses)
            starts, sizes = rows["address"].view(np.uint64), rows["size"].view(np.uint64)
            is_wanted &= (starts <= last) & ((starts >= first) | (first - starts < sizes))
        return is_wanted

    def freed(self, rows: Columns, frees: Columns) -> None:
        if self.wanted.kind == "leaked":
            return
        rows = {**rows, "free_ns": frees["free_ns"]}
        rows |= {f"free_{name}": frees[name] for name in ("track_id", "stack_id")}
        if self.wanted.kind == "live":
            rows = take(rows, np.flatnonzero(rows["free_ns"] > self.selection.end_ns))
        if len(rows["free_ns"]):
            self._pieces.append(self.summarise(rows))
        if len(self._pieces) > _MOST_PIECES:
            self._pieces = [self.combine(concatenate(self._pieces))]

    def _of_unfreed(self, rows: Columns) -> Columns:
        zeros = np.zeros(len(rows["size"]), np.int64)
        never = {"free_ns": zeros + NEVER, "free_track_id": zeros, "free_stack_id": zeros}
        return self.summarise({**rows, **never})

    def summary(self) -> Columns:
        pieces = list(self._pieces)
        for block in self.blocks.values():
            block.summary = block.summary or self._of_unfreed(self.unfreed(block))
            pieces.append(block.summary)
        return self.combine(concatenate(pieces))


class ByStack(Holdings):
    """`kept_bytes` outlive the selection, and `leaked_bytes` the trace."""

    held_columns = ("pool", "stack_id", "size", "bytes")

    def summarise(self, rows: Columns) -> Columns:
        is_leaked = rows["free_ns"] == NEVER
        return self.combine(
            {name: rows[name] for name in ("pool", "stack_id", "bytes")}
            | {
                "count": counts_of(rows),
                "kept_bytes": rows["bytes"]
                * (is_leaked | (rows["free_ns"] > self.selection.end_ns)),
                "leaked_bytes": rows["bytes"] * is_leaked,
            }
        )

    def combine(self, summaries: Columns) -> Columns:
        return sums_by(("pool", "stack_id"), summaries)


class Listing(Holdings):
    """The first few in some order."""

    held_columns = ("pool", "stack_id", "size", "bytes", "address", "alloc_ns", "track_id")

    def __init__(
        self, lookups: Lookups, selection: Selection, wanted: Wanted, order: str, limit: int
    ) -> None:
        self._order, self._limit = order, limit
        super().__init__(lookups, selection, wanted)

    def summarise(self, rows: Columns) -> Columns:
        names = (*self.held_columns, "free_ns", "free_track_id", "free_stack_id")
        ones = np.ones(len(rows["size"]), np.int64)
        return self.combine({name: rows[name] for name in names} | {"matches": ones})

    def combine(self, summaries: Columns) -> Columns:
        sizes, times = summaries["size"], summaries["alloc_ns"]
        keys = {"size": -sizes, "oldest": times, "newest": -times}[self._order]
        rows = np.arange(len(keys))
        if len(keys) > self._limit:
            rows = np.flatnonzero(keys <= np.partition(keys, self._limit)[self._limit])
        rows = rows[np.lexsort((times[rows], keys[rows]))[: self._limit]]
        # The first row carries the count of those that are left out.
        listed = take(summaries, rows)
        listed["matches"][:1] += summaries["matches"].sum() - listed["matches"].sum()
        return listed

    def result(self) -> dict[str, Any]:
        rows = dict(self.summary())
        matches, pools = int(rows.pop("matches").sum()), rows["pool"]
        rows["pool"] = self.lookups.sites.get(pools & SITE_BITS, name="name")["name"]
        rows["address"] = np.array([*map(hex, rows["address"].view(np.uint64).tolist())], object)
        rows["free_ns"] = nullable(rows["free_ns"], rows["free_ns"] == NEVER)
        return {"allocations": as_rows(rows), "matches": matches, "estimated": self.is_estimate}
