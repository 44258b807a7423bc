"""A drop-in for Tracy's Python package: `from tickscope import tracy_client`."""

import os as _os

import tickscope as _tickscope
from tickscope.tracy_client import TracyClientBindings, scoped, tracy
from tickscope.tracy_client.tracy import *  # noqa: F403

# Colours stay out, as in Tracy's: `import *` must not replace a program's `Tan` or `Number`.
__all__ = ["TracyClientBindings", "scoped", "tracy"]
__all__ += tracy.__all__


def __getattr__(name: str) -> ColorType | PlotFormatType:  # noqa: F405
    if name not in TracyClientBindings.MEMBERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return TracyClientBindings.MEMBERS[name]


def _serve_tracy_port() -> None:
    """A program that uses Tracy's package needs no launcher, so neither does this one."""
    has_port, waits = _os.environ.get("TRACY_PORT"), _os.environ.get("TRACY_NO_EXIT", "")[:1] == "1"
    if not (has_port or waits) or _tickscope.is_recording():
        return
    from tickscope.recorder.control import _say

    try:
        if path := _tickscope.start() if has_port else _tickscope.start(tracy_port=8086):
            _say(f"recording to {path}")
    except (_tickscope.TickscopeError, OSError, ValueError) as error:
        _say(f"not recording for TRACY_PORT: {error}")


_serve_tracy_port()
