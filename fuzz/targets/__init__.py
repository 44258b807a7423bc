"""One module for each parser. An input is its format with checksums and compression left out."""

import importlib
from pathlib import Path
from typing import Protocol, cast

from fuzz.mutating import Mutator

NAMES = ("tick", "blocks", "tracy_wire", "tracy_file", "chrome")


class Target(Protocol):
    def seeds(self, folder: Path) -> list[bytes]:
        """Sound inputs to start from."""

    def mutate(self, data: bytes, mutator: Mutator) -> bytes:
        """A change that knows the format, and so gets further than a blind one."""

    def make_file(self, data: bytes, folder: Path) -> Path:
        """What a user would then open."""


def load(name: str) -> Target:
    return cast(Target, importlib.import_module(f"{__name__}.{name}"))
