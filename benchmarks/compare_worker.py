"""A frame loop of unlike stages. The one that is named, or `all`, does 15% more work."""

import json
import math
import re
import sys
import zlib
from collections.abc import Callable

import tickscope as ts

_FRAMES, _REPEATS, _MORE_REPEATS = 60, 20, 23
_NUMBERS = [n * 7919 % 1009 for n in range(400)]
_TEXT = " ".join(map(str, _NUMBERS))
_DOCUMENT = json.dumps([{"id": n, "name": str(n)} for n in range(60)])


def physics() -> object:
    return sum(math.sqrt(n) * 0.5 for n in _NUMBERS)


def index() -> object:
    return {n: n + 1 for n in _NUMBERS}


def order() -> object:
    return sorted(_NUMBERS)


def parse() -> object:
    return json.loads(_DOCUMENT)


def search() -> object:
    return re.findall(r"1\d*", _TEXT)


def checksum() -> object:
    return zlib.adler32(_TEXT.encode() * 20)


STAGES: list[Callable[[], object]] = [physics, index, order, parse, search, checksum]


def main(slowed: str) -> None:
    ts.frame()
    for _ in range(_FRAMES):
        with ts.zone("update"):
            for stage in STAGES:
                with ts.zone(stage.__name__):
                    for _ in range(
                        _MORE_REPEATS if slowed in (stage.__name__, "all") else _REPEATS
                    ):
                        stage()
        ts.frame()


if __name__ == "__main__":
    main(sys.argv[1])
