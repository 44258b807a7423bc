"""Notices Python processes that descend from the program but are not being recorded."""

import shlex
import time
from collections.abc import Container, Iterator

from tickscope.model import helpers
from tickscope.model.system.processes import children_of, family_of, python_command

_INTERVAL = 0.04
_MOST_KEPT = 100
_TIME_SHARE = 0.005  # of CPU time
# These run none of the program's code.
_HELPERS = (
    "multiprocessing.resource_tracker ",
    "multiprocessing.forkserver ",
    "sigwait([asked",  # the signal witness of `run`
    helpers.BOOTSTRAP_END,  # a collector or viewer, until it has forked
)


class Strays:
    """It looks now and then, so a process that lives under a tenth of a second can slip by."""

    def __init__(self, owner_pid: int) -> None:
        self._owner_pid = owner_pid
        self._due = 0.0
        self._sightings: dict[int, tuple[int, list[str]]] = {}

    def look(self, root_pid: int | None, recorded: Container[int]) -> None:
        if (start := time.monotonic()) < self._due:
            return
        began = time.thread_time()
        for pid in family_of([root_pid] if root_pid else children_of(self._owner_pid)):
            command = None if pid in recorded else python_command(pid)
            if command and not any(helper in word for word in command for helper in _HELPERS):
                self._sightings[pid] = (self._sightings.get(pid, (0, []))[0] + 1, command)
        self._due = start + max(_INTERVAL, (time.thread_time() - began) / _TIME_SHARE)

    def forget(self, recorded: Container[int]) -> None:
        """Call before `recorded` loses some. A report names only the first few anyway."""
        strays = [(pid, each) for pid, each in self._sightings.items() if pid not in recorded]
        older, recent = strays[:-_MOST_KEPT], strays[-_MOST_KEPT:]
        self._sightings = dict([each for each in older if each[1][0] > 1][:_MOST_KEPT] + recent)

    def describe(self, recorded: Container[int]) -> Iterator[str]:
        for pid, (times_seen, command) in self._sightings.items():
            if times_seen > 1 and pid not in recorded:  # once may be a process that was starting
                yield (
                    f"`{shlex.join(command)[:200]}` (pid {pid}) was not recorded: it began before "
                    "the recording, or ran with -S, an emptied environment "
                    "or a Python that lacks tickscope or cannot load it"
                )
