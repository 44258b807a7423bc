"""The snapshots of one recording on disk: their names, and which goes when there are too many."""

import contextlib
import os
import re
from collections import Counter

from tickscope.collector.flight.ring import remove
from tickscope.model.flight import snapshot_path


class Shelf:
    """It removes only what it has put there."""

    def __init__(self, output: str, most: int) -> None:
        self._output, self._most = output, most
        self._kinds: dict[int, frozenset[str]] = {}  # of their triggers, by number
        self.last_number = self.count = 0
        folder, name = os.path.split(snapshot_path(output, 0))
        pattern = re.compile(re.escape(name.removesuffix("0000.tick")) + r"([0-9]{4,15})\.tick")
        with contextlib.suppress(OSError):
            found = filter(None, map(pattern.fullmatch, os.listdir(folder)))
            self.last_number = max((int(each[1]) for each in found), default=0)

    def next_number(self) -> int:
        number = self.last_number + 1
        while os.path.lexists(snapshot_path(self._output, number)):
            number += 1
        return number

    def add(self, number: int, kinds: frozenset[str]) -> bool:
        """True if an older one had to go. A storm of one kind does not push out the rare ones."""
        self._kinds[number], self.last_number, self.count = kinds, number, self.count + 1
        if len(self._kinds) <= self._most:
            return False
        counts = Counter(kind for each in self._kinds.values() for kind in each)
        older = list(self._kinds)[:-1]
        commonest = max(older, key=lambda key: min(counts[kind] for kind in self._kinds[key]))
        del self._kinds[commonest]
        remove(snapshot_path(self._output, commonest))
        return True
