"""Finds a tracepoint of the kernel. Its number and layout differ from one build to the next."""

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from pathlib import Path

_USUAL_PLACES = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")
_FSOPEN, _FSCONFIG, _FSMOUNT, _CREATE, _CLOSE_ON_EXEC, _READ_ONLY = 430, 431, 432, 6, 1, 1


def _places() -> Iterator[str]:
    """Last comes a mount that is attached nowhere, so the machine's own stay as they are."""
    yield from _USUAL_PLACES
    if os.geteuid() != 0:
        return
    call, number = ctypes.CDLL(None).syscall, ctypes.c_long
    if (context := call(number(_FSOPEN), b"tracefs", number(_CLOSE_ON_EXEC))) < 0:
        return
    call(*map(number, (_FSCONFIG, context, _CREATE, 0, 0, 0)))
    mount = call(*map(number, (_FSMOUNT, context, _CLOSE_ON_EXEC, _READ_ONLY)))
    os.close(context)
    if mount >= 0:
        try:
            yield f"/proc/self/fd/{mount}"
        finally:
            os.close(mount)


def find_tracepoint(name: str, field: str) -> tuple[int, int] | None:
    """Its number, and the offset of one field."""
    for place in _places():
        with contextlib.suppress(OSError):
            text = Path(place, "events", name, "format").read_text()
            found = re.search(rf"ID: (\d+).* {field};\s+offset:(\d+);", text, re.DOTALL)
            return (int(found[1]), int(found[2])) if found else None
    return None
