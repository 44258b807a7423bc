"""Lets in only those who know the token and come by a loopback name."""

import re
import secrets
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tickscope.viewer.answers import refusal

# Any port, since an SSH tunnel may have its own.
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache, private",
}


def _has_body(headers: Headers) -> bool:
    return "transfer-encoding" in headers or headers.get("content-length", "0") != "0"


class Guard:
    """The token is the first part of the path, so the page's relative links carry it."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self.last_visit = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if reason := self._objection(scope):
            await refusal(reason, 403)(scope, receive, send_with_headers)
        elif _has_body(Headers(scope=scope)):
            response = refusal("no route takes a body; give the parameters in the URL", 413)
            response.headers["connection"] = "close"  # or the body would be read to its end
            await response(scope, receive, send_with_headers)
        else:
            self.last_visit = time.monotonic()
            await self._app(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return "the Host is not this machine; use 127.0.0.1 or localhost, or an SSH tunnel"
        if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            return "the request comes from a foreign Origin"
        given = scope["path"].lstrip("/").partition("/")[0].encode(errors="replace")
        if not secrets.compare_digest(given, self._token.encode()):
            return "the token is missing or wrong; use the whole URL that tickscope printed"
        return None
