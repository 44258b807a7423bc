"""The values of events, which writers give in many forms."""

import json
import struct
from decimal import Decimal, InvalidOperation
from typing import Any

from tickscope.store.writer import TraceWriter

LONGEST_TEXT = 256 * 1024
_LATEST_US = 2**62 // 1000
_DECIMAL_LIMITS, _THOUSAND = (Decimal(-_LATEST_US), Decimal(_LATEST_US)), Decimal(1000)
_encode = json.JSONEncoder(default=float, ensure_ascii=False, check_circular=False).encode
_as_bytes, _from_bytes = struct.Struct("d").pack, struct.Struct("q").unpack


def number(value: Any) -> int | Decimal | None:
    if type(value) is int:
        return value
    try:
        exact = Decimal(value) if type(value) in (str, Decimal, float) else None
    except InvalidOperation:
        return None
    return None if exact is None or exact.is_snan() else exact


def nanoseconds(microseconds: Any) -> int | None:
    if type(microseconds) is Decimal:  # JSON's own numbers, which are finite
        earliest, latest = _DECIMAL_LIMITS
        return round(microseconds * _THOUSAND) if earliest < microseconds < latest else None
    if type(microseconds) is int:
        return microseconds * 1000 if -_LATEST_US < microseconds < _LATEST_US else None
    exact = number(microseconds)
    return nanoseconds(exact) if isinstance(exact, Decimal) and exact.is_finite() else None


def bits(value: Decimal | float) -> int:
    """Of the nearest double."""
    stored: int = _from_bytes(_as_bytes(value))[0]
    return stored


def text(value: Any) -> str:
    """Lone surrogates, which JSON allows, become escapes."""
    string = value if type(value) is str else _encode(value)
    return string if string.isascii() else string.encode(errors="backslashreplace").decode()


def name(value: Any) -> str:
    return "" if value is None else text(value)


def cut(string: str, writer: TraceWriter, longest: int = LONGEST_TEXT) -> str:
    if len(string) > longest:
        writer.report("cut_texts", 1, f"texts were cut to {longest:,} characters")
    return string[:longest]


def identity(value: Any) -> str:
    """1, 1.0 and "1" name the same thread, stack or flow."""
    if value is None:
        return "null"
    if (
        type(value) is Decimal
        and value.is_finite()
        and value.adjusted() < 30
        and value == int(value)
    ):
        value = int(value)
    return str(value) if type(value) is int else text(value)


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
