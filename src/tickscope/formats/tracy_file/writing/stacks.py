"""Call stacks, and the frames that they consist of."""

from collections.abc import Iterator

from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.system import SERIAL_FRAME
from tickscope.formats.tracy_file.writing.draft import Draft, listed, pack, u24
from tickscope.formats.tracy_file.writing.locations import line_of
from tickscope.formats.tracy_file.writing.numbering import Numbering
from tickscope.formats.tracy_file.writing.origin import Origin
from tickscope.formats.tracy_file.writing.symbols import Symbols
from tickscope.model.tables import StackFrame

_MOST_STACKS, _DEEPEST, _MOST_INLINED = 2**24 - 1, 2**16 - 1, 255

Call = tuple[StackFrame, ...]  # a function, after those that were inlined at that address


class Stacks:
    def __init__(self, origin: Origin) -> None:
        self._origin, self.symbols = origin, Symbols(origin)
        self._stacks, self._count = Draft(), 0
        self._frames, self._resolved = Draft(), 0
        self._frame_ids: dict[Call, int] = {}
        self._symbols_at: dict[int, int] = {}
        self.numbers = Numbering(self._assign)

    def _calls(self, stack_id: int) -> Iterator[Call]:
        """Innermost first. A frame that comes again at one address is recursion."""
        frames, call = self._origin.definitions["stack_frames"], list[StackFrame]()
        while (row := frames.get(stack_id)) is not None:
            frame = StackFrame(0, *row[1:])
            if call and (
                frame.address is None
                or frame.address != call[0].address
                or frame == call[0]
                or len(call) == _MOST_INLINED
            ):
                yield tuple(call)
                call = []
            call.append(frame)
            stack_id = row.parent_id if row.parent_id < stack_id else 0
        if call:
            yield tuple(call)

    def _assign(self, stack_id: int) -> int:
        if not (calls := list(self._calls(stack_id))):
            return 0
        if self._count >= _MOST_STACKS:
            self._origin.lose("call stacks beyond the most that it takes", 1)
            return 0
        if len(calls) > _DEEPEST:
            self._origin.lose(f"frames of call stacks beyond {_DEEPEST:,}", len(calls) - _DEEPEST)
        frame_ids = [self._frame_ids.get(each) or self._add(each) for each in calls[:_DEEPEST]]
        self._stacks.put(f"H{len(frame_ids)}Q", len(frame_ids), *frame_ids)
        self._count += 1
        return self._count

    def _add(self, call: Call) -> int:
        """An address is the id, unless another process has other code there."""
        address, pool = call[0].address, self._origin.pool
        frame_id = SERIAL_FRAME | len(self._frame_ids)
        symbols = [] if _is_bare(call) else list(map(self.symbols.address_for, call))
        if address and abs(address) < 2**60 and address not in self._symbols_at:
            frame_id, self._symbols_at[address] = address % 2**62, symbols[0] if symbols else 0
        elif not symbols:
            symbols = [0]
        self._frame_ids[call] = frame_id
        if symbols:
            image = call[-1].image
            self._frames.put("QB3s", frame_id, len(call), u24(pool.name(image) if image else 0))
            for frame, symbol in zip(call, symbols, strict=True):
                function, file = (u24(pool.name(each or "")) for each in frame[1:3])
                self._frames.put("3s3sIq", function, file, line_of(frame.line), symbol)
            self._resolved += 1
        return frame_id

    def write(self, write: Write) -> None:
        for count, draft in ((self._count, self._stacks), (self._resolved, self._frames)):
            write(pack("Q", count))
            draft.copy_to(write)

    def symbols_at_addresses(self) -> bytes:
        return listed(pack("qq", *pair) for pair in self._symbols_at.items() if pair[1])


def _is_bare(call: Call) -> bool:
    """Whether nothing is known but the address."""
    address = call[0].address or 0
    return call == (StackFrame(0, f"{address % 2**64:#x}", address=address),)
