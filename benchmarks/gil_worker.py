"""Threads that compete for the GIL in the named way, until stdin closes."""

import json
import os
import random
import socket
import sys
import threading
import time
from collections.abc import Callable

import numpy as np

_NUMBERS = np.random.default_rng(0).random(20_000)
_DOCUMENT = [{"id": number, "tags": ["a", "b"]} for number in range(200)]
_NEAR, _FAR = socket.socketpair()
_SINK = os.open(os.devnull, os.O_WRONLY)


def loop() -> None:
    for _ in range(random.randrange(1_000_000)):
        pass


def one_call() -> None:
    sum(range(random.randrange(2_000_000)))
    time.sleep(random.random() / 200)


def sort() -> None:
    np.sort(_NUMBERS)
    time.sleep(random.random() / 200)


def ask() -> None:
    _NEAR.send(b"?")
    json.loads(_NEAR.recv(1 << 16))


def answer() -> None:
    _FAR.recv(1)
    _FAR.send(json.dumps(_DOCUMENT).encode())


def write() -> None:
    os.write(_SINK, json.dumps(_DOCUMENT * random.randrange(1, 5)).encode())


SCENES: dict[str, list[Callable[[], None]]] = {
    "a Python loop and NumPy": [loop, sort],
    "long C calls and NumPy": [one_call, sort, sort],
    "three Python loops": [loop, loop, loop],
    "a Python loop and sockets": [loop, ask, answer],
    "six threads with brief holds": [write] * 6,
}


def _repeat(work: Callable[[], None]) -> None:
    while True:
        work()


def main() -> None:
    for work in SCENES[sys.argv[1]]:
        threading.Thread(target=_repeat, args=[work], daemon=True).start()
    print(os.getpid(), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
