"""Pairs each free with its allocation, for sources that give only addresses."""

from collections.abc import Iterator

from tickscope.formats.sink import Sink


class Heap:
    """The live allocations of one process. A pool's events must come in time order."""

    def __init__(self, sink: Sink, allocation_ids: Iterator[int]) -> None:
        self._sink, self._ids = sink, allocation_ids
        self._pools: dict[int, dict[int, int]] = {}  # allocation ids by site id and address

    def allocate(
        self, site_id: int, address: int, size: int, time_ns: int, track_id: int, stack_id: int
    ) -> None:
        live = self._pools.setdefault(site_id, {})
        if address in live:
            self._sink.writer.report("double_allocations")
            self._sink.row("frees", live[address], time_ns, track_id, 0)
        live[address] = allocation_id = next(self._ids)
        self._sink.row(
            "allocations", allocation_id, site_id, track_id, address, size, time_ns, stack_id, 0
        )

    def free(self, site_id: int, address: int, time_ns: int, track_id: int, stack_id: int) -> None:
        if (allocation_id := self._pools.get(site_id, {}).pop(address, None)) is not None:
            self._sink.row("frees", allocation_id, time_ns, track_id, stack_id)
        elif address:  # freeing a null pointer is no mistake
            self._sink.writer.report("unmatched_frees")

    def discard(self, site_id: int, time_ns: int, track_id: int, stack_id: int) -> None:
        for allocation_id in self._pools.pop(site_id, {}).values():
            self._sink.row("frees", allocation_id, time_ns, track_id, stack_id)
