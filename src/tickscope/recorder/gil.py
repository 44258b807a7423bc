"""Starts the recording of waits for the GIL."""

from __future__ import annotations

from tickscope.model.system.processes import seccomp_filters_of
from tickscope.recorder import _native

_UNFILTERED, _FILTERED = 0, 2  # seccomp's modes


def watch(tester_pid: int | None) -> None:
    """A waiter copies the holder's frames with a call that a seccomp filter could kill it for.

    So it does that under a filter only if `tester_pid` has the same, and has survived the call.
    """
    is_tried = (
        tester_pid and (own := seccomp_filters_of("self")) and own == seccomp_filters_of(tester_pid)
    )
    if not _native.watch_gil(_FILTERED if is_tried else _UNFILTERED):
        _native.write_fact("unhooked_gil")
