"""The values of events, which writers give in many forms."""

import json
import struct
from decimal import Decimal, InvalidOperation
from typing import Any

from tickscope.model.tables import VALUE_TYPES

LONGEST_TEXT = 256 * 1024
_LATEST_US = 2**62 // 1000
_encode = json.JSONEncoder(default=float, ensure_ascii=False).encode
_NONE, _BOOL, _INT, _FLOAT, _STR = map(VALUE_TYPES.index, ("none", "bool", "int", "float", "str"))

# An attribute's key, and its stored type, bits and text.
Attribute = tuple[str, int, int, str]


def number(value: Any) -> int | Decimal | None:
    if type(value) is int:
        return value
    try:
        exact = Decimal(value) if type(value) in (str, Decimal, float) else None
    except InvalidOperation:
        return None
    return None if exact is None or exact.is_snan() else exact


def nanoseconds(microseconds: Any) -> int | None:
    exact = number(microseconds)
    if exact is None or (isinstance(exact, Decimal) and not exact.is_finite()):
        return None
    return round(exact * 1000) if -_LATEST_US < exact < _LATEST_US else None


def text(value: Any) -> str:
    """Lone surrogates, which JSON allows, become escapes."""
    if not isinstance(value, str):
        value = _encode(value)
    return str(value if value.isascii() else value.encode(errors="backslashreplace").decode())


def identity(value: Any) -> str:
    """1, 1.0 and "1" name the same thread, stack or flow."""
    if (
        type(value) is Decimal
        and value.is_finite()
        and value.adjusted() < 30
        and value == int(value)
    ):
        value = int(value)
    return str(value) if type(value) is int else text(value)


def attribute(key: str, value: Any) -> Attribute:
    if value is None:
        return key, _NONE, 0, ""
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return key, _INT if type(value) is int else _BOOL, int(value), ""
    if isinstance(value, Decimal | float):
        return key, _FLOAT, struct.unpack("q", struct.pack("d", value))[0], ""
    return key, _STR, 0, text(value)


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
