"""The numbers by which Tracy's functions refer to plots, pools and frames."""

import itertools

unused_ids = itertools.count()
by_id: dict[int, str] = {}
_ids: dict[str, int] = {}


def as_text(text: str | bytes) -> str:
    if isinstance(text, (bytes, bytearray)):
        return text.decode(errors="backslashreplace")
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    return str.__str__(text)


def id_of(name: str | bytes) -> int:
    """A name keeps its id, so a loop that repeats it uses nothing up."""
    text = as_text(name)
    if (known := _ids.get(text)) is not None:
        return known
    # In this order, so that no thread sees an id before its name.
    by_id[new := next(unused_ids)] = text
    return _ids.setdefault(text, new)


def as_color(color: int) -> int | None:
    """To Tracy, 0 is no colour."""
    return int(color) & 0xFFFFFF if color and int(color) else None


def as_depth(depth: object) -> int:
    return max(depth, 0) if isinstance(depth, int) else 0
