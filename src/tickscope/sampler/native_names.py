"""Turns the addresses of one process's stacks into frames."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from tickscope.model.tables import StackFrame
from tickscope.sampler.address_space import AddressSpace, Mapping
from tickscope.sampler.dwarf_helper import DwarfHelper
from tickscope.sampler.elf import Symbol
from tickscope.sampler.images import Image, signed
from tickscope.sampler.plumbing import EVALUATOR, is_platform, is_plumbing
from tickscope.sampler.symbol_rows import LONGEST_CODE, Loaded, SymbolRows

_MOST_CACHED = 100_000
_JIT = "[jit]"


class Runs(tuple[tuple[StackFrame, ...], ...]):
    """What lies between the evaluator's frames, outermost first. It is hashed only once."""

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


class _Named(NamedTuple):
    frames: tuple[StackFrame, ...] = ()
    is_evaluator: bool = False
    symbol: Symbol | None = None  # where the process has it
    read_code: Callable[[], bytes] = bytes


class NativeNames:
    def __init__(
        self, process_id: int, space: AddressSpace, dwarf: DwarfHelper, rows: SymbolRows
    ) -> None:
        self._process_id, self._space, self._dwarf, self._rows = process_id, space, dwarf, rows
        self._named: dict[int, _Named] = {}
        self._runs: dict[bytes, Runs] = {}
        self._distinct: dict[Runs, Runs] = {}
        self._stored: set[Symbol] = set()
        self._with_code: set[Symbol] = set()

    def forget_addresses(self) -> None:
        for cache in (self._named, self._runs, self._distinct):
            cache.clear()

    def forget_stacks(self) -> None:
        self._runs.clear()
        self._distinct.clear()

    def runs_of(self, addresses: bytes, *, may_wait: bool) -> Runs | None:
        """The addresses are innermost first. None while lines are being looked up."""
        if known := self._runs.get(addresses):
            return known
        if max(len(self._runs), len(self._named)) >= _MOST_CACHED:
            self.forget_addresses()
        # All are asked for, even if the first must wait.
        found = [self._name(each, may_wait) for each in memoryview(addresses).cast("Q")]
        if len(stack := list(filter(None, found))) < len(found):
            return None
        split: list[list[StackFrame]] = [[]]
        for named in reversed(stack):
            if named.is_evaluator:
                split.append([])
            split[-1] += named.frames
        if stack:
            self._store_code(stack[0])
        runs = Runs(map(tuple, split))
        self._runs[addresses] = runs = self._distinct.setdefault(runs, runs)
        return runs

    def innermost_evaluator(self, addresses: bytes) -> int | None:
        """Its place among addresses that `runs_of` has been given."""
        named = (self._named.get(each) for each in memoryview(addresses).cast("Q"))
        return next((n for n, each in enumerate(named) if each and each.is_evaluator), None)

    def _name(self, address: int, may_wait: bool) -> _Named | None:
        if named := self._named.get(address):
            return named
        mapping = self._space.mapping_at(address)
        if mapping and (found := self._space.image_at(mapping, address)):
            named = self._name_in_file(mapping, address, *found, may_wait)
        elif not (self._space.perf_map.read_on() and may_wait):
            named = self._name_generated(address)
        if named:
            self._named[address] = named
        return named

    def _name_in_file(
        self, mapping: Mapping, address: int, image: Image, own_address: int, may_wait: bool
    ) -> _Named | None:
        symbol, bias = image.symbol_at(own_address), address - own_address
        # In a stripped interpreter, plumbing cannot be told from the rest.
        if is_plumbing(symbol.name, image.path) or (
            image.is_interpreter and not image.is_named(symbol)
        ):
            return _Named(is_evaluator=symbol.name == EVALUATOR)
        # Its lines would cost every recording seconds of parsing, so they are left to `update -r`.
        descriptor = None if is_platform(image.path) else image.dwarf_descriptor
        places = [] if descriptor is None else self._dwarf.places(descriptor, own_address)
        if places is None and may_wait:
            return None
        frames = image.frames(symbol, places or [], address)
        self._rows.add_image(
            Loaded(image.path, *mapping[:2], bias, image.elf.build_id, bool(image.elf))
        )
        moved = symbol._replace(start=symbol.start + bias)
        self._store_symbol(moved, frames[0], places[0].first_line if places else None)
        read_code = partial(image.elf.code, symbol.start, symbol.size)
        return _Named(tuple(frames), False, moved, read_code)

    def _name_generated(self, address: int) -> _Named:
        known = self._space.generated.function_at(address)
        if (symbol := known.symbol if known else self._space.perf_map.symbol_at(address)) is None:
            return _Named((StackFrame(0, "<generated code>", None, None, _JIT, signed(address)),))
        file, line = (known.file, known.line) if known else (None, None)
        frame = StackFrame(0, symbol.name, file, line, _JIT, signed(address))
        if not symbol.name or is_plumbing(symbol.name, _JIT):
            return _Named()
        self._store_symbol(symbol, frame, line)
        read_code = partial(self._space.read_memory, symbol.start, symbol.size)
        return _Named((frame,), False, symbol, read_code)

    def _store_symbol(self, symbol: Symbol, frame: StackFrame, line: int | None) -> None:
        if symbol.size and symbol not in self._stored:
            self._stored.add(symbol)
            self._rows.add_symbol(self._process_id, symbol, frame, line or 0)

    def _store_code(self, innermost: _Named) -> None:
        symbol = innermost.symbol
        if symbol and 0 < symbol.size <= LONGEST_CODE and symbol not in self._with_code:
            self._with_code.add(symbol)
            self._rows.add_code(self._process_id, symbol.start, innermost.read_code())
