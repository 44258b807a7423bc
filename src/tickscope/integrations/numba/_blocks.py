"""Takes `with zone(...)` out of a copy of a function's bytecode, before Numba reads it.

Numba's own `with` allows no `as`, and few ways out of the block. So the block becomes plain code,
in which the zone is a value and each way out calls it.
"""

from __future__ import annotations

import dis
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CellType, CodeType, ModuleType
from typing import Any, NamedTuple

from tickscope.recorder import _native

# What enters a block, and what leaves the same on the stack with the zone as its own `__exit__`.
if sys.version_info >= (3, 14):
    _ENTRY = ["COPY", "LOAD_SPECIAL", "SWAP", "SWAP", "LOAD_SPECIAL", "CALL"]
    _PLAIN_ENTRY = [("PUSH_NULL", 0), ("COPY", 2)]
else:
    _ENTRY, _PLAIN_ENTRY = ["BEFORE_WITH"], [("COPY", 1)]


class _Guard(NamedTuple):
    """A row of the exception table."""

    start: int
    end: int
    target: int
    depth: int
    lasti: bool


class Plain(NamedTuple):
    code: CodeType
    lines: set[int | None]  # of its zones
    caught: dict[int, set[int | None]]  # by the offset of an `except`, the lines of zones it leaves


def _callee(function: Any, steps: list[dis.Instruction]) -> object:
    """Of the call that `steps` end with, if it is a global or a part of a module."""
    height, start = 0, len(steps)
    while start and height != 1:
        start -= 1
        height += dis.stack_effect(steps[start].opcode, steps[start].arg, jump=False)
    first, *rest = (each for each in steps[start:] if each.opname != "PUSH_NULL")
    if first.opname == "LOAD_GLOBAL":
        found = function.__globals__.get(first.argval)
    elif first.opname == "LOAD_DEREF" and first.argval in function.__code__.co_freevars:
        cell = function.__closure__[function.__code__.co_freevars.index(first.argval)]
        found = None if cell == CellType() else cell.cell_contents
    else:
        return None
    for step in rest:
        if not (isinstance(found, ModuleType) and step.opname in ("LOAD_ATTR", "LOAD_METHOD")):
            break
        found = vars(found).get(step.argval)
    return found


def _entries(function: Any, code: CodeType) -> Iterator[tuple[int, int, int | None]]:
    """Where each entry into a zone starts and ends, and its line."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    names = [each.opname for each in steps]
    for index, call in enumerate(steps):
        after = index + 1 + len(_ENTRY)
        is_entered = call.opname in ("CALL", "CALL_KW") and names[index + 1 : after] == _ENTRY
        if is_entered and _callee(function, steps[: index + 1]) is _native.zone:
            line = call.positions.lineno if call.positions else None
            yield steps[index + 1].offset, steps[after].offset, line


def keywords_of(code: CodeType, offset: int) -> tuple[str, ...]:
    """Of the call at `offset`, before Python 3.13."""
    names: tuple[str, ...] = ()
    for step in dis.get_instructions(code):
        if step.offset >= offset:
            break
        if step.opname in ("KW_NAMES", "CALL"):
            names = code.co_consts[step.arg or 0] if step.opname == "KW_NAMES" else ()
    return names


def _encode(guards: list[_Guard]) -> bytes:
    table = bytearray()
    for start, end, target, depth, lasti in guards:
        first = len(table)
        for number in (start // 2, (end - start) // 2, target // 2, depth << 1 | lasti):
            shifts = range((number.bit_length() - 1) // 6 * 6, 0, -6)
            table += bytes([*(64 | number >> shift & 63 for shift in shifts), number & 63])
        table[first] |= 128
    return bytes(table)


def without_blocks(function: Any, code: CodeType) -> Plain | None:
    """None if it has no zone."""
    entries = list(_entries(function, code)) if code.co_exceptiontable else []
    if not entries:
        return None
    guards = [_Guard(*each) for each in dis.Bytecode(code).exception_entries]  # type: ignore[attr-defined]

    def guard_at(offset: int) -> _Guard | None:
        return next((each for each in guards if each.start <= offset < each.end), None)

    instructions = bytearray(code.co_code)
    lines: dict[int, int | None] = {}  # of the zones, by their handlers
    plain = bytes(byte for name, argument in _PLAIN_ENTRY for byte in (dis.opmap[name], argument))
    for start, end, line in entries:
        filling = bytes([dis.opmap["NOP"], 0]) * ((end - start - len(plain)) // 2)
        instructions[start:end] = plain + filling
        # An exception goes to the block's handler, from there to its clean-up, and then outward.
        handler = guard_at(end)
        clean_up = handler and guard_at(handler.target)
        lines |= {each.target: line for each in (handler, clean_up) if each}

    kept: list[_Guard] = []
    caught: dict[int, set[int | None]] = defaultdict(set)
    for guard in guards:
        outer: _Guard | None = guard
        left = set()
        while outer and outer.target in lines:
            left.add(lines[outer.target])
            outer = guard_at(outer.target)
        if outer is None:
            continue
        caught[outer.target] |= left
        if kept and kept[-1].end == guard.start and kept[-1][2:] == outer[2:]:
            kept[-1] = kept[-1]._replace(end=guard.end)
        else:
            kept.append(outer._replace(start=guard.start, end=guard.end))
    code = code.replace(co_code=bytes(instructions), co_exceptiontable=_encode(kept))
    return Plain(code, set(lines.values()), caught)
