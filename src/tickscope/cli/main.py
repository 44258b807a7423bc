"""Runs a command, and turns expected failures into one line and an exit code."""

import os
import signal
import sys

from tickscope.cli.output import say
from tickscope.cli.parser import COMMANDS, parse
from tickscope.model.errors import OptionError, TickscopeError

_TRACY_TOOLS = ("capture", "csvexport", "update")  # whose exit codes are Tracy's
_PRINTING = (
    "view",
    "stats",
    "explain",
    "compare",
    "info",
    "table",
    "sql",
    "csvexport",
    "completion",
)


def main() -> int:
    try:
        arguments = parse(sys.argv[1:])
        if sys.stdout is None and arguments.command in _PRINTING:
            raise TickscopeError("standard output is closed, so there is nowhere to print")
        if arguments.command not in ("run", "demo"):  # whose programs would inherit it
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and slow to start
        status: int = COMMANDS[arguments.command].main(arguments)
        if sys.stdout is not None:
            sys.stdout.flush()
    except TickscopeError as error:
        say(str(error))
        is_usage = isinstance(error, OptionError) and sys.argv[1] not in _TRACY_TOOLS
        return 2 if is_usage else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        # Otherwise Python would try to flush again at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        say(f"{error.filename or 'cannot go on'}: {error.strerror or error}")
        return 1
    return status
