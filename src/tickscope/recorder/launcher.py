"""Starts, watches and stops the collector of a recording, from the process that owns it."""

from __future__ import annotations

import fcntl
import time

from tickscope.model import errors, helpers
from tickscope.model.channel import FINISHED, Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tickscope.model.options import Options

_SILENT_SECONDS = 10
_MOST_RESTARTS = 3


def _is_alive(channel: Channel) -> bool:
    """A collector locks its arena for as long as it lives."""
    try:
        fcntl.flock(channel.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    fcntl.flock(channel.descriptor, fcntl.LOCK_UN)
    return False


class Collector:
    def __init__(self, arena: str, output: str) -> None:
        self.arena, self.output = arena, output
        self._restarts = 0

    @classmethod
    def start(cls, options: Options) -> Collector:
        return cls(*helpers.launch("collector", options))

    def show(self, options: Options) -> str:
        """Start a viewer, and return a line about it. The recording goes on without one."""
        try:
            url, _ = helpers.start_viewer(
                self.output, options["view_port"], opens_browser=not options["no_browser"]
            )
        except errors.TickscopeError as error:
            return f"recording without a viewer: {error}"
        return f"live at {url}"

    def take_over(self) -> None:
        """Start a collector that goes on where a dead one left off."""
        helpers.launch("collector", (self.arena, self.output))

    def revive(self, channel: Channel) -> bool:
        """Replace the collector if it has died. False if there is none, and will be none."""
        if _is_alive(channel):
            return True
        if channel["state"] == FINISHED or self._restarts >= _MOST_RESTARTS:
            return False
        self._restarts += 1
        try:
            self.take_over()
        except errors.TickscopeError as error:
            self._restarts = _MOST_RESTARTS
            channel.write_notice(f"the collector died, and the trace is cut short ({error})")
            return False
        return True

    def stop(self, channel: Channel, request: int) -> str:
        """Wait for the whole trace, but never for a silent collector. Returns any notice."""
        channel["stop_request"] = request
        heartbeat, deadline = -1, 0.0
        while channel["state"] != FINISHED:
            if not self.revive(channel):
                if channel["state"] == FINISHED:
                    break
                return channel.read_notice() or "the collector died, and the trace is cut short"
            if heartbeat != channel["heartbeat_ns"]:
                heartbeat, deadline = channel["heartbeat_ns"], time.monotonic() + _SILENT_SECONDS
            elif time.monotonic() > deadline:
                return "the collector does not answer, so the trace is not complete yet"
            time.sleep(0.002)
        return channel.read_notice()
