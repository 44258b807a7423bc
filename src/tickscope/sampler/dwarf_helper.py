"""Reads DWARF in a process of its own, since one large source file can take seconds to parse.

A question is a line of JSON with a path and an address, and so is its answer, with the places.
"""

import contextlib
import functools
import importlib.util
import json
import os
import signal
import subprocess
import sys
from collections import deque

from tickscope.model.workers import worker_command, worker_environment
from tickscope.sampler.dwarf import Dwarf, Place

_MOST_ASKED = 256  # so few that their pipe never fills
_LONGEST_SECONDS = 60  # for an answer, since a damaged file can send the parser in circles


def can_read_dwarf() -> bool:
    return importlib.util.find_spec("elftools") is not None


class DwarfHelper:
    """It starts at the first question. No method waits for it."""

    def __init__(self) -> None:
        self._is_usable = can_read_dwarf()
        self._process: subprocess.Popen[bytes] | None = None
        self._answers: dict[tuple[int, int], list[Place] | None] = {}
        self._unasked: deque[tuple[int, int]] = deque()
        self._asked: deque[tuple[int, int]] = deque()
        self._heard = b""

    def places(self, descriptor: int, address: int) -> list[Place] | None:
        """None until the answer has come. The descriptor must stay open."""
        if self._is_usable and (descriptor, address) not in self._answers:
            self._answers[descriptor, address] = None
            self._unasked.append((descriptor, address))
        places = self._answers.get((descriptor, address))
        return places if self._is_usable else places or []

    def exchange(self) -> None:
        if self._is_usable and (self._asked or self._unasked):
            try:
                self._process = self._process or _start()
                self._talk(self._process)
            except BlockingIOError:
                pass
            except (OSError, ValueError, EOFError):
                self.close()

    def _talk(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        while self._unasked and len(self._asked) < _MOST_ASKED:
            descriptor, address = self._unasked[0]
            question = json.dumps([f"/proc/{os.getpid()}/fd/{descriptor}", address])
            os.write(process.stdin.fileno(), question.encode() + b"\n")
            self._asked.append(self._unasked.popleft())
        if not (heard := os.read(process.stdout.fileno(), 1 << 16)):
            raise EOFError
        *lines, self._heard = (self._heard + heard).split(b"\n")
        for line in lines:
            self._answers[self._asked.popleft()] = [Place(*each) for each in json.loads(line)]

    def close(self) -> None:
        self._is_usable = False
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None


def _start() -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        worker_command(__name__),
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=worker_environment(),
    )
    for pipe in filter(None, (process.stdin, process.stdout)):
        os.set_blocking(pipe.fileno(), False)
    return process


def serve() -> None:
    os.nice(5)
    with contextlib.ExitStack() as files:
        opened = functools.cache(lambda path: Dwarf(files.enter_context(open(path, "rb"))))
        for path, address in map(json.loads, sys.stdin):
            signal.alarm(_LONGEST_SECONDS)
            print(json.dumps(opened(path).places(address)), flush=True)
            signal.alarm(0)
