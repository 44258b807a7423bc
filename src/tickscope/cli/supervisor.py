"""Runs the program as a child, so that signals and the exit status pass as if we were not there."""

import contextlib
import os
import resource
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Self

_PASSED_ON = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGABRT,
    signal.SIGWINCH,
    signal.SIGTSTP,
    signal.SIGCONT,
)

# Ctrl-C and killpg reach the whole process group, so the program has them already; `kill PID`
# reaches only us. Nothing in a signal tells which it was. So this witness sits in the group with
# the signals blocked, and says whether it got one too.
_WITNESS = """
import os, _signal as signal
while asked := os.read(0, 1):
    got = asked[0] in signal.sigpending() and signal.sigwait([asked[0]])
    os.write(1, b"y" if got else b"n")
"""
_GROUP_DELIVERY_SECONDS = 0.005
_WITNESS_SECONDS = 2


class _Witness:
    def __init__(self) -> None:
        (questions, self._asking), (self._hearing, answers) = os.pipe(), os.pipe()
        self._pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-I", "-S", "-c", _WITNESS],
            {
                name: value
                for name, value in os.environ.items()
                if name.startswith(("LD_", "DYLD_", "ASAN_"))
            },
            file_actions=[
                (os.POSIX_SPAWN_DUP2, questions, 0),
                (os.POSIX_SPAWN_DUP2, answers, 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ],
            setsigmask=_PASSED_ON,
        )
        os.close(questions)
        os.close(answers)

    def got(self, number: int) -> bool:
        time.sleep(_GROUP_DELIVERY_SECONDS)
        with contextlib.suppress(OSError):
            os.write(self._asking, bytes([number]))
            if select.select([self._hearing], [], [], _WITNESS_SECONDS)[0]:
                return os.read(self._hearing, 1) == b"y"
        return False

    def close(self) -> None:
        os.close(self._asking)
        os.close(self._hearing)
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


class Supervisor:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._arrivals, sender = os.pipe()
        os.set_blocking(sender, False)
        signal.set_wakeup_fd(sender, warn_on_full_buffer=False)
        # A signal that is ignored stays so, and the program inherits that, as under `nohup`.
        caught = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {
            number: signal.signal(number, _wake) for number in (*caught, signal.SIGCHLD)
        }
        self._witness = _Witness()
        # The empty preexec_fn rules out posix_spawn, which leaves two of libc's signals ignored.
        self._child = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=int)
        self._child.returncode = 0  # `wait` collects it, and Popen must not
        self.pid = self._child.pid
        _release_input_and_output()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._witness.close()
        signal.set_wakeup_fd(-1)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def wait(self, seconds: float, before_pause: Callable[[], None]) -> int | None:
        """The wait status, once the program has ended."""
        arrived = select.select([self._arrivals], [], [], seconds)[0]
        for number in os.read(self._arrivals, 256) if arrived else b"":
            if number != signal.SIGCHLD and not self._witness.got(number):
                os.kill(self.pid, number)
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
        if pid and os.WIFSTOPPED(status) and os.WSTOPSIG(status) != signal.SIGSTOP:
            # The shell watches us, not the program, to learn that the job has stopped.
            before_pause()
            os.kill(os.getpid(), signal.SIGSTOP)
        return status if pid and not os.WIFSTOPPED(status) else None


def _wake(*_: object) -> None:
    """The wake-up descriptor carries the signal's number."""


def _release_input_and_output() -> None:
    """A pipe must close when the program closes it, not when we exit."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor, stream in ((0, sys.stdin), (1, sys.stdout)):
        if stream is not None:
            os.dup2(nowhere, descriptor)
    os.close(nowhere)


def exit_like(status: int) -> int:
    """Returns the program's exit code, or dies of its signal."""
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's own core is the useful one
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
        return 128 + number
    return os.WEXITSTATUS(status)
