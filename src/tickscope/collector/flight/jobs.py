"""Work on the file that takes seconds, done in a fork so that the drain never waits for it."""

import contextlib
import gc
import os
import select
import signal
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from tickscope.store.log import StoppedError

_NICENESS = 5  # the program and the collector come first
_LONGEST_ANSWER, _MOST_DESCRIPTORS = 500, 1 << 20


class Outcome(NamedTuple):
    number: int = 0
    failure: str = ""


def explain(error: Exception) -> str:
    if isinstance(error, StoppedError):
        return error.detail or "the disk is nearly full"
    return (error.strerror if isinstance(error, OSError) else None) or repr(error)


def _work(work: Callable[[], int], descriptors: Sequence[int], answer: int) -> NoReturn:
    try:
        gc.freeze()  # or old garbage would close descriptors whose numbers are in use again
        # The arena's lock and the clients' sockets must go when the collector does.
        low = 3
        for high in (*sorted([*descriptors, answer]), _MOST_DESCRIPTORS):
            os.closerange(low, high)
            low = high + 1
        with contextlib.suppress(OSError):
            os.nice(_NICENESS)
        try:
            text = f"{work()} "
        except Exception as error:
            text = f"0 {explain(error)}"
        os.write(answer, text.encode(errors="replace")[:_LONGEST_ANSWER])
    finally:
        os._exit(0)


class Job:
    def __init__(self, work: Callable[[], int], descriptors: Sequence[int]) -> None:
        """`work` may use only these descriptors."""
        self._answers, answer = os.pipe()
        try:
            self._pid = os.fork()
            if not self._pid:
                _work(work, descriptors, answer)
        except OSError:
            os.close(self._answers)
            raise
        finally:
            os.close(answer)

    def outcome(self) -> Outcome | None:
        """None while it runs. Afterwards the job is done with."""
        poller = select.poll()
        poller.register(self._answers, 0)  # for the other end to close
        if not poller.poll(0):
            return None
        number, _, failure = os.read(self._answers, _LONGEST_ANSWER).partition(b" ")
        self._clear()
        if not number:
            return Outcome(failure="the process that wrote it was killed")
        return Outcome(int(number), failure.decode(errors="replace"))

    def cancel(self) -> None:
        with contextlib.suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
        self._clear()

    def _clear(self) -> None:
        os.close(self._answers)
        with contextlib.suppress(ChildProcessError):  # the program's SIG_IGN may be ours too
            os.waitpid(self._pid, 0)
