"""The grammar of the command line. A command's help is the docstring of its module."""

import argparse
import textwrap
from typing import NoReturn

from tickscope import __version__
from tickscope.cli.commands import (
    attach,
    capture,
    compare,
    completion,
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
from tickscope.model.errors import OptionError

COMMANDS = {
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
    "completion": completion,
}
_FIRST_STEPS = """Record a program, then look at it. `tickscope COMMAND --help` says more.

  tickscope run app.py
  tickscope view trace.tick
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}; see `{self.prog} --help`")


class _Formatter(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Keeps paragraphs apart, and leaves the lines of examples whole."""
        return "\n\n".join(
            textwrap.indent(textwrap.dedent(each), "  ")
            if each.lstrip().startswith(("tickscope ", "eval "))
            else textwrap.fill(" ".join(each.split()), width)
            for each in text.strip().split("\n\n")
        )


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The whole parser, and that of each command."""
    parser = _Parser(
        prog="tickscope",
        description="A frame and sampling profiler with nanosecond timestamps.",
        epilog=_FIRST_STEPS,
        formatter_class=_Formatter,
    )
    parser.add_argument("--version", action="version", version=f"tickscope {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=(module.__doc__ or "").partition("\n")[0],
            description=module.__doc__,
            formatter_class=_Formatter,
            allow_abbrev=False,
            add_help=module is not update,  # whose -h is a compression
        )
        module.add_arguments(command)
    return parser, dict(commands.choices)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser, commands = build()
    program: list[str] = []
    if arguments[:1] == ["run"]:
        own, program = run.split_program(commands["run"], arguments[1:])
        arguments = ["run", *own]
    elif arguments[:1] == ["csvexport"]:
        arguments = csvexport.respell(arguments)
    elif arguments[:1] == ["update"]:
        arguments = update.respell(arguments)
    namespace = parser.parse_args(arguments or ["--help"])
    namespace.program = program
    return namespace
