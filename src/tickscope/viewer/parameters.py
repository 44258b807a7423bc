"""Reads the parameters of a request, and says what is wrong with them."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from tickscope.model.errors import TickscopeError
from tickscope.query.statistics import Selection

_Default = TypeVar("_Default", str, None)

# Half of what 64 bits hold, so that differences fit too.
EARLIEST, LATEST = -(2**62), 2**62 - 1
_LARGEST_ID = 2**31 - 1
_INTEGER = re.compile(r"-?[0-9]{1,19}")


class RequestError(TickscopeError):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def _integer(name: str, text: str, least: int, most: int) -> int:
    if not _INTEGER.fullmatch(text) or not least <= int(text) <= most:
        raise RequestError(
            f"{name} must be a whole number from {least} to {most}, not {text[:40]!r}"
        )
    return int(text)


def _row(name: str, text: str) -> int:
    """`3` is a track or process; `3.7` is site 7 of process 3."""
    owner, dot, site = text.partition(".")
    key = _integer(name, owner, 0, _LARGEST_ID)
    return key << 32 | _integer(name, site, 0, _LARGEST_ID) if dot else key


class Parameters:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given, self._unused = given, set(given)

    def check_all_used(self) -> None:
        if self._unused:
            raise RequestError(f"there is no parameter {min(self._unused)[:40]!r} here")

    def text(self, name: str, default: _Default) -> str | _Default:
        self._unused.discard(name)
        return self._given.get(name, default)

    def _required(self, name: str) -> str:
        if (text := self.text(name, None)) is None:
            raise RequestError(f"{name} is missing")
        return text

    def integer(
        self, name: str, default: int | None, least: int = EARLIEST, most: int = LATEST
    ) -> int:
        """It is required if there is no default."""
        if default is not None and name not in self._given:
            return default
        return _integer(name, self._required(name), least, most)

    def identifier(self, name: str) -> int:
        return self.integer(name, None, 0, _LARGEST_ID)

    def flag(self, name: str) -> bool:
        return self.choice(name, ("false", "true")) == "true"

    def choice(self, name: str, allowed: Sequence[str]) -> str:
        """The first is the default."""
        return self._allowed(name, self.text(name, allowed[0]), allowed)

    def choices(self, name: str, allowed: Sequence[str]) -> frozenset[str]:
        return frozenset(self._allowed(name, text, allowed) for text in self._list(name))

    def series(self, name: str) -> int:
        if "." not in (text := self._required(name)):
            raise RequestError(f"{name} must be PROCESS.SITE, not {text[:40]!r}")
        return _row(name, text)

    def rows(self, name: str, *, are_series: bool = False) -> list[int]:
        if are_series and any("." not in text for text in self._list(name)):
            raise RequestError(f"each of {name} must be PROCESS.SITE")
        if are_series:
            return [_row(name, text) for text in self._list(name)]
        return [_integer(name, text, 0, _LARGEST_ID) for text in self._list(name)]

    def time_range(self, *, is_required: bool = False) -> tuple[int, int]:
        start_ns = self.integer("start", None if is_required else EARLIEST)
        end_ns = self.integer("end", None if is_required else LATEST)
        if start_ns > end_ns:
            raise RequestError(f"start, {start_ns}, is after end, {end_ns}")
        return start_ns, end_ns

    def selection(self) -> Selection:
        start_ns, end_ns = self.time_range()
        return Selection(start_ns=start_ns, end_ns=end_ns, track_ids=frozenset(self.rows("tracks")))

    def _list(self, name: str) -> list[str]:
        text = self.text(name, "")
        return text.split(",") if text else []

    @staticmethod
    def _allowed(name: str, text: str, allowed: Sequence[str]) -> str:
        if text not in allowed:
            raise RequestError(f"{name} must be one of {', '.join(allowed)}, not {text[:40]!r}")
        return text
