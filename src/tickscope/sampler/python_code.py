"""Names and line numbers, from copies of another process's objects."""

from array import array
from collections.abc import Iterator

from tickscope.sampler.python_layout import Layout

_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_ONE_LINE_KINDS, _NO_COLUMNS, _LONG_FORM = range(10, 13), 13, 14


def _number(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "little")


def _text(data: bytes, layout: Layout) -> str:
    state = _number(data, layout.text_state, 4) >> layout.text_kind_bit
    width, is_compact, is_ascii = state & 7, state >> 3 & 1, state >> 4 & 1
    if width not in _ENCODINGS or not is_compact:
        return "<unknown>"
    start, length = (
        layout.ascii_data if is_ascii else layout.wide_data,
        _number(data, layout.object_size, 8),
    )
    return data[start : start + length * width].decode(_ENCODINGS[width], "backslashreplace")


def _signed_number(octets: Iterator[int]) -> int:
    value = 0
    for shift, octet in zip(range(0, 36, 6), octets, strict=False):
        value |= (octet & 63) << shift
        if not octet & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1


def _lines(table: bytes, line: int) -> "array[int]":
    """One for each instruction, as InternalDocs/code_objects.md describes the table.

    An instruction that has none gets that of the one before.
    """
    lines, octets = array("q"), iter(table)
    for octet in octets:
        if octet & 128:  # only the first byte of an entry has this
            kind = octet >> 3 & 15
            if kind in _ONE_LINE_KINDS:
                line += kind - _ONE_LINE_KINDS[0]
            elif kind in (_NO_COLUMNS, _LONG_FORM):
                line += _signed_number(octets)
            lines.extend([line] * ((octet & 7) + 1))
    return lines


class Code:
    def __init__(
        self, layout: Layout, first_line: int, name: bytes, file: bytes, table: bytes
    ) -> None:
        self.function, self.file, self._first_line = (
            _text(name, layout),
            _text(file, layout),
            first_line,
        )
        self._table = table[layout.bytes_data :][: _number(table, layout.object_size, 8)]
        self._lines: array[int] | None = None

    @property
    def is_trampoline(self) -> bool:
        """The interpreter's own frame around a call of `__init__`."""
        return self.file == self.function == "__init__"

    def line_at(self, instruction: int) -> int:
        if self._lines is None:
            self._lines, self._table = _lines(self._table, self._first_line), b""
        line = self._lines[instruction] if instruction < len(self._lines) else 0
        return line if line > 0 else self._first_line
