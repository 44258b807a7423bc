"""A frame and a zone for each request of an ASGI application."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from tickscope.recorder import _native

__all__ = ["Middleware"]

_Message = MutableMapping[str, Any]
_BODIES = ("http.response.body", "http.response.zerocopysend", "http.response.pathsend")


class Middleware:
    """Wraps `app`. Its requests are the frame set `frames`."""

    def __init__(self, app: Callable[..., Awaitable[None]], *, frames: str = "requests") -> None:
        _native.frame_span(frames)  # a bad name raises here, not in a request
        self.app, self._frames = app, frames

    async def __call__(
        self,
        scope: _Message,
        receive: Callable[[], Awaitable[Any]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        if not _native.is_live() or scope.get("type") != "http":
            return await self.app(scope, receive, send)
        frame, status = _native.frame_span(self._frames), None

        async def send_and_watch(message: _Message) -> None:
            nonlocal status
            await send(message)
            kind = message.get("type")
            if kind == "http.response.start":
                status = message.get("status")
            elif kind in _BODIES and not message.get("more_body"):
                frame.__exit__(None, None, None)  # the client does not wait for what follows

        method, path, root = scope.get("method"), scope.get("path"), scope.get("root_path", "")
        with frame, _native.zone("request") as zone:
            zone.set(method=method, path=path)
            try:
                return await self.app(scope, receive, send_and_watch)
            finally:
                zone.label(f"{method} {_route(scope, root) or path}")
                if status is not None:
                    zone.set(status=status)


def _route(scope: _Message, root: object) -> str | None:
    """The pattern that matched, which Starlette and FastAPI leave in the scope."""
    pattern, mounted_at = getattr(scope.get("route"), "path", None), scope.get("root_path", "")
    if not (isinstance(pattern, str) and isinstance(mounted_at, str)):
        return None
    if hasattr(scope["route"], "routes"):  # a mount, of an application that has no patterns
        return None
    return mounted_at.removeprefix(root if isinstance(root, str) else "") + pattern
