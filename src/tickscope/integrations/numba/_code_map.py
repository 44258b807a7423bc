"""Tells the sampler where each compiled function lies, and how to find its caller."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from numba.core import codegen, itanium_mangler

from tickscope.integrations.numba._object_code import functions_in
from tickscope.recorder import _native, session

_WRAPPERS = ("_ZN7cpython", "cfunc.")  # which only carry a call
_LENGTH = re.compile(r"\d+")


class _Code(NamedTuple):
    start: int
    size: int
    name: str  # none if samples should leave it out
    file: str | None
    line: int | None
    unwinding: str  # its CIE and FDE, in hexadecimal


# Both are kept without a recording too, for one that starts later. Numba never unloads code.
_compiled: list[_Code] = []
_sources: dict[tuple[str, ...], tuple[str, str, int]] = {}  # by the parts of a symbol


def _parts(symbol: str) -> tuple[str, ...]:
    """The dotted name in a symbol, which is mangled as in C++."""
    parts, position = [], len("_ZN")
    while symbol.startswith("_ZN") and (length := _LENGTH.match(symbol, position)):
        position = length.end() + int(length[0])
        parts.append(symbol[length.end() : position])
    return tuple(parts)


def note_function(function: Any) -> None:
    name, code = function.__qualname__, function.__code__
    symbol = "_Z" + itanium_mangler.mangle_identifier(f"{function.__module__}.{name}")
    _sources[_parts(symbol)] = (name, code.co_filename, code.co_firstlineno)


def _source(symbol: str) -> tuple[str, str | None, int | None]:
    if symbol.startswith(_WRAPPERS):
        return "", None, None
    parts = _parts(symbol)
    name = ".".join(parts).replace("_3clocals_3e.", "").replace("_3cdynamic_3e.", "")
    return _sources.get(parts, (name or symbol, None, None))


def _announce(codes: list[_Code]) -> None:
    if (
        session.current is not None
        and session.current.wants("numba")
        and session.current.options["sample_hz"]
    ):
        for code in codes:
            _native.write_fact("code", *code)


def announce_all() -> None:
    _announce(_compiled[:])


def _add(image: bytes, engine: Any) -> None:
    functions = functions_in(image)
    # A function that several images have is looked up as the first one's.
    anchors = {each.section: each for each in functions if each.is_unique}
    bases = {
        section: engine.get_function_address(anchor.symbol) - anchor.offset
        for section, anchor in anchors.items()
    }
    codes = [
        _Code(
            bases[each.section] + each.offset,
            each.size,
            *_source(each.symbol),
            each.unwinding.hex(),
        )
        for each in functions
        if bases.get(each.section, 0) > 0
    ]
    _compiled.extend(codes)
    _announce(codes)


def install() -> None:
    finalize = codegen.JITCodeLibrary._finalize_specific

    def finalize_and_note(library: Any) -> None:
        cached = getattr(library, "_compiled_object", None)  # which loading takes away
        finalize(library)
        if image := cached or getattr(library, "_compiled_object", None):
            _native.quietly(_add, image, library._codegen._engine)

    codegen.JITCodeLibrary._finalize_specific = finalize_and_note
    session.on_fork.append(announce_all)
