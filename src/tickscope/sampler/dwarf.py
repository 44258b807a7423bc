"""Source lines and inlined functions from DWARF, by pyelftools."""

import bisect
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

_NAMES = ("DW_AT_linkage_name", "DW_AT_MIPS_linkage_name", "DW_AT_name")
_ORIGINS = ("DW_AT_abstract_origin", "DW_AT_specification")
_FUNCTION, _INLINED = "DW_TAG_subprogram", "DW_TAG_inlined_subroutine"
_MOST_ORIGINS = 8


class Place(NamedTuple):
    function: str | None  # still mangled
    file: str | None
    line: int | None
    first_line: int | None = None  # of the function


def _value(entry: Any, name: str, default: Any = None) -> Any:
    return entry.attributes[name].value if name in entry.attributes else default


def _text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def _inherited(entry: Any, *names: str) -> Any:
    """The first of these attributes that it has, or that what it is an instance of has."""
    chain = [entry]
    while len(chain) < _MOST_ORIGINS and (
        origin := next(filter(chain[-1].attributes.__contains__, _ORIGINS), None)
    ):
        chain.append(chain[-1].get_DIE_from_attribute(origin))
    return next(filter(None, (_value(each, name) for name in names for each in chain)), None)


def _outer_entries(parent: Any) -> Iterator[Any]:
    for entry in parent.iter_children():
        yield from _outer_entries(entry) if entry.tag == "DW_TAG_namespace" else [entry]


class _Unit:
    """One compiled file."""

    def __init__(self, unit: Any) -> None:
        self._unit, self.top = unit, unit.get_top_DIE()
        self._extents: dict[int, list[range]] = {}

    def covers(self, entry: Any, address: int) -> bool:
        if entry.offset not in self._extents:
            self._extents[entry.offset] = list(self._ranges(entry))
        return any(address in each for each in self._extents[entry.offset])

    def _ranges(self, entry: Any) -> Iterator[range]:
        if (offset := _value(entry, "DW_AT_ranges")) is not None:
            base, lists = _value(self.top, "DW_AT_low_pc", 0), self._unit.dwarfinfo.range_lists()
            for each in lists.get_range_list_at_offset(offset, self._unit):
                if hasattr(each, "base_address"):
                    base = each.base_address
                else:
                    shift = 0 if each.is_absolute else base
                    yield range(shift + each.begin_offset, shift + each.end_offset)
        elif (high := entry.attributes.get("DW_AT_high_pc")) and (
            low := _value(entry, "DW_AT_low_pc")
        ):
            yield range(low, high.value + (0 if high.form.startswith("DW_FORM_addr") else low))

    @cached_property
    def _outer_functions(self) -> list[Any]:
        return [each for each in _outer_entries(self.top) if each.tag == _FUNCTION]

    @cached_property
    def _all_functions(self) -> list[Any]:
        return [each for each in self._unit.iter_DIEs() if each.tag == _FUNCTION]

    def _functions_at(self, address: int) -> Iterator[Any]:
        """Outermost first. Only for a lambda or the like must the whole unit be parsed."""

        def first(entries: Any) -> Any:
            return next((each for each in entries if self.covers(each, address)), None)

        entry = first(self._outer_functions) or first(self._all_functions)
        while entry:
            if entry.tag in (_FUNCTION, _INLINED):
                yield entry
            entry = first(entry.iter_children())

    @cached_property
    def _program(self) -> Any:
        return self._unit.dwarfinfo.line_program_for_CU(self._unit)

    @cached_property
    def _lines(self) -> list[tuple[int, int, int]]:
        """Address, file and line. Line 0 is none."""
        rows: dict[int, tuple[int, int, int]] = {}
        for state in filter(None, (each.state for each in self._program.get_entries())):
            if state.end_sequence:
                rows.setdefault(state.address, (state.address, 0, 0))
            else:
                rows[state.address] = (state.address, state.file, state.line)
        return sorted(rows.values())

    def _file(self, number: int) -> str:
        header, here = self._program.header, _value(self.top, "DW_AT_comp_dir", b"")
        is_old = header["version"] < 5  # those count from 1
        entry = header["file_entry"][number - is_old]
        folder = [*[here] * is_old, *header["include_directory"]][entry.dir_index]
        return _text(os.path.normpath(os.path.join(here, folder, entry.name)))

    def places(self, address: int) -> list[Place]:
        functions = list(self._functions_at(address))
        index = bisect.bisect_left(self._lines, (address + 1,))
        # Each function is at the call of the next, and the last is where the line table says.
        lines = [
            (_value(each, "DW_AT_call_file", 0), _value(each, "DW_AT_call_line"))
            for each in functions[1:]
        ] + [self._lines[index - 1][1:] if index else (0, 0)]
        if not functions:  # as in assembly
            return [Place(None, self._file(file), line) for file, line in lines if line]
        return [
            Place(
                _text(_inherited(function, *_NAMES) or b"") or None,
                self._file(file) if line else None,
                line or None,
                _inherited(function, "DW_AT_decl_line"),
            )
            for function, (file, line) in zip(functions, lines, strict=True)
        ]


class Dwarf:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._units: dict[int, _Unit] = {}

    @cached_property
    def _info(self) -> tuple[Any, Any]:
        from elftools.elf.elffile import ELFFile

        info = ELFFile(self._file).get_dwarf_info(relocate_dwarf_sections=False)
        return info, info.get_aranges()

    def _unit_at(self, offset: int) -> _Unit:
        if offset not in self._units:
            self._units[offset] = _Unit(self._info[0].get_CU_at(offset))
        return self._units[offset]

    def places(self, address: int) -> list[Place]:
        """Outermost first, and none where the file does not say or is damaged."""
        try:
            info, index = self._info
            if index and index.entries and (offset := index.cu_offset_at_addr(address)) is not None:
                return self._unit_at(offset).places(address)
            for unit in (self._unit_at(each.cu_offset) for each in info.iter_CUs()):
                if unit.covers(unit.top, address):
                    return unit.places(address)
        except Exception:  # pyelftools raises all kinds at a damaged file
            pass
        return []
