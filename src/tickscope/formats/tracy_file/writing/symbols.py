"""Symbols and their machine code. Stock sums up samples by symbol, so every frame needs one."""

from bisect import bisect

from tickscope.formats.tracy_file.unresolved import offsets_of
from tickscope.formats.tracy_file.writing.draft import Draft, listed, pack, sized, u24
from tickscope.formats.tracy_file.writing.locations import line_of
from tickscope.formats.tracy_file.writing.origin import Origin
from tickscope.model.tables import STORED, StackFrame

_FIRST_MADE_UP = 1 << 56  # where no system puts code
_LARGEST = 2**24 - 1
_TAKEN = "symbols at addresses that another process uses"


class Symbols:
    def __init__(self, origin: Origin) -> None:
        self._origin, self._entries = origin, dict[int, bytes]()
        self._owners: dict[int, int] = {}  # processes by address
        self._by_name: dict[tuple[str, str], int] = {}
        self._extents: list[tuple[int, int, str]] = []
        self._inlined, self._offsets = 0, offsets_of(origin.reader)
        self._has_samples = bool(origin.reader.frames(STORED["samples"].tag))
        for batch in origin.rows("symbols"):
            numbers = ("process_id", "address", "size", "line", "inlined")
            texts = (batch[name].strings() for name in ("name", "file", "image"))
            for process_id, address, size, line, is_inlined, *words in zip(
                *(batch[name].tolist() for name in numbers), *texts, strict=True
            ):
                if self._owners.setdefault(address, process_id) != process_id:
                    origin.lose(_TAKEN, 1)
                elif address not in self._entries:
                    self._add(address, size, line, bool(is_inlined), *words)
        self._extents.sort()

    def _add(
        self, address: int, size: int, line: int, is_inlined: bool, name: str, file: str, image: str
    ) -> None:
        size = min(max(size, 0), _LARGEST)
        title, path, binary = (u24(self._origin.pool.name(each)) for each in (name, file, image))
        place = path + pack("I", line_of(line))  # also stands in for the place of the call
        self._entries[address] = b"".join(
            [pack("q", address), title, place, binary, place, bytes([is_inlined]), u24(size)]
        )
        self._by_name.setdefault((name, image or file), address)
        self._inlined += is_inlined
        if size and not is_inlined:
            self._extents.append((address, address + size, name))

    def address_for(self, frame: StackFrame) -> int:
        if offset := self._offsets.get((frame.image or "", frame.address or 0)):
            return offset  # by which it can be resolved later
        if frame.address is not None and (after := bisect(self._extents, (frame.address + 1,))):
            start, end, name = self._extents[after - 1]
            if frame.address < end and name == frame.function:
                return start
        key = (frame.function, frame.image or frame.file or "")
        if key not in self._by_name and self._has_samples:
            address = _FIRST_MADE_UP + len(self._entries)
            while address in self._entries:
                address += 1
            words = (frame.function, frame.file or "", frame.image or "")
            self._add(address, 0, frame.line or 0, False, *words)
        return self._by_name.get(key, 0)

    def draft(self) -> Draft:
        """Once all frames are known."""
        draft, with_code = Draft(), set()
        draft.put("QQ", len(self._entries) - self._inlined, self._inlined + 1)
        draft.write(listed(self._entries.values()))
        with draft.counting() as count:
            for batch in self._origin.rows("machine_code"):
                end = 0
                columns = (batch["process_id"], batch["address"], batch["code"].lengths)
                for process_id, address, length in zip(*(c.tolist() for c in columns), strict=True):
                    end += length
                    if self._owners.setdefault(address, process_id) != process_id:
                        self._origin.lose("machine code of " + _TAKEN, 1)
                    elif address not in with_code:
                        with_code.add(address)
                        code = batch["code"].data[end - length : end]
                        draft.write(pack("q", address) + sized(code, "I"))
            count(len(with_code))
        return draft
