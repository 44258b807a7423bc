"""Call stacks, and the symbols and machine code at their addresses."""

import contextlib
import struct
from array import array
from dataclasses import dataclass
from itertools import chain, islice

from tickscope.formats.stacks import DEEPEST
from tickscope.formats.tracy_wire.dispatch import handles
from tickscope.formats.tracy_wire.peer import Handler, Peer
from tickscope.formats.tracy_wire.protocols import SENDS_CODE, SPLITS_SAMPLES, decode
from tickscope.model.tables import StackFrame

_LONGEST_CODE = 131_072


@dataclass
class _Unresolved:
    stack_id: int
    named: list[StackFrame]
    addresses: "array[int]"
    missing: int = 0


def _named_frames(payload: bytes) -> list[StackFrame]:
    """Those of a scripting language, which have no addresses."""
    frames, place = [], 1
    with contextlib.suppress(struct.error):
        for _ in range(payload[0] if payload else 0):
            (line,), texts, place = struct.unpack_from("<I", payload, place), [], place + 4
            for _ in "nf":
                (length,), place = struct.unpack_from("<H", payload, place), place + 2
                texts.append(decode(payload[place : (place := place + length)]))
            frames.append(StackFrame(0, texts[0], texts[1], line or None))
    return frames


class Symbols(Handler):
    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self._frames: dict[int, list[StackFrame]] = {}  # by address, inlined ones first
        self._waiting: dict[int, list[_Unresolved]] = {}
        self._coming: tuple[int, int, str, list[StackFrame]] | None = None
        # The size, whether it is inlined, the name and the image; None once it is written.
        self._symbols: dict[int, tuple[int, bool, str, str] | None] = {}
        self._payloads: dict[int, bytes] = {}
        self._joined: dict[tuple[int, int], int] = {}

    def on_stack(self, addresses: bytes, named_frames: bytes) -> int:
        stack_id, whole = next(self._peer.destination.stack_ids), len(addresses) // 8 * 8
        stack = _Unresolved(stack_id, _named_frames(named_frames), array("q", addresses[:whole]))
        if self._peer.link.welcome.flags & SPLITS_SAMPLES:
            self._payloads[stack_id] = addresses[:whole]
        for address in {each for each in stack.addresses if each not in self._frames}:
            self.resolve(address)
            self._waiting[address].append(stack)
            stack.missing += 1
        if not stack.missing:
            self._define(stack)
        return stack_id

    def resolve(self, address: int) -> None:
        if address not in self._waiting and address not in self._frames:
            self._waiting[address] = []
            self._questions.ask("stack_frame", address)

    def joined(self, inner_id: int, outer_id: int) -> int:
        if (key := (inner_id, outer_id)) not in self._joined:
            addresses = b"".join(self._payloads.get(each, b"") for each in key)
            self._joined[key] = self.on_stack(addresses[: 8 * (DEEPEST + 1)], b"")
        return self._joined[key]

    def _define(self, stack: _Unresolved) -> None:
        frames = chain(stack.named, *map(self._frames.__getitem__, stack.addresses))
        self._peer.destination.stacks.define(stack.stack_id, list(islice(frames, DEEPEST + 1)))

    def _settle(self, address: int, frames: list[StackFrame]) -> None:
        self._frames[address] = frames or [StackFrame(0, f"{address % 2**64:#x}", address=address)]
        for stack in self._waiting.pop(address, ()):
            stack.missing -= 1
            if not stack.missing:
                self._define(stack)

    @handles()
    def frames_follow(self, key: int, count: int, text: bytes) -> None:
        self._coming = (key, count, decode(text), [])
        if not count:
            self._questions.count_answer()

    @handles()
    def stack_frame(self, line: int, key: int, size: int, text: bytes) -> None:
        if self._coming is None:
            return
        address, count, image, frames = self._coming
        function, file = map(decode, text.rpartition(b"\0")[::2])
        frames.append(StackFrame(0, function, file, line or None, image, address))
        is_inlined = len(frames) < count
        self._peer.locations.want_source(file)
        if key and key not in self._symbols:
            self._symbols[key] = (size, is_inlined, function, image)
            self._questions.ask("symbol", key)
            if self._peer.link.welcome.flags & SENDS_CODE and 0 < size <= _LONGEST_CODE:
                self._questions.ask("machine_code", key, size)
        if not is_inlined:
            self._coming = None
            self._questions.count_answer()
            self._settle(address, frames)

    @handles()
    def symbol(self, line: int, key: int, text: bytes) -> None:
        self._questions.count_answer()
        self._write_symbol(key, line, decode(text))

    def _write_symbol(self, address: int, line: int, file: str) -> None:
        if known := self._symbols.get(address):
            self._symbols[address], (size, is_inlined, name, image) = None, known
            row = (address, size, line, is_inlined, name, file, image)
            self._sink.row("symbols", self._peer.process_id, *row)

    @handles()
    def machine_code(self, key: int, text: bytes) -> None:
        self._questions.count_answer()
        self._sink.row("machine_code", self._peer.process_id, key, text)

    def finish(self, end_ns: int) -> None:
        for address in list(self._waiting):
            self._settle(address, [])
        for address in self._symbols:
            self._write_symbol(address, 0, "")
