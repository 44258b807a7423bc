from typing import final

@final
class Sampler:
    def __new__(cls, period_ns: int, rest_factor: int, /) -> Sampler:
        """Rounds are at least `rest_factor` times their own cost apart."""

    def add(self, process_id: int, pid: int, layout: bytes, /) -> None: ...
    def remove(self, process_id: int, /) -> int: ...
    def take(self, starts_afresh: bool, /) -> tuple[bytes, bytes, bytes, bytes, int]:
        """New codes, new nodes, samples, waits for the GIL, and how many samples were torn.

        If it starts afresh, later codes and nodes are numbered from the beginning again.
        """

def read_memory(pid: int, address: int, length: int, /) -> bytes: ...
