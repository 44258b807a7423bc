"""Parses the command line, and turns expected failures into one line and an exit code."""

import argparse
import os
import signal
import sys
from typing import NoReturn

from tickscope import __version__
from tickscope.cli.commands import (
    attach,
    capture,
    compare,
    convert,
    csvexport,
    demo,
    explain,
    info,
    recover,
    run,
    snapshot,
    sql,
    stats,
    table,
    update,
    view,
)
from tickscope.cli.output import say
from tickscope.model.errors import OptionError, TickscopeError

_COMMANDS = {
    "run": run,
    "attach": attach,
    "snapshot": snapshot,
    "demo": demo,
    "view": view,
    "stats": stats,
    "explain": explain,
    "compare": compare,
    "info": info,
    "table": table,
    "sql": sql,
    "convert": convert,
    "capture": capture,
    "csvexport": csvexport,
    "update": update,
    "recover": recover,
}
_TRACY_TOOLS = ("capture", "csvexport", "update")  # whose exit codes are Tracy's


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}; see `{self.prog} --help`")


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="tickscope", description="A frame profiler with nanosecond timestamps.")
    parser.add_argument("--version", action="version", version=f"tickscope {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(
            name,
            help=summary,
            description=module.__doc__,
            allow_abbrev=False,
            add_help=module is not update,  # whose -h is a compression
        )
        module.add_arguments(command)
    program: list[str] = []
    if arguments[:1] == ["run"]:
        own, program = run.split_program(commands.choices["run"], arguments[1:])
        arguments = ["run", *own]
    elif arguments[:1] == ["csvexport"]:
        arguments = csvexport.respell(arguments)
    elif arguments[:1] == ["update"]:
        arguments = update.respell(arguments)
    namespace = parser.parse_args(arguments or ["--help"])
    namespace.program = program
    return namespace


def main() -> int:
    try:
        arguments = _parse(sys.argv[1:])
        if sys.stdout is None and arguments.command in (
            "view",
            "stats",
            "explain",
            "compare",
            "info",
            "table",
            "sql",
            "csvexport",
        ):
            raise TickscopeError("standard output is closed, so there is nowhere to print")
        if arguments.command not in ("run", "demo"):  # whose programs would inherit it
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and slow to start
        status: int = _COMMANDS[arguments.command].main(arguments)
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
