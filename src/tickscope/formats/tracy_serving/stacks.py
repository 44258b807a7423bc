"""Call stacks, as invented addresses that the server then asks about."""

import struct

from tickscope.formats.stacks import FIRST_STACK_ID
from tickscope.formats.tracy_serving.names import UNKNOWN, Names
from tickscope.formats.tracy_serving.packing import Packer
from tickscope.model.tables import StackFrame
from tickscope.store.cache import Cache

# Some servers also ask about the addresses 0, 1, 2 and so on.
_FIRST_ADDRESS, _STEP = 1 << 32, 16
_DEEPEST = 1024
# A server numbers stacks in 24 bits. Python's get half, and those of Tracy's clients the rest.
_MOST_STACKS = 8_000_000
_CACHE_BYTES = 16 << 20


class Stacks:
    def __init__(self, names: Names, packer: Packer) -> None:
        self._names, self._packer = names, packer
        self._addresses: dict[StackFrame, int] = {}
        self._frames: dict[int, StackFrame] = {}  # by address
        self._symbols: dict[tuple[str, str | None], int] = {}  # the first address in each function
        self._payloads = Cache(_CACHE_BYTES)

    def staged(self, stack_id: int, mover: str | None = None) -> bytes:
        """Nothing if there is no stack. `mover` is the event that passes it to another slot."""
        if stack_id <= 0 or stack_id % FIRST_STACK_ID >= _MOST_STACKS:
            return b""
        # All that are unknown look alike, and must not stay so once their frames have come.
        key = stack_id if self._names.has("stack_frames", stack_id) else 0
        payload = self._payloads.get(key, lambda: self._payload(stack_id), len)
        return payload + self._packer.event(mover) if mover else payload

    def _payload(self, stack_id: int) -> bytes:
        addresses: list[int] = []
        while stack_id > 0 and len(addresses) < _DEEPEST:
            frame = self._names.row("stack_frames", stack_id)
            addresses.append(self._address(frame._replace(parent_id=0, address=None)))
            stack_id = frame.parent_id if frame.parent_id < stack_id else 0
        packed = struct.pack(f"<{len(addresses)}Q", *addresses)
        return self._packer.tailed("CallstackPayload", packed)

    def _address(self, frame: StackFrame) -> int:
        if frame not in self._addresses:
            address = self._addresses[frame] = _FIRST_ADDRESS + _STEP * len(self._addresses)
            self._frames[address] = frame
            self._symbols.setdefault((frame.function, frame.file), address)
        return self._addresses[frame]

    def describe_frame(self, address: int) -> bytes:
        packer, frame = self._packer, self._frames.get(address, StackFrame(function=UNKNOWN))
        symbol = self._symbols.get((frame.function, frame.file), 0)
        return (
            packer.staged(frame.image or "python")
            + packer.event("CallstackFrameSize", key=address, count=1)
            + packer.staged(frame.function)
            + packer.staged(frame.file or "", "str2")
            # With no size, the server does not ask for machine code.
            + packer.event("CallstackFrame", line=frame.line or 0, key=symbol, size=0)
        )

    def describe_symbol(self, address: int) -> bytes:
        packer, frame = self._packer, self._frames.get(address, StackFrame())
        symbol = packer.event("SymbolInformation", line=frame.line or 0, key=address)
        return packer.staged(frame.file or "") + symbol
