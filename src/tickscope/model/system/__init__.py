"""All that differs between operating systems, and the one place that knows which this is.

The profiled program imports this, `files`, `locks`, `processes` and `threads`, so those must be
quick to load.
"""

import errno
import sys

from tickscope.model.errors import MissingFeatureError

PLATFORM: str = sys.platform

# The automatic sources that need Linux, as `--disable` and as people call them.
LINUX_SOURCES = {
    "samples": "samples",
    "scheduler": "context switches",
    "gil": "waits for the GIL",
    "usage": "plots of memory and CPU use",
    "tracy": "the program's own Tracy clients",
}


def is_linux() -> bool:
    return PLATFORM == "linux"


def name() -> str:
    return {"linux": "Linux", "darwin": "macOS"}.get(PLATFORM, PLATFORM)


def need_linux(feature: str, remedy: str) -> None:
    if not is_linux():
        raise MissingFeatureError(f"{feature} needs Linux, and this is {name()}; {remedy}")


def kernel_path(path: str) -> str:
    """One under /proc or /sys. Outside Linux this raises OSError, whatever may be there."""
    if not is_linux():
        raise FileNotFoundError(errno.ENOENT, "only Linux has this", path)
    return path


def read_kernel_file(path: str) -> bytes:
    """Nothing if it is missing."""
    try:
        with open(kernel_path(path), "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
