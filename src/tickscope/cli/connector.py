"""Starts captures for the viewer. Each is a process of its own, so neither can stall the other."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

from tickscope.formats.tracy_wire.addresses import parse_addresses
from tickscope.formats.tracy_wire.announcements import Listener
from tickscope.formats.tracy_wire.protocols import RELEASES
from tickscope.model.errors import TickscopeError
from tickscope.store.framing import FILE_HEADER

_ABANDONED_SECONDS = 4  # after the page last asked
_FINISHING_SECONDS = 10


class _Attempt:
    def __init__(self, folder: str, host: str, ports: str) -> None:
        self.target, self.asked_at = (host, ports), time.monotonic()
        stem, number = os.path.join(folder, time.strftime("capture-%Y%m%d-%H%M%S")), 1
        self.path = f"{stem}.tick"
        while os.path.lexists(self.path):
            self.path = f"{stem}-{(number := number + 1)}.tick"
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - it goes with this object
        flags = [f"--output={self.path}", f"--address={host}", f"--port={ports}"]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tickscope", "capture", *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._complaints,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
        )

    def has_begun(self) -> bool:
        """Raises what the capture says, if it gives up."""
        has_ended = self.process.poll() is not None
        if os.path.exists(self.path) and os.path.getsize(self.path) > FILE_HEADER.size:
            return True
        if has_ended:
            said = os.pread(self._complaints.fileno(), 1 << 16, 0).decode(errors="replace")
            last_line = said.strip().rpartition("\n")[2].removeprefix("tickscope: ")
            raise TickscopeError(last_line or "the capture ended before it had connected")
        return False


class Connector:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._attempt: _Attempt | None = None
        self._processes: list[subprocess.Popen[bytes]] = []
        self._listener: Listener | None = None
        self._listed_at = 0.0

    def connect(self, host: str, ports: str) -> str | None:
        if self._attempt is None or self._attempt.target != (host, ports):
            parse_addresses([host], [ports])
            self._give_up()
            self._attempt = _Attempt(self._folder, host, ports)
            self._processes.append(self._attempt.process)
        attempt, self._attempt = self._attempt, None
        if attempt.has_begun():
            return attempt.path
        self._attempt, attempt.asked_at = attempt, time.monotonic()
        return None

    def announced(self) -> list[dict[str, Any]]:
        try:
            self._listener, self._listed_at = self._listener or Listener(), time.monotonic()
        except OSError as error:
            raise TickscopeError(f"cannot listen for clients: {error.strerror}") from None
        return [
            {**each._asdict(), "release": RELEASES.get(each.protocol)}
            for each in self._listener.clients()
        ]

    def tidy(self) -> None:
        since = time.monotonic() - _ABANDONED_SECONDS
        if self._attempt is not None and self._attempt.asked_at < since:
            self._give_up()
        if self._listener is not None and self._listed_at < since:
            self._listener.close()
            self._listener = None
        self._processes = [each for each in self._processes if each.poll() is None]

    def _give_up(self) -> None:
        if self._attempt is not None:
            self._attempt.process.send_signal(signal.SIGTERM)
            self._attempt = None

    def close(self) -> None:
        for process in self._processes:
            process.send_signal(signal.SIGTERM)
        while self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._processes.pop().wait(_FINISHING_SECONDS)
