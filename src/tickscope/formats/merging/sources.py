"""Finds on this machine the source files that a trace names, but does not hold."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator

_LARGEST_FILE = 4 << 20


def found(paths: Iterable[str | None], built: float) -> Iterator[tuple[str, bytes]]:
    """Not those changed after `built` (Unix seconds, or 0), since their lines may have moved."""
    for path in sorted(filter(None, paths)):
        text = b""
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)
            is_fresh = not built or int(status.st_mtime) <= built
            if stat.S_ISREG(status.st_mode) and 0 < status.st_size <= _LARGEST_FILE and is_fresh:
                with open(path, "rb") as file:
                    text = file.read(_LARGEST_FILE)
        if text and b"\0" not in text:
            yield path, text
