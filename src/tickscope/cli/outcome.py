"""What is said on stderr when a recording has ended."""

import contextlib
import sys

from tickscope.cli.output import is_terminal, say
from tickscope.cli.reports.summary import short_path, summarise
from tickscope.model.errors import TickscopeError


def report_outcome(
    path: str, notice: str, *, is_numbered: bool, is_from_outside: bool = False
) -> None:
    """It never fails."""
    with contextlib.suppress(TickscopeError, OSError, KeyboardInterrupt):
        if is_terminal(sys.stderr):
            summarise(path, sys.stderr, is_from_outside=is_from_outside)
            for line in notice.splitlines():
                if "snapshot" in line.partition(": ")[0]:
                    say(line)
            return
        for line in notice.splitlines():
            say(line)
        if is_numbered:
            say(f"wrote {short_path(path)}")
