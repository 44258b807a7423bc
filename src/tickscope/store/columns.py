"""Columns of numbers and text, as parts of a frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tickscope.store import _kernels
from tickscope.store.framing import DamageError, Parts

Array = NDArray[Any]

_DELTAS = 0x80
MOST_ROWS, _MOST_RECORDS = 1 << 17, 1 << 22  # in a frame; a constant column takes no room there
_LONGEST_NS = 1 << 61  # so that sums and differences of times fit in 64 bits


@dataclass(frozen=True)
class Texts:
    """Strings kept as UTF-8, so that writing them creates no Python objects."""

    lengths: Array
    data: bytes

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        encoded = [string.encode(errors="backslashreplace") for string in strings]
        return cls(np.array([len(item) for item in encoded], np.int64), b"".join(encoded))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Array | slice) -> "Texts":
        lengths = self.lengths[rows].astype(np.int64)
        if not self.data:
            return Texts(lengths, b"")
        starts = (np.cumsum(self.lengths, dtype=np.int64) - self.lengths)[rows]
        total = int(lengths.sum())
        shifts = starts - (np.cumsum(lengths) - lengths)
        if total and (shifts == shifts[0]).all():
            return Texts(lengths, self.data[int(shifts[0]) : int(shifts[0]) + total])
        picks = np.repeat(shifts, lengths) + np.arange(total)
        return Texts(lengths, np.frombuffer(self.data, np.uint8)[picks].tobytes())

    def strings(self) -> list[str]:
        ends = np.cumsum(self.lengths).tolist()
        return [
            self.data[start:end].decode(errors="backslashreplace")
            for start, end in zip([0, *ends], ends, strict=False)
        ]


Columns = Mapping[str, Any]  # each an Array or Texts, all of one length


def columns_of_words(rows: bytes, names: tuple[str, ...]) -> Columns:
    """Of rows that C has written, with 64 bits for each name."""
    return dict(zip(names, np.frombuffer(rows, np.int64).reshape(-1, len(names)).T, strict=True))


def concatenate(batches: Sequence[Columns]) -> Columns:
    if len(batches) == 1:
        return batches[0]
    joined: dict[str, Array | Texts] = {}
    for name, first in batches[0].items():
        pieces = [batch[name] for batch in batches]
        if isinstance(first, Texts):
            lengths = np.concatenate([piece.lengths for piece in pieces])
            joined[name] = Texts(lengths, b"".join(piece.data for piece in pieces))
        else:
            joined[name] = np.concatenate(pieces)
    return joined


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def pick(records: Array, rows: Array) -> Array:
    """`records[rows]`, which NumPy would copy field by field."""
    picked: Array = records.view((np.void, records.itemsize))[rows].view(records.dtype)
    return picked


def widened(amounts: Array, count: int) -> Array:
    """With zeros up to `count` in the last axis. Unlike `np.pad`, it need not write them."""
    if amounts.shape[-1] == count:
        return amounts
    wider = np.zeros((*amounts.shape[:-1], count), amounts.dtype)
    wider[..., : amounts.shape[-1]] = amounts
    return wider


def each_distinct(keys: Array, id_of: Callable[[int], int]) -> Array:
    """An id for each key, with one call for all that are equal."""
    distinct, members = np.unique(keys, return_inverse=True)
    ids: Array = np.array([*map(id_of, distinct.tolist())], np.int64)[members]
    return ids


def _pack_numbers(values: Array) -> bytes:
    wide = np.float64 if values.dtype.kind == "f" else np.int64
    return _kernels.pack_numbers(values.astype(wide, copy=False))


def _unpack_numbers(data: bytes, rows: int) -> Array:
    has_deltas, width = divmod(data[0], _DELTAS) if data else (0, 9)
    start, count = 1 + 8 * has_deltas, rows - has_deltas
    if width > 8 or count < 0 or len(data) != start + width * count:
        raise DamageError("a column has the wrong length")
    if not (width or has_deltas):
        return np.zeros(rows, np.int64)
    octets = np.zeros((rows, 8), np.uint8)
    octets[has_deltas:, :width] = np.frombuffer(data[start:], np.uint8).reshape(width, count).T
    coded = octets.view("<u8").ravel()
    values: Array = (coded >> 1).view(np.int64) ^ -(coded & 1).view(np.int64)
    if not has_deltas:
        return values
    values[0] = int.from_bytes(data[1:start], "little", signed=True)
    return np.cumsum(values, out=values)


def pack_columns(columns: Columns) -> dict[str, bytes]:
    parts = {}
    for name, column in columns.items():
        if isinstance(column, Texts):
            parts[name], parts[name + ".utf8"] = _pack_numbers(column.lengths), column.data
        else:
            parts[name] = _pack_numbers(column)
    return parts


def column_kinds(description: str) -> dict[str, str]:
    """From `Stored.columns` to int, float or text by name."""
    return {
        name: kind or "int" for name, _, kind in (c.partition(":") for c in description.split())
    }


def unpack_columns(parts: Parts, kinds: Mapping[str, str], rows: int) -> Columns:
    """A column that an older writer did not have reads as zeros, or as empty text."""
    if not 0 <= rows <= MOST_ROWS:
        raise DamageError("a frame has too many rows")
    columns: dict[str, Array | Texts] = {}
    for name, kind in kinds.items():
        values = _unpack_numbers(parts.get(name, b"\0"), rows)
        if kind == "text":
            data = parts.get(name + ".utf8", b"")
            if rows and (values.min() < 0 or values.max() > len(data) or values.sum() != len(data)):
                raise DamageError("a text column has the wrong length")
            columns[name] = Texts(values, data)
        elif name.endswith("_ns"):
            columns[name] = values.clip(-_LONGEST_NS, _LONGEST_NS, out=values)
        else:
            columns[name] = values.view(np.float64) if kind == "float" else values
    return columns


def pack_records(prefix: str, records: Array) -> dict[str, bytes]:
    names = records.dtype.names if len(records) else ()
    parts = pack_columns({f"{prefix}.{name}": records[name] for name in names or ()})
    return {prefix: len(records).to_bytes(4, "little"), **parts}


def unpack_records(prefix: str, parts: Parts, layout: np.dtype[np.void]) -> Array:
    rows = int.from_bytes(parts.get(prefix, b""), "little")
    # Only a constant column takes no room, and no table of records is all alike.
    if rows > min(max(1, sum(map(len, parts.values()))), _MOST_RECORDS):
        raise DamageError("a table is longer than its frame")
    records = np.empty(rows, layout)
    for name in layout.names or ():
        values = _unpack_numbers(parts.get(f"{prefix}.{name}", b"\0"), rows)
        records[name] = values.view(np.float64) if layout[name].kind == "f" else values
    return records
