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
    on_terminal, shown = is_terminal(sys.stderr), list[str]()
    with contextlib.suppress(OSError, KeyboardInterrupt):
        if on_terminal:
            with contextlib.suppress(TickscopeError, OSError):
                shown = summarise(path, sys.stderr, is_from_outside=is_from_outside)
        for line in notice.splitlines():
            if not any(detail in line for detail in shown):
                say(line)
        if is_numbered and not on_terminal:
            say(f"wrote {short_path(path)}")
