"""The values of events, which writers give in many forms.

A number with a point or an exponent comes as the `bytes` that spell it, since a double cannot hold
nanoseconds since 1970, and a `Decimal` is slow to make.
"""

import json
from decimal import Decimal, InvalidOperation
from typing import Any

from tickscope.model.tables import LONGEST_TEXT
from tickscope.store.writer import TraceWriter

_LATEST_US = 2**62 // 1000
_LATEST_NS = _LATEST_US * 1000
_SCALES = (1000, 100, 10, 1)  # by the number of decimals
_encode = json.JSONEncoder(default=float, ensure_ascii=False, check_circular=False).encode


def number(value: Any) -> int | Decimal | None:
    if type(value) is int:
        return value
    given = value.decode() if type(value) is bytes else value
    try:
        exact = Decimal(given) if type(given) in (str, float) else None
    except InvalidOperation:
        return None
    return None if exact is None or exact.is_snan() else exact


def nanoseconds(microseconds: Any) -> int | None:
    if type(microseconds) is bytes:
        whole, _, decimals = microseconds.partition(b".")
        if len(decimals) < 4 and decimals.isdigit() and len(whole) < 20:
            ns = int(whole + decimals) * _SCALES[len(decimals)]
            return ns if -_LATEST_NS < ns < _LATEST_NS else None
    exact = microseconds if type(microseconds) is int else number(microseconds)
    if exact is None or (type(exact) is Decimal and not exact.is_finite()):
        return None
    return round(exact * 1000) if -_LATEST_US < exact < _LATEST_US else None


def truth(value: Any) -> Any:
    """The value, or None if it is empty, false or zero."""
    return value if (number(value) if type(value) is bytes else value) else None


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
    exact = number(value) if type(value) is bytes else None
    if type(exact) is Decimal and exact.adjusted() < 30 and exact == int(exact):
        value = int(exact)
    return str(value) if type(value) is int else text(value)


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
