"""Connects to clients in the background, since a handshake can take any time."""

import contextlib
import queue
import socket
import threading
from collections.abc import Iterator

from tickscope.formats.tracy_wire.addresses import Address
from tickscope.formats.tracy_wire.link import HandshakeError, Link, dial

_RETRY_SECONDS, _SLOW_RETRY_SECONDS = 0.01, 1.0

Outcome = tuple[Address, Link | HandshakeError | OSError]


class Dialer:
    def __init__(self) -> None:
        self._outcomes: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._threads: dict[Address, threading.Thread] = {}

    def call(self, address: Address, *, delay: float = 0, persists: bool = True) -> None:
        """Gives one outcome, and before that a `gaierror` if the name is not known yet."""
        arguments = (address, delay, persists)
        self._threads[address] = threading.Thread(target=self._call, args=arguments, daemon=True)
        self._threads[address].start()

    def _call(self, address: Address, delay: float, persists: bool) -> None:
        is_told = False
        while not self._cancelled.wait(delay):
            delay = _RETRY_SECONDS * max(len(self._threads) // 4, 1)
            try:
                self._outcomes.put((address, dial(address, self._cancelled)))
                return self.close() if self._cancelled.is_set() else None
            except socket.gaierror as error:
                if not is_told:
                    self._outcomes.put((address, error))
                is_told, delay = True, _SLOW_RETRY_SECONDS
            except (HandshakeError, OSError) as error:
                if isinstance(error, HandshakeError) or not persists:
                    return self._outcomes.put((address, error))
        return None

    def outcomes(self, seconds: float = 0) -> Iterator[Outcome]:
        """Waits for the first at most this long."""
        with contextlib.suppress(queue.Empty):
            while seconds or not self._outcomes.empty():
                yield self._outcomes.get(timeout=seconds)
                seconds = 0

    def close(self) -> None:
        self._cancelled.set()
        for _, outcome in self.outcomes():
            if isinstance(outcome, Link):
                outcome.close()
