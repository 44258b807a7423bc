"""A frame and a zone for each request of a WSGI application."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, cast

from tickscope.recorder import _native
from tickscope.recorder.places import place

__all__ = ["Middleware"]

_Application = Callable[[dict[str, Any], Any], Iterable[bytes]]


class Middleware:
    """Wraps `app`. Its requests are the frame set `frames`."""

    def __init__(self, app: _Application, *, frames: str = "requests") -> None:
        _native.frame_span(frames)  # a bad name raises here, not in a request
        self.app, self._frames = app, frames

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if not _native.is_live():
            return self.app(environ, start_response)
        request = _Request(self._frames, environ)

        def start_and_watch(status: str, *rest: Any, **keywords: Any) -> Any:
            request.respond(status, environ)
            return start_response(status, *rest, **keywords)

        try:
            body = self.app(environ, start_and_watch)
        except BaseException:
            request.end()
            raise
        # Servers know these by their type, and no more of the application runs for them.
        file_wrapper = environ.get("wsgi.file_wrapper")
        if type(body) in (list, tuple, file_wrapper):
            request.end()
            return body
        return (_SizedBody if isinstance(body, Sized) else _Body)(body, request)


def _decoded(path: object) -> str:
    """WSGI hands over the bytes of a path as Latin-1."""
    return str(path).encode("latin-1", "replace").decode("utf-8", "replace")


class _Request:
    def __init__(self, frames: str, environ: dict[str, Any]) -> None:
        self._method, self._path = environ.get("REQUEST_METHOD"), environ.get("PATH_INFO", "")
        self._route: object = None
        self._status: object = None
        self._frame = _native.frame_span(frames)
        self._frame.__enter__()
        self._zone = _native.begin_zone(place(__name__), "request")
        self._zone.set("method", self._method)
        self._zone.set("path", _decoded(self._path))

    def respond(self, status: object, environ: dict[str, Any]) -> None:
        self._status = status
        rule = getattr(environ.get("werkzeug.request"), "url_rule", None)  # Flask's
        self._route = getattr(rule, "rule", None)

    def end(self) -> None:
        """Later calls do nothing."""
        route = self._route if isinstance(self._route, str) else _decoded(self._path)
        self._zone.label(f"{self._method} {route}")
        if isinstance(self._status, str) and self._status[:3].isdecimal():
            self._zone.set("status", int(self._status[:3]))
        self._zone.end()
        self._frame.__exit__(None, None, None)

    __del__ = end  # for a server that never closes the body


class _Body:
    def __init__(self, body: Iterable[bytes], request: _Request) -> None:
        self._body, self._request = body, request

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    def __getattr__(self, name: str) -> Any:
        """Middleware further out may expect its framework's response."""
        return getattr(self._body, name)

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            self._request.end()


class _SizedBody(_Body):
    """Servers work out Content-Length for a body of one piece."""

    def __len__(self) -> int:
        return len(cast("Sized", self._body))
