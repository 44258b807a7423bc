"""Starts and stops `--memory`."""

from __future__ import annotations

from tickscope.recorder import _native
from tickscope.recorder.sites import define, plain_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickscope.model.options import Options

NUMPY_CORES = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")  # from 2.0; before
_DEFAULT_DEPTH = 128

_is_tracking = False


def _report(detail: str) -> None:
    _native.write_fact("problem", "hook_unavailable", detail)


def start(options: Options) -> bool:
    global _is_tracking
    from tickscope.model.options import TRACKED_POOLS

    python, numpy = (define(plain_options("pool"), name) for name in TRACKED_POOLS)
    _is_tracking = min(python, numpy) > 0
    if _is_tracking:
        depth = options["stacks"] or _DEFAULT_DEPTH
        _native.track_memory(options["memory_interval"], depth, python, numpy)
    else:
        _report("shared memory was full when a process started, so its memory is not tracked")
    return _is_tracking


def follow_numpy(core: object) -> None:
    if _is_tracking and not _native.track_numpy(getattr(core, "__dict__", {}).get("_ARRAY_API")):
        _report("NumPy's buffers are not tracked; that takes a NumPy from 1.22 to 2.x")


def stop() -> None:
    global _is_tracking
    was_tracking, _is_tracking = _is_tracking, False
    if was_tracking and not _native.untrack_memory():
        _report("another tool replaced Python's allocators, so later frees look like leaks")
