"""Random changes to bytes, numbers, lists and JSON."""

from collections.abc import Callable
from copy import deepcopy
from random import Random
from typing import Any, TypeVar

_T = TypeVar("_T")

_EDGES = [0, 1, 2, 3, *(2**bits for bits in (7, 8, 15, 16, 24, 28, 31, 32, 48, 53, 61, 62, 63))]
_ODD: list[Any] = [None, True, False, "", "\0", "\ud800", "é", "1", "0x1f", "1e400", "nan", [], {}]
_ODD += [0.5, -0.001, 1e300, float("nan"), float("inf"), 10**30, [[]], {"": {}}]


class Mutator(Random):
    """`guided` is the fuzzer's own change to bytes, which knows what the code compares with."""

    guided: Callable[[bytes, int], bytes] | None = None

    def number(self, near: int = 0) -> int:
        """It fits 64 signed bits."""
        base = near if self.random() < 0.4 else self.choice(_EDGES) * self.choice([1, 1, -1])
        return max(-(2**63), min(base + self.choice([-2, -1, 0, 0, 1, 2, 9]), 2**63 - 1))

    def bytes(self, data: bytes, *, may_resize: bool = True) -> bytes:
        place, width = self.randrange(len(data) or 1), self.choice([1, 1, 2, 4, 8])
        if self.guided and data and self.random() < 0.5:
            changed = self.guided(data, len(data) + 64 * may_resize)
        elif may_resize and self.random() < 0.15:
            changed = data[:place] + data[max(0, place + self.randint(-40, 40)) :]
        else:
            value = self.number(int.from_bytes(data[place : place + width], "little"))
            piece = (value % 256**width).to_bytes(width, "little")
            changed = data[:place] + piece + data[place + width :]
        return changed if may_resize else (changed + data[len(changed) :])[: len(data)]

    def shuffle_a_little(self, items: list[_T]) -> None:
        """Drops, repeats or moves an item."""
        if items:
            item = items.pop(place := self.randrange(len(items)))
            for _ in range(self.choice([0, 1, 2])):
                items.insert(self.choice([place, self.randint(0, len(items))]), deepcopy(item))

    def json(self, value: Any, words: list[str]) -> Any:
        """`words` are keys and values that mean something to the reader."""
        roll = self.random()
        if isinstance(value, list) and value and roll < 0.97:
            if roll < 0.15:
                self.shuffle_a_little(value)
            else:
                place = self.randrange(len(value))
                value[place] = self.json(value[place], words)
        elif isinstance(value, dict) and value and roll < 0.97:
            key = self.choice(list(value))
            if roll < 0.07:
                del value[key]
            elif roll < 0.25:
                value[self.choice(words)] = self.json(deepcopy(value[key]), words)
            else:
                value[key] = self.json(value[key], words)
        elif type(value) is int and roll < 0.7:
            return self.number(value) // self.choice([1, 1, 1000])
        elif type(value) is str and roll < 0.7:
            return self.choice(words)
        else:
            return deepcopy(self.choice([*_ODD, self.number(), self.choice(words)]))
        return value
