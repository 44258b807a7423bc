from collections.abc import Callable
from typing import final

@final
class Unwinder:
    def unwind(
        self, registers: bytes, stack: bytes, locate: Callable[[int], tuple[int, int, int] | None]
    ) -> tuple[bytes, bool, bytes]:
        """The addresses, innermost first, and whether they reach the bottom of the stack.

        Last come seven words for each frame: its stack pointer, and the registers that calls keep.
        `locate` is asked once about each address in code. It gives a file's descriptor, the offset
        of its .eh_frame_hdr, and the address counted from that section.
        """

def function_around(descriptor: int, offset: int, address: int) -> tuple[int, int] | None:
    """How far into its function the address is, and that function's size."""
