"""Tells which zones or functions of different traces are the same.

Lines play no part, since every edit moves them. Nor does the place of the checkout.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from tickscope.query.comparing.profiles import Place
from tickscope.store.columns import Array

_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python[\d.]+t?)/")
_LIBRARY = "<installed>"

_Path = tuple[str, ...]
_Key = tuple[str, _Path, str | None]  # name, file, function


@lru_cache(1 << 14)
def _parts(file: str | None) -> _Path:
    """An installed file is the same in any environment."""
    text = (file or "").replace("\\", "/")
    if found := _INSTALLED.match(text):
        return _LIBRARY, text[found.end() :]
    return tuple(filter(None, text.split("/")))


def names_without_files(traces: Iterable[Sequence[Place]]) -> frozenset[str]:
    """As in most Chrome traces. These can only go by name, in all the traces."""
    return frozenset(place.name for places in traces for place in places if not place.file)


class Matcher:
    """Numbers the places of one trace after another. `places` has the latest for each number."""

    def __init__(self, by_name_alone: frozenset[str] = frozenset()) -> None:
        self.places: list[Place] = []
        self._by_name_alone = by_name_alone
        self._numbers: dict[_Key, int] = {}
        self._known: dict[str, list[_Key]] = defaultdict(list)
        self._files: set[_Path] = set()

    def _key(self, place: Place) -> _Key:
        if place.name in self._by_name_alone:
            return place.name, (), None
        return place.name, _parts(place.file), place.function

    def number(self, places: Sequence[Place]) -> Array:
        """Those that differ only in their lines get one number."""
        keys = list(map(self._key, places))
        firsts = dict(zip(keys[::-1], places[::-1], strict=True))
        files = {file for _, file, _ in keys}
        taken = {self._numbers[key] for key in firsts if key in self._numbers}
        fresh: dict[str, list[_Key]] = defaultdict(list)
        for key in sorted(firsts.keys() - self._numbers.keys(), key=repr):
            fresh[key[0]].append(key)
        for name, new in fresh.items():
            free = [key for key in self._known[name] if self._numbers[key] not in taken]
            if free:
                self._follow_files(new, free, files, taken)
                self._follow_only_one(new, free, taken)
            for key in new:
                if self._numbers.setdefault(key, len(self.places)) == len(self.places):
                    self.places.append(firsts[key])
            self._known[name] += new
        self._files |= files
        for key, place in firsts.items():
            self.places[self._numbers[key]] = place
        return np.array([self._numbers[key] for key in keys], np.int64)

    def _follow_files(
        self, new: list[_Key], free: list[_Key], files: set[_Path], taken: set[int]
    ) -> None:
        """To another checkout, by the longest tails of paths. A file that both have stayed put."""
        new = [key for key in new if key[1] not in self._files]
        free = [key for key in free if key[1] not in files]
        for length in range(max((len(file) for _, file, _ in new), default=0), 0, -1):
            tails = {
                (key[1][-length:], key[2]): self._numbers[key]
                for key in free
                if self._numbers[key] not in taken
            }
            for key in new:
                number = tails.get((key[1][-length:], key[2]))
                if number is not None and number not in taken and key not in self._numbers:
                    self._numbers[key] = number
                    taken.add(number)

    def _follow_only_one(self, new: list[_Key], free: list[_Key], taken: set[int]) -> None:
        """The only one of its name may have moved to any file or function of the program."""
        name = new[0][0]
        numbers = {self._numbers[key] for key in self._known[name]}
        is_own = all(file[:1] != (_LIBRARY,) for _, file, _ in (*new, *free))
        is_named = not name.startswith("<")  # unlike <module> and <lambda>
        if len(new) == len(numbers) == 1 and is_own and is_named and not numbers & taken:
            self._numbers[new[0]] = numbers.pop()
