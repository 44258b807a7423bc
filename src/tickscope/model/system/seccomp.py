"""Finds out whether the system-call filter that the collector has inherited is a deadly one."""

import contextlib
import ctypes
import os
import resource

from tickscope.model.system.processes import status_of


def is_harmless_filter() -> bool:
    """Whether there is one, as in most containers, and a child survives `process_vm_readv` there.

    Call it before any thread is started.
    """
    with contextlib.suppress(OSError):
        if status_of("self").get(b"Seccomp", b"").strip() == b"2":
            return _survives()
    return False


def _survives() -> bool:
    """A pipe carries the answer, since an inherited SIGCHLD setting can discard an exit status."""
    answer, word = os.pipe()
    with open(answer, "rb") as listening:
        with open(word, "wb", buffering=0) as telling:
            if not (child := os.fork()):
                try:
                    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                    ctypes.CDLL(None).process_vm_readv(os.getpid(), *[ctypes.c_long(0)] * 5)
                    telling.write(b"alive")
                finally:
                    os._exit(0)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
        return bool(listening.read())
