"""Numba: markup in compiled code, compile time as zones, and compiled functions in samples.

Numba calls `_install` through an entry point, since marked code must compile and load from its
cache whether or not anything is being recorded.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from tickscope.model.libraries import require

require("numba")

from tickscope.integrations.numba import _code_map, _compile_time, _lowering, _marking, _probes  # noqa: E402

__all__: list[str] = []


@cache
def _install() -> None:
    _probes.install()
    _lowering.install()
    _marking.install()
    _code_map.install()


def _follow() -> Callable[[], None]:
    _install()
    _code_map.announce_all()
    return _compile_time.follow()
