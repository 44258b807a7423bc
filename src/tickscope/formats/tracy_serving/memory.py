"""Allocations and frees, which the store keeps apart and a server needs in one order."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tickscope.formats.tracy_serving.names import Names
from tickscope.formats.tracy_serving.packing import Packer
from tickscope.formats.tracy_serving.stacks import Stacks
from tickscope.store.columns import Array, Columns

_MOST_WAITING = 1 << 18
_ROWS_AT_ONCE = 4096
_LARGEST_SIZE = 2**47 - 1
# A server keeps 56 bits of an address, with the sign, and ignores the free of address 0.
_ADDRESS_BITS, _FOR_ZERO = 56, 2**55 - 1


@dataclass(slots=True)
class _Pool:
    naming: bytes  # nothing for the default pool
    last_ns: int = 0
    live: dict[int, int] = field(default_factory=dict)  # allocation ids by address


class Memory:
    """A wrong free, or an allocation at a live address, would end the server's capture."""

    def __init__(self, names: Names, packer: Packer, stacks: Stacks) -> None:
        self._names, self._packer, self._stacks = names, packer, stacks
        self._pools: dict[tuple[int, int], _Pool] = {}  # by process and site
        self._has_default = False
        self._live: dict[int, tuple[_Pool, int]] = {}  # with the address, by allocation id
        self._early_frees: dict[int, tuple[int, int, int]] = {}
        self._waiting: list[Array] = []
        self._is_growing = False

    def allocations(self, rows: Columns) -> Iterator[bytes]:
        spare_bits = 64 - _ADDRESS_BITS
        addresses = rows["address"] << spare_bits >> spare_bits
        return self._hold(
            *(rows[name] for name in ("alloc_ns", "allocation_id")),
            0,
            *(rows[name] for name in ("track_id", "stack_id", "site_id")),
            np.where(addresses, addresses, _FOR_ZERO),
            np.clip(rows["size"], 0, _LARGEST_SIZE),
        )

    def frees(self, rows: Columns) -> Iterator[bytes]:
        return self._hold(
            rows["free_ns"], rows["allocation_id"], 1, rows["track_id"], rows["stack_id"], 0, 0, 0
        )

    def _hold(self, *columns: Array | int) -> Iterator[bytes]:
        self._waiting.append(np.stack(np.broadcast_arrays(*columns), axis=1))
        self._is_growing = True
        if sum(map(len, self._waiting)) > _MOST_WAITING:
            yield from self.release(keep=_MOST_WAITING // 2)

    def settle(self) -> Iterator[bytes]:
        """Once no more has come for a while, no save can be half read."""
        was_growing, self._is_growing = self._is_growing, False
        return iter(()) if was_growing else self.release()

    def release(self, keep: int = 0) -> Iterator[bytes]:
        if not self._waiting:
            return
        rows = np.concatenate(self._waiting)
        rows = rows[np.lexsort(rows.T[2::-1])]  # by time, then id, and a free after its allocation
        due, self._waiting = rows[: len(rows) - keep], [rows[-keep:].copy()] if keep else []
        for start in range(0, len(due), _ROWS_AT_ONCE):
            for row in due[start : start + _ROWS_AT_ONCE].tolist():
                time_ns, allocation_id, is_free, track_id, stack_id, *what = row
                if is_free:
                    yield self._free(allocation_id, time_ns, track_id, stack_id)
                else:
                    yield self._allocate(allocation_id, time_ns, track_id, stack_id, *what)

    def _allocate(
        self,
        allocation_id: int,
        time_ns: int,
        track_id: int,
        stack_id: int,
        site_id: int,
        address: int,
        size: int,
    ) -> bytes:
        if allocation_id in self._live:
            return b""
        pool, events = self._pool(self._names.row("tracks", track_id).process_id, site_id), b""
        if address in pool.live:
            events = self._free(pool.live[address], time_ns, track_id, 0)
        pool.live[address], self._live[allocation_id] = allocation_id, (pool, address)
        events += self._event("MemAlloc", pool, time_ns, track_id, stack_id, address, size)
        if allocation_id in self._early_frees:
            events += self._free(allocation_id, *self._early_frees.pop(allocation_id))
        return events

    def _free(self, allocation_id: int, time_ns: int, track_id: int, stack_id: int) -> bytes:
        if allocation_id not in self._live:
            if len(self._early_frees) >= _MOST_WAITING:
                self._early_frees.clear()
            self._early_frees[allocation_id] = (time_ns, track_id, stack_id)
            return b""
        pool, address = self._live.pop(allocation_id)
        del pool.live[address]
        return self._event("MemFree", pool, time_ns, track_id, stack_id, address, 0)

    def _event(
        self,
        name: str,
        pool: _Pool,
        time_ns: int,
        track_id: int,
        stack_id: int,
        address: int,
        size: int,
    ) -> bytes:
        pool.last_ns = max(pool.last_ns, time_ns)
        stack, thread = (
            self._stacks.staged(stack_id, "CallstackSerial"),
            self._names.thread(track_id),
        )
        name += "Callstack" * bool(stack) + "Named" * bool(pool.naming)
        event = self._packer.timed(name, pool.last_ns, thread=thread, address=address, size=size)
        return stack + pool.naming + event

    def _pool(self, process_id: int, site_id: int) -> _Pool:
        if (process_id, site_id) not in self._pools:
            name, naming = self._names.row("sites", site_id).name, b""
            if self._has_default or self._names.in_process(process_id, name) != "default":
                key = self._names.new_key("pools", process_id, name)
                naming = self._packer.event("MemNamePayload", key=key)
            self._has_default |= not naming
            self._pools[process_id, site_id] = _Pool(naming)
        return self._pools[process_id, site_id]
