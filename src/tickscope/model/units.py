"""Durations and sizes, as people type and read them."""

from __future__ import annotations

from tickscope.model.errors import OptionError

_DURATIONS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "min": 60 * 10**9,
    "h": 3600 * 10**9,
    "d": 86400 * 10**9,
}
_SIZES = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _parse(amount: object, units: dict[str, int]) -> int | None:
    if isinstance(amount, int) and not isinstance(amount, bool):
        return amount if 0 <= amount < 2**63 else None
    if not isinstance(amount, str) or len(amount) > 100:
        return None
    text = amount.strip().lower().replace("_", "")
    unit = text.lstrip("0123456789.")
    whole, _, fraction = text[: len(text) - len(unit)].partition(".")
    scale = units.get(unit.strip()) if unit else 1
    if scale is None or not (whole + fraction).isdigit() or (fraction and not unit):
        return None
    # Integer arithmetic keeps nanoseconds exact, 30 days in.
    scaled: int = int(whole + fraction) * scale // 10 ** len(fraction)
    return scaled if scaled < 2**63 else None


def parse_duration(amount: object, what: str) -> int:
    """Nanoseconds, from an int of them or from text such as `1.5ms`."""
    parsed = _parse(amount, _DURATIONS)
    if parsed is None:
        raise OptionError(f"{what} must be a time such as 500ns, 20us, 1.5ms or 2s, not {amount!r}")
    return parsed


def parse_size(amount: object, what: str) -> int:
    """Bytes, from an int of them or from text such as `500MB`."""
    parsed = _parse(amount, _SIZES)
    if parsed is None:
        raise OptionError(f"{what} must be a size such as 800kB, 500MB or 2GiB, not {amount!r}")
    return parsed


def _three_digits(value: float, steps: tuple[tuple[str, float], ...]) -> str:
    unit, scale = next((step for step in steps if abs(value) >= step[1] * 0.9995), steps[-1])
    scaled = value / scale
    decimals = 0 if scale == 1 or abs(scaled) >= 99.95 else 1 if abs(scaled) >= 9.995 else 2
    return f"{scaled:.{decimals}f} {unit}"


def format_duration(ns: float) -> str:
    units = ("d", "h", "min", "s", "ms", "us", "ns")
    return _three_digits(ns, tuple((unit, _DURATIONS[unit]) for unit in units))


def format_size(size: float) -> str:
    return _three_digits(size, (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1)))
