"""Listens on loopback until it is told to stop, or until nobody has looked for long enough."""

import errno
import gc
import os
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Callable, Sequence

import uvicorn

from tickscope.model.errors import OptionError, TickscopeError
from tickscope.model.system.machine import has_display
from tickscope.query.explorer import Explorer
from tickscope.viewer.app import make_app
from tickscope.viewer.connecting import Connector
from tickscope.viewer.guard import Guard
from tickscope.viewer.shown import Shown

_LONGEST_REQUEST = 1 << 20  # a selection lists its tracks
_TICKS_PER_LOOK = 50


def _listen(port: int) -> socket.socket:
    if not 0 <= port < 65536:
        raise OptionError(f"the port must be from 0 to 65535, not {port}")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = (
            "it is in use" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
        )
        raise TickscopeError(f"cannot listen on port {port}: {reason}; pick another") from None
    # Connections inherit this. Without it, each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Viewer(uvicorn.Server):
    def __init__(
        self,
        paths: Sequence[str],
        open_trace: Callable[[str], Explorer],
        connector: Connector,
        port: int,
        linger_seconds: float | None = None,
    ):
        # Collections would walk the frames of a long trace over and over while they are loaded.
        gc.set_threshold(200_000)
        self._traces, self._linger_seconds = (
            [Shown(path, open_trace) for path in paths],
            linger_seconds,
        )
        self._connector = connector
        self._listener, token = _listen(port), secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/{token}/"
        self._guard = Guard(make_app(self._traces, connector, token, self._quit_soon), token)
        super().__init__(
            uvicorn.Config(
                self._guard,
                loop="asyncio",
                http="h11",
                ws="none",
                lifespan="off",
                log_level="error",
                proxy_headers=False,
                timeout_graceful_shutdown=2,
                h11_max_incomplete_event_size=_LONGEST_REQUEST,
            )
        )

    def open_browser(self) -> None:
        """With no display, `webbrowser` would take over the terminal with a text browser."""
        if has_display() or os.getenv("BROWSER"):
            threading.Thread(target=webbrowser.open, args=(self.url,), daemon=True).start()

    def serve_until_done(self) -> None:
        self.run([self._listener])

    def _quit_soon(self) -> None:
        self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        self._connector.tidy()
        if self._linger_seconds is not None and counter % _TICKS_PER_LOOK == 0:
            for shown in self._traces:
                shown.refresh()
                if shown.explorer.is_live:
                    self._guard.last_visit = time.monotonic()
            self.should_exit |= time.monotonic() > self._guard.last_visit + self._linger_seconds
        if is_over := await super().on_tick(counter):
            for shown in self._traces:
                shown.is_closing = True
            self._connector.close()
        return is_over
