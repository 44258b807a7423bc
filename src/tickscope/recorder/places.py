"""Places in the source, for callbacks that record zones and messages on behalf of other code."""

from __future__ import annotations

_MOST_REMEMBERED = 1 << 14


class Place:
    """What `_native.begin_zone` and `message_at` take. Sites are cached by its identity."""

    __slots__ = ("file", "function", "line", "module")

    def __init__(
        self, module: str, function: str | None, file: str | None, line: int | None
    ) -> None:
        self.module, self.function, self.file, self.line = module, function, file, line


_known: dict[tuple[object, ...], Place] = {}


def place(
    module: str, function: str | None = None, file: str | None = None, line: int | None = None
) -> Place:
    """The same object for the same place. `module` is what `--filter` goes by."""
    key = module, function, file, line
    if (found := _known.get(key)) is None:
        if len(_known) >= _MOST_REMEMBERED:
            _known.clear()
        found = _known[key] = Place(*key)
    return found
