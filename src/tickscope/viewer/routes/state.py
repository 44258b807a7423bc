"""What there is to show, whether it has changed, and the control of a live capture."""

import asyncio
import time
from typing import Any

from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown

_LIVE_PAUSE, _STILL_PAUSE = 0.008, 0.25


@route("state")
async def state(shown: Shown, asked: Parameters) -> dict[str, Any]:
    """Waits up to `wait_ms` for the trace to differ from the version that was `seen`."""
    seen, is_following = asked.text("seen", ""), asked.flag("following")
    deadline = time.monotonic() + asked.integer("wait_ms", 0, 0, 30_000) / 1000
    asked.check_all_used()
    while True:
        shown.refresh(is_following=is_following)
        if shown.version != seen or time.monotonic() >= deadline or shown.is_closing:
            break
        await asyncio.sleep(_LIVE_PAUSE if shown.explorer.is_live else _STILL_PAUSE)
    reader = shown.explorer.reader
    return {
        "version": shown.version,
        "end_ns": reader.end_ns,
        "size_bytes": shown.explorer.size_bytes,
        "live": shown.explorer.is_live,
        "capture": shown.capture.status(shown.path) if shown.capture else None,
        "replaced": shown.explorer.is_replaced() and not shown.explorer.is_trimmed(),
    }


@route("overview")
def overview(shown: Shown, asked: Parameters) -> dict[str, Any]:
    return shown.explorer.overview()


@route("info")
def info(shown: Shown, asked: Parameters) -> dict[str, Any]:
    return shown.explorer.info()


@route("stop", "POST")
def stop(shown: Shown, asked: Parameters) -> dict[str, Any]:
    asked.check_all_used()
    if shown.capture is None:
        raise RequestError("this trace is not being recorded on this machine", 409)
    shown.capture.stop()
    return {}


@route("snapshot", "POST")
def snapshot(shown: Shown, asked: Parameters) -> dict[str, Any]:
    asked.check_all_used()
    if shown.capture is None or not shown.capture.ask_for_snapshot():
        raise RequestError("this trace is not being recorded with --keep on this machine", 409)
    return {}


@route("reopen", "POST")
def reopen(shown: Shown, asked: Parameters) -> dict[str, Any]:
    asked.check_all_used()
    if replaced := shown.explorer.is_replaced():
        shown.reopen()
    return {"reopened": replaced}
