"""Starts, watches and stops the collector of a recording, from the process that owns it."""

from __future__ import annotations

import os
import time

from tickscope.model import errors, helpers
from tickscope.model.channel import FINISHED, Channel
from tickscope.model.system.locks import is_held
from tickscope.model.system.processes import birth_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tickscope.model.options import Options

_SILENT_SECONDS = 10
_MOST_RESTARTS = 3
_UNTOLD_SECONDS = 0.3  # a server that is connected usually needs no more


class TracyHelper:
    """The process that serves stock Tracy viewers. It ends by itself."""

    def __init__(self, place: str, pid: int, *, is_awaited: bool) -> None:
        self._place, self._pid, self._is_awaited = place, pid, is_awaited
        self._birth = birth_of(pid)
        self.greeting = f"Tracy viewers can connect to {place}"

    def _is_running(self) -> bool:
        return self._birth is not None and birth_of(self._pid) == self._birth

    def wait_if_asked(self, say: Callable[[str], None], *, briefly: bool = False) -> None:
        """Until a server has taken the whole trace. An interrupt ends the helper too."""
        if not self._is_awaited:
            return
        import signal

        tell_at: float | None = time.monotonic() + _UNTOLD_SECONDS
        try:
            while self._is_running():
                if tell_at is not None and time.monotonic() > tell_at:
                    if briefly:
                        break
                    tell_at = None
                    say(
                        f"waiting for a Tracy viewer to take the trace from {self._place}; "
                        "Ctrl-C ends the wait"
                    )
                time.sleep(0.02)
        finally:
            try:
                if self._is_running():
                    os.kill(self._pid, signal.SIGALRM)
            except OSError:  # it has just ended, or the program has dropped its privileges
                pass


class Collector:
    def __init__(self, arena: str, output: str, tracy: TracyHelper | None = None) -> None:
        self.arena, self.output, self.tracy = arena, output, tracy
        self._restarts = 0

    @classmethod
    def start(cls, options: Options) -> Collector:
        if (serving := options["tracy"]) is None:
            arena, output = helpers.launch("collector", options)
            return cls(arena, output)
        arena, output, place, pid = helpers.launch("helper for Tracy", options)
        return cls(arena, output, TracyHelper(place, int(pid), is_awaited=serving["no_exit"]))

    def greetings(self, options: Options) -> list[str]:
        """Starts the viewer, if one is wanted."""
        lines = [self._show(options)] if options["view"] else []
        return [*lines, self.tracy.greeting] if self.tracy else lines

    def _show(self, options: Options) -> str:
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
        if is_held(channel.descriptor):  # a collector locks its arena for as long as it lives
            return True
        if channel["state"] == FINISHED or self._restarts >= _MOST_RESTARTS:
            return False
        self._restarts += 1
        try:
            self.take_over()
        except errors.TickscopeError as error:
            self._restarts = _MOST_RESTARTS
            if channel["state"] != FINISHED:  # or it had only the clearing up left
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
