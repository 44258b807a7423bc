"""Teaches `torch.compile` about markup once it is loaded, whether or not a recording runs.

It has no entry point for that, as Numba has, and would leave functions with zones uncompiled.
"""

from __future__ import annotations

import sys

from tickscope.recorder import _native

_COMPILER = "torch._dynamo"


def _teach(_name: str) -> None:
    try:
        __import__("tickscope.integrations.torch._compiling")
    except Exception as error:  # it builds on parts of PyTorch that may change
        detail = f"torch.compile will not compile code with zones: {error!r}"
        _native.write_fact("problem", "hook_unavailable", detail)


def watch() -> None:
    if _COMPILER in sys.modules:
        _native.quietly(_teach, _COMPILER)
    elif "_frozen_importlib" in sys.modules:
        importlib, name = vars(sys.modules["_frozen_importlib"]), "_find_and_load_unlocked"
        importlib[name] = _native.import_hook(
            importlib[name], False, frozenset([_COMPILER]), _teach
        )
